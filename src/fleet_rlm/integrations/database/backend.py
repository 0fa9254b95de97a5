"""What differs between SQLite and PostgreSQL, and the part of opening them that does not."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa

from fleet_rlm.domain.errors import DatabaseError, FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations.database.tables import REVISION, metadata

_VERSION = sa.Table("fleet_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
"""The table in which Alembic keeps the revision."""


class Backend(Protocol):
    engine: sa.Engine
    name: str
    """The name for messages, so without a password."""
    remedy: str
    is_shared: bool

    def clock(self) -> sa.ColumnElement[float]:
        """Return the time in seconds since 1970."""

    def begin(self, db: sa.Connection, *, write: bool) -> None: ...

    def migrating(self, db: sa.Connection) -> AbstractContextManager[None]:
        """Begin a transaction that no other process is in."""

    def process_lease(self, *, worker: bool) -> AbstractContextManager[str]: ...

    def alive(self, db: sa.Connection, among: Collection[str] | None) -> set[str]:
        """Return which of these processes are alive, or given None, which workers are."""

    def compact(self) -> None: ...


@contextmanager
def database_errors(backend: Backend) -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        _raise_interrupt_behind(error)
        cause = one_line(str(getattr(error, "orig", error)), 300).rstrip(".")
        raise DatabaseError(f"The database {backend.name} failed: {cause}. {backend.remedy}") from None


def _raise_interrupt_behind(error: BaseException | None) -> None:
    """Keep a Ctrl-C whose rollback failed, since callers wait out a database's errors and would so lose it."""
    while error:
        if isinstance(error, KeyboardInterrupt):
            raise error from None
        error = error.__context__


@contextmanager
def transaction(backend: Backend, *, write: bool) -> Iterator[sa.Connection]:
    with database_errors(backend), backend.engine.begin() as db:
        backend.begin(db, write=write)
        yield db


def upgrade(backend: Backend) -> None:
    """Bring the schema up to date, in one transaction."""
    with database_errors(backend), backend.engine.connect() as db:
        if _is_current(db, backend):
            return
        db.rollback()
        with backend.migrating(db):
            if not sa.inspect(db).has_table(_VERSION.name):
                metadata.create_all(db, checkfirst=False)
                _VERSION.create(db)
                db.execute(_VERSION.insert(), {"version_num": REVISION})
            elif not _is_current(db, backend):
                migrate(db)
            db.commit()


def migrate(db: sa.Connection) -> None:
    from alembic import command, config  # It is slow to import, and a new or a current database needs none.

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, "head")


def _is_current(db: sa.Connection, backend: Backend) -> bool:
    is_versioned = sa.inspect(db).has_table(_VERSION.name)
    revision = (is_versioned and db.scalar(sa.select(_VERSION))) or ""
    if revision > REVISION:
        raise FleetError(
            f"The database {backend.name} was written by a newer fleet-rlm: its schema is {revision}, and this version "
            f"knows {REVISION}. Nothing was changed. Upgrade fleet-rlm."
        )
    return revision == REVISION
