import os
import sqlite3
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from sigray.errors import StoreError
from sigray.store import migrations, schema
from sigray.store.database import Database


@pytest.fixture
def permissive_umask() -> Iterator[None]:
    previous_umask = os.umask(0)
    yield
    os.umask(previous_umask)


def execute_sql(path: Path, statement: str) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def assert_rejected_and_unmodified(path: Path, expected_message: str) -> None:
    original_state = path.read_bytes(), path.stat().st_mode
    with pytest.raises(StoreError, match=expected_message):
        Database(str(path))
    assert (path.read_bytes(), path.stat().st_mode) == original_state
    assert list(path.parent.iterdir()) == [path]


def test_migrations_create_the_declared_tables(tmp_path: Path) -> None:
    assert ScriptDirectory(migrations.__path__[0]).get_heads() == [schema.REVISION]
    with (
        closing(Database(str(tmp_path / "s.db"))) as database,
        database.open_connection() as connection,
    ):
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_current_store_opens_without_importing_alembic(tmp_path: Path) -> None:
    Database(str(tmp_path / "s.db")).close()
    script = (
        "import sys; from sigray.store.references import Store;"
        "print(Store(sys.argv[1]).list_signers(), 'alembic' in sys.modules)"
    )
    command = [sys.executable, "-c", script, str(tmp_path / "s.db")]
    assert subprocess.check_output(command, text=True) == "[] False\n"


@pytest.mark.usefixtures("permissive_umask")
def test_created_files_are_accessible_to_the_owner_only(tmp_path: Path) -> None:
    tmp_path.chmod(0o755)
    database = Database(str(tmp_path / "a" / "b" / "100% ?#.db"))
    with closing(database), database.begin_transaction() as connection:
        connection.exec_driver_sql("CREATE TABLE example (x)")
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert modes == {"a": 0o700, "b": 0o700, "100% ?#.db": 0o600, "100% ?#.db-journal": 0o600}
    assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_empty_file_becomes_an_owner_only_store(tmp_path: Path) -> None:
    (tmp_path / "s.db").touch(0o644)
    Database(str(tmp_path / "s.db")).close()
    assert (tmp_path / "s.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("byte_count", [1, 5000])
def test_non_database_file_is_rejected(tmp_path: Path, byte_count: int) -> None:
    (tmp_path / "notes.txt").write_text("x" * byte_count)
    assert_rejected_and_unmodified(
        tmp_path / "notes.txt", "not a sigray store but another kind of file"
    )


def test_database_of_another_program_is_rejected(tmp_path: Path) -> None:
    execute_sql(tmp_path / "mlflow.db", "CREATE TABLE alembic_version (version_num)")
    assert_rejected_and_unmodified(tmp_path / "mlflow.db", "another program's database")


def test_newer_schema_is_rejected(tmp_path: Path) -> None:
    Database(str(tmp_path / "s.db")).close()
    execute_sql(tmp_path / "s.db", "UPDATE sigray_version SET version_num = '9999'")
    assert_rejected_and_unmodified(tmp_path / "s.db", "newer sigray")


def test_truncated_store_is_rejected(tmp_path: Path) -> None:
    Database(str(tmp_path / "s.db")).close()
    os.truncate(tmp_path / "s.db", 5000)
    assert_rejected_and_unmodified(tmp_path / "s.db", "malformed")


@pytest.mark.parametrize("create", [True, False])
def test_invalid_paths_are_rejected(tmp_path: Path, create: bool) -> None:
    os.mkfifo(tmp_path / "pipe")
    expected_messages = {
        "": "a directory",
        "pipe": "another kind",
        "pipe/s.db": "Not a dir",
        "\0": "null",
    }
    for name, expected_message in expected_messages.items():
        with pytest.raises(StoreError, match=expected_message):
            Database(str(tmp_path / name), create)


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("nosuchdb://ada:hunter2@host/db", "no driver for nosuchdb"),
        ("nosuchdb://ada:hunter2/db", "not valid"),
        ("nosuchdb:/ada:hunter2@host/db", "not valid"),
        ("nosuchdb//ada:hunter2@host/db", "not valid"),
        ("nosuchdb://ada:x@hunter2@host/db", "%40"),
        ("sqlite://ada:hunter2@host/db", "is a file"),
        ("sqlite://", "is a file"),
        (":memory:", "is a file"),
        ("", "is a file"),
    ],
)
def test_invalid_url_hides_the_password_and_creates_nothing(
    url: str, expected_message: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match=expected_message) as error_info:
        Database(url)
    assert "hunter2" not in "".join(traceback.format_exception(error_info.value))
    assert list(tmp_path.iterdir()) == []
