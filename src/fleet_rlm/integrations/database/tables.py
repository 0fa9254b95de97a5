"""The schema as it is now. A change here needs a migration; a test compares the two."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

REVISION = "0003"
KIND = "substr(data_json, 10, 4)"
"""The first four letters of an event's kind, which is its first field."""
metadata = MetaData()

missions = Table(
    "missions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("last_event", BigInteger, nullable=False),
    Column("standing_json", Text, nullable=False),
    Column("order_json", Text, nullable=False),
)
features = Table(
    "features",
    metadata,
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
    Index("features_due", "mission", "phase", "needs", "priority", "position"),
    Index("features_groups", "mission", "grouping", "attention"),
)
attachments = Table(
    "papers", metadata, Column("mission", Text, primary_key=True), Column("papers_json", Text, nullable=False)
)
attempts = Table(
    "attempts",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("state_json", Text, nullable=False),
)
# Packs are kept apart from the attempts, since SQLite writes a whole row anew when any column changes.
packs = Table(
    "packs",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("tree", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
prompts = Table(
    "prompts",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("prompt_json", Text, nullable=False),
)
steps = Table(
    "steps",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("step_json", Text, nullable=False),
)
events = Table(
    "events",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("feature", Text),
    Column("time", Double, nullable=False),
    Column("data_json", Text, nullable=False),
    Index("events_of_feature", "mission", "feature", "id"),
    Index("events_of_kind", "mission", text(KIND), "id"),
)
bundles = Table(
    "bundles",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
chats = Table(
    "chats",
    metadata,
    Column("id", Text, primary_key=True),
    Column("updated_at", Double, nullable=False),
    Column("state_json", Text, nullable=False),
)
# A chat's steps, events and exchanges as JSON, and the pack of its files.
chat_rows = Table(
    "chat_rows",
    metadata,
    Column("chat", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)
plans = Table("plans", metadata, Column("id", Text, primary_key=True), Column("state_json", Text, nullable=False))
plan_files = Table(
    "plan_files",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
processes = Table(
    "processes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("is_worker", Boolean, nullable=False),
    Column("expires_at", Double, nullable=False),
)
