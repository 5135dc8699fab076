"""Refunds and disputes, their votes and notes, and the first refund policy."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0005"
down_revision = "0004"

_Moment = sa.DateTime(timezone=True)
_FIRST_POLICY = {
    "clauses": [
        {
            "id": "seven_days",
            "text": "A payment may be refunded for any reason within 7 days, "
            "except for custom-made goods.",
            "text_zh": "付款后 7 天内可无理由退款，定制商品除外。",
            "within_days": 7,
            "except_categories": ["custom", "bespoke", "made to order", "定制", "定做"],
        },
        {
            "id": "defect_or_non_delivery",
            "text": "Goods that are defective or were not delivered may be refunded "
            "within 180 days.",
            "text_zh": "商品有缺陷或未送达的，付款后 180 天内可退款。",
            "reasons": ["defective", "not_received"],
            "within_days": 180,
        },
    ],
    "limits": {
        "review_above": "500",
        "evidence_above": "1000",
        "frequent_refunds": 3,
        "frequent_refunds_days": 30,
    },
}


def upgrade() -> None:
    _add_claims()
    for table in ("votes", "notes"):
        op.alter_column(table, "assessment_id", nullable=True)
        op.add_column(table, sa.Column("claim_id", sa.Uuid(), sa.ForeignKey("claims.id")))
        _index(f"{table}_by_claim", table, "claim_id", where="claim_id IS NOT NULL")
    policies = op.create_table(
        "refund_policies",
        sa.Column("version", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("policy", JSONB(), nullable=False),
        sa.Column("set_by", sa.Text(), nullable=False),
        sa.Column("set_at", _Moment, nullable=False),
    )
    op.execute(
        policies.insert().values(
            version=1, policy=_FIRST_POLICY, set_by="system", set_at=sa.func.now()
        )
    )


def _add_claims() -> None:
    op.create_table(
        "claims",
        sa.Column("id", sa.Uuid(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("assessment_id", sa.Uuid(), sa.ForeignKey("assessments.id"), nullable=False),
        sa.Column("merchant_id", sa.Text(), nullable=False),
        sa.Column("payer_id", sa.Text()),
        sa.Column("amount", sa.Numeric(), nullable=False),
        sa.Column("lost_amount", sa.Numeric()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("details", JSONB(), nullable=False),
        sa.Column("decided_at", _Moment),
        sa.Column("review_deadline", _Moment),
        sa.Column("claimed_by", sa.Text()),
        sa.Column("reminded_at", _Moment),
        sa.Column("escalated_at", _Moment),
        sa.Column("due_at", _Moment),
    )
    _index("claims_by_kind", "claims", "kind", "id")
    _index("claims_by_payment", "claims", "assessment_id", "id")
    _index("claims_by_merchant", "claims", "merchant_id", "kind", "id")
    _index("claims_by_payer", "claims", "payer_id", "id", where="payer_id IS NOT NULL")
    _index("claims_due", "claims", "due_at", where="due_at IS NOT NULL")
    waiting = "status = 'awaiting_review'"
    _index("claims_queue", "claims", "kind", "review_deadline", "id", where=waiting)


def _index(name: str, table: str, *columns: str, where: str | None = None) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where) if where else None)
