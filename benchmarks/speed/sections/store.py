"""Time `verify` with a small and a large SQLite store."""

import shutil
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.speed.inputs import REFERENCE_COUNT
from benchmarks.speed.timing import time_interleaved
from benchmarks.speed.workload import Metrics, Workload
from sigray import Box, Verifier
from sigray.imaging import Crop
from sigray.runtime.config import resolve_store_url
from sigray.store import schema
from sigray.store.database import Database
from sigray.store.serialization import serialize_array, serialize_reference
from sigray.verification.references import Reference

LARGE_STORE_SIGNER_COUNT = 20_000


def measure_section(workload: Workload) -> Metrics:
    crops = workload.create_crops(141)
    small_count = len(workload.reference_paths)
    added_count = workload.scale_count(LARGE_STORE_SIGNER_COUNT, 20) - small_count
    small_path, large_path = Path(resolve_store_url(None)), workload.directory / "large.db"
    shutil.copy(small_path, large_path)
    _add_placeholder_signers(large_path, added_count, np.random.default_rng(workload.seed))
    verifier = Verifier(store=large_path)
    times = time_interleaved(
        {"few": workload.verify_case, "many": lambda case: verifier.verify(case.signer, case.path)},
        crops,
    )
    large_count = len(verifier.store.list_signers())
    verifier.store.close()
    return times | {
        "signers": {"few": small_count, "many": large_count},
        "bytes_a_signer": small_path.stat().st_size / small_count,
    }


def _add_placeholder_signers(store_path: Path, signer_count: int, rng: np.random.Generator) -> None:
    """Insert signers with tiny images and features, because real ones would take gigabytes."""
    box = Box(0, 0, 8, 8)
    reference = Reference("", Crop(np.zeros((8, 8), np.uint8), box), "card.png", "0" * 64, 1, box)
    template_row = serialize_reference("", reference) | {"enrolled_utc": datetime(2020, 1, 1)}
    account_numbers = 10**10 + rng.choice(10**10, signer_count, replace=False)
    reference_rows = [
        template_row | {"id": rng.bytes(8).hex(), "signer": name, "signer_folded": name}
        for name in map(str, np.repeat(account_numbers, REFERENCE_COUNT))
    ]
    npy_bytes = serialize_array(np.zeros(8, np.float32))
    feature_rows = [
        {"reference_id": row["id"], "key": key, "npy": npy_bytes}
        for row in reference_rows
        for key in ("features", "outline")
    ]
    database = Database(str(store_path))
    with database.begin_transaction() as connection:
        connection.execute(schema.references.insert(), reference_rows)
        connection.execute(schema.features.insert(), feature_rows)
    database.close()
