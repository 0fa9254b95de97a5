"""Plans that wait for a person's look. Each is a mission folder in the home's `plans`, with its slip beside it."""

import hashlib
import re
import tempfile
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import ConflictError, FleetError, NotFoundError
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.domain.step import Usage
from fleet_rlm.formats.features import Plan, parse_features
from fleet_rlm.formats.source import parse_json
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator.start import ids, request
from fleet_rlm.serving import requests
from fleet_rlm.serving.scoped_fleet import ScopedFleet
from fleet_rlm.web.planning import Planning


class PendingPlan(Frozen):
    """What was asked for. It is stored, so a new field needs a default."""

    id: str
    created_at: datetime
    title: str
    """The goal, or the file's name."""
    repo: str
    ref: str = "HEAD"
    context_paths: tuple[str, ...] = ()
    batch_concurrency: int | None = None
    is_ready: bool = False
    error: str | None = None
    problems: tuple[str, ...] = ()
    usage: Usage = Usage()
    mission: str | None = None


class Plans:
    def __init__(self, scoped: ScopedFleet) -> None:
        self._scoped, self._lock = scoped, threading.Lock()
        self._plannings: dict[str, Planning] = {}

    def slip(self, title: str, repo: str, ref: str, context: list[str], concurrency: int | None) -> PendingPlan:
        """Not yet stored."""
        if re.match(r"(?i)https?://[^/]*@|\w+://[^/]*:[^/]*@", repo):
            raise FleetError("A plan is stored, so its URL may hold no password. Use a git credential helper.")
        paths = tuple(map(str, self._scoped.paths(context) or ()))
        where = {"repo": self._scoped.repo(repo), "ref": ref, "context_paths": paths, "batch_concurrency": concurrency}
        id_ = next(it for it in iter(ids.new_id, None) if not self.folder(it).exists() and not self._file(it).exists())
        return PendingPlan(id=id_, created_at=datetime.now(UTC), title=title, **where)

    def add(self, slip: PendingPlan, plan: Plan) -> None:
        dependencies(plan.features)
        self._scoped.fleet.skills(slip.repo, slip.ref)  # A wrong URL or ref is told of while the form is still there.
        write_mission(
            self.folder(slip.id),
            plan.features,
            brief=plan.brief,
            contract=plan.contract,
            factory_files=plan.factory_files,
        )
        self._save(slip.replace(is_ready=True, problems=plan.warnings))

    def work_out(self, slip: PendingPlan) -> None:
        """In the background. It starts from nothing, also after a restart."""
        scoped, slip = self._scoped, slip.replace(error=None)
        repo, context = scoped.repo(slip.repo), scoped.paths(slip.context_paths) or ()
        scoped.fleet.skills(repo, slip.ref)

        def work(**hooks: Any) -> PendingPlan:
            try:
                draft = scoped.fleet.plan(
                    slip.title, repo=repo, ref=slip.ref, context_paths=context, folder=self.folder(slip.id), **hooks
                )
            except (FleetError, OSError) as error:
                return self._save(slip.replace(error=str(error)))
            return self._save(slip.replace(is_ready=True, problems=draft.problems, usage=draft.usage))

        with self._lock:
            if slip.is_ready or self.planning(slip.id):
                raise ConflictError("This plan is made, or is being made. Reload the page.")
            folders.remove(self.folder(slip.id))
            self._save(slip)
            self._plannings[slip.id] = Planning(scoped.jobs, work)

    def planning(self, id: str) -> Planning | None:
        found = self._plannings.get(id)
        return found if found and not found.job.future.done() else None

    def get(self, id: str) -> PendingPlan:
        try:
            return PendingPlan.model_validate_json(self._file(id).read_bytes())
        except FileNotFoundError:
            raise NotFoundError(f"There is no plan {id!r}. The Workbench lists those that wait.") from None
        except ValidationError:
            raise FleetError(f"{self._file(id)} is damaged. Remove it, and plan again.") from None

    def waiting(self) -> list[PendingPlan]:
        """Newest first."""
        found = []
        for file in (self._scoped.home / "plans").glob("*.json"):
            with suppress(FleetError):
                found.append(self.get(file.stem))
        return sorted((it for it in found if not it.mission), key=lambda it: it.created_at, reverse=True)

    def folder(self, id: str) -> Path:
        return self._scoped.home / "plans" / ids.checked(id)

    def text(self, id: str) -> tuple[str, str]:
        """Its features.json, and a digest by which a change to that is noticed."""
        data = (self.folder(id) / "features.json").read_bytes()
        return data.decode(errors="replace"), hashlib.sha256(data).hexdigest()

    def edit(self, id: str, text: str, seen: str) -> None:
        with self._lock:
            self._unchanged(id, seen)
            dependencies(parse_features(parse_json(text, "features.json"), "features.json", text))
            folders.replace(self.folder(id) / "features.json", text.encode(errors="replace"))

    def start(self, id: str, seen: str, name: str | None, limits: requests.LimitChanges) -> str:
        scoped = self._scoped
        with self._lock:
            slip = self._unchanged(id, seen)
            mission = scoped.fleet.run(
                self.folder(id),
                repo=scoped.repo(slip.repo),
                ref=slip.ref,
                id=name or id,
                context_paths=scoped.paths(slip.context_paths) or (),
                batch_concurrency=slip.batch_concurrency,
                wait=False,
                **limits.model_dump(),
            )
            self._save(slip.replace(mission=mission.id))
        return mission.id

    def discard(self, id: str) -> None:
        self.get(id)
        if planning := self.planning(id):
            planning.job.stop.set()
            planning.job.future.exception()
        folders.remove(self.folder(id))
        self._file(id).unlink(missing_ok=True)

    def _unchanged(self, id: str, seen: str) -> PendingPlan:
        if (slip := self.get(id)).mission:
            raise ConflictError(f"This plan has become the mission {slip.mission}. Reload the page.")
        if self.text(id)[1] != seen:
            raise ConflictError("The plan has changed since this page showed it. Copy any edit of yours, and reload.")
        return slip

    def _file(self, id: str) -> Path:
        return self.folder(id).with_name(f"{id}.json")

    def _save(self, slip: PendingPlan) -> PendingPlan:
        folders.replace(self._file(slip.id), slip.model_dump_json(indent=2).encode())
        return slip


def uploaded(name: str, data: bytes) -> Plan:
    """Its messages name the file as the user knows it."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, re.sub(r"[^\w .()-]|^\.", "_", name)[-60:])).write_bytes(data)
        try:
            plan = request.plan_of(file, None)
        except FleetError as error:
            raise FleetError(str(error).replace(f"{folder}/", "")) from None
        return Plan(plan.features, plan.brief, tuple(it.replace(f"{folder}/", "") for it in plan.warnings))
