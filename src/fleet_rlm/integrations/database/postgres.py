"""PostgreSQL, for many machines. A process is alive while it holds an advisory lock and renews its lease.

The lock goes the moment that a killed process's connection closes. The lease covers a frozen or cut-off machine.
"""

import secrets
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.threads import in_background
from fleet_rlm.integrations.database.tables import processes

_SCHEMA_LOCK = 1 << 60
_HELD = sa.text(
    "SELECT lpad(to_hex((classid::bigint << 32) | objid::bigint), 14, '0') FROM pg_locks WHERE locktype = 'advisory' "
    "AND granted AND objsubid = 1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_EXAMPLE = "Write it like postgresql://user:password@host:5432/name, with any @ or / in the password percent-encoded."


class Postgres:
    remedy = "Check the server and FLEET_RLM_DATABASE_URL."
    is_shared = True

    def __init__(self, url: str, lease: float) -> None:
        try:
            parsed = sa.make_url(url.strip())
        except (sa.exc.ArgumentError, ValueError):
            raise FleetError(f"FLEET_RLM_DATABASE_URL is not a URL. {_EXAMPLE}") from None
        if parsed.get_backend_name() not in ("postgres", "postgresql") or "@" in (parsed.host or ""):
            raise FleetError(f"FLEET_RLM_DATABASE_URL does not name a PostgreSQL database. {_EXAMPLE}")
        self.name, self._lease = f"{parsed.database or 'postgres'} on {parsed.host or 'this machine'}", lease
        timeouts = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
        defaults = timeouts | {"application_name": "fleet-rlm"}
        options = {name: value for name, value in defaults.items() if name not in parsed.query}
        url_ = parsed.set(drivername="postgresql+psycopg")
        try:
            self.engine = sa.create_engine(url_, connect_args=options, pool_size=2, max_overflow=8, pool_pre_ping=True)
        except (sa.exc.SQLAlchemyError, ValueError):
            raise FleetError(f"An option in FLEET_RLM_DATABASE_URL is wrong. {_EXAMPLE}") from None
        self._unpooled = sa.create_engine(
            url_, connect_args=options, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
        )

        @sa.event.listens_for(self.engine, "connect")
        def prepare(connection: Any, _: object) -> None:
            """Limit idle transactions, or a process that froze inside one would keep its mission locked."""
            connection.execute(f"SET idle_in_transaction_session_timeout = {round(lease * 1000)}")
            connection.commit()

        @sa.event.listens_for(self.engine, "do_execute")
        def execute(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
            """Get the rows of a query with the option `binary` as they are. As text, each byte would take two."""
            if is_binary := bool(context and context.execution_options.get("binary")):
                cursor.execute(statement, parameters, binary=True)
            return is_binary

    def clock(self) -> sa.ColumnElement[float]:
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)

    def begin(self, db: sa.Connection, *, write: bool) -> None:
        if not write:
            db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    @contextmanager
    def migrating(self, db: sa.Connection) -> Iterator[None]:
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
        yield

    @contextmanager
    def process_lease(self, *, worker: bool) -> Iterator[str]:
        id_, done = secrets.token_hex(7), threading.Event()
        first = self._register(id_, worker)
        heartbeat = in_background(lambda: self._heartbeat(first, id_, worker, done))
        try:
            yield id_
        finally:
            done.set()
            with suppress(TimeoutError):
                heartbeat.result(2)

    def _register(self, id_: str, worker: bool) -> sa.Connection:
        with ExitStack() as stack:
            db = stack.enter_context(self._unpooled.connect())
            # Shared, since the server may still hold it for an earlier connection of ours that was cut off.
            db.execute(sa.select(sa.func.pg_advisory_lock_shared(int(id_, 16))))
            db.execute(processes.delete().where(processes.c.expires_at < self.clock() - 3600))
            self._renew(db, id_, worker)
            stack.pop_all()
        return db

    def _renew(self, db: sa.Connection, id_: str, worker: bool) -> None:
        lease = {"expires_at": self.clock() + self._lease}
        row = insert(processes).values(id=id_, is_worker=worker, **lease)
        db.execute(row.on_conflict_do_update(index_elements=["id"], set_=lease))

    def _heartbeat(self, db: sa.Connection, id_: str, worker: bool, done: threading.Event) -> None:
        while not done.wait(min(self._lease / 6, 0.5) if db.closed else self._lease / 6):
            try:
                if db.closed:
                    db = self._register(id_, worker)
                self._renew(db, id_, worker)
            except sa.exc.DBAPIError:
                db.close()
        with suppress(sa.exc.SQLAlchemyError), db:
            db.execute(processes.delete().filter_by(id=id_))

    def alive(self, db: sa.Connection, among: Collection[str] | None) -> set[str]:
        which = processes.c.is_worker if among is None else processes.c.id.in_(among)
        leased = set(db.scalars(sa.select(processes.c.id).where(which, processes.c.expires_at > self.clock())))
        return leased and leased & set(db.scalars(_HELD))

    def compact(self) -> None:
        """Do nothing, since autovacuum frees the space."""
