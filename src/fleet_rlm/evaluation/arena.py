"""An evaluation's folder, and the trials that run in it: side by side, within a budget, and each only once."""

import fcntl
import hashlib
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import BudgetSpent, BusyError, FleetError, Interrupted, NotFoundError
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import Standing
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.evaluation import grading, trials
from fleet_rlm.evaluation.entrants import Entrant
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator import budget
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
class Arena:
    folder: Path
    name: str
    store: Store
    places: dict[str, Repository]
    """By task."""
    limits: Limits
    """`workers` and the budgets are the whole run's, and `max_steps` is each trial's."""
    stop: threading.Event
    tell: Callable[[str], None]
    _spent: dict[str, Usage] = field(default_factory=dict)
    _locks: dict[str, threading.Lock] = field(default_factory=dict)
    _keys: dict[str, grading.Key] = field(default_factory=dict)
    _errors: dict[str, Trial] = field(default_factory=dict)
    _slots: threading.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self._slots = threading.Semaphore(self.limits.workers)

    @property
    def usage(self) -> Usage:
        """Of all that this run has asked for, whichever process paid. So a run that is taken up counts as one."""
        return sum(list(self._spent.values()), Usage())

    def over(self, more: Usage | None = None) -> str | None:
        why = budget.spent(self.limits, Standing(tip="", usage=self.usage + (more or Usage())))
        return why and why.replace("Resume with", "Run the command again with")

    def count(self, what: str, usage: Usage) -> None:
        self._spent[what] = usage

    def close(self) -> None:
        """Waits until every trial is at a point from which it can go on."""
        self.stop.set()
        for _ in range(self.limits.workers):
            self._slots.acquire()

    def run(self, jobs: Sequence[tuple[Entrant, Task]]) -> None:
        for job in jobs:
            self.result(*job)
        with ThreadPoolExecutor(self.limits.workers) as pool:
            futures = [pool.submit(self.trial, *job) for job in jobs]
            done, _ = wait(futures, return_when=FIRST_EXCEPTION)
            if errors := [error for it in done if (error := it.exception())]:
                self.stop.set()
                raise min(errors, key=lambda it: isinstance(it, Interrupted))

    def result(self, entrant: Entrant, task: Task) -> Trial | None:
        id_ = self._id(entrant, task)
        try:
            found = Trial.model_validate_json(self._file(id_).read_bytes())
        except (FileNotFoundError, ValidationError):  # Its mission is stored, so a damaged file costs no model call.
            with suppress(NotFoundError), self.store.read(id_) as ledger:
                self.count(id_, ledger.standing.usage)
            return self._errors.get(id_)
        self.count(id_, found.usage)
        return found

    def key(self, entrant: Entrant, task: Task) -> grading.Key:
        """Raises `FleetError` if no worker could start on the task."""
        with self._locks.setdefault(f"key {task.instance_id}", threading.Lock()):
            if task.instance_id not in self._keys:
                with self._grader(entrant, task) as grader:
                    self._keys[task.instance_id] = grader.key()
            return self._keys[task.instance_id]

    def trial(self, entrant: Entrant, task: Task) -> Trial:
        """Raises a `Pause`, or `FleetError` where the model or the machine has failed."""
        id_ = self._id(entrant, task)
        with self._locks.setdefault(id_, threading.Lock()):
            if found := self.result(entrant, task):
                return found
            if self.stop.is_set():
                raise Interrupted
            with self._slots:
                made = self._try(id_, entrant, task)
        about = [made.status, *[count(made.steps, "step")] * bool(made.steps), one_line(made.reason, 200)]
        self.tell(f"{task.instance_id} by {entrant.label} on {entrant.model}: {', '.join(filter(None, about))}")
        return made

    def _try(self, id_: str, entrant: Entrant, task: Task) -> Trial:
        if self.stop.is_set():
            raise Interrupted
        try:
            key = self.key(entrant, task)
        except FleetError as error:  # It is not stored, so the next run tries again.
            return self._errors.setdefault(id_, Trial(id=id_, task=task.instance_id, status="error", reason=str(error)))

        def must_stop(usage: Usage | None = None) -> bool:
            if usage:
                self.count(id_, usage)
            return self.stop.is_set() or bool(self.over())

        repository = self.places[task.instance_id]
        work = trials.work(self.store, id_, entrant, task, repository, self.limits.max_steps, must_stop)
        if work is None:
            raise BudgetSpent(why) if (why := self.over()) else Interrupted()
        with self._grader(entrant, task) as grader:
            made = trials.graded(work, grader, key)
        self.count(id_, made.usage)
        folders.replace(self._file(id_), made.model_dump_json(indent=2).encode())
        trials.tidy(repository, id_)
        return made

    def _grader(self, entrant: Entrant, task: Task) -> AbstractContextManager[grading.Grader]:
        repository = self.places[task.instance_id]
        return grading.grader(entrant.machine, repository, task, grading.todays_kit(repository), self.stop)

    def _id(self, entrant: Entrant, task: Task) -> str:
        parts = entrant.digest, task.model_dump_json(exclude_defaults=True), self.limits.max_steps
        return f"{self.name}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:10]}"

    def _file(self, id_: str) -> Path:
        return self.folder / "trials" / f"{id_}.json"
