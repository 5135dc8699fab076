"""Channels' health."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"

_Moment = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "channel_health",
        sa.Column("channel", sa.Text(), primary_key=True),
        sa.Column("health", JSONB(), nullable=False),
    )
    op.create_table(
        "channel_probing",
        sa.Column("channel", sa.Text(), primary_key=True),
        sa.Column("payments", sa.BigInteger(), nullable=False),
        sa.Column("probes", sa.BigInteger(), nullable=False),
        sa.Column("payments_at_probe", sa.BigInteger(), nullable=False),
        sa.Column("probed_at", _Moment),
    )
    op.create_table(
        "channel_minutes",
        sa.Column("channel", sa.Text(), primary_key=True),
        sa.Column("minute", _Moment, primary_key=True),
        sa.Column("succeeded", sa.Integer(), nullable=False),
        sa.Column("errors", sa.Integer(), nullable=False),
        sa.Column("lowest_success_rate", sa.Numeric(), nullable=False),
    )
