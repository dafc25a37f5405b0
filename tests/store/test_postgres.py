from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sigray.errors import StoreError, UnknownSignerError
from sigray.store import schema
from sigray.store.database import Database
from sigray.store.references import Store
from tests.postgres import PASSWORD
from tests.store.factories import get_ids, make_reference

ARRAYS = {"model": np.ones(3, np.float32)}


def test_migrations_create_the_declared_tables(postgres_server):
    url = postgres_server.create_database().replace("postgresql:", "postgres:")
    with closing(Database(url)) as database, database.open_connection() as connection:
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []


def test_changes_are_visible_to_other_connections(postgres_server):
    url, signer = postgres_server.create_database(), "Zoë'; --"
    reference = make_reference(signer, 0)
    with closing(Store(url)) as first_store, closing(Store(url)) as second_store:
        first_store.add_references(signer, [reference])
        first_store.save_features({reference.id: ARRAYS})
        [stored] = second_store.get_references(signer)
        assert replace(stored, crop=reference.crop) == reference
        assert np.array_equal(stored.crop.pixels, reference.crop.pixels)
        cached = second_store.get_cached_features(signer, ["model"])
        assert cached[reference.id]["model"].tolist() == [1, 1, 1]
        [summary] = second_store.list_signers()
        assert (summary.name, summary.reference_count) == (signer, 1)
        assert second_store.remove_references(signer) == 1
        assert first_store._database.fetch_rows(schema.features.select()) == []
        with pytest.raises(UnknownSignerError):
            first_store.get_references(signer)


def test_concurrent_clients_create_and_fill_one_store(postgres_server):
    url = postgres_server.create_database()
    references = [make_reference("ada", seed) for seed in range(10)]

    def add_all_references(_):
        with closing(Store(url)) as store:
            added = [store.add_references("ada", [reference]) for reference in references]
            store.save_features(dict.fromkeys(get_ids(references), ARRAYS))
            return sum(map(len, added))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(add_all_references, range(4))) == 10


def test_store_reconnects_after_a_server_restart(postgres_server):
    with closing(Store(url := postgres_server.create_database())) as store:
        added = store.add_references("ada", [make_reference("ada", 0)])
        postgres_server.stop()
        try:
            with pytest.raises(StoreError, match="cannot be used") as error_info:
                Store(url)
        finally:
            postgres_server.start()
        assert PASSWORD not in str(error_info.value)
        assert get_ids(store.get_references("ada")) == get_ids(added)


def test_authentication_error_hides_the_password(postgres_server):
    with pytest.raises(StoreError, match="password authentication failed") as error_info:
        Store(postgres_server.create_database().replace(PASSWORD, "letmein"))
    assert "letmein" not in str(error_info.value)
