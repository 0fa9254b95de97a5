"""Adds tables for the web page's pending plans. Each server imports those that its own home holds as files."""

from alembic import op
from sqlalchemy import Column, LargeBinary, Text

revision, down_revision = "0003", "0002"


def upgrade() -> None:
    op.create_table("plans", Column("id", Text, primary_key=True), Column("state_json", Text, nullable=False))
    op.create_table(
        "plan_files",
        Column("plan", Text, primary_key=True),
        Column("path", Text, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
