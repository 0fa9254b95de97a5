"""One worker's attempt at one feature, from wherever its last checkpoint is."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fleet_rlm.domain.attempt import Attempt, Outcome
from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, Pause, SandboxLostError
from fleet_rlm.domain.events import Judged, Note
from fleet_rlm.domain.feature import ROUND_SKILL
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.domain.text import one_line
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.orchestrator.attempt import leases
from fleet_rlm.orchestrator.attempt.checkpoints import Checkpointer
from fleet_rlm.orchestrator.attempt.inputs import AttemptInputs
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.review.task import ReviewTask
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent.signatures import WorkerSignature
from fleet_rlm.runtime.model import budget
from fleet_rlm.runtime.model.protocol import Model, Prompt
from fleet_rlm.runtime.prompts import feedback, notes, worker
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.tools import for_feature
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.verification import merges, rules
from fleet_rlm.workers.protocol import AttemptContext, LentModel
from fleet_rlm.workspace.working_copy import SnapshotError


class _Asked(BaseException):
    """The worker's question has no answer yet."""


@contextmanager
def _pausing() -> Iterator[None]:
    """ReAct would show our own failures to the model as if a tool had raised them."""
    try:
        yield
    except SandboxLostError as error:
        raise Stopped(f"The sandbox was lost. {error}") from None
    except FleetError as error:
        raise Outage(str(error)) from None


