"""A SQLite journal of finished tasks, from which an interrupted batch resumes."""

import hashlib
import os
import pickle
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sigray.batch.output import OutputDirectoryInUseError
from sigray.batch.planning import Task
from sigray.batch.worker import TaskOutput, Worker
from sigray.errors import StorageError
from sigray.verification.matcher import Profile

JOURNAL_FILE_NAME = "journal.db"
JOURNAL_FORMAT = 2
"""Part of every key. Increment it when a class reachable from `TaskOutput` moves or changes."""

_get_package_version = cache(version)


def compute_journal_key(task: Task, worker: Worker) -> bytes:
    """Hash everything that the task's output depends on, so that a stale entry is never read."""
    profiles = map(worker.profiles.get, sorted(task.signers))
    reference_ids = [item.reference_ids if isinstance(item, Profile) else None for item in profiles]
    versions = JOURNAL_FORMAT, _get_package_version("sigray"), worker.pipeline.model_id
    inputs = versions, task.entry, task.claims, reference_ids, task.copy_sources
    return hashlib.sha256(ascii(inputs).encode()).digest()


class Journal:
    """A persistent mapping from a journal key to a pickled `TaskOutput`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def __contains__(self, key: bytes) -> bool:
        return bool(self._execute("SELECT 1 FROM outputs WHERE key = ?", [key]).fetchone())

    def __getitem__(self, key: bytes) -> TaskOutput:
        (pickled,) = self._execute("SELECT output FROM outputs WHERE key = ?", [key]).fetchone()
        output: TaskOutput = pickle.loads(pickled)
        return output

    def __setitem__(self, key: bytes, output: TaskOutput) -> None:
        # A read error may be transient, so a resumed batch retries a document with no analysis.
        is_reusable = output.analysis is not None
        self._execute(
            "REPLACE INTO outputs VALUES (?, ?, ?)", [key, is_reusable, pickle.dumps(output)]
        )


@contextmanager
def open_journal(work_directory: Path) -> Iterator[Journal]:
    """Yield the journal in `work_directory`, and delete the directory if the block succeeds.

    The database's exclusive lock also locks the directory. The operating system releases it when
    the process exits for any reason.

    Raises:
        OutputDirectoryInUseError: Another batch holds the lock.
        StorageError: The journal is corrupt or cannot be written.
    """
    work_directory.mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):
        (path := work_directory / JOURNAL_FILE_NAME).touch(0o600, exist_ok=False)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            connection.executescript(
                """
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, is_reusable, output);
                """
            )
            # Unpickling can execute code, so discard entries that another user could have written.
            is_trusted = _is_writable_by_owner_only(work_directory)
            connection.execute("DELETE FROM outputs WHERE NOT (is_reusable AND ?)", [is_trusted])
            yield Journal(connection)
            # Rename the directory while it is locked. Deleting it under its original name after
            # unlocking could remove the journal of a batch that has just started.
            finished_directory = work_directory.with_name(f"{work_directory.name}-finished")
            shutil.rmtree(finished_directory, ignore_errors=True)
            with suppress(PermissionError):  # Windows cannot rename a directory with open files.
                work_directory = work_directory.rename(finished_directory)
    except sqlite3.Error as error:
        raise _translate_sqlite_error(error, work_directory) from error
    shutil.rmtree(work_directory, ignore_errors=True)


def format_resume_message(cause: object) -> str:
    """Return the error message for a batch that stopped and can be resumed."""
    return f"The batch stopped: {str(cause).rstrip('.')}. Run it again to resume."


def _is_writable_by_owner_only(directory: Path) -> bool:
    """Return True if the current user owns `directory` and no other user can write to it."""
    status = directory.lstat()
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _translate_sqlite_error(error: sqlite3.Error, work_directory: Path) -> Exception:
    match error.sqlite_errorcode & 0xFF:  # The low byte is the primary result code.
        case sqlite3.SQLITE_BUSY:
            return OutputDirectoryInUseError("Another batch is writing to this output directory.")
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return StorageError(format_resume_message(f"cannot write to {work_directory}: {error}"))
    return StorageError(
        f"The journal in {work_directory} cannot be used: {error}. Delete that directory."
    )
