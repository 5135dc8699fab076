"""Investigations."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0006"
down_revision = "0005"

_Moment = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "investigations",
        sa.Column("id", sa.Uuid(), primary_key=True),
        sa.Column("merchant_id", sa.Text(), nullable=False),
        sa.Column("question", sa.Text()),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("since", _Moment, nullable=False),
        sa.Column("plan", JSONB()),
        sa.Column("recommendation", sa.Text()),
        sa.Column("memo", JSONB()),
        sa.Column("resolution", JSONB()),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("created_at", _Moment, nullable=False),
        sa.Column("finished_at", _Moment),
        sa.Column("due_at", _Moment),
    )
    op.create_index("investigations_by_merchant", "investigations", ["merchant_id", "id"])
    op.execute(
        "CREATE INDEX investigations_due ON investigations (due_at) WHERE due_at IS NOT NULL"
    )
    op.create_table(
        "blackboard",
        sa.Column(
            "investigation_id", sa.Uuid(), sa.ForeignKey("investigations.id"), primary_key=True
        ),
        sa.Column("version", sa.SmallInteger(), primary_key=True, autoincrement=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("at", _Moment, nullable=False),
        sa.Column("findings", JSONB(), nullable=False),
        sa.Column("conflicts", JSONB(), nullable=False),
        sa.UniqueConstraint("investigation_id", "author"),
    )
    op.execute("""CREATE INDEX ledger_refunded ON ledger (merchant_id, occurred_at)
                  WHERE refunded_at IS NOT NULL""")
