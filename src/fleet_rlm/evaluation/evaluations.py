"""`Fleet.eval`: mines tasks, runs evaluations and optimizes a skill."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause
from fleet_rlm.domain.evaluation import Evaluation, Mined, Task, Tuning
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import DEFAULT_SKILL, Feature
from fleet_rlm.domain.mission import Limits, MissionConfig
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.evaluation import mining, scores
from fleet_rlm.evaluation.candidates import Candidate, find_skill, slug
from fleet_rlm.evaluation.runner import TrialRunner, locked_folder
from fleet_rlm.formats.swe_bench import read_tasks
from fleet_rlm.orchestrator.start import request
from fleet_rlm.orchestrator.start.request import AnyPath
from fleet_rlm.runtime.model import resolve
from fleet_rlm.runtime.settings import Settings, config_folder
from fleet_rlm.runtime.skills import PACKAGED, Skills
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

T = TypeVar("T")
_Apps = dict[tuple[str, str], AppContext]
"""The context of each pair of a model and an agent."""


class Evaluations:
    def __init__(
        self, app: AppContext, make_app: Callable[[Settings], AppContext], open_store: Callable[[AppContext], Store]
    ) -> None:
        self._app, self._make_app, self._open_store = app, make_app, open_store

    def mine(
        self,
        repo: AnyPath = ".",
        *,
        ref: str = "HEAD",
        out: AnyPath = "tasks.jsonl",
        limit: int = 50,
        commits: int = 500,
        on_note: Callable[[str], None] = lambda _: None,
    ) -> Mined:
        """Write up to `limit` tasks from the latest `commits` commits. It needs no model."""
        if min(limit, commits) < 1:
            raise FleetError("--limit and --commits must be at least 1.")
        source, file, stop = os.fspath(repo), request.absolute([out])[0], threading.Event()
        return _stoppable(lambda: mining.mine(self._app, source, ref, file, limit, commits, stop, on_note), stop)

    def run(
        self,
        tasks: AnyPath,
        *,
        skills: Sequence[str] = (DEFAULT_SKILL,),
        models: Sequence[str] = (),
        agents: Sequence[str] = (),
        repos: Sequence[AnyPath] = (),
        out: AnyPath | None = None,
        limit: int | None = None,
        on_note: Callable[[str], None] = lambda _: None,
        **limits: float | None,
    ) -> Evaluation:
        """Try each skill with each model and agent. `limits` are `workers`, `max_steps`, `max_tokens`, `max_cost`."""
        opened = self._opened(tasks, skills, models, agents, repos, out, limit, limits, on_note)
        with opened as (runner, candidates, chosen):

            def work() -> str | None:
                try:
                    runner.run([(candidate, task) for task in chosen for candidate in candidates])
                except BudgetSpent as spent:
                    return str(spent)
                return None

            reason = _stoppable(work, runner.stop)
            return Evaluation(
                status="waiting" if reason else "completed",
                reason=reason,
                folder=runner.folder,
                tasks=len(chosen),
                usage=runner.budget.usage,
                scores=tuple(scores.score(runner, candidate, chosen) for candidate in candidates),
            )

    def optimize(
        self,
        skill: str,
        tasks: AnyPath,
        *,
        author: str | None = None,
        repos: Sequence[AnyPath] = (),
        out: AnyPath | None = None,
        limit: int | None = None,
        max_trials: int = 150,
        on_note: Callable[[str], None] = lambda _: None,
        **limits: float | None,
    ) -> Tuning:
        """Tune a skill on tasks. `author` is the model that writes the proposals. `limits` are those of `run`."""
        from fleet_rlm.evaluation import tuning

        with self._opened(tasks, [skill], (), (), repos, out, limit, limits, on_note) as (runner, (old,), chosen):
            writer = resolve.live(self._settings(author, old.model), runner.limits, self._app.rate_limiter)
            writer = writer.stopped_by(runner.stop, lambda note: on_note(note.text) if isinstance(note, Note) else None)
            beside = (runner.repositories[chosen[0].instance_id].root / old.skill.place).parent
            if beside.is_relative_to(PACKAGED) or beside.is_relative_to(self._app.home):
                beside = config_folder() / "skills"
            return _stoppable(lambda: tuning.tune(runner, old, writer, chosen, max_trials, beside), runner.stop)

    @contextmanager
    def _opened(
        self,
        file: AnyPath,
        skills: Sequence[str],
        names: Sequence[str],
        agents: Sequence[str],
        repos: Sequence[AnyPath],
        out: AnyPath | None,
        limit: int | None,
        changes: dict[str, float | None],
        on_note: Callable[[str], None],
    ) -> Iterator[tuple[TrialRunner, list[Candidate], list[Task]]]:
        if unknown := changes.keys() - {"workers", "max_steps", "max_tokens", "max_cost"}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        path, settings = request.absolute([file])[0], self._app.settings
        limits = settings.limits(**changes)
        if limits.workers < 1 or (limit is not None and limit < 1):
            raise FleetError("--workers and --limit must be at least 1.")
        tasks, apps = read_tasks(path)[:limit], _Apps()
        for chosen in [self._settings(name, names[0]) for name in names] or [self._settings(None, None)]:
            model = resolve.live(chosen, limits, self._app.rate_limiter).endpoint.model
            apps |= {(model, agent): self._make_app(chosen.replace(agent=agent)) for agent in agents or [chosen.agent]}
        repositories = self._repositories(tasks, repos)
        first = repositories[tasks[0].instance_id]
        apps = _usable(apps, first, limits, on_note)
        known = Skills(Tree(first.git, first.resolve("HEAD")))
        candidates = [
            Candidate(name, find_skill(name, known), app, model)
            for name in dict.fromkeys(skills or [DEFAULT_SKILL])
            for (model, _), app in apps.items()
        ]
        if len({candidate.digest for candidate in candidates}) < len(candidates):
            on_note("Some of these skills are the same, so they share their trials.")
        if settings.sandbox == "none" or settings.network:
            on_note("With no sandbox, or with the network, a worker can find the solutions. Trust the scores less.")
        usual = f"{slug(path.stem)}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:6]}"
        folder = request.absolute([out or self._app.home / "evaluations" / usual])[0]
        with locked_folder(folder) as name:
            store = self._open_store(self._make_app(settings.replace(home=folder, database_url=None)))
            with closing(TrialRunner(folder, name, store, repositories, limits, threading.Event(), on_note)) as runner:
                yield runner, candidates, tasks

    def _settings(self, model: str | None, first: str | None) -> Settings:
        """Return the settings for a model, without reviews. If they name no model, their key is that of `first`."""
        settings = self._app.settings.replace(review="off", review_model=None, model=self._app.settings.model or first)
        settings = settings.replace(temporal_address=None)  # Trials run in this process, on a database of their own.
        if not model or model == settings.model:
            return settings
        if self._app.settings.model:
            settings = settings.replace(**resolve.UNKNOWN_FACTS)
        return resolve.resolve_model(settings, model)

    def _repositories(self, tasks: Sequence[Task], repos: Sequence[AnyPath]) -> dict[str, Repository]:
        """Find each task's base in the given repositories or, with none given, in this folder and then on GitHub."""
        known, fetched = [self._app.locate(os.fspath(repo), "HEAD")[0] for repo in repos], set()
        if not repos:
            with suppress(FleetError):
                known.append(Repository.at("."))
        repositories = {}
        for task in tasks:
            found = next((repository for repository in known if repository.find(task.base_commit)), None)
            if not (found or repos or task.repo in fetched) and re.fullmatch(r"\w[\w-]*/[\w.-]+", task.repo):
                fetched.add(task.repo)
                known.append(clone := self._app.locate(f"https://github.com/{task.repo}.git", "HEAD")[0])
                found = clone if clone.find(task.base_commit) else None
            if not found:
                raise FleetError(
                    f"No repository has {task.base_commit[:12]}, the base of {task.instance_id}. Name one with --repo."
                )
            repositories[task.instance_id] = found
        return repositories


def _usable(apps: _Apps, repository: Repository, limits: Limits, on_note: Callable[[str], None]) -> _Apps:
    """Leave out the pairs whose agent cannot work with the model. Raises if an agent can work with none."""
    usable, errors = {}, {}
    for (model, agent), app in apps.items():
        config = MissionConfig(repo=repository.root, base="", sandbox=app.settings.sandbox, agent=agent, limits=limits)
        try:
            app.worker_for(DEFAULT_SKILL, agent, config).check(Feature(id="trial", description="A task."), repository)
            usable[model, agent] = app
        except FleetError as error:
            errors[model, agent] = error
    for (model, agent), cause in errors.items():
        if all(agent != other for _, other in usable):
            raise cause
        on_note(f"{agent} is not tried on {model}. {cause}")
    return usable


def _stoppable(work: Callable[[], T], stop: threading.Event) -> T:
    try:
        return interruptibly(work, stop)
    except Interrupted:
        raise KeyboardInterrupt from None
    except Pause as pause:
        raise FleetError(str(pause)) from None
