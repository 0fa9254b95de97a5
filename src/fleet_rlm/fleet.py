"""The public facade.

DSPy and SQLAlchemy take most of a second to import, so only the methods that need them import them.
"""

import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleet_rlm import backends
from fleet_rlm.domain.answer import Answer
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Event, Report
from fleet_rlm.domain.feature import DEFAULT_SKILL, Feature, dependencies
from fleet_rlm.domain.mission import Limits, Mission, Order
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.formats.features import Plan, parse_features, read_plan
from fleet_rlm.orchestrator import browsing, demo, housekeeping, ids, judging, people, status
from fleet_rlm.orchestrator.scaffolding import write_factory
from fleet_rlm.runtime.config import load_settings
from fleet_rlm.workspace import staging, volumes
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.volumes import VolumeFile

if TYPE_CHECKING:
    from fleet_rlm.orchestrator.lifecycle import Asker, Listener, Turn

AnyPath = str | os.PathLike[str]


class Fleet:
    """Runs missions. Bad input and a faulty set-up raise `FleetError`; a mission that fails is a result."""

    def __init__(
        self,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        on_event: "Listener | None" = None,
        on_question: "Asker | None" = None,
        **settings: Any,
    ) -> None:
        """`tools` join the built-in ones, and replace any of the same name. For `settings`, see docs/settings.md."""
        self._settings = load_settings(**settings)
        self._machine = backends.machine(self._settings, tools)
        self._listener, self._asker, self._names_a_model = on_event, on_question, bool(settings.get("model"))

    def run(
        self,
        features: AnyPath | Sequence[Feature | Mapping[str, Any]] | None = None,
        *,
        task: str | None = None,
        repo: AnyPath = ".",
        ref: str = "HEAD",
        id: str | None = None,
        skill: str = DEFAULT_SKILL,
        push: bool = False,
        context_paths: Sequence[AnyPath] = (),
        record: AnyPath | None = None,
        replay: AnyPath | None = None,
        **limits: float | None,
    ) -> Mission:
        """Run a features file, a list of features or one task, until the mission ends or has to wait.

        `limits` are named as the flags are: `workers`, `attempts`, `max_steps`, `max_tokens` and so on.
        """
        plan, mission = _plan(features, task), ids.checked(ids.new_id() if id is None else id)
        dependencies(plan.features)
        chosen, context = Limits().with_changes(limits), tuple(Path(it).expanduser().absolute() for it in context_paths)
        staging.gather(context)
        if push and not is_url(os.fspath(repo)):
            raise FleetError("--push is for a --repo that is a URL. From a checkout of yours, `git push` the branch.")
        repository, base, remote = self._machine.locate(os.fspath(repo), ref)
        volume = self._settings.volume or volumes.default_name(remote.url if remote else str(repository.root))
        order = Order(
            repo=repository.root,
            url=remote.url if remote else None,
            push=push,
            base=base,
            volume=volumes.checked(volume),
            context=context,
            sandbox=self._settings.sandbox,
            skill=skill,
            limits=chosen,
            brief=plan.brief,
            record=Path(record).resolve() if record else None,
            replay=Path(replay).resolve() if replay else None,
        )
        self._turn(mission).start(order, plan.features, plan.warnings, remote)
        return self.mission(mission)

    def resume(self, id: str, *, push: bool = False, **limits: float | None) -> Mission:
        """Carry on from the last finished step, with any limits that are given. A finished mission is returned."""
        self._turn(ids.checked(id)).resume(limits, push=push, new_model=self._names_a_model)
        return self.mission(id)

    def answer(self, id: str, text: str, *, question: str | None = None) -> Mission:
        """To a review, `accept` or the reason to reject. If no process runs the mission, `resume` then goes on."""
        return self._edit(id, lambda ledger: people.answer(ledger, text, question))

    def retry(self, id: str, feature: str, *, note: str = "") -> Mission:
        """Give a failed feature its attempts anew. Its workers are shown the note."""
        return self._edit(id, lambda ledger: people.retry(ledger, feature, note))

    def skip(self, id: str, feature: str) -> Mission:
        """Go on without a feature. Those that depend on it no longer wait for it."""
        return self._edit(id, lambda ledger: people.skip(ledger, feature))

    def cancel(self, id: str) -> Mission:
        """End a mission for good, from any process. Once this returns, nothing more lands."""
        return self._edit(id, people.cancel)

    def mission(self, id: str) -> Mission:
        with self._store.read(ids.checked(id)) as ledger:
            return status.view(ledger)

    def missions(self) -> list[Mission]:
        """Newest first."""
        return [self.mission(id_) for id_ in self._store.ids()]

    def events(self, id: str, *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        """Those with an id above `after`. With `follow`, new ones too, for as long as a process runs the mission."""
        return status.events(self._store, ids.checked(id), after, follow=follow)

    def transcript(self, id: str, feature: str | None = None) -> dict[str, object]:
        """Each attempt's prompt, steps, handoff and verdict, ready for JSON."""
        with self._store.read(ids.checked(id)) as ledger:
            return status.transcript(ledger, encodable(feature))

    def worker(
        self, workers: int = 4, *, stop: threading.Event | None = None, on_note: Callable[[str], None] = lambda _: None
    ) -> None:
        """Work on the missions in the shared database, until `stop` is set or Ctrl-C is pressed."""
        from fleet_rlm.orchestrator.joining import Helper

        if not self._settings.database_url:
            raise FleetError("A worker joins through PostgreSQL. Set FLEET_RLM_DATABASE_URL to the missions' database.")
        if Limits().with_changes({"workers": workers}).workers < 1:
            raise FleetError("A worker with no slot would do nothing. Give --workers at least 1.")
        helper, stop = Helper(self._machine, self._store, workers, on_note), stop or threading.Event()
        interruptibly(lambda: helper.serve(stop), stop)

    def gc(self, older_than: float = 30, *, dry_run: bool = False) -> housekeeping.Collected:
        """Remove finished missions and unused installs older than so many days, and what dead processes left."""
        return housekeeping.collect(self._machine, self._store, older_than, dry_run=dry_run)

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
        spec = feature if isinstance(feature, Feature | None) else Path(feature)
        repository, claims = Repository.at(os.fspath(repo)), None if handoff is None else Path(handoff)
        return judging.judge(self._machine, repository, (base, head), spec, claims, on_progress, coverage=coverage)

    def ask(
        self,
        question: str,
        paths: Sequence[AnyPath] = (".",),
        *,
        max_steps: int = 20,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        on_progress: Report = lambda _: None,
    ) -> Answer:
        """Answer from documents or a repository, with quotations that are checked against them."""
        from fleet_rlm.orchestrator import asking

        limits = Limits().with_changes({"max_steps": max_steps, "max_tokens": max_tokens, "max_cost": max_cost})
        given = [Path(it) for it in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        return asking.ask(self._machine, encodable(question), given, limits, on_progress)

    def volumes(self) -> list[str]:
        """Those of the sandbox back end that the settings name."""
        return browsing.names(self._machine)

    def volume_files(self, name: str, path: str = "") -> list[VolumeFile]:
        with browsing.opened(self._machine, name) as volume:
            return volume.files(path)

    def download(self, name: str, path: str, folder: AnyPath) -> list[Path]:
        """Copy a volume's file, or all below one of its folders, into a folder. Overwrites nothing."""
        with browsing.opened(self._machine, name) as volume:
            return browsing.download(volume, path, Path(folder))

    def daytona_smoke(self, repo: AnyPath, ref: str = "HEAD") -> Iterator[Check]:
        """Try each thing that a mission needs of Daytona, as far as the first that fails."""
        from fleet_rlm.orchestrator import smoke

        return smoke.steps(self._machine, os.fspath(repo), ref)

    def demo(self, *, live: bool = False) -> Mission:
        """Run the example mission on a new repository in the home, with recorded replies unless `live`."""
        mission, store = ids.new_id("demo"), self._store
        repository = demo.create_repository(self._machine.home / "demos" / mission)
        try:
            return self.run(demo.FEATURES, repo=repository.root, id=mission, replay=None if live else demo.RECORDING)
        finally:
            if mission not in store.ids():
                shutil.rmtree(repository.root)

    def init(self, repo: AnyPath = ".") -> dict[str, bool]:
        """Write `.factory/`. Returns each file, and whether it was written or was there already."""
        return write_factory(Repository.at(os.fspath(repo)))

    def doctor(self, repo: AnyPath = ".") -> Iterator[Check]:
        """Try git, any shared database, the model, the sandbox, the repository and its gates."""
        from fleet_rlm.orchestrator import doctor

        return doctor.examine(self._machine, os.fspath(repo), lambda: doctor.database(self._store))

    def _turn(self, mission: str) -> "Turn":
        from fleet_rlm.orchestrator.lifecycle import Turn

        return Turn(self._machine, self._store, mission, self._listener, self._asker)

    def _edit(self, id: str, change: Callable[[Ledger], None]) -> Mission:
        with self._store.edit(ids.checked(id)) as ledger:
            change(ledger)
        return self.mission(id)

    @cached_property
    def _store(self) -> Store:
        return backends.store(self._machine)


def _plan(features: AnyPath | Sequence[Feature | Mapping[str, Any]] | None, task: str | None) -> Plan:
    if (features is None) == (task is None):
        raise FleetError("Give either a features file or --task TEXT.")
    if isinstance(features, str | os.PathLike):
        return read_plan(Path(features))
    if task is not None and not task.strip():
        raise FleetError("--task is empty. Say what is to be built.")
    given = list(features) if features is not None else [{"id": "task", "description": task}]
    return Plan(parse_features(encodable(given), "The plan"))
