"""Opens the database, and brings its schema up to date."""

import fcntl
import sqlite3
from pathlib import Path

import sqlalchemy as sa

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.database.tables import REVISION


def connect(path: Path) -> sa.Engine:
    """An engine that DBOS can share. Writers take the lock at their first statement, and wait for it."""
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, connect_args={"timeout": 60, "isolation_level": "IMMEDIATE"})

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys=ON")

    try:
        if _revision(engine) != REVISION:
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                _migrate(engine, path)
    except sa.exc.DBAPIError as error:
        raise FleetError(f"Cannot open {path}: {error.orig}. Set FLEET_RLM_HOME to another folder.") from None
    return engine


def _revision(engine: sa.Engine) -> str | None:
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table("fleet_version"):
            return None
        revision: str | None = connection.scalar(sa.text("SELECT version_num FROM fleet_version"))
        return revision


def _migrate(engine: sa.Engine, path: Path) -> None:
    from alembic import command, config  # A tenth of a second that most starts need not pay.

    if (_revision(engine) or "") > REVISION:
        raise FleetError(f"{path} was written by a newer fleet-rlm. Upgrade, or set FLEET_RLM_HOME to another folder.")
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        command.upgrade(settings, "head")
        connection.commit()
