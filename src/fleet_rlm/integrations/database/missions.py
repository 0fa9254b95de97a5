"""The `MissionTransaction` protocol in SQL."""

import itertools
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import NotFoundError
from fleet_rlm.domain.events import Event, EventData
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionConfig, PlanAttachments
from fleet_rlm.domain.progress import DUE, FeatureRow, Links, MissionState, Phase
from fleet_rlm.domain.step import Step
from fleet_rlm.integrations.database import git_packs
from fleet_rlm.integrations.database.backend import Backend
from fleet_rlm.integrations.database.tables import (
    KIND,
    attachments,
    attempts,
    events,
    features,
    missions,
    prompts,
    steps,
)

_PAGE = 1000


@lru_cache(6000)
def parsed(kind: type[Frozen], stored: str) -> Any:
    """Parse a row, with a cache: a watched mission is read again and again, and few of its rows change."""
    return kind.model_validate_json(stored)


def columns_of(row: FeatureRow) -> dict[str, object]:
    return {
        "phase": row.phase,
        "needs": row.needs,
        "priority": -row.rank,
        "grouping": json.dumps(row.group),
        "attention": row.attention,
        "track_json": row.model_dump_json(),
    }


def row_of(mission: str, spec: Feature, links: Links, row: FeatureRow) -> dict[str, object]:
    documents = {"spec_json": spec.model_dump_json(exclude_unset=True), "links_json": links.model_dump_json()}
    return {"mission": mission, "id": spec.id, "position": row.position, **documents, **columns_of(row)}


