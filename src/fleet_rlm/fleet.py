"""The public facade.

DSPy and SQLAlchemy take most of a second to import, so only the methods that need them import them.
"""

import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fleet_rlm import backends
from fleet_rlm.chat.records import ChatRecords
from fleet_rlm.commands import demo, gc, init, verify, volumes
from fleet_rlm.domain.answer import Answer
from fleet_rlm.domain.chat import ChatEvent
from fleet_rlm.domain.check import Check
from fleet_rlm.domain.diff import Diff
from fleet_rlm.domain.draft import Draft
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Event, EventPage, Report
from fleet_rlm.domain.exploration import Exploration
from fleet_rlm.domain.feature import DEFAULT_SKILL, Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import Limits, Mission
from fleet_rlm.domain.overview import Dossier, Overview
from fleet_rlm.domain.skill import Skill
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.domain.transcript import HandoffRecord, Transcript
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator import controls
from fleet_rlm.orchestrator.start import ids, request
from fleet_rlm.orchestrator.start.request import AnyPath, Features
from fleet_rlm.orchestrator.views import overview, report, results, status
from fleet_rlm.runtime import config_writing, grants
from fleet_rlm.runtime.config import load_settings
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.workspace import home_manifest
from fleet_rlm.workspace.tree import Tree
from fleet_rlm.workspace.volumes import VolumeFile

if TYPE_CHECKING:
    from fleet_rlm.chat.conversation import Conversation
    from fleet_rlm.evaluation.evaluations import Evaluations
    from fleet_rlm.orchestrator.background import Background
    from fleet_rlm.orchestrator.runner import Asker, Listener, MissionRunner
    from fleet_rlm.refactor.projects import Projects


