"""Indexes for a search of the queue."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    # Each run of three characters, and each one outside ASCII: pg_trgm would not serve a Chinese
    # name of two.
    op.execute("""
        CREATE FUNCTION search_keys(text) RETURNS integer[] IMMUTABLE
        RETURN ARRAY(
          SELECT hashtext(part)
          FROM lower($1) folded, generate_series(1, length(folded)) place,
               LATERAL (VALUES (substr(folded, place, 3)), (substr(folded, place, 1))) p(part)
          WHERE length(part) = 3 OR length(part) = 1 AND ascii(part) > 127)
    """)
    op.execute("""
        CREATE FUNCTION merchant_search_keys(id text, name text) RETURNS integer[] IMMUTABLE
        RETURN search_keys(id || ' ' || name)
    """)
    op.execute("""
        CREATE FUNCTION hold_search_keys(id uuid, merchant_id text, reference text, payment json)
        RETURNS integer[] IMMUTABLE
        RETURN hashtext('merchant ' || merchant_id) || search_keys(concat_ws(
          ' ', id, reference, payment->'payer'->>'name', payment->'payee'->>'name'))
    """)
    # Short pending lists, since every search reads them, and some writer has to merge them.
    op.execute("""
        CREATE INDEX merchants_search ON merchants
        USING gin (merchant_search_keys(id, name)) WITH (gin_pending_list_limit = 128)
    """)
    op.execute("""
        CREATE INDEX assessments_search ON assessments
        USING gin (hold_search_keys(id, merchant_id, reference, payment))
        WITH (gin_pending_list_limit = 128)
        WHERE review_deadline IS NOT NULL AND settlement IS NULL AND NOT dry_run
    """)
