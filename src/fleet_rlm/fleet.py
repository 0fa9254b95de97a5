"""The public facade. Each method passes its arguments to the module that does the job.

Imports take most of a command's start, so a method imports what only it needs.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fleet_rlm import backends
from fleet_rlm.app_context import AppContext
from fleet_rlm.chat.records import ChatRecords
from fleet_rlm.commands import demo, gc, init, volumes
from fleet_rlm.domain.answer import Answer
from fleet_rlm.domain.chat import ChatEvent
from fleet_rlm.domain.check import Check, Exploration
from fleet_rlm.domain.events import Event, EventPage, Listener, Notify, Report
from fleet_rlm.domain.feature import DEFAULT_SKILL, Feature, Skill
from fleet_rlm.domain.forge import PullRequest
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import Asker, Mission
from fleet_rlm.domain.plan import Draft, Estimate
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.domain.views import BaseStatus, Diff, Dossier, HandoffRecord, Overview, Transcript
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator import controls
from fleet_rlm.orchestrator.missions import MissionService
from fleet_rlm.orchestrator.start import ids, request
from fleet_rlm.orchestrator.start.request import AnyPath, Features, MissionRequest
from fleet_rlm.orchestrator.views import overview, report, results, status
from fleet_rlm.runtime import config_writing, extensions, grants
from fleet_rlm.workspace.volumes import VolumeFile

if TYPE_CHECKING:
    import dspy

    from fleet_rlm.chat.conversation import Conversation
    from fleet_rlm.evaluation.evaluations import Evaluations
    from fleet_rlm.refactor.projects import Projects


class Fleet:
    """Runs missions. Bad input and a faulty set-up raise `FleetError`; a mission that fails is a result."""

    def __init__(
        self,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        on_event: Listener | None = None,
        on_question: Asker | None = None,
        copy: grants.Paths = (),
        env: grants.Variables = (),
        lm: "dspy.BaseLM | None" = None,
        program: "dspy.Module | AnyPath | None" = None,
        mcp_config: AnyPath | None = None,
        **settings: Any,
    ) -> None:
        """`tools` join the built-in ones, and replace any of the same name. For `settings`, see docs/settings.md.

        `copy` and `env` lend ignored files and variables to every sandbox, as `--copy` and `--env` do. `lm` is called
        in place of the settings' model. `program` is an optimized agent, or its JSON file, for a mission's workers.
        `mcp_config` is a file of MCP servers, whose tools go to workers, chats and the planner.
        """
        self._program, tools = extensions.prepared(program, tools, lm, settings)
        settings["mcp_config"] = None if mcp_config is None else request.absolute([mcp_config])[0]
        self._reloadable = backends.reloadable_app(settings, tools, grants.from_flags(copy, env), lm)
        self._missions = MissionService(self._reloadable, on_event, on_question)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the missions that run in the background, each at a point from which `resume` goes on."""
        self._missions.background.close()

    def run(
        self,
        features: Features | None = None,
        *,
        task: str | None = None,
        issue: str | None = None,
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
        """Run a features file, a list of features, one task or an issue, until the mission ends or has to wait.

        `limits` are named as the flags are: `workers`, `attempts`, `max_steps`, `max_tokens` and so on. Without `wait`
        it runs in the background, and the same call with the same `id` starts nothing new. With `issue`, the default
        `repo` gives way to the issue's own repository, unless the current folder is a checkout of that.
        """
        chosen = self._app.settings.limits(**limits)
        plan, repo, issue = self._missions.plan_for(features, task, issue, repo)
        context = self._app.context_files(context_paths)
        wanted = MissionRequest(
            plan, repo, ref, skill, chosen, push, context, batch_concurrency, record, replay, self._program, issue
        )
        return self._missions.start(id, wanted, wait=wait)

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
        on_question: Asker | None = None,
        stop: threading.Event | None = None,
    ) -> Draft:
        """Write a mission folder that `run` takes: from a goal, or from serial `features`, which get dependencies.

        With both, `goal` says what to change in the plan `features`, which is left as it is.
        """
        from fleet_rlm.commands.plan import plan_mission

        return plan_mission(
            self._app,
            goal,
            features,
            repo=repo,
            ref=ref,
            context_paths=context_paths,
            folder=folder,
            limits=self._app.settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost),
            asker=on_question or self._missions.asker,
            report=on_progress,
            stop=stop or threading.Event(),
        )

    def estimate(self, features: Features) -> Estimate:
        """Give a range for what a plan would cost, from the earlier missions with the same model."""
        from fleet_rlm.commands import plan_cost

        return plan_cost.estimate(self._reloadable.store, self._app.settings, request.plan_of(features, None).features)

    def resume(
        self, id: str, *, push: bool = False, wait: bool = True, new_model: bool = False, **limits: float | None
    ) -> Mission:
        """Carry on from the last finished step, with any limits that are given. A finished mission is returned.

        With `new_model` it goes on with the settings' model, in place of its own.
        """
        new_model = new_model or bool(self._reloadable.given_model)
        return self._missions.resume(id, limits, push=push, new_model=new_model, wait=wait)

    def sync(
        self, id: str, *, onto: str | None = None, push: bool = False, wait: bool = True, **limits: float | None
    ) -> Mission:
        """Bring the branch up to date with the branch that it began on, or with `onto`, and go on as `resume` does."""
        first, new_model = self._missions.sync_control(id, onto), bool(self._reloadable.given_model)
        return self._missions.resume(id, limits, push=push, new_model=new_model, wait=wait, first=first)

    def base_status(self, id: str) -> BaseStatus:
        """Say how far the branch that a mission began on has moved, and what a merge would conflict in."""
        return self._missions.base_status(id)

    def wait(self, id: str, timeout: float | None = None) -> Mission:
        """Block until a mission that this object runs in the background ends or has to wait."""
        return self._missions.wait(id, timeout)

    def running(self) -> list[str]:
        """List the ids of the missions that this object runs in the background."""
        return self._missions.background.running()

    def serving(
        self, may_run: Callable[[Mission], bool] = lambda _: True, on_note: Notify = lambda _: None
    ) -> AbstractContextManager[None]:
        """Within the block, resume in the background the missions that any server left unfinished."""
        return self._missions.background.serving(may_run, on_note)

    def answer(self, id: str, text: str, *, question: str | None = None, accept: bool | None = None) -> Mission:
        """Answer a question; for a review, `accept` or the reason to reject. Then `resume` it, unless it is running.

        If the argument `accept` is given, it decides the review, whatever the text says.
        """
        return self._missions.edit(id, controls.answer, text, question, accept)

    def steer(self, id: str, text: str, *, feature: str | None = None) -> Mission:
        """Send a message to one feature's workers, or to all. Each reads it at its next step, or when it starts."""
        return self._missions.edit(id, controls.steer, text, feature)

    def amend(self, id: str, features: Features | None = None, *, task: str | None = None) -> Mission:
        """Add features, or reword those that have not landed. Then `resume` the mission, unless it is running."""
        return self._missions.amend(id, features, task)

    def retry(self, id: str, feature: str, *, note: str = "") -> Mission:
        """Give a failed feature its attempts anew. Its workers are shown the note."""
        return self._missions.edit(id, controls.retry, feature, note)

    def skip(self, id: str, feature: str) -> Mission:
        """Go on without a feature. Those that depend on it no longer wait for it."""
        return self._missions.edit(id, controls.skip, feature)

    def cancel(self, id: str) -> Mission:
        """End a mission for good, from any process. Once this returns, nothing more lands."""
        return self._missions.edit(id, controls.cancel)

    def mission(self, id: str) -> Mission:
        """Read a mission as it is now."""
        return self._missions.get(id)

    def missions(self, *, limit: int | None = None, after: str | None = None) -> list[Mission]:
        """List missions, newest first. `after` is the last id of the page before."""
        return self._missions.page(limit, after)

    def overview(self, id: str) -> Overview:
        """Read a mission with its specs, dependencies, workers' times and last events, all as of one moment."""
        return self._missions.read(id, overview.of_mission)

    def dossier(self, id: str, feature: str) -> Dossier:
        """Read one feature or review, with its spec and its events."""
        return self._missions.read(id, overview.of_feature, encodable(feature))

    def events(self, id: str, *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        """Yield the events with an id above `after`; with `follow`, new ones too, while a process runs the mission."""
        return status.events(self._reloadable.store, ids.checked(id), after, follow=follow)

    def event_page(self, id: str, *, after: int = 0) -> EventPage:
        """Read up to 1,000 events with an id above `after`, without waiting."""
        return self._missions.read(id, status.event_page, after)

    def handoffs(self, id: str) -> list[HandoffRecord]:
        """List the handoff and the verdict of every attempt that ended with a handoff."""
        return self._missions.read(id, status.handoffs)

    def diff(self, id: str, feature: str | None = None) -> Diff:
        """Show all that has landed, or one feature's change, whether or not it has landed."""
        return results.diff(self._reloadable.store, ids.checked(id), encodable(feature))

    def bundle(self, id: str, file: AnyPath, *, thin: bool = False) -> None:
        """Write the branch as a git bundle: with its history, or if `thin`, only what follows the base."""
        results.bundle(self._reloadable.store, ids.checked(id), Path(file), thin=thin)

    def report(self, id: str) -> str:
        """Describe a mission in Markdown, for a pull request."""
        return self._missions.read(id, report.markdown)

    def pull_request(self, id: str, *, base: str | None = None, remote: str | None = None) -> PullRequest:
        """Push a mission's branch, and open or update its pull request, with the report as the body."""
        from fleet_rlm.pull_requests.publishing import publish_mission

        return publish_mission(self._app, self._reloadable.store, ids.checked(id), base, remote)

    def watch(
        self,
        repo: str,
        label: str,
        *,
        ref: str = "HEAD",
        skill: str = DEFAULT_SKILL,
        interval: float = 60,
        max_missions: int = 2,
        once: bool = False,
        stop: threading.Event | None = None,
        on_note: Notify = lambda _: None,
        **limits: float | None,
    ) -> list[Mission]:
        """Take up the issues with a label and tend their pull requests, until `stop` is set. Returns their missions.

        With `once` it ends when nothing is left to do. `limits` hold for each mission, and must include a budget.
        """
        from fleet_rlm.pull_requests.watching import WatchOptions, watch

        template = MissionRequest(
            Plan(()), repo, ref, skill, self._app.settings.limits(**limits), program=self._program
        )
        options = WatchOptions(template, label, interval, max_missions, once, on_note)
        return watch(self._app, self._reloadable.store, self._missions, options, stop or threading.Event())

    def export(self, id: str, folder: AnyPath) -> list[Path]:
        """Write a mission's features and handoffs as a Factory mission folder."""
        return results.export(self._reloadable.store, ids.checked(id), Path(folder))

    def transcript(self, id: str, feature: str | None = None) -> Transcript:
        """Read each attempt's prompt, steps, handoff and verdict."""
        return self._missions.read(id, status.transcript, encodable(feature))

    def worker(
        self, workers: int = 4, *, stop: threading.Event | None = None, on_note: Notify = lambda _: None
    ) -> None:
        """Work on the missions in the shared database, until `stop` is set or Ctrl-C is pressed."""
        self._missions.work(workers, stop or threading.Event(), on_note)

    def gc(self, older_than: float = 30, *, dry_run: bool = False) -> gc.Collected:
        """Remove finished missions, chats and unused installs older than so many days, and what dead processes left."""
        return gc.collect(self._app, self._reloadable.store, self.chats, older_than, dry_run=dry_run)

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

        return Conversation(
            lambda: self._app,
            self._reloadable.store,
            self,
            repo=repo,
            ref=ref,
            id=id,
            max_steps=max_steps,
            on_event=on_event,
            on_draft=on_draft,
            options={"model": self._reloadable.given_model} | options,
        )

    @property
    def chats(self) -> ChatRecords:
        """Create, read and delete stored chats, without opening them."""
        return ChatRecords(self._app, self._reloadable.store.chats)

    @property
    def refactor(self) -> "Projects":
        """Work on refactoring projects: `init`, `run`, `status`, `rounds`, `report` and `recent`."""
        from fleet_rlm.refactor.projects import Projects

        return Projects(self._app)

    @property
    def eval(self) -> "Evaluations":
        """Measure and tune skills: `mine`, `run` and `optimize`."""
        from fleet_rlm.evaluation.evaluations import Evaluations

        return Evaluations(self._app, self._reloadable.build, backends.store)

    def skills(self, repo: AnyPath | None = None, ref: str = "HEAD") -> list[Skill]:
        """List the packaged skills, the user's, and those of a repository if one is named."""
        return self._app.skills(repo, ref).all()

    def settings(self) -> dict[str, Any]:
        """Return the settings, with every secret masked."""
        return self._app.settings.masked()

    def fixed_settings(self) -> dict[str, str]:
        """Return the settings that the config file cannot change, each with the flag or variable that sets it."""
        return config_writing.fixed(self._reloadable.given)

    def save_settings(self, **changes: Any) -> None:
        """Write settings to the user's config file, and read that again for what starts next. None removes one."""
        self._reloadable.save(changes)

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
        from fleet_rlm.commands import verify

        return verify.judge(self._app, repo, (base, head), feature, handoff, on_progress, coverage=coverage, stop=stop)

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

        limits = self._app.settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost)
        return ask.ask(
            self._app,
            encodable(question),
            self._app.context_files(paths),
            limits,
            on_progress,
            stop or threading.Event(),
        )

    def volumes(self) -> list[str]:
        """List the volumes of the sandbox back end that the settings name."""
        return volumes.names(self._app)

    def volume_create(self, name: str | None = None, *, repo: AnyPath | None = None) -> str:
        """Make a volume with this name, or else the one that a repository's workers use. Returns its name."""
        return volumes.create(self._app, name, None if repo is None else os.fspath(repo))

    def volume_files(self, name: str, path: str = "", *, recursive: bool = True) -> list[VolumeFile]:
        """List a volume's files. Unless `recursive`, folders are listed too, each with a slash at its end."""
        return volumes.list_files(self._app, name, path, recursive=recursive)

    def volume_read(self, name: str, path: str) -> bytes:
        """Read one file of a volume."""
        return volumes.read_file(self._app, name, path)

    def volume_write(self, name: str, path: str, data: bytes, *, replace: bool = False) -> None:
        """Write one file to a volume. Only with `replace` is an existing one overwritten."""
        volumes.write_file(self._app, name, path, data, replace=replace)

    def volume_delete(self, name: str, path: str) -> None:
        """Delete one file of a volume, or an empty folder."""
        volumes.delete_file(self._app, name, path)

    def download(self, name: str, path: str, folder: AnyPath) -> list[Path]:
        """Copy a volume's file, or all below one of its folders, into a folder. Overwrites nothing."""
        return volumes.download_files(self._app, name, path, Path(folder))

    def daytona_smoke(self, repo: AnyPath, ref: str = "HEAD") -> Iterator[Check]:
        """Try each thing that a mission needs of Daytona, as far as the first that fails."""
        from fleet_rlm.commands import daytona_smoke

        return daytona_smoke.steps(self._app, os.fspath(repo), ref)

    def demo(self, *, live: bool = False, wait: bool = True) -> Mission:
        """Run the example mission on a new repository in the home, with recorded replies unless `live`."""
        return demo.run(self._app, self._reloadable.store, self._missions, live=live, wait=wait)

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

        limits = self._app.settings.limits(max_steps=max_steps, max_tokens=max_tokens, max_cost=max_cost)
        return explore.explore(self._app, os.fspath(repo), limits, on_progress)

    def adopt(self, repo: AnyPath = ".", *, home: bool = False, on_note: Notify = lambda _: None) -> Path:
        """Make the last draft of `explore` the repository's manifest, or keep it in the home. Returns its file."""
        return init.adopt(self._app, os.fspath(repo), on_note, home=home)

    def doctor(self, repo: AnyPath = ".", **changes: Any) -> Iterator[Check]:
        """Try git, any shared database, the model, the sandbox, any MCP servers, the repository and its gates.

        `changes` are settings to try without saving them. They are checked as `save_settings` would check them.
        """
        from fleet_rlm.commands import doctor

        return doctor.run(self._reloadable.with_changes(changes), os.fspath(repo), lambda: self._reloadable.store)

    @property
    def _app(self) -> AppContext:
        return self._reloadable.current


def store_of(fleet: Fleet) -> Store:
    """Return a fleet's database, for the servers. It is no member of `Fleet`, since those are promised for good."""
    return fleet._reloadable.store
