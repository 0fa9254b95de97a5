"""Stores a repository's history once for all its missions, and the large changes of attempts in chunks.

The bundles that it drops were copies of what the coordinator's repository has. A resumed mission shares that anew.
"""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text

revision, down_revision = "0004", "0003"


def upgrade() -> None:
    op.drop_table("bundles")
    op.create_table(
        "shared_files",
        Column("repository", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "pack_chunks",
        Column("mission", Text, primary_key=True),
        Column("feature", Text, primary_key=True),
        Column("attempt", Integer, primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
