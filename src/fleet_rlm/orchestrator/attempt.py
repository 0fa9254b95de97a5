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
from fleet_rlm.orchestrator import budget, claims, rulings
from fleet_rlm.orchestrator.bench import Bench
from fleet_rlm.orchestrator.briefing import Briefing
from fleet_rlm.orchestrator.duties import Duty
from fleet_rlm.orchestrator.errand import Errand, LentModel
from fleet_rlm.orchestrator.recorder import Recorder
from fleet_rlm.orchestrator.site import Site
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.driver import Driver, Stopped
from fleet_rlm.runtime.agent.signatures import WorkerSignature
from fleet_rlm.runtime.model.protocol import Model, Prompt
from fleet_rlm.runtime.prompts import feedback, notes, worker
from fleet_rlm.runtime.tools import for_feature
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.verification import merges, rules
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


class Shift:
    """The stretch of an attempt that one claim covers. It is the agent's `Host`."""

    def __init__(self, site: Site, claim: claims.Claim, spending: budget.Budget) -> None:
        self.site, self.claim, self.stop = site, claim, threading.Event()
        self._budget, self._began = spending, time.monotonic()
        self._earlier = 0.0
        self._outcome: Outcome | None = None
        self._warned, self._counting = False, threading.Lock()

    @property
    def is_overdue(self) -> bool:
        minutes = self.site.order.limits.attempt_minutes
        return minutes is not None and self._seconds >= minutes * 60

    @property
    def _seconds(self) -> float:
        return self._earlier + time.monotonic() - self._began

    def work(self) -> None:
        """Ends with the attempt's outcome stored, or raises a `Pause` or `FleetError` with the claim still held."""
        site, self._briefing = self.site, Briefing.read(self.site, self.claim)
        self._attempt = self._briefing.start(site)
        self._earlier = self._attempt.seconds
        with closing(Recorder(site.store, self.claim, self._attempt, self._budget)) as self._recorder:
            self._verifier = site.verifier.stopped_by(self.stop, self._recorder.report)
            steps: Sequence[Step] = ()
            try:
                steps = self._drive()
            except _Asked as asked:
                self._outcome = Outcome(result="asked", reason=str(asked))
            except Pause as pause:
                if not (isinstance(pause, Interrupted) and self.is_overdue):
                    self._keep_time()
                    raise
                reason, limit = budget.spent_by(site.order.limits, self._now()) or ("", None)
                self._outcome = Outcome(result="failed", reason=reason, limit=limit)
            self._recorder.await_all()
            last = self._attempt if steps else self._recorder.stored
            with self.claim.edit(site.store) as (ledger, track):
                ledger.checkpoint(last.but(outcome=self._outcome, seconds=self._seconds), steps)
                ledger.put(track.but(phase="ended", holder=None))

    def _drive(self) -> Sequence[Step]:
        site, briefing, report = self.site, self._briefing, self._recorder.report
        self._duty = duty = Duty(site, briefing.mandate, self._attempt) if briefing.mandate else None
        model = site.models.for_attempt(self._attempt, self.stop, report, judges=bool(duty and duty.judges))
        base, skill = briefing.skills
        if skill.name == ROUND_SKILL:
            return self._run_errand(model)
        instructions = duty.instructions if duty else worker.instructions(base, skill)
        signature = duty.signature if duty else WorkerSignature.with_instructions(instructions)
        tools = for_feature(
            duty.tools if duty else site.tools,
            briefing.feature,
            has_volume=bool(site.fittings.volume),
            has_services=bool(self._verifier.environments.services),
            has_files=bool(base.files or skill.files),
        )
        agent = FleetAgent(tools, site.order.limits.max_steps, signature=signature)
        fittings = replace(site.fittings, volume=None) if duty else site.fittings
        self._driver = driver = Driver(model, self, report, briefing.steps, self._attempt.window)
        driver.carry_on(self._attempt.pending, notes.RESTARTED)
        self._attempt = self._attempt.but(pending=None)
        equip = partial(
            ToolContext,
            stop=self.stop,
            skill_files={**base.files, **skill.files},
            ask=self._ask,
            complete=None if site.order.replay else partial(self._call_for_tool, model),
            batch_concurrency=site.batch_concurrency,
        )
        with closing(Bench(self._verifier.environments, self._attempt, fittings, equip)) as self._bench:
            services, sandbox = str(self._bench.services), self._bench.copy.sandbox
            for name, problem in self._bench.services.problems.items():
                report(Note(text=f"The service {name} did not start. {problem}"))
            assignment = (
                duty.assignment(services, briefing.guidance) if duty else briefing.assignment(site, sandbox, services)
            )
            with self.claim.edit(site.store) as (ledger, _):
                ledger.set_prompt(self._attempt, instructions, assignment)
            try:
                driver.run(agent, assignment)
            except Stopped as stop:
                self._outcome = Outcome(
                    result="failed", reason=str(stop), verdict=self._attempt.verdict, limit=stop.limit
                )
            finally:
                self._recorder.await_all()  # It may still be reading the sandbox.
            bench = self._bench
            self._attempt = self._attempt.but(
                snapshot=bench.copy.latest, environment=bench.environment, log=bench.log.entries
            )
        return driver.steps

    def _run_errand(self, model: Model) -> Sequence[Step]:
        site, recorder = self.site, self._recorder
        with site.store.read(site.mission) as ledger:
            is_fresh = not ledger.track(self.claim.feature).failures
        lent, steps = LentModel(partial(self._call_for_tool, model), model.context_tokens), site.order.limits.max_steps
        errand = Errand(
            self._briefing.feature, self._attempt, is_fresh, lent, steps, self._verifier, self.stop, recorder.report
        )
        self._outcome, snapshot = site.rounds().perform(errand)
        recorder.await_all()
        recorder.stored = recorder.stored.but(snapshot=snapshot)
        return ()

    def _keep_time(self) -> None:
        with suppress(FleetError, Pause):
            self._recorder.await_all()
            with self.claim.edit(self.site.store) as (ledger, _):
                ledger.checkpoint(self._recorder.stored.but(seconds=self._seconds))

    def _now(self) -> Attempt:
        return self._attempt.but(seconds=self._seconds)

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
                self._attempt = self._attempt.but(usage=self._attempt.usage + reply.usage)
                self._recorder.spent(reply.usage, self._now())
            self._recorder.await_all()
            return reply
        finally:
            self._budget.release(call)

    def before_reply(self) -> None:
        self._recorder.await_reply()
        self._admit(self.claim.feature)

    def _admit(self, call: object) -> None:
        if self.stop.is_set():
            raise Interrupted
        if ending := budget.spent_by(self.site.order.limits, self._now()):
            raise Stopped(*ending)
        self._budget.reserve(call, self.stop)

    def after_reply(self, step: int, reply: Reply) -> None:
        self._attempt = self._attempt.but(usage=self._attempt.usage + reply.usage)
        self._recorder.reply(step, reply, self._now())

    def after_step(self, steps: Sequence[Step], window: Window) -> None:
        self._attempt = self._attempt.but(window=window, answers={})
        if not self._outcome:
            self._recorder.step(steps, self._now(), self._bench)

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any:
        self._recorder.await_step()
        self._bench.log.before(name)
        if self.stop.is_set():
            raise Interrupted
        with _pausing():
            value = self._bench.run_tool(invoke)
        if value is notes.SANDBOX_LOST and self._recorder.is_behind:
            return f"{value} {notes.STEP_LOST}"
        if (unsaved := self._recorder.unsaved) and not self._warned and name != "submit" and isinstance(value, str):
            self._recorder.report(Note(text=f"Some of the worker's files are not in its checkpoint: {unsaved}"))
            value = f"{value}\n{notes.not_saved(unsaved)}"
        self._warned = bool(unsaved)
        return value

    def submit(self, outputs: dict[str, Any]) -> str | None:
        if self._duty:
            return self._report(self._duty, outputs)
        handoff: Handoff = outputs["handoff"]
        if handoff.success_state != "success" or (handoff.return_to_orchestrator and not self._has_change()):
            self._has_change()  # Whatever there is, is kept.
            self._outcome = rulings.given_up(handoff)
            return None
        try:
            head = self.run_tool("submit", lambda _: self._bench.commit())
        except SnapshotError as error:
            return feedback.not_recorded(str(error))
        if head.startswith(notes.SANDBOX_LOST):
            return str(head)
        try:
            with _pausing():
                return self._judge(handoff, head)
        except OSError as error:
            raise Outage(f"The verifier could not run: {error}. Check the disk that holds FLEET_RLM_HOME.") from None

    def _report(self, duty: Duty, outputs: dict[str, Any]) -> str | None:
        head = None
        with suppress(SnapshotError, SandboxLostError):
            head = self._bench.commit()
        with _pausing():
            opinion = duty.check(outputs, self._driver.steps, head)
        if isinstance(opinion, str):
            return opinion
        self._outcome = Outcome(result="reported", opinion=opinion)
        return None

    def _judge(self, handoff: Handoff, head: str) -> str | None:
        start, report = self._attempt.start, self._recorder.report
        if self._briefing.merge and (marked := self.site.mirror.tree(head).files_with(f"<<<<<<< {start}")):
            return feedback.unresolved(marked)
        feature, log = self._briefing.feature, self._bench.log.entries
        self._bench.make_way()
        if edits := self._verifier.hook_edits(start, head, report):
            try:
                head = self.run_tool("submit", lambda _: self._bench.commit_with(edits))
            except SnapshotError as error:
                return feedback.not_recorded(str(error))
            if head.startswith(notes.SANDBOX_LOST):
                return str(head)
            report(Note(text=f"The pre-commit hooks' edits join the change: {one_line(', '.join(edits), 300)}"))
            self._bench.make_way()
        evidence = self._verifier.examine(start, head, feature, report, handoff=handoff, log=log)
        with self.site.store.read(self.site.mission) as ledger:
            verdict = rules.judge(evidence).excusing(ledger.standing.accepted_unrunnable)
        report(Judged(verdict=verdict))
        outcome, attempt = rulings.judged(self._attempt, handoff, verdict), self._attempt.but(verdict=verdict)
        if outcome:
            self._attempt, self._outcome = attempt, outcome.but(tests=merges.gained(evidence))
            return None
        self._attempt = attempt.but(sent_back=attempt.sent_back + 1)
        return self._bench.with_news(
            feedback.sent_back(verdict, rulings.MAX_SEND_BACKS - attempt.sent_back, list(edits))
        )

    def _has_change(self) -> bool:
        with suppress(SnapshotError, SandboxLostError):
            self._bench.snapshot()
        latest = self._bench.copy.latest
        return latest is not None and latest.tree != self.site.mirror.tree(self._attempt.start).id
