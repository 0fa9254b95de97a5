"""The `Plans` and `PlanTransaction` protocols in SQL."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import sqlalchemy as sa

from fleet_rlm.domain.errors import ConflictError, NotFoundError
from fleet_rlm.domain.plan import PendingPlan
from fleet_rlm.integrations.database.backend import Backend, transaction
from fleet_rlm.integrations.database.scope import Restriction
from fleet_rlm.integrations.database.tables import plan_files, plans


class SqlPlanTransaction:
    def __init__(self, backend: Backend, db: sa.Connection, plan: str, *, write: bool) -> None:
        query = sa.select(plans.c.state_json).filter_by(id=plan)
        stored = db.scalar(query.with_for_update() if write else query)
        if stored is None:
            raise NotFoundError(f"There is no plan {plan!r}. The Workbench lists those that wait.")
        self._backend, self._db, self.plan = backend, db, PendingPlan.model_validate_json(stored)

    @property
    def is_held(self) -> bool:
        return bool(self.plan.owner and self._backend.alive(self._db, [self.plan.owner]))

    def update(self, **changes: object) -> None:
        self.plan = self.plan.replace(**changes)
        self._db.execute(plans.update().filter_by(id=self.plan.id), {"state_json": self.plan.model_dump_json()})

    def files(self) -> dict[str, bytes]:
        return {row.path: row.data for row in self._db.execute(sa.select(plan_files).filter_by(plan=self.plan.id))}

    def set_files(self, files: Mapping[str, bytes]) -> None:
        self._db.execute(plan_files.delete().filter_by(plan=self.plan.id))
        for path, data in files.items():
            self._db.execute(plan_files.insert(), {"plan": self.plan.id, "path": path, "data": data})


class SqlPlans:
    def __init__(self, backend: Backend, restriction: Restriction) -> None:
        self._backend, self._restriction = backend, restriction

    def create(self, plan: PendingPlan, files: Mapping[str, bytes]) -> None:
        with transaction(self._backend, write=True) as db:
            try:
                db.execute(plans.insert(), {"id": plan.id, "state_json": plan.model_dump_json()})
            except sa.exc.IntegrityError:
                raise ConflictError(f"Another plan has the id {plan.id}. Try again.") from None
            SqlPlanTransaction(self._backend, db, plan.id, write=True).set_files(files)

    @contextmanager
    def read(self, plan: str) -> Iterator[SqlPlanTransaction]:
        with transaction(self._backend, write=False) as db:
            yield self._open(db, plan, write=False)

    @contextmanager
    def edit(self, plan: str) -> Iterator[SqlPlanTransaction]:
        with transaction(self._backend, write=True) as db:
            yield self._open(db, plan, write=True)

    def delete(self, plan: str) -> None:
        with transaction(self._backend, write=True) as db:
            db.execute(plans.delete().filter_by(id=plan))
            db.execute(plan_files.delete().filter_by(plan=plan))

    def all(self) -> list[PendingPlan]:
        with transaction(self._backend, write=False) as db:
            found = map(PendingPlan.model_validate_json, db.scalars(sa.select(plans.c.state_json)))
            return list(filter(self._restriction.allows, found))

    def _open(self, db: sa.Connection, plan: str, *, write: bool) -> SqlPlanTransaction:
        tx = SqlPlanTransaction(self._backend, db, plan, write=write)
        self._restriction.check(plan, tx.plan)
        return tx
