from contextlib import closing

import pytest

from sigray.cli import main
from sigray.errors import UsageError
from sigray.store.references import Store
from sigray.store.transfer import export_signers, import_signers
from tests.store.factories import make_reference


def create_store(path, **seeds_by_signer):
    with closing(Store(path)) as store:
        for signer, seeds in seeds_by_signer.items():
            store.add_references(signer, [make_reference(signer, seed) for seed in seeds])
    return str(path)


def read_store(url):
    with closing(Store(url)) as store:
        return [
            (signer, reference.to_dict(), reference.crop.box, reference.crop.pixels.tolist())
            for signer in store.list_signers()
            for reference in store.get_references(signer.name)
        ]


@pytest.fixture
def export_path(tmp_path):
    url = create_store(tmp_path / "a.db", ada=[2, 0, 1], 署名=[3])
    export_signers(url, tmp_path / "signers.jsonl")
    return tmp_path / "signers.jsonl"


def test_commands_round_trip_through_postgresql(postgres_server, export_path, tmp_path, capsys):
    url, second_export_path = postgres_server.create_database(), tmp_path / "second.jsonl"
    for command, path, store in (
        ("import", export_path, url),
        ("import", export_path, url),
        ("export", second_export_path, url),
        ("import", second_export_path, tmp_path / "b.db"),
    ):
        with pytest.raises(SystemExit, match="0"):
            main(["signers", command, str(path), "--store", str(store)])
    first_line, second_line, *_ = capsys.readouterr().out.splitlines()
    assert first_line.startswith("Added 4 references; 0 ")
    assert second_line.startswith("Added 0 references; 4 ")
    assert read_store(tmp_path / "a.db") == read_store(url) == read_store(tmp_path / "b.db")
    assert second_export_path.read_bytes() == export_path.read_bytes()
    assert second_export_path.stat().st_mode & 0o777 == 0o600


def test_export_rejects_an_existing_file_and_an_empty_store(export_path, tmp_path):
    with pytest.raises(UsageError, match="already exists"):
        export_signers(str(tmp_path / "a.db"), tmp_path / "a.db")
    for url in create_store(tmp_path / "empty.db", ada=[]), str(tmp_path / "missing.db"):
        with pytest.raises(UsageError, match="No signer is enrolled"):
            export_signers(url, tmp_path / "new.jsonl")
    assert {path.name for path in tmp_path.iterdir()} == {"a.db", "empty.db", export_path.name}


@pytest.mark.parametrize(
    ("corrupt_content", "expected_message"),
    [
        (lambda content: content[:-20], "line 5"),
        (lambda content: b"".join(content.splitlines(True)[:-1]), "line 5"),
        (lambda content: content.replace("署名".encode(), b"ada"), "line 5"),
        (lambda content: content + content, "one export at a time"),
        (lambda content: content.replace(b'format":1', b'format":2'), "newer sigray"),
        (lambda content: b"\x89PNG" + content, "is not an export"),
    ],
)
def test_invalid_file_imports_nothing(export_path, tmp_path, corrupt_content, expected_message):
    export_path.write_bytes(corrupt_content(export_path.read_bytes()))
    with pytest.raises(UsageError, match=expected_message):
        import_signers(str(tmp_path / "b.db"), export_path)
    assert read_store(tmp_path / "b.db") == []


def test_import_extends_a_subset_but_rejects_conflicting_references(export_path, tmp_path):
    assert import_signers(create_store(tmp_path / "subset.db", ada=[0]), export_path) == (3, 1)
    with pytest.raises(UsageError, match="'ada' has different references"):
        import_signers(create_store(tmp_path / "conflict.db", ada=[9]), export_path)
    assert len(read_store(tmp_path / "conflict.db")) == 1
