"""An evaluation's folder, and the trials that run in it: side by side, within a budget, and each only once."""

import fcntl
import hashlib
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import BudgetSpent, BusyError, FleetError, Interrupted, NotFoundError
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.evaluation import grading, trials
from fleet_rlm.evaluation.budget import RunBudget
from fleet_rlm.evaluation.candidates import Candidate, slug
from fleet_rlm.integrations import folders
from fleet_rlm.workspace.repository import Repository

FORMAT = 1


class _Mark(Frozen):
    format: int = FORMAT
    name: str
    """Begins its missions' ids, so that two evaluations on one repository do not share a branch."""


@contextmanager
def claimed(folder: Path) -> Iterator[str]:
    """Gives the evaluation's name."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(folders.locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise BusyError(f"Another process is working in {folder}. Wait for it, or give another --out.") from None
        file = folder / "evaluation.json"
        if not any(folder.iterdir()):
            folders.replace(file, _Mark(name=f"eval-{secrets.token_hex(2)}").model_dump_json().encode())
        try:
            mark = _Mark.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):
            raise FleetError(f"{folder} holds something else. Give --out a new or an empty folder.") from None
        if mark.format > FORMAT:
            raise FleetError(f"{folder} was written by a newer fleet-rlm. Upgrade, or give another --out.")
        yield mark.name


@dataclass
class TrialRunner:
    folder: Path
    name: str
    store: Store
    places: dict[str, Repository]
    """By task."""
    limits: Limits
    """`workers` and the budgets are the whole run's, and `max_steps` is each trial's."""
    stop: threading.Event
    tell: Callable[[str], None]
    budget: RunBudget = field(init=False)
    _locks: dict[str, threading.Lock] = field(default_factory=dict)
    _keys: dict[str, grading.ExpectedResults] = field(default_factory=dict)
    _errors: dict[str, Trial] = field(default_factory=dict)
    _slots: threading.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self.budget, self._slots = RunBudget(self.limits), threading.Semaphore(self.limits.workers)

    def close(self) -> None:
        """Waits until every trial is at a point from which it can go on."""
        self.stop.set()
        for _ in range(self.limits.workers):
            self._slots.acquire()

    def run(self, jobs: Sequence[tuple[Candidate, Task]]) -> None:
        for job in jobs:
            self.result(*job)
        with ThreadPoolExecutor(self.limits.workers) as pool:
            futures = [pool.submit(self.trial, *job) for job in jobs]
            for future in as_completed(futures):
                if (error := future.exception()) and not isinstance(error, BudgetSpent):
                    self.stop.set()
                    raise error
        for future in futures:  # At a spent budget, calls that are under way are paid for, so they may end.
            future.result()

    def result(self, candidate: Candidate, task: Task) -> Trial | None:
        id_ = self._id(candidate, task)
        try:
            found = Trial.model_validate_json(self._file(id_).read_bytes())
        except (FileNotFoundError, ValidationError):  # Its mission is stored, so a damaged file costs no model call.
            with suppress(NotFoundError), self.store.read(id_) as tx:
                self.budget.record(id_, tx.state.usage)
            return self._errors.get(id_)
        self.budget.record(id_, found.usage)
        return found

    def key(self, candidate: Candidate, task: Task) -> grading.ExpectedResults:
        """Raises `FleetError` if no worker could start on the task."""
        with self._locks.setdefault(f"key {task.instance_id}", threading.Lock()):
            if task.instance_id not in self._keys:
                with self._grader(candidate, task) as grader:
                    self._keys[task.instance_id] = grader.key()
            return self._keys[task.instance_id]

    def trial(self, candidate: Candidate, task: Task) -> Trial:
        """Raises a `Pause`, or `FleetError` where the model or the machine has failed."""
        id_ = self._id(candidate, task)
        with self._locks.setdefault(id_, threading.Lock()):
            if found := self.result(candidate, task):
                return found
            if self.stop.is_set():
                raise Interrupted
            with self._slots:
                made = self._try(id_, candidate, task)
        about = [made.status, *[count(made.steps, "step")] * bool(made.steps), one_line(made.reason, 200)]
        self.tell(f"{task.instance_id} by {candidate.label} on {candidate.model}: {', '.join(filter(None, about))}")
        return made

    def _try(self, id_: str, candidate: Candidate, task: Task) -> Trial:
        if self.stop.is_set():
            raise Interrupted
        if (why := self.budget.refusal()) and id_ not in self.store.ids():
            raise BudgetSpent(why)
        try:
            key = self.key(candidate, task)
        except FleetError as error:  # It is not stored, so the next run tries again.
            return self._errors.setdefault(id_, Trial(id=id_, task=task.instance_id, status="error", reason=str(error)))

        repository, watch = self.places[task.instance_id], trials.TrialContext(self.budget, self.stop, self.tell)
        try:
            work = trials.work(self.store, id_, candidate, task, repository, self.limits.max_steps, watch)
        finally:
            trials.tidy(repository, id_)
        if work is None:
            raise BudgetSpent(why) if (why := self.budget.refusal()) and not self.stop.is_set() else Interrupted()
        with self._grader(candidate, task) as grader:
            made = trials.graded(work, grader, key)
        self.budget.record(id_, made.usage)
        folders.replace(self._file(id_), made.model_dump_json(indent=2).encode())
        return made

    def _grader(self, candidate: Candidate, task: Task) -> AbstractContextManager[grading.Grader]:
        repository = self.places[task.instance_id]
        return grading.grader(candidate.app, repository, task, grading.todays_kit(candidate.app, repository), self.stop)

    def _id(self, candidate: Candidate, task: Task) -> str:
        parts = candidate.digest, task.model_dump_json(exclude_defaults=True), self.limits.max_steps
        name = slug(task.instance_id.replace(".", "-"))[-40:]
        return f"{self.name}-{name}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:10]}"

    def _file(self, id_: str) -> Path:
        return self.folder / "trials" / f"{id_}.json"
