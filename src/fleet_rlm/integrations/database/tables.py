"""The schema as it is now. A change here needs a migration; a test compares the two."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text
from sqlalchemy.types import TypeEngine

REVISION = "0004"
KIND = "substr(data_json, 10, 4)"
"""The first four letters of an event's kind, which is its first field."""
metadata = MetaData()
_OF_ATTEMPT = {"mission": Text, "feature": Text, "attempt": Integer}


def _table(name: str, key: Mapping[str, type[TypeEngine[Any]]], **values: type[TypeEngine[Any]]) -> Table:
    """Define a table by the columns of its primary key, and the others. None of them may be null."""
    columns = [Column(column, kind, primary_key=True) for column, kind in key.items()]
    columns += [Column(column, kind, nullable=False) for column, kind in values.items()]
    return Table(name, metadata, *columns)


missions = _table(
    "missions",
    {"id": Text},
    created_at=Double,
    updated_at=Double,
    status=Text,
    last_event=BigInteger,
    standing_json=Text,
    order_json=Text,
)
features = _table(
    "features",
    {"mission": Text, "id": Text},
    position=Integer,
    phase=Text,
    needs=Integer,
    priority=Integer,
    grouping=Text,
    attention=Integer,
    track_json=Text,
    links_json=Text,
    spec_json=Text,
)
Index("features_due", *features.c["mission", "phase", "needs", "priority", "position"])
Index("features_groups", *features.c["mission", "grouping", "attention"])
attachments = _table("papers", {"mission": Text}, papers_json=Text)
attempts = _table("attempts", {"mission": Text, "feature": Text, "number": Integer}, state_json=Text)
# Packs are kept apart from the attempts, since SQLite writes a whole row anew when any column changes.
packs = _table("packs", _OF_ATTEMPT, tree=Text, data=LargeBinary)
pack_chunks = _table("pack_chunks", {**_OF_ATTEMPT, "digest": Text}, data=LargeBinary)
prompts = _table("prompts", _OF_ATTEMPT, prompt_json=Text)
steps = _table("steps", {**_OF_ATTEMPT, "number": Integer}, step_json=Text)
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
shared_files = _table("shared_files", {"repository": Text, "name": Text, "part": Integer}, data=LargeBinary)
chats = _table("chats", {"id": Text}, updated_at=Double, state_json=Text)
# A chat's steps, events and exchanges as JSON, and the pack of its files.
chat_rows = _table("chat_rows", {"chat": Text, "kind": Text, "number": BigInteger}, data=LargeBinary)
plans = _table("plans", {"id": Text}, state_json=Text)
plan_files = _table("plan_files", {"plan": Text, "path": Text}, data=LargeBinary)
processes = _table("processes", {"id": Text}, is_worker=Boolean, expires_at=Double)
