"""Every real payment in the ledger, totals by the hour, and labels for imported payments."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_Moment = sa.DateTime(timezone=True)
_PAYER = "coalesce(a.payment -> 'payer' ->> 'account_id', '')"
_TOTALS = """
    SELECT merchant_id, date_trunc('hour', occurred_at, 'UTC') AS hour, count(*) AS payments,
           sum(home_amount) AS home_amount,
           count(*) FILTER (WHERE stands AND imported_id IS NULL) AS refundable
    FROM {rows} GROUP BY 1, 2 ORDER BY 1, 2
"""


def upgrade() -> None:
    _widen_ledger()
    _add_totals()
    _widen_labels()
    op.add_column("batches", sa.Column("is_resent", sa.Boolean()))
    op.execute("""UPDATE batches SET is_resent = EXISTS (
        SELECT FROM unnest(warnings) w WHERE w LIKE 'Rows without a reference repeat%')""")
    op.alter_column("batches", "is_resent", nullable=False)


def _widen_ledger() -> None:
    op.add_column(
        "ledger", sa.Column("stands", sa.Boolean(), nullable=False, server_default="true")
    )
    op.add_column("ledger", sa.Column("imported_id", sa.Text()))
    op.add_column("ledger", sa.Column("imported_currency", sa.Text()))
    op.add_column("ledger", sa.Column("imported_amount", sa.Numeric()))
    op.add_column("ledger", sa.Column("refunded_at", _Moment))
    op.execute(f"""
        INSERT INTO ledger (id, merchant_id, payer_id, home_amount, occurred_at, stands)
        SELECT a.id, a.merchant_id, {_PAYER}, d.home_amount, d.decided_at, false
        FROM assessments a JOIN decisions d ON d.assessment_id = a.id
        WHERE a.status IN ('declined', 'expired', 'cancelled') AND a.replaced_by IS NULL
          AND NOT a.dry_run AND d.home_amount IS NOT NULL
        ON CONFLICT DO NOTHING
    """)
    for name, columns in (
        ("ledger_large", "merchant_id, occurred_at"),
        ("ledger_large_by_payer", "merchant_id, payer_id, occurred_at"),
    ):
        op.drop_index(name)
        op.execute(
            f"CREATE INDEX {name} ON ledger ({columns}) WHERE home_amount > 20000 AND stands"
        )
    op.create_index("ledger_by_time", "ledger", ["occurred_at", "id"])
    op.drop_index("ledger_by_merchant")
    op.create_index("ledger_by_merchant", "ledger", ["merchant_id", "occurred_at", "id"])
    op.execute("""CREATE INDEX ledger_by_payer ON ledger (payer_id, occurred_at, id)
                  INCLUDE (home_amount) WHERE (payer_id <> '')""")
    op.execute("""CREATE UNIQUE INDEX ledger_imported ON ledger (imported_id)
                  WHERE imported_id IS NOT NULL""")


def _add_totals() -> None:
    op.create_table(
        "hourly_totals",
        sa.Column("merchant_id", sa.Text(), primary_key=True),
        sa.Column("hour", _Moment, primary_key=True),
        sa.Column("payments", sa.Integer(), nullable=False),
        sa.Column("home_amount", sa.Numeric(), nullable=False),
        sa.Column("refundable", sa.Integer(), nullable=False),
    )
    op.create_table(
        "refund_days",
        sa.Column("merchant_id", sa.Text(), primary_key=True),
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("payments", sa.Integer(), nullable=False),
    )
    op.execute("INSERT INTO hourly_totals" + _TOTALS.format(rows="ledger"))
    op.execute(f"""
        CREATE FUNCTION add_to_hourly_totals() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE sign integer := TG_ARGV[0];
        BEGIN
          INSERT INTO hourly_totals AS t
          SELECT merchant_id, hour, sign * payments, sign * home_amount, sign * refundable
          FROM ({_TOTALS.format(rows="changed")}) x
          ON CONFLICT (merchant_id, hour) DO UPDATE
          SET payments = t.payments + excluded.payments,
              home_amount = t.home_amount + excluded.home_amount,
              refundable = t.refundable + excluded.refundable;
          RETURN NULL;
        END $$
    """)
    for event, rows, sign in (("insert", "NEW", 1), ("delete", "OLD", -1)):
        op.execute(f"""
            CREATE TRIGGER totals_on_{event} AFTER {event} ON ledger
            REFERENCING {rows} TABLE AS changed
            FOR EACH STATEMENT EXECUTE FUNCTION add_to_hourly_totals('{sign}')
        """)


def _widen_labels() -> None:
    op.drop_constraint("labels_assessment_id_fkey", "labels")
    op.drop_index("labels_by_assessment")
    op.alter_column("labels", "assessment_id", new_column_name="payment_id")
    op.create_index("labels_by_payment", "labels", ["payment_id", "known_at"])
    op.add_column("labels", sa.Column("replaced_at", _Moment))
    added = (
        sa.Column("source", sa.Text()),
        sa.Column("merchant_id", sa.Text()),
        sa.Column("payer_id", sa.Text()),
        sa.Column("home_amount", sa.Numeric()),
        sa.Column("occurred_at", _Moment),
    )
    for column in added:
        op.add_column("labels", column)
    op.execute(f"""
        UPDATE labels l SET source = 'reviewer', merchant_id = a.merchant_id, payer_id = {_PAYER},
          home_amount = coalesce(d.home_amount, 0), occurred_at = d.decided_at,
          replaced_at = (SELECT min(later.known_at) FROM labels later
                         WHERE later.payment_id = l.payment_id AND later.known_at > l.known_at)
        FROM assessments a JOIN decisions d ON d.assessment_id = a.id WHERE a.id = l.payment_id
    """)
    for column in added:
        op.alter_column("labels", column.name, nullable=False)
    op.create_index("labels_by_time", "labels", ["known_at", "payment_id", "id"])
    op.create_index("labels_by_merchant", "labels", ["merchant_id", "known_at", "payment_id"])
    for name, party, where in (
        ("labels_by_payer", "payer_id", "payer_id <> ''"),
        ("frauds_by_merchant", "merchant_id", "label = 'fraud'"),
    ):
        op.create_index(
            name, "labels", [party, "known_at", "payment_id"], postgresql_where=sa.text(where)
        )
