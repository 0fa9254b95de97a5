"""An evaluation's folder, and the trials that run in it: side by side, within a budget, and each only once.

A trial is a mission of one feature and one attempt, so it measures the very worker that users get.
"""

import hashlib
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import BudgetSpent, BusyError, FleetError, Interrupted, NotFoundError
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.domain.events import Event, Note
from fleet_rlm.domain.feature import DEFAULT_AGENT, Feature
from fleet_rlm.domain.mission import Limits, MissionConfig, Question
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import count, encodable, one_line
from fleet_rlm.domain.threads import ContextPool, in_background
from fleet_rlm.evaluation import grading, trials
from fleet_rlm.evaluation.candidates import Candidate, slug
from fleet_rlm.formats.model import Plan
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator.runner import KEPT, MissionRunner
from fleet_rlm.runtime.model.budget import Budget, BudgetedModel
from fleet_rlm.runtime.model.live import RETRYING
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import tuning
from fleet_rlm.workspace.repository import Repository

FORMAT = 1


class _FolderInfo(Frozen):
    format: int = FORMAT
    name: str
    """The prefix of its missions' ids, so that two evaluations on one repository do not share a branch."""


@contextmanager
def locked_folder(folder: Path) -> Iterator[str]:
    """Lock an evaluation's folder for this process, and yield the evaluation's name."""
    folder.mkdir(parents=True, exist_ok=True)
    busy = BusyError(f"Another process is working in {folder}. Wait for it, or give another --out.")
    with folders.locked_unless_busy(folder, busy):
        file = folder / "evaluation.json"
        if not any(folder.iterdir()):
            folders.replace(file, _FolderInfo(name=f"eval-{secrets.token_hex(2)}").model_dump_json().encode())
        try:
            info = _FolderInfo.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):
            raise FleetError(f"{folder} holds something else. Give --out a new or an empty folder.") from None
        if info.format > FORMAT:
            raise FleetError(f"{folder} was written by a newer fleet-rlm. Upgrade, or give another --out.")
        yield info.name


