"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "missions",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
        Column("status", Text, nullable=False),
        Column("last_event", BigInteger, nullable=False),
        Column("standing_json", Text, nullable=False),
        Column("order_json", Text, nullable=False),
    )
    op.create_table(
        "features",
        Column("mission", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("position", Integer, nullable=False),
        Column("phase", Text, nullable=False),
        Column("needs", Integer, nullable=False),
        Column("priority", Integer, nullable=False),
        Column("grouping", Text, nullable=False),
        Column("attention", Integer, nullable=False),
        Column("track_json", Text, nullable=False),
        Column("links_json", Text, nullable=False),
        Column("spec_json", Text, nullable=False),
    )
    op.create_table(
        "attempts",
        Column("mission", Text, primary_key=True),
        Column("feature", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("state_json", Text, nullable=False),
    )
    op.create_table(
        "packs",
        Column("mission", Text, primary_key=True),
        Column("feature", Text, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("tree", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "prompts",
        Column("mission", Text, primary_key=True),
        Column("feature", Text, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("prompt_json", Text, nullable=False),
    )
    op.create_table(
        "steps",
        Column("mission", Text, primary_key=True),
        Column("feature", Text, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("step_json", Text, nullable=False),
    )
    op.create_table(
        "events",
        Column("mission", Text, primary_key=True),
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("feature", Text),
        Column("time", Double, nullable=False),
        Column("data_json", Text, nullable=False),
    )
    op.create_table(
        "bundles",
        Column("mission", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "processes",
        Column("id", Text, primary_key=True),
        Column("is_worker", Boolean, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "chats",
        Column("id", Text, primary_key=True),
        Column("updated_at", Double, nullable=False),
        Column("state_json", Text, nullable=False),
    )
    op.create_table(
        "chat_rows",
        Column("chat", Text, primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table("papers", Column("mission", Text, primary_key=True), Column("papers_json", Text, nullable=False))
    op.create_index("features_groups", "features", ["mission", "grouping", "attention"])
    op.create_index("features_due", "features", ["mission", "phase", "needs", "priority", "position"])
