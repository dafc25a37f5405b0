"""Create the tables of references and cached features."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sigray_references",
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
    )
    op.create_index("sigray_references_signer", "sigray_references", ["signer", "enrolled_utc"])
    op.create_index("sigray_references_signer_folded", "sigray_references", ["signer_folded"])
    op.create_table(
        "sigray_features",
        sa.Column(
            "reference_id",
            sa.Text,
            sa.ForeignKey(
                "sigray_references.id", name="sigray_features_reference", ondelete="CASCADE"
            ),
            primary_key=True,
        ),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("npy", sa.LargeBinary, nullable=False),
    )
