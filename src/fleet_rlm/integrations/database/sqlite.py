"""SQLite, for one machine. A process is alive while it holds a file lock, which the kernel frees when it ends."""

import fcntl
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from fleet_rlm.integrations import folders


class Sqlite:
    remedy = "Check the disk that holds it, or set FLEET_RLM_HOME to another folder."
    is_shared = False

    def __init__(self, path: Path) -> None:
        self.name, self._path, self._processes = str(path), path, path.with_name("processes")
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": 60, "isolation_level": None},
            max_overflow=-1,
        )

    def clock(self) -> sa.ColumnElement[float]:
        return sa.literal(time.time())

    def begin(self, db: sa.Connection, *, write: bool) -> None:
        db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    @contextmanager
    def migrating(self, db: sa.Connection) -> Iterator[None]:
        with self._path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            db.exec_driver_sql("PRAGMA journal_mode=WAL")
            self.begin(db, write=True)
            yield

    @contextmanager
    def process_lease(self, *, worker: bool) -> Iterator[str]:
        with folders.own_folder(self._processes, secrets.token_hex(7)) as folder:
            yield folder.name

    def alive(self, db: sa.Connection, among: Collection[str] | None) -> set[str]:
        return {id_ for id_ in among or () if folders.is_held(self._processes / id_)}

    def compact(self) -> None:
        with self.engine.connect() as db:
            db.exec_driver_sql("VACUUM")
            db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
