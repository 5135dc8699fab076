"""Policy versions, fraud models and jobs."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

revision = "0003"
down_revision = "0002"

_Moment = sa.DateTime(timezone=True)


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def upgrade() -> None:
    for name in ("note", "drafted_by", "proposed_by", "activated_by"):
        op.add_column("policies", sa.Column(name, sa.Text))
    for name in ("drafted_at", "activated_at"):
        op.add_column("policies", sa.Column(name, _Moment))
    op.execute("""UPDATE policies SET drafted_at =
                    coalesce((SELECT min(at) FROM audit_entries WHERE subject = version), now())""")
    op.alter_column("policies", "drafted_at", nullable=False)
    op.create_index("policies_by_time", "policies", ["drafted_at"])
    op.create_table(
        "fraud_models",
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        _required("as_of", _Moment),
        _required("trained_by", sa.Text),
        _required("trained_at", _Moment),
        _required("report", JSONB),
        _required("trees", sa.Text),
    )
    op.create_table(
        "rollouts",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("active", sa.Text),
        sa.Column("shadow", sa.Text),
        _required("earlier", ARRAY(sa.Text)),
    )
    op.execute("INSERT INTO rollouts (kind, earlier) VALUES ('policy', '{}'), ('model', '{}')")
    op.create_table(
        "shadow_decisions",
        sa.Column("assessment_id", sa.Uuid, primary_key=True),
        _required("policy_version", sa.Text),
        sa.Column("model_version", sa.Text),
        _required("decision", sa.Text),
        sa.Column("score", sa.Integer),
        _required("reasons", JSONB),
        sa.Column("probability", sa.Numeric),
        sa.Index("shadows_by_policy", "policy_version", "assessment_id"),
        sa.Index(
            "shadows_by_model",
            "model_version",
            "assessment_id",
            postgresql_where=sa.text("model_version IS NOT NULL"),
        ),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Uuid, primary_key=True),
        _required("kind", sa.Text),
        _required("status", sa.Text),
        _required("request", JSONB),
        _required("stage", sa.Text),
        _required("done", sa.BigInteger),
        _required("total", sa.BigInteger),
        sa.Column("result", JSONB),
        sa.Column("error", sa.Text),
        _required("submitted_by", sa.Text),
        _required("created_at", _Moment),
        sa.Column("finished_at", _Moment),
        _required("runs", sa.Integer),
        sa.Index("jobs_running", "created_at", postgresql_where=sa.text("status = 'running'")),
    )
    op.create_table(
        "job_files",
        sa.Column("job_id", sa.Uuid, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        _required("content", sa.LargeBinary),
    )
