"""One worker's attempt at one feature, checkpointed after every step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Outage, SandboxLostError
from fleet_rlm.domain.events import Happening, Judged, Note
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import Attempt, Outcome
from fleet_rlm.domain.step import Step, Window
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator.bench import Bench
from fleet_rlm.orchestrator.site import Site
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.driver import Driver, Stopped
from fleet_rlm.runtime.agent.signatures import WorkerSignature
from fleet_rlm.runtime.prompts import feedback, notes, worker
from fleet_rlm.runtime.skills import BASE_SKILL
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.workspace.working_copy import SnapshotError

MAX_SEND_BACKS = 3


def work(site: Site, feature: Feature, attempt: Attempt, earlier: Mapping[str, Handoff]) -> None:
    """Start or carry on with an attempt, and store its outcome."""
    base, skill, limits = site.skills.get(BASE_SKILL), site.skill_for(feature), site.order.limits
    feature = skill.applied_to(feature)
    signature = WorkerSignature.with_instructions(worker.instructions(base, skill))
    agent = FleetAgent(site.tools, limits.max_steps, signature=signature)
    steps = site.store.steps(site.mission, feature.id, attempt.number)
    if steps:
        steps[-1] = steps[-1].but(note=f"{steps[-1].note}\n{notes.RESTARTED}".strip())

    with (
        closing(Bench(site.environments, attempt, {**base.files, **skill.files})) as bench,
        ThreadPoolExecutor(1) as saver,
    ):
        last = site.store.attempt(site.mission, feature.id, attempt.number - 1)
        assignment = worker.Assignment(
            feature=feature,
            tree=site.mirror.tree(attempt.start),
            gates=[it for gate in site.verifier.gates if (it := gate.as_installed_in(bench.copy.sandbox))],
            brief=site.order.brief,
            network=site.network,
            max_steps=limits.max_steps,
            earlier=earlier,
            last_attempt=last.outcome if last else None,
        )
        host = _Host(site, feature, attempt, bench, saver)
        driver = Driver(site.model(feature.id, attempt.number), host, host.report, steps, attempt.window)
        try:
            driver.run(agent, str(assignment))
        except Stopped as stopped:
            host.outcome = Outcome(result="failed", reason=str(stopped), verdict=host.attempt.verdict)
        host.finish(driver.steps)


@contextmanager
def _pausing() -> Iterator[None]:
    """ReAct would show our own failures to the model as if a tool had raised them."""
    try:
        yield
    except SandboxLostError as error:
        raise Stopped(f"The sandbox was lost. {error}") from None
    except FleetError as error:
        raise Outage(str(error)) from None


class _Host:
    def __init__(self, site: Site, feature: Feature, attempt: Attempt, bench: Bench, saver: ThreadPoolExecutor) -> None:
        self.site, self.feature, self.attempt, self.bench = site, feature, attempt, bench
        self.outcome: Outcome | None = None
        self._saver = saver
        self._saving: Future[None] | None = None
        self._unsaved, self._warned = "", False

    def report(self, happening: Happening) -> None:
        with _pausing():
            self.site.reporter(self.feature.id)(happening)

    def before_reply(self) -> None:
        if self.site.stop.is_set():
            raise Interrupted
        limits = self.site.order.limits
        if limits.max_tokens or limits.max_cost:
            usage = self.site.store.usage(self.site.mission)
            if limits.max_tokens and usage.tokens >= limits.max_tokens:
                raise BudgetSpent(
                    f"The budget of {limits.max_tokens:,} tokens is spent. Resume with a higher --max-tokens."
                )
            if limits.max_cost and usage.tokens and usage.cost is None:
                raise BudgetSpent("The cost so far is unknown, so --max-cost cannot be kept. Use --max-tokens.")
            if limits.max_cost and (usage.cost or 0) >= limits.max_cost:
                raise BudgetSpent(f"The budget of ${limits.max_cost:g} is spent. Resume with a higher --max-cost.")

    def after_step(self, steps: Sequence[Step], window: Window) -> None:
        """Overlaps with the next model call; the next tool waits for it."""
        self._await_checkpoint()
        if not self.outcome:
            self._saving = self._saver.submit(self._checkpoint, steps, window)

    def _checkpoint(self, steps: Sequence[Step], window: Window) -> None:
        try:
            self._unsaved = self.bench.snapshot().left_out
        except SnapshotError as error:
            self._unsaved = str(error)
        except SandboxLostError:
            return
        self.attempt = self.attempt.but(
            snapshot=self.bench.copy.latest,
            environment=self.bench.environment,
            window=window,
            log=self.bench.log.entries,
        )
        self.site.store.checkpoint(self.attempt, steps)

    def _await_checkpoint(self) -> None:
        saving, self._saving = self._saving, None
        if saving:
            with _pausing():
                saving.result()

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any:
        self._await_checkpoint()
        self.bench.log.before(name)
        if self.site.stop.is_set():
            raise Interrupted
        with _pausing():
            value = self.bench.run_tool(invoke)
        if self._unsaved and not self._warned and name != "submit" and isinstance(value, str):
            self.report(Note(text=f"Some of the worker's files are not in its checkpoint: {self._unsaved}"))
            value = f"{value}\n{notes.not_saved(self._unsaved)}"
        self._warned = bool(self._unsaved)
        return value

    def submit(self, outputs: dict[str, Any]) -> str | None:
        handoff: Handoff = outputs["handoff"]
        if handoff.success_state != "success" or (handoff.return_to_orchestrator and not self._has_change()):
            self._give_up(handoff)
            return None
        try:
            head = self.run_tool("submit", lambda _: self.bench.commit())
        except SnapshotError as error:
            return feedback.not_recorded(str(error))
        if head == notes.SANDBOX_LOST:
            return notes.SANDBOX_LOST
        with _pausing():
            try:
                verdict = self.site.verifier.verify(
                    self.attempt.start, head, self.feature, self.report, handoff=handoff, log=self.bench.log.entries
                )
            except OSError as error:
                raise Outage(
                    f"The verifier could not run: {error}. Check the disk that holds FLEET_RLM_HOME."
                ) from None
        self.report(Judged(verdict=verdict))
        return self._rule_on(handoff, verdict)

    def _has_change(self) -> bool:
        with suppress(SnapshotError, SandboxLostError):
            self.bench.snapshot()
        latest = self.bench.copy.latest
        return latest is not None and latest.tree != self.site.mirror.tree(self.attempt.start).id

    def _give_up(self, handoff: Handoff) -> None:
        self._has_change()
        said = " ".join(filter(None, (handoff.salient_summary, handoff.what_was_left_undone)))
        if handoff.return_to_orchestrator:
            self.outcome = Outcome(result="returned", reason=f"The worker needs a decision: {said}", handoff=handoff)
        else:
            self.outcome = Outcome(
                result="failed", reason=f"The worker handed off {handoff.success_state}: {said}", handoff=handoff
            )

    def _rule_on(self, handoff: Handoff, verdict: Verdict) -> str | None:
        previous, left = self.attempt.verdict, MAX_SEND_BACKS - self.attempt.sent_back
        self.attempt = self.attempt.but(verdict=verdict)
        ending = Outcome(result="failed", handoff=handoff, verdict=verdict)
        if verdict.verdict == "accepted" and not handoff.return_to_orchestrator:
            self.outcome = ending.but(result="accepted")
        elif verdict.verdict == "accepted":
            self.outcome = ending.but(
                result="needs-review", reason=f"The worker asks for a decision: {handoff.salient_summary}"
            )
        elif verdict.verdict == "needs-review" and (not left or (previous and previous.verdict == "needs-review")):
            self.outcome = ending.but(
                result="needs-review", reason="The verifier wants a person to look at the change."
            )
        elif not left:
            self.outcome = ending.but(
                reason=f"Its handoff was sent back {count(MAX_SEND_BACKS, 'time')}, and then rejected."
            )
        else:
            self.attempt = self.attempt.but(sent_back=self.attempt.sent_back + 1)
            return feedback.sent_back(verdict, left)
        return None

    def finish(self, steps: Sequence[Step]) -> None:
        self._await_checkpoint()
        self.site.store.checkpoint(self.attempt.but(snapshot=self.bench.copy.latest, outcome=self.outcome), steps)
