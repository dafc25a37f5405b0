"""Table definitions. Each change needs a migration, with `REVISION` set to its number."""

import sqlalchemy as sa

REVISION = "0002"
VERSION_TABLE = "sigray_version"

metadata = sa.MetaData()

# There is no signer table, so deleting the last reference of a signer also deletes the name.
references = sa.Table(
    "sigray_references",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("signer", sa.Text, nullable=False),
    sa.Column("signer_folded", sa.Text, nullable=False),
    sa.Column("enrolled_utc", sa.DateTime, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("document_sha256", sa.Text, nullable=False),
    sa.Column("page", sa.Integer, nullable=False),
    sa.Column("page_box", sa.JSON, nullable=False),
    sa.Column("crop_box", sa.JSON, nullable=False),
    sa.Column("crop_png", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("id", name="sigray_references_id"),
    sa.Index("sigray_references_signer", "signer", "enrolled_utc"),
    sa.Index("sigray_references_signer_folded", "signer_folded"),
)

features = sa.Table(
    "sigray_features",
    metadata,
    sa.Column(
        "reference_id",
        sa.Text,
        sa.ForeignKey(references.c.id, name="sigray_features_reference", ondelete="CASCADE"),
        primary_key=True,
    ),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("npy", sa.LargeBinary, nullable=False),
)

audit = sa.Table(
    "sigray_audit",
    metadata,
    # SQLite auto-increments a primary key only if its declared type is INTEGER.
    sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("at_utc", sa.DateTime, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("signer", sa.Text),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Index("sigray_audit_signer", "signer", "position"),
)

# Running totals for the Prometheus metrics, so that a scrape does not scan the audit log.
totals = sa.Table(
    "sigray_totals",
    metadata,
    sa.Column("action", sa.Text, primary_key=True),
    sa.Column("verdict", sa.Text, primary_key=True),
    sa.Column("bucket", sa.Text, primary_key=True),
    sa.Column("events", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)
