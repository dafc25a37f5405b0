"""The reference store: the signature images of each signer, and their cached features."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from sigray.errors import ConcurrentModificationError, UnknownSignerError, UsageError
from sigray.model import FloatArray
from sigray.store import schema, serialization
from sigray.store.database import Database
from sigray.verification.references import Reference, normalize_signer_name
from sigray.verification.signer_names import remove_invisible_characters

_REFERENCE = schema.references.c
_FEATURE = schema.features.c
_SIGNER_FILTER = _REFERENCE.signer == sa.bindparam("signer")
_KEY_FILTER = _FEATURE.key.in_(sa.bindparam("keys", expanding=True))
_IDS_QUERY = sa.select(_REFERENCE.id).where(_SIGNER_FILTER)
_REFERENCES_QUERY = schema.references.select().where(_SIGNER_FILTER).order_by(_REFERENCE.position)
_FEATURES_QUERY = (
    sa.select(_REFERENCE.id, _FEATURE.key, _FEATURE.npy)
    .outerjoin(schema.features, (_FEATURE.reference_id == _REFERENCE.id) & _KEY_FILTER)
    .where(_SIGNER_FILTER)
    .order_by(_REFERENCE.position)
)

type CachedFeatures = dict[str, dict[str, FloatArray]]
"""Arrays by reference id and then by cache key."""
type AuditHook = Callable[[sa.Connection, str, str, Mapping[str, Any]], None]
"""Called with the connection, action, signer and details of a change, inside its transaction."""


@dataclass(frozen=True)
class SignerSummary:
    """An enrolled signer. `last_enrolled` is the UTC time at which the last reference was added."""

    name: str
    reference_count: int
    last_enrolled: datetime


class Store:
    """A thread-safe store of reference signatures.

    A store that does not exist reads as empty. Only `add_references` creates it.

    Args:
        url: A database URL or the path of an SQLite file.
        audit_hook: Records each enrollment and removal. If it raises, the change is rolled back.

    Attributes:
        name: The path, or the URL with its password hidden, for use in messages.

    Raises:
        StoreError: The database cannot be used. All methods can raise this too.
    """

    def __init__(self, url: str | os.PathLike[str], audit_hook: AuditHook | None = None) -> None:
        self._database = Database(os.fspath(url), create=False)
        self._audit_hook = audit_hook or (lambda *_: None)
        self.name = self._database.name

    def exists(self) -> bool:
        """Return whether the store has been created."""
        return self._database.exists()

    def resolve_signer_name(self, signer: str) -> str:
        """Return the normalized name under which `signer` is stored, or would be enrolled.

        Invisible characters are removed, unless the store already has the name with them.
        """
        name = normalize_signer_name(signer)
        if name.isascii() or self._database.fetch_rows(_IDS_QUERY, signer=name):
            return name
        return remove_invisible_characters(name)

    def add_references(
        self, signer: str, references: Sequence[Reference], expected_ids: set[str] | None = None
    ) -> list[Reference]:
        """Add references in one transaction.

        Args:
            signer: The signer to whom they belong.
            references: The references. Those already stored are skipped.
            expected_ids: The ids of the stored references that `references` were validated against.

        Returns:
            The references that were new.

        Raises:
            ConcurrentModificationError: The signer has a reference that is not in `expected_ids`.
            UsageError: A reference id belongs to another signer.
        """
        signer = self.resolve_signer_name(signer)
        rows = [serialization.serialize_reference(signer, reference) for reference in references]
        now = datetime.now(UTC).replace(tzinfo=None)
        added = []
        self._database.initialize(create=True)
        with self._database.begin_transaction() as connection:
            if expected_ids is not None and read_reference_ids(connection, signer) - expected_ids:
                raise ConcurrentModificationError(
                    f"The references of {signer!r} changed during this enrollment. Try again."
                )
            for reference, row in zip(references, rows, strict=True):
                owner = _read_owner(connection, reference.id)
                if owner is None:
                    connection.execute(schema.references.insert(), {**row, "enrolled_utc": now})
                    added.append(reference)
                elif owner != signer:
                    raise UsageError(f"Reference {reference.id} belongs to another signer.")
            details = {"added": [reference.to_dict() for reference in added]}
            self._audit_hook(connection, "enroll", signer, details)
        return added

    def get_references(self, signer: str) -> list[Reference]:
        """Return the references of `signer` in enrollment order.

        Raises:
            UnknownSignerError: `signer` is not enrolled.
        """
        signer = self.resolve_signer_name(signer)
        if not (rows := self._database.fetch_rows(_REFERENCES_QUERY, signer=signer)):
            raise self._make_unknown_signer_error(signer)
        return [serialization.deserialize_reference(row._mapping) for row in rows]

    def get_reference_ids(self, signer: str) -> set[str]:
        """Return the reference ids of `signer` without reading images; empty if not enrolled."""
        rows = self._database.fetch_rows(_IDS_QUERY, signer=self.resolve_signer_name(signer))
        return {row.id for row in rows}

    def list_signers(self, prefix: str = "", limit: int | None = None) -> list[SignerSummary]:
        """Return up to `limit` signers whose names start with `prefix` (case-insensitive)."""
        query = sa.select(_REFERENCE.signer, sa.func.count(), sa.func.max(_REFERENCE.enrolled_utc))
        if prefix.strip():
            folded_prefix = normalize_signer_name(prefix).casefold()
            query = query.where(_REFERENCE.signer_folded.startswith(folded_prefix, autoescape=True))
        query = query.group_by(_REFERENCE.signer).order_by(_REFERENCE.signer).limit(limit)
        # Sort again by name, because the collation depends on the database.
        return [
            SignerSummary(name, reference_count, last_enrolled.replace(tzinfo=UTC))
            for name, reference_count, last_enrolled in sorted(self._database.fetch_rows(query))
        ]

    def remove_references(self, signer: str, reference_ids: Collection[str] = ()) -> int:
        """Permanently delete references and their features, in one transaction.

        Args:
            signer: The signer to whom they belong.
            reference_ids: The references to delete. If empty, all of the signer's are deleted.

        Returns:
            The number of references deleted.

        Raises:
            UnknownSignerError: `signer` is not enrolled.
            UsageError: An id in `reference_ids` is not a reference of `signer`.
        """
        # The name must match exactly, or a repeated removal could resolve to another signer.
        signer = normalize_signer_name(signer)
        if not self.exists():
            raise self._make_unknown_signer_error(signer)
        with self._database.begin_transaction() as connection:
            if stored_ids := read_reference_ids(connection, signer):
                if unknown_ids := ", ".join(sorted(set(reference_ids) - stored_ids)):
                    raise UsageError(
                        f"{signer!r} has no reference {unknown_ids}, so nothing was removed."
                    )
                ids_to_delete = sorted(set(reference_ids) or stored_ids)
                statement = schema.references.delete().where(_REFERENCE.id.in_(ids_to_delete))
                connection.execute(statement)
                self._audit_hook(connection, "remove", signer, {"reference_ids": ids_to_delete})
        if not stored_ids:
            raise self._make_unknown_signer_error(signer)
        self._database.vacuum()
        return len(ids_to_delete)

    def get_cached_features(self, signer: str, keys: Collection[str]) -> CachedFeatures:
        """Return the arrays cached under `keys`, in one query that reads no images.

        The result has an entry, possibly empty, for each reference of `signer` in enrollment order.
        """
        signer = self.resolve_signer_name(signer)
        rows = self._database.fetch_rows(_FEATURES_QUERY, signer=signer, keys=list(keys))
        features: CachedFeatures = {row.id: {} for row in rows}
        for reference_id, key, npy in rows:
            if key is not None:
                features[reference_id][key] = serialization.deserialize_array(npy)
        return features

    def save_features(self, features: CachedFeatures) -> None:
        """Insert or replace cached arrays, skipping references that are no longer stored."""
        if not (features and self.exists()):
            return
        with self._database.begin_transaction() as connection:
            for reference_id, arrays in features.items():
                if _read_owner(connection, reference_id) is None:
                    continue
                for key, array in arrays.items():
                    primary_key = {"reference_id": reference_id, "key": key}
                    connection.execute(schema.features.delete().filter_by(**primary_key))
                    row = {**primary_key, "npy": serialization.serialize_array(array)}
                    connection.execute(schema.features.insert(), row)

    def close(self) -> None:
        """Close the database connections."""
        self._database.close()

    def _make_unknown_signer_error(self, signer: str) -> UnknownSignerError:
        message = f"No signer named {signer!r} is enrolled."
        query = sa.select(_REFERENCE.signer).where(_REFERENCE.signer_folded == signer.casefold())
        if rows := self._database.fetch_rows(query.limit(1)):
            message += f" Names are case-sensitive: did you mean {rows[0].signer!r}?"
        elif not self.exists():
            message += f" The store {self.name} does not exist."
        return UnknownSignerError(message)


def read_reference_ids(connection: sa.Connection, signer: str) -> set[str]:
    """Return the reference ids of a normalized `signer`, as the open transaction sees them."""
    return set(connection.scalars(_IDS_QUERY, {"signer": signer}))


def _read_owner(connection: sa.Connection, reference_id: str) -> str | None:
    query = sa.select(_REFERENCE.signer).where(_REFERENCE.id == reference_id)
    signer: str | None = connection.scalar(query)
    return signer
