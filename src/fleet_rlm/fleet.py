"""The public facade, and the only place that wires sandboxes and the database in.

DSPy, DBOS and SQLAlchemy take most of a second to import, so only the methods that need them import them.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Event, Note, Report
from fleet_rlm.domain.feature import DEFAULT_SKILL, Feature, dependencies
from fleet_rlm.domain.mission import Limits, Mission, MissionStatus, Order, branch_of
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Finding, Verdict
from fleet_rlm.formats.features import Plan, parse_features, read_plan
from fleet_rlm.formats.handoffs import read_handoff
from fleet_rlm.integrations.local.provider import LocalSandboxes
from fleet_rlm.integrations.local.sandbox import Resources
from fleet_rlm.orchestrator import demo, ids, judging, review
from fleet_rlm.orchestrator.lifecycle import Journal, Listener, preflight
from fleet_rlm.orchestrator.scaffolding import write_factory
from fleet_rlm.runtime.config import load_settings
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import with_builtin_tools
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.gates import find_gates
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

if TYPE_CHECKING:
    from fleet_rlm.integrations.database.store import SqlStore
    from fleet_rlm.runtime.model.protocol import Model

AnyPath = str | os.PathLike[str]


class Fleet:
    """Runs missions. Bad input and a faulty set-up raise `FleetError`; a mission that fails is a result."""

    def __init__(
        self, *, tools: Sequence[Callable[..., Any]] = (), on_event: Listener | None = None, **settings: Any
    ) -> None:
        """`tools` join the built-in ones, and replace any of the same name. For `settings`, see docs/settings.md."""
        self._settings = load_settings(**settings)
        self._tools, self._listener, self._names_a_model = tools, on_event, bool(settings.get("model"))

    def run(
        self,
        features: AnyPath | Sequence[Feature | Mapping[str, Any]] | None = None,
        *,
        task: str | None = None,
        repo: AnyPath = ".",
        ref: str = "HEAD",
        id: str | None = None,
        skill: str = DEFAULT_SKILL,
        record: AnyPath | None = None,
        replay: AnyPath | None = None,
        **limits: float | None,
    ) -> Mission:
        """Run a features file, a list of features or one task, until the mission ends or has to wait.

        `limits` are `attempts`, `max_steps`, `max_tokens` and `max_cost`.
        """
        from fleet_rlm.orchestrator import models

        plan, mission = _plan(features, task), ids.checked(ids.new_id() if id is None else id)
        dependencies(plan.features)
        repository = Repository.at(os.fspath(repo))
        order = Order(
            repo=repository.root,
            base=repository.resolve(ref),
            sandbox=self._settings.sandbox,
            skill=skill,
            limits=_limits(Limits(), limits),
            brief=plan.brief,
            record=Path(record).resolve() if record else None,
            replay=Path(replay).resolve() if replay else None,
        )
        journal, stop = Journal(self._store, mission, self._listener), threading.Event()
        with ids.holding(self._home, mission):
            if mission in self._store.ids():
                raise FleetError(
                    f"The id {mission} is in use. Choose another --id, or see `fleet-rlm status {mission}`."
                )
            notes = [*plan.warnings, *preflight(repository, mission, order, plan.features)]
            order, settings = models.pin(order, self._settings, overridden=True)
            model = models.choose(settings, order, journal.reporter(None), stop)
            self._store.create(mission, order, plan.features)
            try:
                self._drive(journal, order, model, stop, notes)
            except FleetError as error:
                if journal.has_replies:
                    raise _resumable(error, mission) from None
                # Nothing was spent, so the same command should work once the cause is mended.
                self._store.delete(mission)
                repository.forget(f"refs/heads/{branch_of(mission)}")
                raise
        return self.mission(mission)

    def resume(self, id: str, **limits: float | None) -> Mission:
        """Carry on from the last finished step, with any limits that are given. A finished mission is returned."""
        if (current := self.mission(id)).status not in ("running", "waiting"):
            return current
        from fleet_rlm.orchestrator import models

        with ids.holding(self._home, id):
            order = self._store.order(id)
            order = order.but(limits=_limits(order.limits, limits))
            journal, stop = Journal(self._store, id, self._listener), threading.Event()
            order, settings = models.pin(order, self._settings, overridden=self._names_a_model)
            model = models.choose(settings, order, journal.reporter(None), stop)
            self._store.set_order(id, order)
            try:
                self._drive(journal, order, model, stop)
            except FleetError as error:
                raise _resumable(error, id) from None
        return self.mission(id)

    def answer(self, id: str, text: str) -> Mission:
        """Settle an open review with `accept` or the reason to reject. `resume` then goes on."""
        with ids.holding(self._home, id):
            review.answer(self._store, id, text)
        return self.mission(id)

    def mission(self, id: str) -> Mission:
        held = ids.is_held(self._home, ids.checked(id))
        mission = self._store.mission(id)
        if mission.status == "running" and not held and not ids.is_held(self._home, id):
            return mission.but(status="waiting", reason="The process that ran it is gone.")
        return mission

    def missions(self) -> list[Mission]:
        """Newest first."""
        return [self.mission(id_) for id_ in self._store.ids()]

    def events(self, id: str) -> Iterator[Event]:
        return self._store.events(ids.checked(id))

    def verify(
        self,
        repo: AnyPath = ".",
        *,
        base: str | None = None,
        head: str | None = None,
        handoff: AnyPath | None = None,
        feature: AnyPath | Feature | None = None,
        coverage: bool = False,
        on_progress: Report = lambda _: None,
    ) -> Verdict:
        """Judge anyone's change, with no model. Without `head` it is the working tree, and `base` is then HEAD."""
        repository, stop = Repository.at(os.fspath(repo)), threading.Event()
        old, new = judging.commits(repository, base, head)
        spec = judging.spec(
            feature if isinstance(feature, Feature | None) else Path(feature), Tree(repository.git, old)
        )
        claims = None if handoff is None else read_handoff(Path(handoff))
        with tempfile.TemporaryDirectory(dir=self._home, prefix="verify-") as folder:
            verifier = self._verifier(Path(folder), self._settings.sandbox, repository, [old, new], on_progress, stop)
            if head is None:
                new = verifier.environments.mirror.working_tree(new)
            try:
                return verifier.verify(old, new, spec, on_progress, handoff=claims, coverage=coverage)
            except (FleetError, OSError) as error:
                return Verdict.of([Finding(rule="no-evidence", severity="error", message=encodable(str(error)))])

    def demo(self, *, live: bool = False) -> Mission:
        """Run the example mission on a new repository in the home, with recorded replies unless `live`."""
        mission = ids.new_id("demo")
        repository = demo.create_repository(self._home / "demos" / mission)
        try:
            return self.run(demo.FEATURES, repo=repository.root, id=mission, replay=None if live else demo.RECORDING)
        finally:
            if mission not in self._store.ids():
                shutil.rmtree(repository.root)

    def init(self, repo: AnyPath = ".") -> dict[str, bool]:
        """Write `.factory/`. Returns each file, and whether it was written or was there already."""
        return write_factory(Repository.at(os.fspath(repo)))

    def doctor(self, repo: AnyPath = ".") -> Iterator[Check]:
        """Try git, the model, the sandbox, the repository and its gates."""
        from fleet_rlm.orchestrator import doctor

        with tempfile.TemporaryDirectory(dir=self._home, prefix="doctor-") as name:
            folder, kind = Path(name), self._settings.sandbox
            sandboxes = self._sandboxes(folder, kind)
            yield doctor.attempt("git", doctor.git)
            yield doctor.attempt("model", partial(doctor.model, self._settings))
            yield (box := doctor.attempt("sandbox", partial(doctor.sandbox, sandboxes, kind, folder)))
            yield (found := doctor.attempt("repository", partial(doctor.repository, os.fspath(repo))))
            if box.status == found.status == "ok":
                repository = Repository.at(os.fspath(repo))
                commits = [repository.resolve("HEAD")]
                yield from doctor.gates(
                    partial(self._verifier, folder, kind, repository, commits, lambda _: None, threading.Event())
                )

    def _drive(
        self,
        journal: Journal,
        order: Order,
        model: "Callable[[str, int], Model]",
        stop: threading.Event,
        notes: Sequence[str] = (),
    ) -> None:
        from fleet_rlm.orchestrator import landing, models
        from fleet_rlm.orchestrator.engine import durably
        from fleet_rlm.orchestrator.mission import MissionRun
        from fleet_rlm.orchestrator.site import Site

        mission, report = journal.mission, journal.reporter(None)
        folder = self._home / "work" / mission

        def drive() -> MissionStatus:
            for note in notes:
                report(Note(text=note))
            self._sandboxes(folder, order.sandbox).sweep()
            repository = Repository.at(order.repo)
            commits = [order.base, landing.open_branch(repository, self._store.mission(mission))]
            verifier = self._verifier(folder, order.sandbox, repository, commits, report, stop)
            mirror = verifier.environments.mirror
            site = Site(
                mission=mission,
                order=order,
                store=self._store,
                mirror=mirror,
                environments=verifier.environments,
                verifier=verifier,
                skills=Skills(mirror.tree(order.base)),
                tools=with_builtin_tools(self._tools),
                network=self._settings.network or order.sandbox == "none",
                model=model,
                reporter=journal.reporter,
                stop=stop,
            )
            return MissionRun(site).drive(partial(durably, self._store.engine, mission))

        try:
            journal.supervise(drive, stop)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            if journal.has_replies:
                models.record(self._store, mission)

    def _verifier(
        self, folder: Path, kind: str, repository: Repository, commits: list[str], report: Report, stop: threading.Event
    ) -> Verifier:
        """For the first of the commits as its base."""
        settings, mirror = self._settings, Mirror.create(folder / "mirror.git", repository, *commits)
        environments = Environments(
            self._sandboxes(folder, kind), mirror, commits[0], report, stop, settings.setup, settings.setup_credentials
        )
        cache = RunCache(self._home / "cache")
        cache.prune()
        return Verifier(environments, find_gates(mirror.tree(commits[0])), cache, settings.gate_timeout)

    def _sandboxes(self, folder: Path, kind: str) -> LocalSandboxes:
        resources = Resources(self._settings.memory_mb, self._settings.processes)
        return LocalSandboxes(self._home, folder / "sandboxes", kind != "none", self._settings.network, resources)

    @cached_property
    def _home(self) -> Path:
        home = self._settings.home
        try:
            home.mkdir(parents=True, exist_ok=True, mode=0o700)
            tempfile.TemporaryFile(dir=home).close()
        except OSError as error:
            raise FleetError(
                f"Cannot keep state in {home}: {error.strerror}. Set FLEET_RLM_HOME to another folder."
            ) from None
        return home

    @cached_property
    def _store(self) -> "SqlStore":
        from fleet_rlm.integrations.database.connection import connect
        from fleet_rlm.integrations.database.store import SqlStore

        return SqlStore(connect(self._home / "fleet.db"))


def _plan(features: AnyPath | Sequence[Feature | Mapping[str, Any]] | None, task: str | None) -> Plan:
    if (features is None) == (task is None):
        raise FleetError("Give either a features file or --task TEXT.")
    if isinstance(features, str | os.PathLike):
        return read_plan(Path(features))
    if task is not None and not task.strip():
        raise FleetError("--task is empty. Say what is to be built.")
    given = list(features) if features is not None else [{"id": "task", "description": task}]
    return Plan(parse_features(encodable(given), "The plan"))


def _limits(old: Limits, new: Mapping[str, float | None]) -> Limits:
    if unknown := new.keys() - Limits.model_fields.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    try:
        return Limits.model_validate(
            old.model_dump() | {name: value for name, value in new.items() if value is not None}
        )
    except ValidationError as error:
        raise FleetError(f"Bad limit {explain(error)}. Correct its flag.") from None


def _resumable(error: FleetError, mission: str) -> FleetError:
    return FleetError(f"{error}\nThe work so far is kept: `fleet-rlm resume {mission}` goes on.")
