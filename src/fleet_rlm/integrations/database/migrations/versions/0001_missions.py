"""Missions, features, attempts, steps and events."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "missions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("order_json", sa.Text, nullable=False),
        sa.Column("usage_json", sa.Text, nullable=False),
    )
    op.create_table(
        "features",
        sa.Column("mission", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("spec_json", sa.Text, nullable=False),
        sa.Column("state_json", sa.Text, nullable=False),
        sa.Column("question_json", sa.Text),
    )
    op.create_table(
        "attempts",
        sa.Column("mission", sa.Text, primary_key=True),
        sa.Column("feature", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("state_json", sa.Text, nullable=False),
        sa.Column("tree", sa.Text),
        sa.Column("pack", sa.LargeBinary),
    )
    op.create_table(
        "steps",
        sa.Column("mission", sa.Text, primary_key=True),
        sa.Column("feature", sa.Text, primary_key=True),
        sa.Column("attempt", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("step_json", sa.Text, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("mission", sa.Text, nullable=False),
        sa.Column("feature", sa.Text),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("data_json", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("events_by_mission", "events", ["mission", "id"])
