"""The audit log of enrollments, removals and verdicts, and the metric totals derived from it.

Both are tables in the store, so all replicas of a service share them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from sigray.store import schema
from sigray.store.database import Database
from sigray.verification.references import MAX_NAME_LENGTH

BUCKET_BOUNDS = ("0.025", "0.05", "0.1", "0.25", "0.5", "1.0", "2.5", "5.0", "10.0", "30.0", "+Inf")
"""The upper bounds of the latency histogram, in seconds."""

_LOGGED_RESULT_FIELDS = (
    "document",
    "document_sha256",
    "verdict",
    "reason",
    "forgery_probability",
    "page",
    "box",
    "copy_of",
    "reference_ids",
)
_AUDIT = schema.audit.c

type AuditEvent = tuple[str | None, Mapping[str, Any]]
"""The signer, if any, and the details of an event."""


def build_verdict_event(result: Mapping[str, Any], **extra_details: object) -> AuditEvent:
    """Return the audit event for `result`, a dictionary with the keys of `Result.to_dict`."""
    # A claims file can contain any name, but PostgreSQL rejects NUL and very long index keys.
    signer = result["signer"] and result["signer"].replace("\0", "?")[:MAX_NAME_LENGTH]
    return signer, {name: result[name] for name in _LOGGED_RESULT_FIELDS} | extra_details


class AuditLog:
    """An append-only log in a store. It is also a Prometheus collector.

    Args:
        url: The URL or path of the store, which is created if it is missing.
        model_id: The model id to write in each entry.

    Raises:
        StoreError: The database cannot be used. All methods can raise this too.
    """

    def __init__(self, url: str, model_id: str) -> None:
        self._database, self._model_id = Database(url), model_id

    def record_verdicts(
        self, action: str, events: Sequence[AuditEvent], duration_seconds: float | None = None
    ) -> None:
        """Log verdicts and add them to the metric totals, in one transaction.

        Args:
            action: The operation that produced them, such as "verify" or "batch".
            events: At least one event from `build_verdict_event`.
            duration_seconds: The latency, if `events` is the single verdict of a request.
        """
        with self._database.begin_transaction() as connection:
            self._insert_events(connection, action, events)
            for verdict, count in Counter(details["verdict"] for _, details in events).items():
                _increment_totals(connection, action, verdict, count, duration_seconds)

    def record_change(
        self, connection: sa.Connection, action: str, signer: str, details: Mapping[str, Any]
    ) -> None:
        """Log an enrollment or removal in the transaction that makes it (an `AuditHook`)."""
        self._insert_events(connection, action, [(signer, details)])

    def record_duration(self, action: str, duration_seconds: float) -> None:
        """Add a request that produced no verdict to the latency histogram."""
        with self._database.begin_transaction() as connection:
            _increment_totals(connection, action, "", 1, duration_seconds)

    def list_entries(
        self, after_position: int, limit: int, signer: str | None
    ) -> list[dict[str, Any]]:
        """Return up to `limit` entries after `after_position`, optionally those of one `signer`."""
        position = sa.literal(after_position, sa.BigInteger)
        query = schema.audit.select().where(_AUDIT.position > position)
        if signer is not None:
            query = query.where(_AUDIT.signer == signer)
        rows = self._database.fetch_rows(query.order_by(_AUDIT.position).limit(limit))
        return [{**row._mapping, "at": row.at_utc.replace(tzinfo=UTC)} for row in rows]

    def collect(self) -> list[Metric]:
        """Return the verdict counter and the latency histogram, summed over all replicas."""
        totals = self._database.fetch_rows(schema.totals.select())
        verdicts = CounterMetricFamily(
            "sigray_verdicts", "Number of verdicts.", labels=["action", "verdict"]
        )
        for labels in sorted({(row.action, row.verdict) for row in totals if row.verdict}):
            counts = (row.events for row in totals if (row.action, row.verdict) == labels)
            verdicts.add_metric(labels, sum(counts))
        latency = HistogramMetricFamily(
            "sigray_request_seconds",
            "Time from the end of an upload to its result, including queueing in the replica.",
            labels=["action"],
        )
        for action in sorted({row.action for row in totals if row.bucket}):
            rows = [row for row in totals if row.action == action and row.bucket]
            cumulative_counts = [
                (bound, sum(row.events for row in rows if float(row.bucket) <= float(bound)))
                for bound in BUCKET_BOUNDS
            ]
            latency.add_metric([action], cumulative_counts, sum(row.seconds for row in rows))
        return [verdicts, latency]

    def check_connection(self) -> None:
        """Raise `StoreError` unless the database responds to a query."""
        self._database.fetch_rows(sa.select(schema.totals.c.action).limit(1))

    def close(self) -> None:
        """Close the database connections."""
        self._database.close()

    def _insert_events(
        self, connection: sa.Connection, action: str, events: Sequence[AuditEvent]
    ) -> None:
        now = datetime.now(UTC).replace(tzinfo=None)
        common_columns = {"at_utc": now, "action": action, "model": self._model_id}
        rows = [{**common_columns, "signer": name, "details": details} for name, details in events]
        connection.execute(schema.audit.insert(), rows)


def _increment_totals(
    connection: sa.Connection, action: str, verdict: str, event_count: int, seconds: float | None
) -> None:
    bucket = ""
    if seconds is not None:
        bucket = next(bound for bound in BUCKET_BOUNDS if seconds <= float(bound))
    primary_key = {"action": action, "verdict": verdict, "bucket": bucket}
    increments = {"events": event_count, "seconds": seconds or 0}
    sums = {name: schema.totals.c[name] + increment for name, increment in increments.items()}
    statement = schema.totals.update().filter_by(**primary_key).values(sums)
    if not connection.execute(statement).rowcount:
        connection.execute(schema.totals.insert(), primary_key | increments)