class RunBudget(Budget):
    """Counts usage by trial or proposal, whichever process paid, so that a resumed run counts as one run."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits, advice="Run the command again with a higher one.")
        self._by_id = defaultdict[str, Usage](Usage)

    def record(self, id_: str, usage: Usage) -> None:
        """Set all that one trial or proposal has used."""
        with self._changed:
            if self._by_id[id_] != usage:
                self._by_id[id_] = usage
                self.totals = self.totals.replace(usage=sum(self._by_id.values(), Usage()))

    def model(
        self, id_: str, model: Model, stop: threading.Event, on_spent: Callable[[], None] = lambda: None
    ) -> BudgetedModel:
        """Wrap a model so that its calls count for one trial or proposal."""

        def add(usage: Usage) -> None:
            with self._changed:
                self.record(id_, self._by_id[id_] + usage)

        return BudgetedModel(model, self, add, stop, on_spent=on_spent)


@dataclass
class TrialRunner:
    folder: Path
    name: str
    store: Store
    repositories: dict[str, Repository]
    """The repository of each task, by its id."""
    limits: Limits
    """`workers` and the budgets are the whole run's, and `max_steps` is each trial's."""
    stop: threading.Event
    on_note: Callable[[str], None]
    budget: RunBudget = field(init=False)
    _locks: dict[str, threading.Lock] = field(default_factory=dict)
    _expected: dict[str, grading.ExpectedResults] = field(default_factory=dict)
    _errors: dict[str, Trial] = field(default_factory=dict)
    _slots: threading.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self.budget, self._slots = RunBudget(self.limits), threading.Semaphore(self.limits.workers)

    def close(self) -> None:
        """Stop the trials, and wait until each is at a point from which it can be resumed."""
        self.stop.set()
        for _ in range(self.limits.workers):
            self._slots.acquire()

    def run(self, jobs: Sequence[tuple[Candidate, Task]]) -> None:
        for job in jobs:
            self.result(*job)
        with ContextPool(self.limits.workers) as pool:
            futures = [pool.submit(self.trial, *job) for job in jobs]
            for future in as_completed(futures):
                if (error := future.exception()) and not isinstance(error, BudgetSpent):
                    self.stop.set()
                    raise error
        for future in futures:  # At a spent budget, calls that are under way are paid for, so they may end.
            future.result()

    def result(self, candidate: Candidate, task: Task) -> Trial | None:
        """Return a trial if it has ended, and count what it has used either way."""
        id_ = self._id(candidate, task)
        try:
            found = Trial.model_validate_json(self._file(id_).read_bytes())
        except (FileNotFoundError, ValidationError):  # Its mission is stored, so a damaged file costs no model call.
            with suppress(NotFoundError), self.store.read(id_) as tx:
                self.budget.record(id_, tx.state.usage)
            return self._errors.get(id_)
        self.budget.record(id_, found.usage)
        return found

    def expected(self, candidate: Candidate, task: Task) -> grading.ExpectedResults:
        """Return what a change must pass. Raises `FleetError` if no worker could start on the task."""
        with self._locks.setdefault(f"expected {task.instance_id}", threading.Lock()):
            if task.instance_id not in self._expected:
                with self._grader(candidate, task) as grader:
                    self._expected[task.instance_id] = grader.expected()
            return self._expected[task.instance_id]

    def trial(self, candidate: Candidate, task: Task) -> Trial:
        """Run a trial, unless it has ended. Raises a `Pause`, or `FleetError` if the model or the machine fails."""
        id_ = self._id(candidate, task)
        with self._locks.setdefault(id_, threading.Lock()):
            if found := self.result(candidate, task):
                return found
            if self.stop.is_set():
                raise Interrupted
            with self._slots:
                trial = self._run_trial(id_, candidate, task)
        about = [trial.status, count(trial.steps, "step") if trial.steps else "", one_line(trial.reason, 200)]
        who = candidate.label if candidate.agent == DEFAULT_AGENT else f"{candidate.agent} with {candidate.label}"
        self.on_note(f"{task.instance_id} by {who} on {candidate.model}: {', '.join(filter(None, about))}")
        return trial

    def _run_trial(self, id_: str, candidate: Candidate, task: Task) -> Trial:
        if self.stop.is_set():
            raise Interrupted
        if (why := self.budget.refusal()) and id_ not in self.store.ids():
            raise BudgetSpent(why)
        try:
            expected = self.expected(candidate, task)
        except FleetError as error:  # It is not stored, so the next run tries again.
            return self._errors.setdefault(id_, Trial(id=id_, task=task.instance_id, status="error", reason=str(error)))
        try:
            ended = self._run_mission(id_, candidate, task)
        finally:
            trials.delete_refs(self.repositories[task.instance_id], id_)
        if ended is None:
            raise BudgetSpent(why) if (why := self.budget.refusal()) and not self.stop.is_set() else Interrupted()
        with self._grader(candidate, task) as grader:
            trial = trials.graded(ended, grader, expected)
        self.budget.record(id_, trial.usage)
        folders.replace(self._file(id_), trial.model_dump_json(indent=2).encode())
        return trial

    def _run_mission(self, id_: str, candidate: Candidate, task: Task) -> trials.EndedAttempt | None:
        """Start or resume the trial's mission. Returns None if it had to stop before the attempt ended."""
        if (is_stored := id_ in self.store.ids()) and (done := trials.ended_attempt(self.store, id_, task)):
            return done

        def listen(event: Event) -> None:
            if isinstance(event.data, Note) and event.data.text.startswith(RETRYING):
                self.on_note(event.data.text)

        def answer(question: Question, _: Callable[[], bool]) -> str | None:
            return tuning.NOBODY if question.kind == "question" else None

        def budgeted(model: Model) -> Model:
            # The mission has no budget of its own, so it would start the worker again unless it is stopped.
            return self.budget.model(id_, model, self.stop, on_spent=mission.stop.set)

        mission = MissionRunner(candidate.app, self.store, id_, listen, answer, wrap_model=budgeted, notifies=False)
        feature = Feature(id=task.instance_id, description=encodable(task.problem_statement))
        repository = self.repositories[task.instance_id]
        config = MissionConfig(
            repo=repository.root,
            base=repository.resolve(task.base_commit),
            sandbox=candidate.app.settings.sandbox,
            skill=slug(candidate.skill.name),
            agent=candidate.agent,
            limits=Limits(workers=1, attempts=1, max_steps=self.limits.max_steps),
        )
        factory_files = {**grading.current_factory_files(candidate.app, repository), **candidate.factory_files}
        plan = Plan((feature,), factory_files=factory_files)
        future = in_background(
            lambda: mission.resume({}, push=False, new_model=False) if is_stored else mission.start(config, plan, None)
        )
        while not wait([future], 0.1).done:
            if self.stop.is_set():
                mission.stop.set()
        try:
            future.result()
        except FleetError as error:  # `resume` does not know this mission.
            raise FleetError(f"{str(error).partition(KEPT)[0]}{KEPT} the same command goes on.") from None
        return trials.ended_attempt(self.store, id_, task)

    def _grader(self, candidate: Candidate, task: Task) -> AbstractContextManager[grading.Grader]:
        return grading.grader(candidate.app, self.repositories[task.instance_id], task, self.stop)

    def _id(self, candidate: Candidate, task: Task) -> str:
        parts = candidate.digest, task.model_dump_json(exclude_defaults=True), self.limits.max_steps
        name = slug(task.instance_id.replace(".", "-"))[-40:]
        return f"{self.name}-{name}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:10]}"

    def _file(self, id_: str) -> Path:
        return self.folder / "trials" / f"{id_}.json"
