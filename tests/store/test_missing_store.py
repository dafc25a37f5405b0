"""Reading a store that does not exist creates nothing."""

from contextlib import closing

import numpy as np
import psycopg
import pytest

from sigray.cli import main
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import UnknownSignerError
from sigray.store.references import Store
from tests.store.factories import make_reference


def assert_reads_as_missing(store):
    assert not store.exists()
    assert store.list_signers() == []
    assert store.get_reference_ids("ada") == set()
    assert store.get_cached_features("ada", ["model"]) == {}
    store.save_features({"id": {"model": np.ones(1, np.float32)}})
    for method in store.get_references, store.remove_references:
        with pytest.raises(UnknownSignerError, match=r"The store .* does not exist"):
            method("ada")


def test_reading_creates_no_file_or_directory(tmp_path):
    with closing(Store(tmp_path / "mistyped" / "store.db")) as store:
        assert_reads_as_missing(store)
    assert list(tmp_path.iterdir()) == []


def test_reading_does_not_modify_an_empty_file(tmp_path):
    (path := tmp_path / "empty").touch()
    path.chmod(0o644)
    with closing(Store(path)) as store:
        assert_reads_as_missing(store)
    assert (path.stat().st_size, path.stat().st_mode & 0o777) == (0, 0o644)


def test_reading_creates_no_postgresql_tables(postgres_server):
    url = postgres_server.create_database()
    with closing(Store(url)) as store:
        assert_reads_as_missing(store)
    with psycopg.connect(url) as connection:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        assert connection.execute(query).fetchall() == []


def test_reader_sees_a_store_that_is_created_later(tmp_path):
    path, reference = tmp_path / "new" / "store.db", make_reference("ada", 0)
    with closing(Store(path)) as reader, closing(Store(path)) as writer:
        assert reader.list_signers() == []
        writer.add_references("ada", [reference])
        assert reader.get_reference_ids("ada") == {reference.id}


@pytest.mark.parametrize(
    "command",
    ["verify ada crop.png", "signers show ada", "signers remove ada", "signers export out.jsonl"],
)
def test_command_reports_a_mistyped_store_and_creates_nothing(
    command, tmp_path, save_image, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    crop_path = save_image(tmp_path / "crop.png", SyntheticWriter(1).sign(0))
    with pytest.raises(SystemExit, match="2"):
        main([*command.split(), "--store", "mistyped/store.db"])
    assert str(tmp_path / "mistyped/store.db") in "".join(capsys.readouterr())
    assert list(tmp_path.iterdir()) == [crop_path]


def test_signers_list_reports_a_missing_store_and_creates_nothing(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["signers", "list", "--store", str(path := tmp_path / "mistyped/store.db")])
    assert f"The store {path} does not exist." in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []
