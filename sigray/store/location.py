"""Parsing of store URLs, and creation and validation of SQLite files."""

import re
import stat
import threading
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from sigray.errors import StoreError

# Also matches malformed URLs, which as paths would put the password in a directory name.
_URL_PATTERN = re.compile(r"^[\w+]{2,}:/|://|//[^/]*:[^/]*@")
_MIN_SQLITE_FILE_BYTES = 512
_CONNECT_TIMEOUT_SECONDS = 10

# Closing a file descriptor releases all of the process's POSIX locks on that file, including any
# that SQLite acquired in another thread while the descriptor was open.
_FILE_CREATION_LOCK = threading.Lock()


def parse_store_url(location: str) -> sa.URL:
    """Convert a database URL or the path of an SQLite file to a SQLAlchemy URL.

    Raises:
        StoreError: `location` is invalid. The message omits it, since it may contain a password.
    """
    try:
        is_url = _URL_PATTERN.search(location)
        url = sa.make_url(location) if is_url else sa.URL.create("sqlite", database=location)
    except sa.exc.ArgumentError, ValueError:
        raise StoreError(
            "The store URL is not valid. Expected a file path, or a URL such as "
            "postgresql://user:password@host:5432/database."
        ) from None
    if url.get_backend_name() != "sqlite":
        if location.count("@") > 1:  # The end of the password would be parsed as the host.
            raise StoreError("The store URL contains a second @. In a password, write it as %40.")
        if url.drivername in ("postgres", "postgresql"):
            query = {"connect_timeout": str(_CONNECT_TIMEOUT_SECONDS), **url.query}
            return url.set(drivername="postgresql+psycopg", query=query)
        return url
    if not url.database or url.database == ":memory:" or url.host or url.username or url.query:
        raise StoreError(
            "An SQLite store is a file. Expected a path, or sqlite:///PATH with no host or options."
        )
    try:
        return url.set(database=str(Path(url.database).expanduser().resolve()))
    except (ValueError, RuntimeError) as error:
        raise StoreError(f"The store path cannot be used: {error}.") from error


def prepare_sqlite_file(path: Path, create: bool) -> bool:
    """Check that `path` can be an SQLite database, and return whether it exists.

    Args:
        path: The absolute path of the database file.
        create: Whether to create the file and its parent directories, accessible to the owner
            only. SQLite gives the journal file the same permissions.

    Raises:
        StoreError: `path` is inaccessible, is not a regular file, or is too small for a database.
    """
    try:
        if create:
            for directory in reversed(path.parents):
                if not directory.exists():
                    directory.mkdir(0o700, exist_ok=True)
            with _FILE_CREATION_LOCK, suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
        status = path.stat()
        # SQLite would block on a named pipe, and treat a one-byte file as an empty database.
        if not stat.S_ISREG(status.st_mode) or 0 < status.st_size < _MIN_SQLITE_FILE_BYTES:
            actual_type = "a directory" if path.is_dir() else "another kind of file"
            raise make_not_a_store_error(str(path), actual_type)
        if create and status.st_size == 0:
            path.chmod(0o600)
    except OSError as error:
        if create or not isinstance(error, FileNotFoundError):
            raise StoreError(f"The store {path} cannot be opened: {error.strerror}.") from error
        return False
    return True


def make_not_a_store_error(name: str, actual_type: str) -> StoreError:
    """Return the error for a location that contains `actual_type` instead of a store."""
    return StoreError(f"{name} is not a sigray store but {actual_type}.")
