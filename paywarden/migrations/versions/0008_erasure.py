"""Retention and erasure."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("assessments", sa.Column("erased_at", sa.DateTime(timezone=True)))
    op.create_table(
        "audit_texts",
        sa.Column("seal", sa.Text(), primary_key=True),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("record_id", sa.Uuid()),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
