"""The `Store` protocol in SQL."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import sqlalchemy as sa

from fleet_rlm.domain.errors import ConflictError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionConfig, MissionStatus, PlanAttachments
from fleet_rlm.domain.progress import FeatureRow, Links, MissionState
from fleet_rlm.domain.store import Scope
from fleet_rlm.integrations.database import tables
from fleet_rlm.integrations.database.backend import Backend, database_errors, transaction, upgrade
from fleet_rlm.integrations.database.chats import SqlChats
from fleet_rlm.integrations.database.missions import SqlMissionTransaction, parsed, row_of
from fleet_rlm.integrations.database.plans import SqlPlans
from fleet_rlm.integrations.database.scope import Restriction
from fleet_rlm.integrations.database.shared_files import SqlSharedFiles
from fleet_rlm.integrations.database.tables import features, metadata, missions


class SqlStore:
    def __init__(self, backend: Backend) -> None:
        weakref.finalize(self, backend.engine.dispose)  # Or its idle connections would wait for a garbage collection.
        upgrade(backend)
        self._backend, self.is_shared = backend, backend.is_shared
        self._restriction = restriction = Restriction()
        self.chats, self.plans = SqlChats(backend, restriction), SqlPlans(backend, restriction)
        self._writers: dict[str, threading.Lock] = {}

    def restrict(self, scope: Scope) -> None:
        self._restriction.scope = scope

    def is_in_use(self, mission: str) -> bool:
        with transaction(self._backend, write=False) as db:
            return db.scalar(sa.select(missions.c.id).filter_by(id=mission)) is not None

    def create(
        self,
        mission: str,
        config: MissionConfig,
        mission_state: MissionState,
        plan: Sequence[tuple[Feature, Links, FeatureRow]],
        attachments: PlanAttachments | None = None,
    ) -> None:
        rows = [row_of(mission, spec, links, row) for spec, links, row in plan]
        now = self._backend.clock()
        row = missions.insert().values(
            id=mission,
            created_at=now,
            updated_at=now,
            status=mission_state.status,
            last_event=0,
            standing_json=mission_state.model_dump_json(),
            order_json=config.model_dump_json(),
        )
        with transaction(self._backend, write=True) as db:
            try:
                db.execute(row)
            except sa.exc.IntegrityError:
                raise ConflictError(f"The id {mission} is in use. Choose another --id.") from None
            db.execute(features.insert(), rows)
            attachments_json = (attachments or PlanAttachments()).model_dump_json()
            db.execute(tables.attachments.insert(), {"mission": mission, "papers_json": attachments_json})

    @contextmanager
    def read(self, mission: str) -> Iterator[SqlMissionTransaction]:
        with transaction(self._backend, write=False) as db:
            tx = SqlMissionTransaction(self._backend, db, mission, write=False)
            self._restriction.check(mission, tx.config)
            yield tx

    @contextmanager
    def edit(self, mission: str) -> Iterator[SqlMissionTransaction]:
        # Threads queue here, which spares SQLite its sleeping retries and PostgreSQL a connection for each.
        with self._writers.setdefault(mission, threading.Lock()), transaction(self._backend, write=True) as db:
            tx = SqlMissionTransaction(self._backend, db, mission, write=True)
            self._restriction.check(mission, tx.config)
            yield tx
            tx.flush()

    def delete(self, mission: str) -> None:
        with transaction(self._backend, write=True) as db:
            state = db.scalar(sa.select(missions.c.standing_json).filter_by(id=mission))
            db.execute(missions.delete().filter_by(id=mission))
            if state and (key := MissionState.model_validate_json(state).shared_as):
                is_used = sa.exists().where(missions.c.standing_json.contains(key))
                db.execute(tables.shared_files.delete().filter_by(repository=key).where(~is_used))
            for table in metadata.tables.values():
                if "mission" in table.c:
                    db.execute(table.delete().filter_by(mission=mission))

    def shared_files(self, repository: str) -> SqlSharedFiles:
        return SqlSharedFiles(self._backend, repository)

    def ids(self, *statuses: MissionStatus, idle_for: float | None = None) -> list[str]:
        query = sa.select(missions.c.id).order_by(missions.c.created_at.desc())
        if statuses:
            query = query.where(missions.c.status.in_(statuses))
        if idle_for is not None:
            query = query.where(missions.c.updated_at <= self._backend.clock() - idle_for)
        with transaction(self._backend, write=False) as db:
            if not self._restriction.scope:
                return list(db.scalars(query))
            found = db.execute(query.add_columns(missions.c.order_json))
            return [id_ for id_, config in found if self._restriction.allows(parsed(MissionConfig, config))]

    @contextmanager
    def process_lease(self, *, worker: bool = False) -> Iterator[str]:
        with ExitStack() as stack:
            with database_errors(self._backend):
                id_ = stack.enter_context(self._backend.process_lease(worker=worker))
            yield id_

    def has_workers(self) -> bool:
        with transaction(self._backend, write=False) as db:
            return bool(self._backend.alive(db, None))

    def compact(self) -> None:
        with database_errors(self._backend):
            self._backend.compact()
