import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa

from sigray.errors import ConcurrentModificationError, StoreError, UnknownSignerError, UsageError
from sigray.imaging import Box
from sigray.store.references import Store
from sigray.store.serialization import encode_png
from tests.store.factories import get_ids, make_reference

ARRAYS = {"model": np.ones(4, np.float32)}


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store.db")) as store:
        yield store


def enroll_signer(store, signer, *seeds):
    """Add a reference for each seed, and return the ids of the new ones."""
    return get_ids(store.add_references(signer, [make_reference(signer, seed) for seed in seeds]))


def list_signer_names(store):
    return [signer.name for signer in store.list_signers()]


def read_all_files(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*"))


def test_reference_round_trips(store, tmp_path):
    reference = make_reference("00417", 0)
    store.add_references("00417", [reference])
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as reopened_store:
        [stored] = reopened_store.get_references("00417")
    assert replace(stored, crop=reference.crop) == reference
    assert np.array_equal(stored.crop.pixels, reference.crop.pixels)
    assert stored.crop.box == Box(1, 2, 3, 4)


def test_add_accepts_numpy_scalars_and_undecodable_file_names(store):
    box = Box(*np.arange(4))
    reference = replace(make_reference("ada", 0), box=box, page=box.y, source="\udcff.png")
    store.add_references("ada", [reference])
    [stored] = store.get_references("ada")
    assert (stored.box, stored.page, stored.source) == ((0, 1, 2, 3), 1, "?.png")


def test_add_preserves_order_and_skips_duplicates(store):
    ids = [make_reference("ada", seed).id for seed in range(4)]
    assert enroll_signer(store, "ada", 2, 0, 2) == [ids[2], ids[0]]
    assert enroll_signer(store, "ada", 0, 3, 1) == [ids[3], ids[1]]
    assert get_ids(store.get_references("ada")) == [ids[2], ids[0], ids[3], ids[1]]


def test_failed_add_is_rolled_back(store):
    enroll_signer(store, "ada", 0)
    with pytest.raises(UsageError, match="another signer"):
        store.add_references("bob", [make_reference("bob", 1), make_reference("ada", 0)])
    assert list_signer_names(store) == ["ada"]


def test_add_rejects_a_signer_with_unexpected_references(store):
    stored_ids = set(enroll_signer(store, "ada", 0))
    with pytest.raises(ConcurrentModificationError):
        store.add_references("ada", [make_reference("ada", 1)], expected_ids=set())
    assert store.add_references("ada", [make_reference("ada", 1)], stored_ids | {"removed"})


def test_list_signers_returns_sorted_summaries(store):
    for name in ("ada", "417", "Ada", "00417", " Zoe\u0308"):
        enroll_signer(store, name, 0)
    enroll_signer(store, "no references")
    cutoff_time = datetime.now(UTC)
    enroll_signer(store, "Zo\u00eb", 1)
    assert [
        (signer.name, signer.reference_count, signer.last_enrolled >= cutoff_time)
        for signer in store.list_signers()
    ] == [
        ("00417", 1, False),
        ("417", 1, False),
        ("Ada", 1, False),
        ("Zo\u00eb", 2, True),
        ("ada", 1, False),
    ]


def test_unknown_signer_error_suggests_a_name_that_differs_only_in_case(store):
    enroll_signer(store, "Émile", 0)
    with pytest.raises(UnknownSignerError, match=r"^No signer named 'Bo Li' is enrolled\.$"):
        store.get_references("Bo Li")
    with pytest.raises(UnknownSignerError, match="did you mean 'Émile'"):
        store.get_references("émile")


def test_remove_is_atomic(store):
    first_id, second_id, third_id = enroll_signer(store, "ada", 0, 1, 2)
    [other_signer_id] = enroll_signer(store, "bob", 0)
    with pytest.raises(UsageError, match=other_signer_id):
        store.remove_references("ada", [first_id, other_signer_id])
    with pytest.raises(UnknownSignerError):
        store.remove_references("cy")
    assert store.remove_references("ada", [second_id, second_id]) == 1
    assert get_ids(store.get_references("ada")) == [first_id, third_id]
    assert store.remove_references("ada") == 2
    assert list_signer_names(store) == ["bob"]


def test_remove_erases_images_features_and_the_name_from_the_file(store, tmp_path):
    name, features = "Ada Lovelace", np.random.default_rng(0).random(3000, np.float32)
    reference = replace(make_reference(name, 1, height=100), source="lovelace-card.png")
    enroll_signer(store, "bob", 0)
    store.add_references(name, [reference])
    store.save_features({reference.id: {"model": features}})
    # Search for short fragments, because SQLite splits long values across pages.
    blobs = encode_png(reference.crop), features.tobytes()
    fragments = [blob[start : start + 16] for blob in blobs for start in (100, 5000, 9000)]
    fragments += [text.encode() for text in (name, name.casefold(), reference.source, reference.id)]
    assert all(fragment in read_all_files(tmp_path) for fragment in fragments)
    store.remove_references(name)
    assert not any(fragment in read_all_files(tmp_path) for fragment in fragments)
    assert len(store.get_references("bob")) == 1


def test_remove_erases_stale_row_copies(store, tmp_path):
    enroll_signer(store, "Ada Lovelace", 0)
    # B-tree rebalancing leaves a stale copy of about 1 name in 400. This always leaves one.
    with closing(sqlite3.connect(store.name)) as connection:
        connection.executescript(
            "PRAGMA secure_delete = OFF;"
            "CREATE TABLE moved AS SELECT * FROM sigray_references; DROP TABLE moved"
        )
    store.remove_references("Ada Lovelace")
    assert b"Lovelace" not in read_all_files(tmp_path)


def test_features_round_trip_exactly(store):
    first_id, second_id = enroll_signer(store, "ada", 0, 1)
    values = np.array([[0.1, -0.0, np.nan], [1e-45, np.inf, 3]], np.float32)
    store.save_features({first_id: {"old": values, "new": values + 1}, second_id: {"old": values}})
    store.save_features({first_id: {"new": values.T}})
    cached = store.get_cached_features("ada", ["new"])
    assert (list(cached[first_id]), cached[second_id]) == (["new"], {})
    array = cached[first_id]["new"]
    assert (array.shape, array.tobytes()) == ((3, 2), values.T.tobytes())
    cached = store.get_cached_features("ada", ["old"])
    assert [key for key, arrays in cached.items() if "old" in arrays] == [first_id, second_id]


def test_save_features_skips_a_removed_reference(store, tmp_path):
    removed_id, remaining_id = enroll_signer(store, "ada", 0, 1)
    store.remove_references("ada", [removed_id])
    store.save_features(dict.fromkeys([removed_id, remaining_id], ARRAYS))
    assert "model" in store.get_cached_features("ada", ["model"])[remaining_id]
    assert removed_id.encode() not in read_all_files(tmp_path)


def test_corrupt_image_is_reported_and_can_be_removed(store):
    [reference_id] = enroll_signer(store, "ada", 0)
    with closing(sqlite3.connect(store.name)) as connection, connection:
        connection.execute("UPDATE sigray_references SET crop_png = substr(crop_png, 1, 60)")
    with pytest.raises(StoreError, match=reference_id):
        store.get_references("ada")
    assert store.remove_references("ada", [reference_id]) == 1


def test_every_lookup_uses_an_index(store):
    queries = []

    def record_query(_connection, _cursor, statement, parameters, *_):
        if statement.startswith(("SELECT", "DELETE")):
            queries.append((statement, parameters))

    enroll_signer(store, "bob", 0)  # Creates the tables.
    sa.event.listen(store._database._engine, "before_cursor_execute", record_query)
    [reference_id] = enroll_signer(store, "ada", 0)
    store.get_references("ada")
    store.save_features({reference_id: ARRAYS})
    store.get_cached_features("ada", ["model"])
    store.remove_references("ada")
    with pytest.raises(UnknownSignerError):
        store.get_references("ADA")
    assert len(queries) == 9
    with closing(sqlite3.connect(store.name)) as connection:
        for statement, parameters in queries:
            plan = str(connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall())
            assert "SEARCH" in plan and "SCAN" not in plan, statement


def test_threads_can_share_a_store(store):
    with ThreadPoolExecutor(4) as pool:
        added_ids = pool.map(lambda index: enroll_signer(store, "ada", index // 2), range(40))
        assert sum(map(len, added_ids)) == len(store.get_references("ada")) == 20


ENROLL_SCRIPT = """
import sys
import alembic.command, numpy as np
from sigray.imaging import Box, Crop
from sigray.store.references import Store
from sigray.verification.references import Reference

print(flush=True)
sys.stdin.read()
store, box, added_count = Store(sys.argv[1]), Box(0, 0, 1, 1), 0
crop = Crop(np.zeros((1, 1), np.uint8), box)
for index in range(10):
    ids = f"{sys.argv[2]}-{index}", f"shared-{index}"
    references = [Reference(reference_id, crop, "", "", 1, box) for reference_id in ids]
    added_count += len(store.add_references("ada", references))
print(added_count)
"""


def test_concurrent_processes_create_and_fill_one_store(tmp_path):
    path = tmp_path / "new" / "store.db"
    command = [sys.executable, "-c", ENROLL_SCRIPT, path]
    processes = [
        subprocess.Popen([*command, id_prefix], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for id_prefix in "abc"
    ]
    for process in processes:
        assert process.stdout.readline() == b"\n"
    with ThreadPoolExecutor(3) as pool:  # Closing their stdin starts them simultaneously.
        assert sum(pool.map(lambda process: int(process.communicate()[0]), processes)) == 40
    with closing(Store(path)) as store:
        assert len(store.get_references("ada")) == 40