class AttemptRunner:
    """The stretch of an attempt that one claim covers. It is the agent's `Host`."""

    def __init__(self, context: MissionContext, lease: leases.Lease, spending: budget.Budget) -> None:
        self.context, self.lease, self.stop = context, lease, threading.Event()
        self._budget, self._began = spending, time.monotonic()
        self._earlier = 0.0
        self._outcome: Outcome | None = None
        self._warned, self._counting = False, threading.Lock()

    @property
    def is_overdue(self) -> bool:
        minutes = self.context.config.limits.attempt_minutes
        return minutes is not None and self._seconds >= minutes * 60

    @property
    def _seconds(self) -> float:
        return self._earlier + time.monotonic() - self._began

    def work(self) -> None:
        """Ends with the attempt's outcome stored, or raises a `Pause` or `FleetError` with the claim still held."""
        context, self._inputs = self.context, AttemptInputs.read(self.context, self.lease)
        self._attempt = self._inputs.start(context)
        self._earlier = self._attempt.seconds
        with closing(Checkpointer(context.store, self.lease, self._attempt, self._budget)) as self._checkpointer:
            self._verifier = context.verifier.stopped_by(self.stop, self._checkpointer.report)
            steps: Sequence[Step] = ()
            try:
                steps = self._drive()
            except _Asked as asked:
                self._outcome = Outcome(result="asked", reason=str(asked))
            except Pause as pause:
                if not (isinstance(pause, Interrupted) and self.is_overdue):
                    self._keep_time()
                    raise
                reason, limit = budget.spent_by(context.config.limits, self._now()) or ("", None)
                self._outcome = Outcome(result="failed", reason=reason, limit=limit)
            self._checkpointer.await_all()
            last = self._attempt if steps else self._checkpointer.stored
            with self.lease.edit(context.store) as (tx, row):
                tx.checkpoint(last.replace(outcome=self._outcome, seconds=self._seconds), steps)
                tx.put(row.replace(phase="ended", owner=None))

    def _drive(self) -> Sequence[Step]:
        context, inputs, report = self.context, self._inputs, self._checkpointer.report
        self._review_task = review_task = (
            ReviewTask(context, inputs.review_spec, self._attempt) if inputs.review_spec else None
        )
        model = context.models.for_attempt(
            self._attempt, self.stop, report, judges=bool(review_task and review_task.judges)
        )
        base, skill = inputs.skills
        if skill.name == ROUND_SKILL:
            return self._run_errand(model)
        instructions = review_task.instructions if review_task else worker.instructions(base, skill)
        signature = review_task.signature if review_task else WorkerSignature.with_instructions(instructions)
        tools = for_feature(
            review_task.tools if review_task else context.tools,
            inputs.feature,
            has_volume=bool(context.mounts.volume),
            has_services=bool(self._verifier.environments.services),
            has_files=bool(base.files or skill.files),
        )
        agent = FleetAgent(tools, context.config.limits.max_steps, signature=signature)
        mounts = replace(context.mounts, volume=None) if review_task else context.mounts
        self._driver = driver = ReActAdapter(model, self, report, inputs.steps, self._attempt.window)
        driver.resume(self._attempt.pending, notes.RESTARTED)
        self._attempt = self._attempt.replace(pending=None)
        make_context = partial(
            ToolContext,
            stop=self.stop,
            skill_files={**base.files, **skill.files},
            ask=self._ask,
            complete=None if context.config.replay else partial(self._call_for_tool, model),
            batch_concurrency=context.batch_concurrency,
        )
        with closing(SandboxSession(self._verifier.environments, self._attempt, mounts, make_context)) as self._session:
            services, sandbox = str(self._session.services), self._session.copy.sandbox
            for name, problem in self._session.services.problems.items():
                report(Note(text=f"The service {name} did not start. {problem}"))
            assignment = (
                review_task.assignment(services, inputs.guidance)
                if review_task
                else inputs.assignment(context, sandbox, services)
            )
            with self.lease.edit(context.store) as (tx, _):
                tx.set_prompt(self._attempt, instructions, assignment)
            try:
                driver.run(agent, assignment)
            except Stopped as stop:
                self._outcome = Outcome(
                    result="failed", reason=str(stop), verdict=self._attempt.verdict, limit=stop.limit
                )
            finally:
                self._checkpointer.await_all()  # It may still be reading the sandbox.
            session = self._session
            self._attempt = self._attempt.replace(
                snapshot=session.copy.latest, environment=session.environment, log=session.log.entries
            )
        return driver.steps

    def _run_errand(self, model: Model) -> Sequence[Step]:
        context, checkpointer = self.context, self._checkpointer
        with context.store.read(context.mission) as tx:
            is_fresh = not tx.row(self.lease.feature).failures
        lent, steps = (
            LentModel(partial(self._call_for_tool, model), model.context_tokens),
            context.config.limits.max_steps,
        )
        attempt_context = AttemptContext(
            self._inputs.feature, self._attempt, is_fresh, lent, steps, self._verifier, self.stop, checkpointer.report
        )
        self._outcome, snapshot = context.rounds().perform(attempt_context)
        checkpointer.await_all()
        checkpointer.stored = checkpointer.stored.replace(snapshot=snapshot)
        return ()

    def _keep_time(self) -> None:
        with suppress(FleetError, Pause):
            self._checkpointer.await_all()
            with self.lease.edit(self.context.store) as (tx, _):
                tx.checkpoint(self._checkpointer.stored.replace(seconds=self._seconds))

    def _now(self) -> Attempt:
        return self._attempt.replace(seconds=self._seconds)

    def _ask(self, question: str) -> str:
        if question not in self._attempt.answers:
            raise _Asked(question)
        return self._attempt.answers[question]

    def _call_for_tool(self, model: Model, prompt: Prompt) -> Reply:
        """From any thread."""
        self._admit(call := object())
        try:
            reply = model.complete(prompt)
            with self._counting:
                self._attempt = self._attempt.replace(usage=self._attempt.usage + reply.usage)
                self._checkpointer.spent(reply.usage, self._now())
            self._checkpointer.await_all()
            return reply
        finally:
            self._budget.release(call)

    def before_reply(self) -> None:
        self._checkpointer.await_reply()
        self._admit(self.lease.feature)

    def _admit(self, call: object) -> None:
        if self.stop.is_set():
            raise Interrupted
        if ending := budget.spent_by(self.context.config.limits, self._now()):
            raise Stopped(*ending)
        self._budget.reserve(call, self.stop)

    def after_reply(self, step: int, reply: Reply) -> None:
        self._attempt = self._attempt.replace(usage=self._attempt.usage + reply.usage)
        self._checkpointer.reply(step, reply, self._now())

    def after_step(self, steps: Sequence[Step], window: Window) -> None:
        self._attempt = self._attempt.replace(window=window, answers={})
        if not self._outcome:
            self._checkpointer.step(steps, self._now(), self._session)

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any:
        self._checkpointer.await_step()
        self._session.log.before(name)
        if self.stop.is_set():
            raise Interrupted
        with _pausing():
            value = self._session.run_tool(invoke)
        if value is notes.SANDBOX_LOST and self._checkpointer.is_behind:
            return f"{value} {notes.STEP_LOST}"
        if (unsaved := self._checkpointer.unsaved) and not self._warned and name != "submit" and isinstance(value, str):
            self._checkpointer.report(Note(text=f"Some of the worker's files are not in its checkpoint: {unsaved}"))
            value = f"{value}\n{notes.not_saved(unsaved)}"
        self._warned = bool(unsaved)
        return value

    def submit(self, outputs: dict[str, Any]) -> str | None:
        if self._review_task:
            return self._report(self._review_task, outputs)
        handoff: Handoff = outputs["handoff"]
        if handoff.success_state != "success" or (handoff.return_to_orchestrator and not self._has_change()):
            self._has_change()  # Whatever there is, is kept.
            self._outcome = outcomes.given_up(handoff)
            return None
        try:
            head = self.run_tool("submit", lambda _: self._session.commit())
        except SnapshotError as error:
            return feedback.not_recorded(str(error))
        if head.startswith(notes.SANDBOX_LOST):
            return str(head)
        try:
            with _pausing():
                return self._judge(handoff, head)
        except OSError as error:
            raise Outage(f"The verifier could not run: {error}. Check the disk that holds FLEET_RLM_HOME.") from None

    def _report(self, review_task: ReviewTask, outputs: dict[str, Any]) -> str | None:
        head = None
        with suppress(SnapshotError, SandboxLostError):
            head = self._session.commit()
        with _pausing():
            opinion = review_task.check(outputs, self._driver.steps, head)
        if isinstance(opinion, str):
            return opinion
        self._outcome = Outcome(result="reported", opinion=opinion)
        return None

    def _judge(self, handoff: Handoff, head: str) -> str | None:
        start, report = self._attempt.start, self._checkpointer.report
        if self._inputs.merge and (marked := self.context.mirror.tree(head).files_with(f"<<<<<<< {start}")):
            return feedback.unresolved(marked)
        feature, log = self._inputs.feature, self._session.log.entries
        self._session.release()
        if edits := self._verifier.hook_edits(start, head, report):
            try:
                head = self.run_tool("submit", lambda _: self._session.commit_with(edits))
            except SnapshotError as error:
                return feedback.not_recorded(str(error))
            if head.startswith(notes.SANDBOX_LOST):
                return str(head)
            report(Note(text=f"The pre-commit hooks' edits join the change: {one_line(', '.join(edits), 300)}"))
            self._session.release()
        evidence = self._verifier.examine(start, head, feature, report, handoff=handoff, log=log)
        with self.context.store.read(self.context.mission) as tx:
            verdict = rules.judge(evidence).excusing(tx.state.accepted_unrunnable)
        report(Judged(verdict=verdict))
        outcome, attempt = outcomes.judged(self._attempt, handoff, verdict), self._attempt.replace(verdict=verdict)
        if outcome:
            self._attempt, self._outcome = attempt, outcome.replace(tests=merges.gained(evidence))
            return None
        self._attempt = attempt.replace(sent_back=attempt.sent_back + 1)
        return self._session.with_notices(
            feedback.sent_back(verdict, outcomes.MAX_SEND_BACKS - attempt.sent_back, list(edits))
        )

    def _has_change(self) -> bool:
        with suppress(SnapshotError, SandboxLostError):
            self._session.snapshot()
        latest = self._session.copy.latest
        return latest is not None and latest.tree != self.context.mirror.tree(self._attempt.start).id
