"""Stores an attempt as it goes, in order and in a thread of its own, so that the worker seldom waits.

Two waits make a crash cost one model call at most: a reply is stored before the next is asked for, and a step's files
are stored before the next tool runs.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, Pause, SandboxLostError, Superseded, Unanswered
from fleet_rlm.domain.events import EventData, Note, Replied
from fleet_rlm.domain.mission import UserDecision
from fleet_rlm.domain.sandbox import Mounts
from fleet_rlm.domain.step import Reply, Step, Usage, Window
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.orchestrator import decisions
from fleet_rlm.orchestrator.attempt import reservations
from fleet_rlm.orchestrator.attempt.inputs import AttemptInputs
from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.prompts.decisions import UNREAD, news
from fleet_rlm.runtime.session.idle_sandboxes import IdleSandboxes
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import SendBack
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.working_copy import SnapshotError


class AttemptCheckpoints(Checkpoints):
    def __init__(self, store: Store, ref: AttemptRef, inputs: AttemptInputs) -> None:
        attempt = inputs.attempt
        super().__init__(inputs.steps, attempt.window, attempt.pending, attempt.sent_back, opening=inputs.opening)
        self._scope, self._decisions_read, self._unseen = inputs.scope, inputs.decisions_read, inputs.unseen
        self._store, self._ref, self._clock_start = store, ref, time.monotonic() - attempt.seconds
        self.stored, self.attempt = attempt, attempt.replace(pending=None)
        """The attempt as the database has it, and as it is now."""
        self._sandbox: SandboxSession | None = None
        self._unsaved, self._has_warned = "", False
        """What git said of files that are not in the checkpoint, and whether the model has been told."""
        self._is_behind = False
        """Whether the last step's files are missing from the checkpoint, because the sandbox was lost first."""
        self._thread, self._step_number = ThreadPoolExecutor(1), 0
        self._fault: Pause | None = None
        self._reply_write: Future[None] | None = None
        self._step_write: Future[None] | None = None

    def close(self) -> None:
        self._thread.shutdown()

    @property
    def seconds(self) -> float:
        """How long the attempt has run, in this process and in earlier ones."""
        return time.monotonic() - self._clock_start

    def update(self, **changes: object) -> Attempt:
        """Change the attempt in memory, bring its time up to date, and return it."""
        self.attempt = self.attempt.replace(seconds=self.seconds, sent_back=self.sent_back, **changes)
        return self.attempt

    @contextmanager
    def open_sandbox(self, environments: Environments, mounts: Mounts, idle: IdleSandboxes) -> Iterator[SandboxSession]:
        """Open a sandbox with the attempt's files, which each step's checkpoint will then save.

        A worker that stops only to ask leaves its sandbox with `idle`, and gets it back if it is answered in time.
        """
        attempt, is_asking = self.attempt, False
        if sandbox := idle.take(self._position):
            sandbox.hand_over(environments)
            self.notice = ""
        self._sandbox = sandbox = sandbox or SandboxSession(
            environments, attempt.start, mounts, attempt.snapshot, attempt.environment, attempt.log
        )
        with ExitStack() as stack:
            stack.callback(sandbox.close)
            try:
                yield sandbox
            except Unanswered:
                is_asking = True
                raise
            finally:
                self.await_all()  # A checkpoint may still be reading the sandbox.
                self.attempt, pending = _with_files(self.attempt, sandbox), self.stored.pending
                # The reply's calls will run again, so any other call would have its effect twice.
                if is_asking and pending and all(call.name == "ask_user" for call in pending.calls):
                    stack.pop_all()
                    idle.keep(self._position, sandbox)

    @property
    def _position(self) -> tuple[str, int, int]:
        """The feature, attempt and step. A kept sandbox is of no use once another machine has taken a further step."""
        return self._ref.feature, self._ref.number, len(self.steps)

    def unread(self, tx: MissionTransaction) -> list[UserDecision]:
        """Return the decisions that concern the agent, and that it has not been told."""
        return [*self._unseen, *decisions.concerning(tx, self._scope, self._decisions_read)]

    def require_messages_read(self) -> None:
        with self._store.read(self._ref.mission) as tx:
            if any(decision.kind == "message" for decision in self.unread(tx)):
                raise SendBack(UNREAD)

    def new_messages(self) -> str:
        self._unseen = []  # They are in the notice of the changed assignment, which joins the same step.
        try:
            with self._store.read(self._ref.mission) as tx:
                unread, self._decisions_read = self.unread(tx), tx.state.decisions
        except FleetError as error:
            raise Outage.of(error) from None
        return news([decision for decision in unread if decision.kind != "amendment"])

    def after_notice(self, steps: Sequence[Step]) -> None:
        def write() -> None:
            with self._ref.edit(self._store) as (tx, _):
                tx.replace_last_step(self.stored, steps)

        self._queue(write)

    def report(self, data: EventData) -> None:
        def write() -> None:
            with self._ref.edit(self._store) as (tx, _):
                tx.log(self._ref.feature, data)

        self._queue(write)

    def add_usage(self, usage: Usage) -> None:
        """Store the usage of a model call that is no step, such as one that a tool made."""
        event = Replied(step=self._step_number, text="", usage=usage)
        self._queue(partial(self._write_call, event, self.update(usage=self.attempt.usage + usage), None), always=True)
        self.await_all()

    def after_reply(self, step: int, reply: Reply) -> None:
        self._step_number, attempt = step, self.update(usage=self.attempt.usage + reply.usage)
        event = Replied(step=step, text=reply.text, usage=reply.usage)
        self._reply_write = self._queue(partial(self._write_call, event, attempt, reply), always=True)

    def before_tool(self) -> None:
        self._await(self._step_write)

    def after_tool(self, name: str, result: Any) -> Any:
        if result is notes.SANDBOX_LOST and self._is_behind:
            return f"{result} {notes.STEP_LOST}"
        if (unsaved := self._unsaved) and not self._has_warned and name != "submit" and isinstance(result, str):
            self.report(Note(text=f"Some of the worker's files are not in its checkpoint: {unsaved}"))
            result = f"{result}\n{notes.not_saved(unsaved)}"
        self._has_warned = bool(unsaved)
        return result

    def after_step(self, steps: Sequence[Step], window: Window, *, is_last: bool) -> None:
        self.steps, attempt = steps, self.update(window=window, answers={})
        if not is_last:  # The last step is stored together with the outcome.
            self._step_write = self._queue(partial(self._write_step, steps, attempt))

    def await_reply(self) -> None:
        self._await(self._reply_write)

    def await_all(self) -> None:
        self._await(self._queue(lambda: None))

    def _write_call(self, event: Replied, attempt: Attempt, pending: Reply | None) -> None:
        """Count a model call for the mission even if the lease has ended, and for the attempt if it has not."""
        counted = self.stored.replace(usage=attempt.usage, seconds=attempt.seconds)
        if pending and not (self._is_behind or self._fault):
            counted = counted.replace(pending=pending)
        with self._store.edit(self._ref.mission) as tx:
            reservations.count_call(tx, self._ref, event.usage)
            tx.log(self._ref.feature, event)
            if is_held := self._ref.holds(tx.row(self._ref.feature)):
                tx.checkpoint(counted)
        if not is_held:  # The next call waits for this write, so it is not made.
            raise Superseded
        self.stored = counted

    def _write_step(self, steps: Sequence[Step], attempt: Attempt) -> None:
        assert self._sandbox
        try:
            self._unsaved = self._sandbox.snapshot(quick=True).left_out
        except SnapshotError as error:
            self._unsaved = str(error)
        except SandboxLostError:
            self._is_behind = True
            if self.stored.replayed == len(steps):
                return
            # The next worker on this attempt runs the step's stored reply again.
            self._write(self.stored.replace(replayed=len(steps)))
            raise Interrupted from None
        self._write(_with_files(attempt, self._sandbox), steps)
        self._is_behind = False

    def _write(self, attempt: Attempt, steps: Sequence[Step] = ()) -> None:
        with self._ref.edit(self._store) as (tx, _):
            tx.checkpoint(attempt, steps)
        self.stored = attempt

    def _await(self, write: Future[None] | None) -> None:
        if write:
            write.result()
        if self._fault:
            raise self._fault

    def _queue(self, write: Callable[[], None], *, always: bool = False) -> Future[None]:
        """Run a write in the thread. After a failure, which the next wait raises, only those marked `always` run."""

        def job() -> None:
            try:
                if always or not self._fault:
                    write()
            except Pause as pause:
                self._fault = pause
            except (FleetError, OSError) as error:
                self._fault = Outage.of(error)

        return self._thread.submit(job)


def _with_files(attempt: Attempt, sandbox: SandboxSession) -> Attempt:
    return attempt.replace(snapshot=sandbox.copy.latest, environment=sandbox.environment, log=sandbox.log.entries)
