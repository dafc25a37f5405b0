"""The database engine of a store, with its migrations and transactions."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sigray.errors import StoreError
from sigray.store import schema
from sigray.store.location import make_not_a_store_error, parse_store_url, prepare_sqlite_file

_LOCK_TIMEOUT_MILLISECONDS = 120_000
_ADVISORY_LOCK_ID = int.from_bytes(b"sigray")  # Arbitrary, but no other application may use it.
_MIGRATION_LOCK = threading.Lock()  # Alembic keeps its context in global variables.


class Database:
    """A thread-safe SQLite or PostgreSQL database, migrated to the current schema when opened.

    Args:
        url: A database URL or the path of an SQLite file.
        create: Whether to create the file and the tables if they are missing.

    Attributes:
        name: The path, or the URL with its password hidden, for use in messages.

    Raises:
        StoreError: The database is unreachable, is not a store, or has a newer schema. All methods
            report database failures as this error too.
    """

    def __init__(self, url: str, create: bool = True) -> None:
        parsed_url = parse_store_url(url)
        self._is_sqlite = parsed_url.get_backend_name() == "sqlite"
        self._is_initialized = False
        redacted_url = parsed_url.set(query={}).render_as_string(hide_password=True)
        self.name = str(parsed_url.database) if self._is_sqlite else redacted_url
        try:
            # The ping detects pooled connections that a server restart has closed.
            self._engine = sa.create_engine(
                parsed_url, hide_parameters=True, pool_pre_ping=not self._is_sqlite
            )
        except (sa.exc.ArgumentError, ImportError) as error:
            raise StoreError(
                f"There is no driver for {parsed_url.drivername} ({error}). Check the store URL. "
                "For PostgreSQL: pip install 'sigray[postgres]'"
            ) from error
        if self._is_sqlite:
            sa.event.listen(self._engine, "connect", _configure_sqlite_connection)
        try:
            self.initialize(create)
        except BaseException:
            self.close()
            raise

    def initialize(self, create: bool) -> bool:
        """Migrate the store, creating it if `create` is set, and return whether it exists."""
        if self._is_initialized:
            return True
        if self._is_sqlite and not prepare_sqlite_file(Path(self.name), create):
            return False
        with self.open_connection() as connection:
            revision = self._read_revision(connection)
        if revision is None and not create:
            return False
        if revision != schema.REVISION:
            self._run_migrations()
        self._is_initialized = True
        return True

    def exists(self) -> bool:
        """Return whether the store's tables exist, which another process may change at any time."""
        return self.initialize(create=False)

    @contextmanager
    def open_connection(self) -> Iterator[sa.Connection]:
        """Yield a connection for reading. The store must exist."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlite_errorname", None) == "SQLITE_NOTADB":
                raise make_not_a_store_error(self.name, "another kind of file") from error
            first_line = str(cause).partition("\n")[0]  # Later lines may contain row data.
            raise StoreError(f"The store {self.name} cannot be used: {first_line}.") from error

    @contextmanager
    def begin_transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection in a write transaction. The store must exist.

        Writers are serialized, so rows read in the transaction do not change before it commits.
        """
        with self.open_connection() as connection, connection.begin():
            if self._is_sqlite:
                # A deferred transaction that reads first fails on a locked file instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif connection.dialect.name == "postgresql":
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_LOCK_TIMEOUT_MILLISECONDS}")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK_ID})")
            yield connection

    def fetch_rows(self, query: sa.Executable, **parameters: object) -> Sequence[Any]:
        """Return the rows of `query`, or no rows if the store does not exist."""
        if not self.exists():
            return []
        with self.open_connection() as connection:
            return connection.execute(query, parameters).all()

    def vacuum(self) -> None:
        """Rebuild an SQLite file, so that no bytes of deleted rows remain in it."""
        if self._is_sqlite:
            # `secure_delete` does not overwrite the stale copies that B-tree rebalancing leaves.
            with self.open_connection() as connection:
                connection.exec_driver_sql("VACUUM")

    def close(self) -> None:
        """Close the pooled connections."""
        self._engine.dispose()

    def _run_migrations(self) -> None:
        from alembic import command
        from alembic.config import Config

        with _MIGRATION_LOCK, self.begin_transaction() as connection:
            self._read_revision(connection)  # Validate again: another process may have migrated.
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "sigray.store:migrations")
            command.upgrade(config, schema.REVISION)

    def _read_revision(self, connection: sa.Connection) -> str | None:
        """Return the schema revision or None if there is none. Raise if it is not supported."""
        table_names = sa.inspect(connection).get_table_names()
        if schema.VERSION_TABLE not in table_names:
            # Other applications may share a PostgreSQL database, but not an SQLite file.
            if table_names and self._is_sqlite:
                raise make_not_a_store_error(self.name, "another program's database")
            return None
        query = sa.select(sa.table(schema.VERSION_TABLE, sa.column("version_num", sa.Text)))
        revision: str = connection.execute(query).scalar_one()
        if revision > schema.REVISION:
            raise StoreError(
                f"The store {self.name} was written by a newer sigray: its schema revision is "
                f"{revision}, and this version supports {schema.REVISION}. Upgrade sigray."
            )
        return revision


def _configure_sqlite_connection(connection: Any, _pool_record: object) -> None:
    # The journal mode stays the default: a write-ahead log retains deleted images and fails on NFS.
    connection.isolation_level = None  # `begin_transaction` issues BEGIN itself.
    connection.execute(f"PRAGMA busy_timeout = {_LOCK_TIMEOUT_MILLISECONDS}")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