class SqlMissionTransaction:
    def __init__(self, backend: Backend, db: sa.Connection, mission: str, *, write: bool) -> None:
        query = sa.select(missions, backend.clock().label("now")).where(missions.c.id == mission)
        row = db.execute(query.with_for_update() if write else query).first()
        if row is None:
            raise NotFoundError(f"There is no mission {mission!r}. `fleet-rlm status` lists them.")
        self._backend, self._db, self.mission = backend, db, mission
        self.now: float = row.now
        self.created_at: float = row.created_at
        self.last_event: int = row.last_event
        self.state = self._stored_state = MissionState.model_validate_json(row.standing_json)
        self.config = self._stored_config = MissionConfig.model_validate_json(row.order_json)
        self._events: list[dict[str, object]] = []

    def flush(self) -> None:
        values: dict[str, object] = {}
        for start in range(0, len(self._events), _PAGE):
            page = self._events[start : start + _PAGE]
            if len(page) < 20:  # With a few rows, a statement for each is quicker than compiling one for all.
                self._db.execute(events.insert(), page)
            else:
                self._db.execute(events.insert().values(page))
            values["last_event"] = self.last_event
        if self.state is not self._stored_state:
            values |= {"status": self.state.status, "standing_json": self.state.model_dump_json()}
        if self.config is not self._stored_config:
            values["order_json"] = self.config.model_dump_json()
        if values:
            self._db.execute(missions.update().where(missions.c.id == self.mission), values | {"updated_at": self.now})

    def update(self, **changes: object) -> None:
        self.state = self.state.replace(**changes)

    def log(self, feature: str | None, data: EventData) -> None:
        self.last_event += 1
        row = {"id": self.last_event, "feature": feature, "time": self.now, "data_json": data.model_dump_json()}
        self._events.append({"mission": self.mission, **row})

    def events(self, after: int) -> list[Event]:
        if after >= self.last_event:
            return []
        return self._read(self._select(events).where(events.c.id > after).order_by(events.c.id).limit(_PAGE))

    def latest(self, limit: int, *, feature: str | None = None, kinds: Sequence[str] = ()) -> list[Event]:
        query = self._select(events, **{} if feature is None else {"feature": feature})
        is_wanted: sa.ColumnElement[bool] = sa.literal_column(KIND).in_([kind[:4] for kind in kinds])
        if kinds and feature is not None:
            query = query.where(is_wanted)
        elif kinds:  # On its own, or SQLite would walk through all of the mission's in the order of their ids.
            wanted = self._select(events.c.id).where(is_wanted)
            query = query.where(events.c.id.in_(wanted.correlate(None)))
        return self._read(query.order_by(events.c.id.desc()).limit(limit))[::-1]

    def time_of(self, event: int) -> float:
        return float(self._db.scalar(self._select(events.c.time, id=event)) or self.created_at)

    def _read(self, query: sa.Select[Any]) -> list[Event]:
        return [
            Event(
                id=row.id,
                time=datetime.fromtimestamp(row.time, UTC),
                mission=self.mission,
                feature=row.feature,
                data=json.loads(row.data_json),
            )
            for row in self._db.execute(query).all()
        ]

    def spec(self, feature: str) -> Feature:
        return Feature.model_validate_json(self._feature_column(feature, features.c.spec_json))

    def set_spec(self, spec: Feature) -> None:
        self._upsert(features, {"id": spec.id}, spec_json=spec.model_dump_json(exclude_unset=True))

    def outline(self) -> list[tuple[Feature, Links]]:
        query = self._select(features.c.spec_json).add_columns(features.c.links_json).order_by(features.c.position)
        rows = self._db.execute(query)
        return [(parsed(Feature, spec), parsed(Links, links)) for spec, links in rows]

    def links(self, feature: str) -> Links:
        return Links.model_validate_json(self._feature_column(feature, features.c.links_json))

    def row(self, feature: str) -> FeatureRow:
        return FeatureRow.model_validate_json(self._feature_column(feature, features.c.track_json))

    def rows(self, group: str | None = None) -> list[FeatureRow]:
        query = self._select(features.c.track_json, **{} if group is None else {"grouping": json.dumps(group)})
        return [parsed(FeatureRow, stored) for stored in self._db.scalars(query.order_by(features.c.position))]

    def groups_ready_for_review(self) -> list[str]:
        groups = self._select(features.c.grouping).group_by(features.c.grouping).order_by(features.c.grouping)
        return list(map(json.loads, self._db.scalars(groups.having(sa.func.max(features.c.attention) == DUE))))

    def add(self, spec: Feature, links: Links, row: FeatureRow) -> FeatureRow:
        names = (spec.id if number == 1 else f"{spec.id}-{number}" for number in itertools.count(1))
        id_ = next(name for name in names if self._db.scalar(self._select(features.c.id, id=name)) is None)
        last = self._db.scalar(sa.select(sa.func.max(features.c.position)).filter_by(mission=self.mission)) or 0
        row = row.replace(state=row.state.replace(id=id_), position=last + 1)
        self._db.execute(features.insert(), row_of(self.mission, spec.replace(id=id_), links, row))
        return row

    def link(self, feature: str, links: Links) -> None:
        self._upsert(features, {"id": feature}, links_json=links.model_dump_json())

    def attachments(self) -> PlanAttachments:
        return PlanAttachments.model_validate_json(self._db.scalar(self._select(attachments.c.papers_json)) or "{}")

    def set_attachments(self, given: PlanAttachments) -> None:
        self._upsert(attachments, {}, papers_json=given.model_dump_json())

    def due(self, phase: Phase, limit: int | None = None) -> list[FeatureRow]:
        query = self._select(features.c.track_json, phase=phase, needs=0).limit(limit)
        found = self._db.scalars(query.order_by(features.c.priority, features.c.position))
        return list(map(FeatureRow.model_validate_json, found))

    def put(self, row: FeatureRow) -> None:
        self._db.execute(features.update().filter_by(mission=self.mission, id=row.id), columns_of(row))

    def put_all(self, rows: Sequence[FeatureRow]) -> None:
        for start in range(0, len(rows), _PAGE):
            page = {row.id: columns_of(row) for row in rows[start : start + _PAGE]}
            values = {
                column: sa.case({id_: columns[column] for id_, columns in page.items()}, value=features.c.id)
                for column in columns_of(rows[0])
            }
            chosen = features.update().filter_by(mission=self.mission).where(features.c.id.in_(page))
            self._db.execute(chosen.values(values))

    def attempt(self, feature: str, number: int) -> Attempt | None:
        state = self._db.scalar(self._select(attempts.c.state_json, feature=feature, number=number))
        attempt = Attempt.model_validate_json(state) if state else None
        if not attempt or not attempt.snapshot:
            return attempt
        pack = git_packs.read(self._db, {"mission": self.mission, "feature": feature, "attempt": number})
        return attempt.replace(snapshot=attempt.snapshot.replace(pack=pack))

    def steps(self, feature: str, number: int) -> list[Step]:
        query = self._select(steps.c.step_json, feature=feature, attempt=number).order_by(steps.c.number)
        return list(map(Step.model_validate_json, self._db.scalars(query)))

    def checkpoint(self, attempt: Attempt, history: Sequence[Step] = ()) -> None:
        key = {"feature": attempt.feature, "attempt": attempt.number}
        state = attempt.model_dump_json()
        self._upsert(attempts, {"feature": attempt.feature, "number": attempt.number}, state_json=state)
        if snapshot := attempt.snapshot:
            git_packs.write(self._db, {"mission": self.mission, **key}, snapshot.tree, snapshot.pack)
        if history:
            stored = self._db.scalar(self._select(steps.c.number, **key).order_by(steps.c.number.desc()).limit(1)) or 0
            for number, step in enumerate(history[stored:], stored + 1):
                row = {"mission": self.mission, **key, "number": number, "step_json": step.model_dump_json()}
                self._db.execute(steps.insert(), row)

    def replace_last_step(self, attempt: Attempt, history: Sequence[Step]) -> None:
        key = {"feature": attempt.feature, "attempt": attempt.number, "number": len(history)}
        self._upsert(steps, key, step_json=history[-1].model_dump_json())

    def prompt(self, feature: str, number: int) -> tuple[str, str]:
        stored = self._db.scalar(self._select(prompts.c.prompt_json, feature=feature, attempt=number))
        instructions, assignment = json.loads(stored) if stored else ("", "")
        return instructions, assignment

    def set_prompt(self, attempt: Attempt, instructions: str, assignment: str) -> None:
        key = {"feature": attempt.feature, "attempt": attempt.number}
        self._upsert(prompts, key, prompt_json=json.dumps([instructions, assignment]))

    def alive(self, processes: Iterable[str | None]) -> set[str]:
        among = set(filter(None, processes))
        return among and self._backend.alive(self._db, among)

    def _select(self, what: sa.Table | sa.Column[Any], **key: object) -> sa.Select[Any]:
        return sa.select(what).filter_by(mission=self.mission, **key)

    def _feature_column(self, feature: str, column: sa.Column[Any]) -> str:
        found: str | None = self._db.scalar(self._select(column, id=feature))
        if found is None:
            raise NotFoundError(
                f"Mission {self.mission} has no feature {feature!r}. `fleet-rlm status {self.mission}` lists them."
            )
        return found

    def _upsert(self, table: sa.Table, key: dict[str, Any], **values: object) -> None:
        if not self._db.execute(table.update().filter_by(mission=self.mission, **key), values).rowcount:
            self._db.execute(table.insert(), {"mission": self.mission, **key, **values})
