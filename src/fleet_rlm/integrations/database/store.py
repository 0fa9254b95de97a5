"""The `Store` protocol in SQL."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Event, Happening, Replied
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import Attempt, FeatureState, Mission, MissionStatus, Order, Question, branch_of
from fleet_rlm.domain.step import Step, Usage
from fleet_rlm.integrations.database.tables import attempts, events, features, missions, steps

_PAGE = 1000


class SqlStore:
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine

    def create(self, mission: str, order: Order, specs: Sequence[Feature]) -> None:
        row = {"id": mission, "created_at": time.time(), "status": "running"}
        rows = [
            {
                "mission": mission,
                "id": spec.id,
                "position": position,
                "spec_json": spec.model_dump_json(exclude_unset=True),
                "state_json": FeatureState(id=spec.id, status=spec.closed_as or "pending").model_dump_json(),
            }
            for position, spec in enumerate(specs)
        ]
        with self._transaction() as db:
            db.execute(missions.insert().values(**row, order_json=order.model_dump_json(), usage_json="{}"))
            db.execute(features.insert(), rows)

    def delete(self, mission: str) -> None:
        with self._transaction() as db:
            for table in (events, steps, attempts, features):
                db.execute(table.delete().filter_by(mission=mission))
            db.execute(missions.delete().filter_by(id=mission))

    def ids(self) -> list[str]:
        with self._transaction() as db:
            return list(db.scalars(sa.select(missions.c.id).order_by(missions.c.created_at.desc())))

    def mission(self, mission: str) -> Mission:
        with self._transaction() as db:
            row = self._row(db, mission)
            columns = sa.select(features.c.state_json, features.c.question_json)
            states = db.execute(columns.filter_by(mission=mission).order_by(features.c.position)).all()
        order = Order.model_validate_json(row.order_json)
        return Mission(
            id=mission,
            status=row.status,
            reason=row.reason,
            branch=branch_of(mission),
            repo=order.repo,
            base=order.base,
            created_at=datetime.fromtimestamp(row.created_at, UTC),
            features=tuple(FeatureState.model_validate_json(state) for state, _ in states),
            questions=tuple(Question.model_validate_json(question) for _, question in states if question),
            usage=Usage.model_validate_json(row.usage_json),
        )

    def order(self, mission: str) -> Order:
        with self._transaction() as db:
            return Order.model_validate_json(self._row(db, mission).order_json)

    def features(self, mission: str) -> list[Feature]:
        query = sa.select(features.c.spec_json).filter_by(mission=mission).order_by(features.c.position)
        with self._transaction() as db:
            return [Feature.model_validate_json(spec) for spec in db.scalars(query)]

    def usage(self, mission: str) -> Usage:
        with self._transaction() as db:
            return Usage.model_validate_json(self._row(db, mission).usage_json)

    def set_order(self, mission: str, order: Order) -> None:
        with self._transaction() as db:
            db.execute(missions.update().filter_by(id=mission).values(order_json=order.model_dump_json()))

    def set_status(self, mission: str, status: MissionStatus, reason: str | None = None) -> None:
        with self._transaction() as db:
            db.execute(missions.update().filter_by(id=mission).values(status=status, reason=reason))

    def set_feature(self, mission: str, state: FeatureState, question: Question | None = None) -> None:
        values = {"state_json": state.model_dump_json(), "question_json": question and question.model_dump_json()}
        with self._transaction() as db:
            db.execute(features.update().filter_by(mission=mission, id=state.id).values(values))

    def attempt(self, mission: str, feature: str, number: int) -> Attempt | None:
        with self._transaction() as db:
            row = db.execute(attempts.select().filter_by(mission=mission, feature=feature, number=number)).first()
        if row is None:
            return None
        attempt = Attempt.model_validate_json(row.state_json)
        return attempt.but(snapshot=attempt.snapshot and attempt.snapshot.but(pack=row.pack))

    def steps(self, mission: str, feature: str, number: int) -> list[Step]:
        query = sa.select(steps.c.step_json).filter_by(mission=mission, feature=feature, attempt=number)
        with self._transaction() as db:
            return [Step.model_validate_json(step) for step in db.scalars(query.order_by(steps.c.number))]

    def checkpoint(self, attempt: Attempt, history: Sequence[Step] = ()) -> None:
        key = {"mission": attempt.mission, "feature": attempt.feature}
        own = attempts.update().filter_by(**key, number=attempt.number)
        with self._transaction() as db:
            if not db.execute(own.values(state_json=attempt.model_dump_json())).rowcount:
                db.execute(attempts.insert().values(**key, number=attempt.number, state_json=attempt.model_dump_json()))
            if snapshot := attempt.snapshot:
                changed = own.where(attempts.c.tree.is_distinct_from(snapshot.tree))
                db.execute(changed.values(tree=snapshot.tree, pack=snapshot.pack))
            counted = sa.select(sa.func.count()).select_from(steps).filter_by(**key, attempt=attempt.number)
            stored = db.scalar(counted) or 0
            for number, step in enumerate(history[stored:], stored):
                values = {"attempt": attempt.number, "number": number, "step_json": step.model_dump_json()}
                db.execute(steps.insert().values(**key, **values))

    def append(self, mission: str, feature: str | None, data: Happening) -> Event:
        now = time.time()
        row = {"mission": mission, "feature": feature, "time": now, "data_json": data.model_dump_json()}
        with self._transaction() as db:
            number = db.execute(events.insert().returning(events.c.id), row).scalar_one()
            if isinstance(data, Replied):
                total = Usage.model_validate_json(self._row(db, mission).usage_json) + data.usage
                db.execute(missions.update().filter_by(id=mission).values(usage_json=total.model_dump_json()))
        return Event(id=number, time=datetime.fromtimestamp(now, UTC), mission=mission, feature=feature, data=data)

    def events(self, mission: str) -> Iterator[Event]:
        query, after = events.select().filter_by(mission=mission).order_by(events.c.id).limit(_PAGE), 0
        while True:
            with self._transaction() as db:
                self._row(db, mission)
                rows = db.execute(query.where(events.c.id > after)).all()
            for row in rows:
                when, data = datetime.fromtimestamp(row.time, UTC), json.loads(row.data_json)
                yield Event(id=row.id, time=when, mission=mission, feature=row.feature, data=data)
            if len(rows) < _PAGE:
                return
            after = rows[-1].id

    @staticmethod
    def _row(db: sa.Connection, mission: str) -> sa.Row[Any]:
        row = db.execute(missions.select().filter_by(id=mission)).first()
        if row is None:
            raise FleetError(f"There is no mission {mission!r}. `fleet-rlm status` lists them.")
        return row

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise FleetError(f"The database failed: {error.orig}. Check the disk that holds FLEET_RLM_HOME.") from None
