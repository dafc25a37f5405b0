"""Files written by each released version must still load without loss.

If a test fails, fix the code. Never edit the version directories.
"""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sigray import Verifier
from sigray.batch import run_batch
from sigray.model import Model
from sigray.store.audit import AuditLog
from sigray.store.references import Store
from sigray.store.transfer import import_signers
from sigray.verification.calibration import read_calibration
from sigray.verification.references import compute_reference_id

VERSION_DIRECTORIES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=VERSION_DIRECTORIES, ids=lambda directory: directory.name)
def release(request, tmp_path):
    """A copy of one version's directory, because opening a store may migrate it."""
    return shutil.copytree(request.param, tmp_path / "release")


def contains_json(actual, expected):
    """Return whether `actual` equals `expected`, ignoring keys that a later version added."""
    if isinstance(expected, dict):
        return all(key in actual and contains_json(actual[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        is_same_length = len(actual) == len(expected)
        return is_same_length and all(map(contains_json, actual, expected, strict=True))
    return actual == expected


def assert_has_every_reference(store_url, release):
    expected_by_signer = json.loads((release / "references.json").read_bytes())
    with closing(Store(store_url)) as store:
        assert [signer.name for signer in store.list_signers()] == sorted(expected_by_signer)
        for signer, expected in expected_by_signer.items():
            references = store.get_references(signer)
            assert contains_json([reference.to_dict() for reference in references], expected)
            # The id is a hash of the pixels, so this checks that they decode unchanged.
            for reference in references:
                assert reference.id == compute_reference_id(signer, reference.crop)


def test_first_release_is_covered():
    assert VERSION_DIRECTORIES[0].name == "0.1.0"


def test_store_has_every_reference_and_audit_entry(release):
    assert_has_every_reference(release / "signers.db", release)
    with closing(AuditLog(str(release / "signers.db"), "any")) as audit_log:
        entries = audit_log.list_entries(0, 10, None)
        verdict_totals, _ = audit_log.collect()
    assert [(entry["action"], entry["signer"]) for entry in entries] == [
        ("enroll", "00417"),
        ("enroll", "Zoë"),
        ("verify", "00417"),
    ]
    assert entries[2]["details"]["verdict"] == "genuine"
    assert [sample.value for sample in verdict_totals.samples] == [1]


def test_store_is_writable(release):
    verifier = Verifier(release / "model", release / "signers.db")
    assert len(verifier.enroll("00417", release / "archive/own.png")) == 1
    assert verifier.store.remove_references("00417") == 3


def test_cached_features_match_recomputed_features(release):
    """A mismatch means that the preprocessing has changed, and therefore needs a new name."""

    def load_features():
        verifier = Verifier(release / "model", release / "signers.db")
        with closing(verifier.store):
            return verifier.profile("00417").features

    cached_features = load_features()
    with closing(sqlite3.connect(release / "signers.db")) as connection, connection:
        assert connection.execute("DELETE FROM sigray_features").rowcount
    assert load_features() == pytest.approx(cached_features, abs=0.02)


def test_export_imports_every_reference(release):
    assert import_signers(str(release / "new.db"), release / "signers.jsonl") == (3, 0)
    assert_has_every_reference(release / "new.db", release)


def test_manifest_and_calibration_load_without_loss(release):
    (model := Model(release / "model")).validate_files()
    for name, loaded in (("manifest", model.manifest), ("calibration", read_calibration(model))):
        expected = json.loads((release / f"model/{name}.json").read_bytes())
        assert contains_json(loaded.model_dump(mode="json"), expected)


def test_batch_overwrites_results_with_same_columns_and_verdicts(release):
    def read_results():
        with (release / "results/results.csv").open(encoding="utf-8") as file:
            return pq.read_table(release / "results/results.parquet"), next(csv.reader(file))

    old_table, old_header = read_results()
    verifier = Verifier(release / "model", release / "signers.db")
    run_batch(release / "archive", release / "results", verifier, release / "claims.csv", workers=0)
    new_table, new_header = read_results()
    assert set(old_header) <= set(new_header)
    # Columns and struct fields may be added, but none may be removed or change its type.
    assert pa.unify_schemas([new_table.schema, old_table.schema]).types == new_table.schema.types
    assert new_table["verdict"].to_pylist() == ["suspect", "genuine"]
    columns = ["document", "signer", "verdict", "reason", "page", "document_sha256"]
    columns += ["reference_ids", "model", "branch"]
    assert new_table.select(columns).to_pylist() == old_table.select(columns).to_pylist()
    expected = old_table["forgery_probability"].to_pylist()
    assert new_table["forgery_probability"].to_pylist() == pytest.approx(expected, abs=0.05)
