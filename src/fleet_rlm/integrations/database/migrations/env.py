"""Alembic runs this file as a script, inside the transaction that `backend.upgrade` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="fleet_version")
context.run_migrations()
