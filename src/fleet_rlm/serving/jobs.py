"""Runs verdicts, questions and plans, each in a thread of its own. Jobs do not outlive the server."""

import secrets
import threading
from collections.abc import Callable
from concurrent.futures import wait

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import BusyError, NotFoundError
from fleet_rlm.domain.events import EventData, Report
from fleet_rlm.domain.threads import in_background

MAX_RUNNING, MAX_KEPT = 4, 100
Work = Callable[[Report, threading.Event], Frozen]


class Job:
    def __init__(self, work: Work) -> None:
        self.id, self.stop = f"job-{secrets.token_hex(4)}", threading.Event()
        self.is_cancelled = False
        self.events: list[EventData] = []
        self.future = in_background(lambda: work(self.events.append, self.stop))

    def cancel(self) -> None:
        """Stop the work. A job that has ended keeps its result."""
        if not self.future.done():
            self.is_cancelled = True
            self.stop.set()


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, work: Work) -> Job:
        with self._lock:
            done = [job.id for job in self._jobs.values() if job.future.done()]
            if len(self._jobs) - len(done) >= MAX_RUNNING:
                raise BusyError(
                    f"{MAX_RUNNING} verdicts, questions or plans are under way, which is the limit. Try again later."
                )
            for id_ in done[:-MAX_KEPT]:
                del self._jobs[id_]
            job = Job(work)
            return self._jobs.setdefault(job.id, job)

    def get(self, id: str) -> Job:
        if id not in self._jobs:
            raise NotFoundError(f"There is no job {id!r}. Jobs end with the server, so start it again.")
        return self._jobs[id]

    def close(self) -> None:
        with self._lock:
            jobs = list(self._jobs.values())
        for job in jobs:
            job.stop.set()
        wait([job.future for job in jobs])
