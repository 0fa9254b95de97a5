"""Work for other machines, and the queue that delivers it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Job:
    """Names some work. It holds only ids: the work itself is in the database."""

    kind: Literal["attempt", "merge", "coordinator"]
    mission: str
    started_at: int
    """When the mission was stored, in milliseconds. A mission's id may be used again."""
    feature: str = ""
    number: int = 0
    """Which dispatch of the feature it is, or which merge of the mission."""


Handler = Callable[[Job, int, threading.Event], None]
"""Does a job, given the number of this delivery and a signal to stop. If it raises, the job is delivered again."""


class JobQueues(Protocol):
    def start(self, queue: str, job: Job) -> Future[None]:
        """Queue a job unless it is under way. The future is done once the job is over, for whatever reason."""

    def cancel(self, job: Job) -> None:
        """Ask a job to stop, and do not wait."""

    def serve(self, queue: str, slots: int, handler: Handler) -> Future[None]:
        """Take up to `slots` of a queue's jobs at once, until `close`. The future is done if that fails."""

    def close(self) -> None:
        """Stop the jobs that this process runs, which others then get. Those that it started go on."""
