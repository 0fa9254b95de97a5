"""Runs an attempt from its last checkpoint, while this process holds its lease."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from fleet_rlm.domain.attempt import Attempt, Outcome
from fleet_rlm.domain.errors import FleetError, Interrupted, Pause, Superseded, Unanswered
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.step import Step
from fleet_rlm.orchestrator import controls
from fleet_rlm.orchestrator.attempt import leases, reservations
from fleet_rlm.orchestrator.attempt.checkpoints import AttemptCheckpoints
from fleet_rlm.orchestrator.attempt.feature_task import FeatureTask
from fleet_rlm.orchestrator.attempt.inputs import AttemptInputs
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.review.task import ReviewTask
from fleet_rlm.runtime.agent.react_adapter import Declined, Stopped
from fleet_rlm.runtime.model.budget import BudgetedModel, spent_by
from fleet_rlm.runtime.session.gate import SandboxOutage
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import Task
from fleet_rlm.runtime.tools import useful_for
from fleet_rlm.workers.protocol import AttemptContext


def run_attempt(context: MissionContext, ref: leases.AttemptRef, stop: threading.Event) -> None:
    """Run a leased attempt and store its outcome. Every dispatcher calls this, and sets `stop` to cancel it.

    A failed attempt is a normal return. After a `Pause` or a `FleetError`, any worker may resume the attempt.
    """
    try:
        with closing(AttemptRunner(context, ref, stop)) as runner:
            runner.run()
    except BaseException:
        # Should the database be what failed, the lease ends with this process's own.
        with suppress(FleetError, Superseded), ref.edit(context.store) as (tx, row):
            leases.give_back(tx, row)
        raise


class AttemptRunner:
    """Runs the attempt's worker, holds it to the attempt's limits, and stores how it ended."""

    def __init__(self, context: MissionContext, ref: leases.AttemptRef, stop: threading.Event) -> None:
        self._context, self._ref, self._stop, self._limits = context, ref, stop, context.config.limits
        self._inputs = inputs = AttemptInputs(context, ref)
        context.fetch(inputs.attempt.start)  # The branch may have moved on since another machine began there.
        self._checkpoints = checkpoints = AttemptCheckpoints(context.store, ref, inputs)
        verifier = context.verifier_at(inputs.sync.onto) if inputs.sync else context.verifier
        self._verifier = verifier.stopped_by(stop, checkpoints.report)
        spec = inputs.review_spec
        self._review = spec and ReviewTask(
            context, spec, inputs.attempt, inputs.decisions, checkpoints, checkpoints.report
        )
        judges = bool(self._review and self._review.judges)
        model = context.models.for_attempt(inputs.attempt, stop, checkpoints.report, judges=judges)
        is_shared = reservations.are_needed(context.config)
        budget = reservations.SharedBudget(context.store, ref, context.config) if is_shared else context.budget
        self._step_model = BudgetedModel(model, budget, stop=stop, before_call=self._check_limits)
        self._model = replace(self._step_model, on_usage=checkpoints.add_usage)
        seconds_left = (self._limits.attempt_minutes or float("inf")) * 60 - checkpoints.seconds
        self._deadline = threading.Timer(min(seconds_left, threading.TIMEOUT_MAX), stop.set)
        self._deadline.daemon = True

    def close(self) -> None:
        self._deadline.cancel()
        self._checkpoints.close()

    def run(self) -> None:
        checkpoints = self._checkpoints
        if self._limits.attempt_minutes:
            self._deadline.start()
        try:
            ended, steps = self._run_worker(), checkpoints.steps
        except Pause as pause:  # The step that it cut short is dropped.
            outcome = self._outcome_of(pause)
            checkpoints.await_all()
            ended, steps = checkpoints.stored.replace(outcome=outcome), ()
        self._store_end(ended, steps)

    def _run_worker(self) -> Attempt:
        """Return the attempt as its worker leaves it, with its outcome and its files."""
        inputs, checkpoints = self._inputs, self._checkpoints
        context = AttemptContext(
            feature=inputs.feature,
            attempt=inputs.attempt,
            is_fresh=inputs.is_fresh,
            max_steps=self._limits.max_steps,
            model=self._model,
            step_model=self._step_model,
            checkpoints=checkpoints,
            open_task=self._open_task,
            verifier=self._verifier,
            stop=self._stop,
            report=checkpoints.report,
        )
        config = self._context.config
        agent = DEFAULT_AGENT if self._review else config.agent_for(inputs.feature)
        try:
            outcome, snapshot = self._context.worker_for(inputs.skill.name, agent, config).run(context)
        except Stopped as stop:
            outcome = Outcome(result="failed", reason=str(stop), verdict=checkpoints.attempt.verdict, limit=stop.limit)
            outcome = outcome.replace(is_final=isinstance(stop, Declined))
            snapshot = checkpoints.attempt.snapshot
        checkpoints.await_all()
        last = checkpoints.attempt if checkpoints.steps else checkpoints.stored
        return last.replace(outcome=outcome, snapshot=snapshot)

    def _outcome_of(self, pause: Pause) -> Outcome:
        """Return the outcome of a pause that ends the attempt. Raise any other pause, with the time so far stored."""
        checkpoints, minutes = self._checkpoints, self._limits.attempt_minutes
        if isinstance(pause, Unanswered):
            return Outcome(result="asked", reason=str(pause))
        if isinstance(pause, Interrupted) and minutes and checkpoints.seconds >= minutes * 60:
            reason, limit = spent_by(self._limits, checkpoints.update()) or ("", None)
            return Outcome(result="failed", reason=reason, limit=limit)
        with suppress(FleetError, Pause):
            checkpoints.await_all()
            with self._ref.edit(self._context.store) as (tx, _):
                tx.checkpoint(checkpoints.stored.replace(seconds=checkpoints.seconds))
        raise pause

    def _store_end(self, attempt: Attempt, steps: Sequence[Step]) -> None:
        with self._ref.edit(self._context.store) as (tx, row):
            tx.checkpoint(attempt.replace(seconds=self._checkpoints.seconds), steps)
            tx.put(row := row.replace(phase="ended", owner=None))
            unread = self._checkpoints.unread(tx)
            if any(decision.kind == "message" and row.id in decision.features for decision in unread):
                controls.return_for_a_message(tx, row)

    @contextmanager
    def _open_task(self, programs: Sequence[Path] = ()) -> Iterator[tuple[Task[Outcome], SandboxSession]]:
        context, inputs, checkpoints = self._context, self._inputs, self._checkpoints
        source = self._review or FeatureTask(context, inputs, self._verifier, checkpoints)
        mounts = replace(context.mounts, volume=None) if self._review else context.mounts
        mounts = replace(mounts, programs=tuple(programs))
        with checkpoints.open_sandbox(self._verifier.environments, mounts, context.idle_sandboxes) as sandbox:
            for name, problem in sandbox.services.problems.items():
                checkpoints.report(Note(text=f"The service {name} did not start. {problem}"))
            task = source.task(sandbox)
            if not (inputs.steps or inputs.opening):  # A resumed agent is sent the opening that it had.
                with self._ref.edit(context.store) as (tx, _):
                    tx.set_prompt(inputs.attempt, task.instructions, task.assignment)
            tree = context.mirror.tree(inputs.attempt.start)
            tools = useful_for(
                task.tools,
                self._verifier.environments,
                tree,
                refactors=inputs.feature.is_refactoring,
                volume=bool(mounts.volume),
                files=bool(inputs.skill_files),
                live_model=not context.config.replay,
            )
            task = replace(
                task,
                tools=tools,
                rules_from=tree,
                ask=self._ask,
                complete=None if context.config.replay else self._model.complete,
                skill_files=inputs.skill_files,
                batch_concurrency=context.batch_concurrency,
            )
            try:
                yield task, sandbox
            except SandboxOutage as error:
                raise Stopped(f"The sandbox was lost. {error}") from None

    def _check_limits(self) -> None:
        self._checkpoints.await_reply()
        if self._stop.is_set():
            raise Interrupted
        if ending := spent_by(self._limits, self._checkpoints.attempt.replace(seconds=self._checkpoints.seconds)):
            raise Stopped(*ending)

    def _ask(self, question: str) -> str:
        if (answer := self._checkpoints.attempt.answers.get(question)) is None:
            raise Unanswered(question)
        return answer
