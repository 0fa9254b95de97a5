"""What differs between SQLite and PostgreSQL, and the part of opening them that does not."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa

from fleet_rlm.domain.errors import FleetError, UnavailableError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations.database.tables import REVISION, metadata

_VERSION = sa.Table("fleet_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
"""As Alembic keeps it."""


class Backend(Protocol):
    engine: sa.Engine
    name: str
    """For messages, so without a password."""
    remedy: str
    is_shared: bool

    def clock(self) -> sa.ColumnElement[float]:
        """Seconds since 1970."""

    def begin(self, db: sa.Connection, *, write: bool) -> None: ...

    def migrating(self, db: sa.Connection) -> AbstractContextManager[None]:
        """Begin a transaction that no other process is in."""

    def process_lease(self, *, worker: bool) -> AbstractContextManager[str]: ...

    def alive(self, db: sa.Connection, among: Collection[str] | None) -> set[str]:
        """Of these processes, or else of the workers."""

    def compact(self) -> None: ...


@contextmanager
def explained(backend: Backend) -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        said = one_line(str(getattr(error, "orig", error)), 300).rstrip(".")
        raise UnavailableError(f"The database {backend.name} failed: {said}. {backend.remedy}") from None


@contextmanager
def transaction(backend: Backend, *, write: bool) -> Iterator[sa.Connection]:
    with explained(backend), backend.engine.begin() as db:
        backend.begin(db, write=write)
        yield db


def upgrade(backend: Backend) -> None:
    """Bring the schema up to date, in one transaction."""
    with explained(backend), backend.engine.connect() as db:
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
    from alembic import command, config  # A seventh of a launch, which a new or a current database need not pay.

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, "head")


def _is_current(db: sa.Connection, backend: Backend) -> bool:
    has_one = sa.inspect(db).has_table(_VERSION.name)
    revision = (has_one and db.scalar(sa.select(_VERSION))) or ""
    if revision > REVISION:
        raise FleetError(
            f"The database {backend.name} was written by a newer fleet-rlm: its schema is {revision}, and this version "
            f"knows {REVISION}. Nothing was changed. Upgrade fleet-rlm."
        )
    return revision == REVISION