class Fleet:
    """Runs missions. Bad input and a faulty set-up raise `FleetError`; a mission that fails is a result."""

    def __init__(
        self,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        on_event: "Listener | None" = None,
        on_question: "Asker | None" = None,
        copy: grants.Paths = (),
        env: grants.Variables = (),
        **settings: Any,
    ) -> None:
        """`tools` join the built-in ones, and replace any of the same name. For `settings`, see docs/settings.md.

        `copy` and `env` lend ignored files and variables to every sandbox, as `--copy` and `--env` do.
        """
        self._given, self._settings = settings, load_settings(**settings)
        self._app = backends.app_context(self._settings, tools, grants.from_flags(copy, env))
        self._listener, self._asker, self._names_a_model = on_event, on_question, bool(settings.get("model"))
        self._running: Background | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the missions that run in the background, each at a point from which `resume` goes on."""
        if self._running:
            self._running.close()

    def run(
        self,
        features: Features | None = None,
        *,
        task: str | None = None,
        repo: AnyPath = ".",
        ref: str = "HEAD",
        id: str | None = None,
        skill: str = DEFAULT_SKILL,
        push: bool = False,
        context_paths: Sequence[AnyPath] = (),
        batch_concurrency: int | None = None,
        record: AnyPath | None = None,
        replay: AnyPath | None = None,
        wait: bool = True,
        **limits: float | None,
    ) -> Mission:
        """Run a features file, a list of features or one task, until the mission ends or has to wait.

        `limits` are named as the flags are: `workers`, `attempts`, `max_steps`, `max_tokens` and so on. Without `wait`
        it runs in the background, and the same call with the same `id` starts nothing new.
        """
        plan, mission = request.plan_of(features, task), ids.checked(ids.new_id() if id is None else id)
        chosen, context = self._settings.limits(**limits), request.absolute(context_paths)
        mission_request = request.MissionRequest(
            plan, os.fspath(repo), ref, skill, chosen, push, context, batch_concurrency, record, replay
        )
        if wait:
            config, plan, remote = mission_request.config(self._app)
            self._runner(mission).start(config, plan, remote)
        else:
            self._background.start(mission, mission_request)
        return self.mission(mission)

    def plan(
        self,
        goal: str | None = None,
        *,
        features: AnyPath | None = None,
        repo: AnyPath = ".",
        ref: str = "HEAD",
        context_paths: Sequence[AnyPath] = (),
        folder: AnyPath | None = None,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        on_progress: Report = lambda _: None,
        on_question: "Asker | None" = None,
        stop: threading.Event | None = None,
    ) -> Draft:
        """Write a mission folder that `run` takes: from a goal, or from serial `features`, which get dependencies."""
        from fleet_rlm.commands import plan

        if (goal is None) == (features is None):
            raise FleetError("Give either a goal, or a plan with --from FILE.")
        limits = self._settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost)
        given = request.plan_of(features, None) if goal is None else goal
        target = request.absolute([folder or self._app.home / "plans" / ids.new_id()])[0]
        job = plan.PlanRequest(given, os.fspath(repo), ref, request.absolute(context_paths), target, limits)
        return plan.plan(self._app, job, on_question or self._asker, on_progress, stop or threading.Event())

    def resume(self, id: str, *, push: bool = False, wait: bool = True, **limits: float | None) -> Mission:
        """Carry on from the last finished step, with any limits that are given. A finished mission is returned."""
        request.renew_loans(self._app, self._store, ids.checked(id), limits)
        if wait:
            self._runner(ids.checked(id)).resume(limits, push=push, new_model=self._names_a_model)
        else:
            self._background.resume(ids.checked(id), limits, push=push, new_model=self._names_a_model)
        return self.mission(id)

    def wait(self, id: str, timeout: float | None = None) -> Mission:
        """Until a mission in this object's background ends or has to wait."""
        self._background.wait(id, timeout)
        return self.mission(id)

    def running(self) -> list[str]:
        """The missions in this object's background."""
        return self._running.missions if self._running else []

    def serving(
        self, may_run: Callable[[Mission], bool] = lambda _: True, on_note: Callable[[str], None] = lambda _: None
    ) -> AbstractContextManager[None]:
        """For a server. Within the block, missions that any server left unfinished are resumed in the background."""
        return self._background.serving(may_run, on_note)

    def answer(self, id: str, text: str, *, question: str | None = None) -> Mission:
        """To a review, `accept` or the reason to reject. If no process runs the mission, `resume` then goes on."""
        return self._edit(id, lambda tx: controls.answer(tx, text, question))

    def retry(self, id: str, feature: str, *, note: str = "") -> Mission:
        """Give a failed feature its attempts anew. Its workers are shown the note."""
        return self._edit(id, lambda tx: controls.retry(tx, feature, note))

    def skip(self, id: str, feature: str) -> Mission:
        """Go on without a feature. Those that depend on it no longer wait for it."""
        return self._edit(id, lambda tx: controls.skip(tx, feature))

    def cancel(self, id: str) -> Mission:
        """End a mission for good, from any process. Once this returns, nothing more lands."""
        return self._edit(id, controls.cancel)

    def mission(self, id: str) -> Mission:
        with self._store.read(ids.checked(id)) as tx:
            return status.view(tx)

    def missions(self, *, limit: int | None = None, after: str | None = None) -> list[Mission]:
        """Newest first. `after` is the last id of the page before."""
        return [self.mission(id_) for id_ in ids.page(self._store.ids(), limit, after)]

    def overview(self, id: str) -> Overview:
        """The mission with its specs, dependencies, workers' stints and last events, all as of one moment."""
        with self._store.read(ids.checked(id)) as tx:
            return overview.of_mission(tx)

    def dossier(self, id: str, feature: str) -> Dossier:
        """One feature or review, with its spec and its events."""
        with self._store.read(ids.checked(id)) as tx:
            return overview.of_feature(tx, encodable(feature))

    def events(self, id: str, *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        """Those with an id above `after`. With `follow`, new ones too, for as long as a process runs the mission."""
        return status.events(self._store, ids.checked(id), after, follow=follow)

    def event_page(self, id: str, *, after: int = 0) -> EventPage:
        """Up to 1,000 of them, without waiting."""
        with self._store.read(ids.checked(id)) as tx:
            return status.event_page(tx, after)

    def handoffs(self, id: str) -> list[HandoffRecord]:
        """Of every attempt that ended with one, with its verdict."""
        with self._store.read(ids.checked(id)) as tx:
            return list(status.handoffs(tx))

    def diff(self, id: str, feature: str | None = None) -> Diff:
        """All that has landed, or one feature's change, whether or not that has."""
        return results.diff(self._store, ids.checked(id), encodable(feature))

    def bundle(self, id: str, file: AnyPath, *, thin: bool = False) -> None:
        """Write the branch as a git bundle: with its history, or if `thin`, only what follows the base."""
        results.bundle(self._store, ids.checked(id), Path(file), thin=thin)

    def report(self, id: str) -> str:
        """Markdown for a pull request."""
        with self._store.read(ids.checked(id)) as tx:
            return report.markdown(tx)

    def export(self, id: str, folder: AnyPath) -> list[Path]:
        """Write its features and handoffs as a Factory mission folder."""
        return results.export(self._store, ids.checked(id), Path(folder))

    def transcript(self, id: str, feature: str | None = None) -> Transcript:
        """Each attempt's prompt, steps, handoff and verdict."""
        with self._store.read(ids.checked(id)) as tx:
            return status.transcript(tx, encodable(feature))

    def worker(
        self, workers: int = 4, *, stop: threading.Event | None = None, on_note: Callable[[str], None] = lambda _: None
    ) -> None:
        """Work on the missions in the shared database, until `stop` is set or Ctrl-C is pressed."""
        from fleet_rlm.orchestrator.dispatch.polling import RemoteWorker

        if not self._settings.database_url:
            raise FleetError("A worker joins through PostgreSQL. Set FLEET_RLM_DATABASE_URL to the missions' database.")
        if Limits().with_changes({"workers": workers}).workers < 1:
            raise FleetError("A worker with no slot would do nothing. Give --workers at least 1.")
        helper, stop = RemoteWorker(self._app, self._store, workers, on_note), stop or threading.Event()
        interruptibly(lambda: helper.serve(stop), stop)

    def gc(self, older_than: float = 30, *, dry_run: bool = False) -> gc.Collected:
        """Remove finished missions, chats and unused installs older than so many days, and what dead processes left."""
        gone = gc.collect(self._app, self._store, older_than, dry_run=dry_run)
        chats = self.chats.idle(older_than * 86_400)
        for chat in () if dry_run else chats:
            self.chats.delete(chat)
        return gone.replace(chats=chats)

    def chat(
        self,
        repo: AnyPath | None = ".",
        *,
        ref: str = "HEAD",
        id: str | None = None,
        max_steps: int = 50,
        on_event: Callable[[ChatEvent], None] = lambda _: None,
        on_draft: Callable[[str], None] = lambda _: None,
        **options: Any,
    ) -> "Conversation":
        """Open a new chat, or with `id` a stored one. `options` are those of `Conversation.configure`.

        `on_draft` gets the whole text so far of the reply that is being written.
        """
        from fleet_rlm.chat.conversation import Conversation

        Limits().with_changes({"max_steps": max_steps})
        with ExitStack() as undo:
            if id is None:
                id = self.chats.create(None if repo is None else os.fspath(repo), ref).id
                undo.callback(self.chats.delete, id)
            opened = Conversation(lambda: self._app, self._store, ids.checked(id), self, max_steps, on_event, on_draft)
            undo.callback(opened.close)
            options.setdefault("model", self._settings.model if self._names_a_model else None)
            opened.configure(**options)
            undo.pop_all()
        return opened

    @cached_property
    def chats(self) -> ChatRecords:
        return ChatRecords(self._app, self._store.chats)

    @cached_property
    def refactor(self) -> "Projects":
        """Refactoring projects: `init`, `run`, `status`, `rounds`, `report` and `recent`."""
        from fleet_rlm.refactor.projects import Projects

        return Projects(self._app)

    @property
    def eval(self) -> "Evaluations":
        """Measuring and tuning skills: `mine`, `run` and `optimize`."""
        from fleet_rlm.evaluation.evaluations import Evaluations

        machines = partial(backends.app_context, tools=self._app.tools, flags=self._app.flags)
        return Evaluations(self._app, machines, backends.store)

    def skills(self, repo: AnyPath | None = None, ref: str = "HEAD") -> list[Skill]:
        """The packaged ones, the user's, and those of a repository if one is named."""
        if repo is None:
            return Skills().all()
        repository, commit, _ = self._app.locate(os.fspath(repo), ref)
        return Skills(Tree(repository.git, commit)).all()

    def settings(self) -> dict[str, Any]:
        """With every secret masked."""
        return self._settings.masked()

    def fixed_settings(self) -> dict[str, str]:
        """Those that the config file cannot change, each with the flag or variable that sets it."""
        return config_writing.fixed(self._given)

    def save_settings(self, **changes: Any) -> None:
        """Write them to the user's config file, and read that again for what starts next. None removes one."""
        with self._lock:
            if changes:
                config_writing.save(self._given, changes)
            if (new := config_writing.reloaded(self._settings, self._given)) == self._settings:
                return
            self._settings = new
            self._app = backends.app_context(self._settings, self._app.tools, self._app.flags)
            if self._running:
                self._running.app = self._app
            for made_from_the_old in ("chats", "refactor"):
                vars(self).pop(made_from_the_old, None)

    def verify(
        self,
        repo: AnyPath = ".",
        *,
        base: str | None = None,
        head: str | None = None,
        handoff: AnyPath | Handoff | None = None,
        feature: AnyPath | Feature | None = None,
        coverage: bool = False,
        on_progress: Report = lambda _: None,
        stop: threading.Event | None = None,
    ) -> Verdict:
        """Judge anyone's change, with no model. Without `head` it is the working tree, and `base` is then HEAD."""
        spec = feature if isinstance(feature, Feature | None) else Path(feature)
        claims, stop = handoff if isinstance(handoff, Handoff | None) else Path(handoff), stop or threading.Event()
        return verify.judge(
            self._app, os.fspath(repo), (base, head), spec, claims, on_progress, coverage=coverage, stop=stop
        )

    def ask(
        self,
        question: str,
        paths: Sequence[AnyPath] = (".",),
        *,
        max_steps: int = 20,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        on_progress: Report = lambda _: None,
        stop: threading.Event | None = None,
    ) -> Answer:
        """Answer from documents or a repository, with quotations that are checked against them."""
        from fleet_rlm.commands import ask

        limits = self._settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost)
        given = request.absolute(paths)
        return ask.ask(self._app, encodable(question), given, limits, on_progress, stop or threading.Event())

    def volumes(self) -> list[str]:
        """Those of the sandbox back end that the settings name."""
        return volumes.names(self._app)

    def volume_files(self, name: str, path: str = "", *, recursive: bool = True) -> list[VolumeFile]:
        """Unless `recursive`, folders are listed too, each with a slash at its end."""
        with volumes.opened(self._app, name) as volume:
            return volume.files(path, recursive=recursive)

    def volume_read(self, name: str, path: str) -> bytes:
        with volumes.opened(self._app, name) as volume:
            return volumes.read(volume, path)

    def volume_write(self, name: str, path: str, data: bytes, *, replace: bool = False) -> None:
        with volumes.opened(self._app, name, write=True) as volume:
            volumes.write(volume, path, data, replace=replace)

    def volume_delete(self, name: str, path: str) -> None:
        with volumes.opened(self._app, name, write=True) as volume:
            volume.delete(path)

    def download(self, name: str, path: str, folder: AnyPath) -> list[Path]:
        """Copy a volume's file, or all below one of its folders, into a folder. Overwrites nothing."""
        with volumes.opened(self._app, name) as volume:
            return volumes.download(volume, path, Path(folder))

    def daytona_smoke(self, repo: AnyPath, ref: str = "HEAD") -> Iterator[Check]:
        """Try each thing that a mission needs of Daytona, as far as the first that fails."""
        from fleet_rlm.commands import daytona_smoke

        return daytona_smoke.steps(self._app, os.fspath(repo), ref)

    def demo(self, *, live: bool = False, wait: bool = True) -> Mission:
        """Run the example mission on a new repository in the home, with recorded replies unless `live`."""
        mission, store = ids.new_id("demo"), self._store
        repository = demo.create_repository(self._app.home / "demos" / mission)
        replay, usual = (None, {}) if live else (demo.RECORDING, Limits().model_dump())
        try:
            return self.run(demo.FEATURES, repo=repository.root, id=mission, replay=replay, wait=wait, **usual)
        finally:
            if mission not in store.ids():
                shutil.rmtree(repository.root)

    def init(self, repo: AnyPath = ".", *, claude: bool = False, home: bool = False) -> dict[str, bool]:
        """Write `.factory/`, or with `home` only a manifest in the home, and Claude Code's files if asked.

        Returns each file, and whether it was written.
        """
        return init.init(self._app, os.fspath(repo), claude=claude, home=home)

    def explore(
        self,
        repo: AnyPath = ".",
        *,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        on_progress: Report = lambda _: None,
    ) -> Exploration:
        """Have a worker write a manifest, and prove it in a clean sandbox. It has no effect until `adopt`."""
        from fleet_rlm.commands import explore

        limits = self._settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost)
        online = backends.app_context(self._settings.model_copy(update={"network": True}))
        return explore.explore(self._app, online, os.fspath(repo), limits, on_progress)

    def adopt(
        self, repo: AnyPath = ".", *, home: bool = False, on_note: Callable[[str], None] = lambda _: None
    ) -> Path:
        """Make the last draft of `explore` the repository's manifest, or keep it in the home. Returns its file."""
        return init.adopt(self._app, os.fspath(repo), on_note, home=home)

    def doctor(self, repo: AnyPath = ".") -> Iterator[Check]:
        """Try git, any shared database, the model, the sandbox, the repository and its gates."""
        from fleet_rlm.commands import doctor

        checks = doctor.examine(self._app, os.fspath(repo), lambda: doctor.database(self._store))
        return home_manifest.named_in(checks, self._settings.home, os.fspath(repo))

    def _runner(self, mission: str) -> "MissionRunner":
        from fleet_rlm.orchestrator.runner import MissionRunner

        return MissionRunner(self._app, self._store, mission, self._listener, self._asker)

    def _edit(self, id: str, change: Callable[[MissionTransaction], None]) -> Mission:
        with self._store.edit(ids.checked(id)) as tx:
            change(tx)
        return self.mission(id)

    @property
    def _background(self) -> "Background":
        from fleet_rlm.orchestrator.background import Background

        with self._lock:
            self._running = self._running or Background(self._app, self._store, self._listener)
            return self._running

    @cached_property
    def _store(self) -> Store:
        return backends.store(self._app)
