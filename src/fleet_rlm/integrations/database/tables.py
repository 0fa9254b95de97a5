"""The schema as it is now. A change here needs a migration; a test compares the two."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

REVISION = "0001"
metadata = MetaData()

missions = Table(
    "missions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("order_json", Text, nullable=False),
    Column("usage_json", Text, nullable=False),
)
features = Table(
    "features",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("spec_json", Text, nullable=False),
    Column("state_json", Text, nullable=False),
    Column("question_json", Text),
)
attempts = Table(
    "attempts",
    metadata,
    Column("mission", Text, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("state_json", Text, nullable=False),
    Column("tree", Text),
    Column("pack", LargeBinary),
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
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("mission", Text, nullable=False),
    Column("feature", Text),
    Column("time", Double, nullable=False),
    Column("data_json", Text, nullable=False),
    Index("events_by_mission", "mission", "id"),
    sqlite_autoincrement=True,
)
