"""Finds a feature's events, and those of a kind, without reading all of a mission's."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0002", "0001"


def upgrade() -> None:
    op.create_index("events_of_feature", "events", ["mission", "feature", "id"])
    op.create_index("events_of_kind", "events", ["mission", sa.text("substr(data_json, 10, 4)"), "id"])
