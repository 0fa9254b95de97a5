"""The check on a worker's `submit`: it verifies the change, and ends the attempt or sends the findings back."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fleet_rlm.domain.attempt import Outcome
from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.events import Judged, Note
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.text import one_line
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.orchestrator.attempt.checkpoints import AttemptCheckpoints
from fleet_rlm.orchestrator.attempt.inputs import AttemptInputs
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.runtime.prompts import feedback
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS, SendBack
from fleet_rlm.verification import merges, rules
from fleet_rlm.verification.rules.merges import dropped_tests
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.tree import Tree
from fleet_rlm.workspace.working_copy import SnapshotError


@dataclass(frozen=True)
class HandoffCheck:
    context: MissionContext
    inputs: AttemptInputs
    verifier: Verifier
    checkpoints: AttemptCheckpoints
    session: SandboxSession

    def __call__(self, outputs: dict[str, Any], sent_back: int) -> Outcome:
        handoff: Handoff = outputs["handoff"]
        context, session = self.context, self.session
        start, report = self.inputs.attempt.start, self.checkpoints.report
        self.checkpoints.require_messages_read()
        if handoff.success_state != "success" or handoff.return_to_orchestrator:
            with suppress(SnapshotError, SandboxLostError):  # Whatever files there are, are kept.
                session.snapshot()
            has_change = session.copy.latest and session.copy.latest.tree != context.mirror.tree(start).id
            if handoff.success_state != "success" or not has_change:
                return outcomes.from_handoff(handoff)
        head, log = session.commit_submitted(), session.log.entries
        if self.inputs.merge and (marked := _with_markers(context.mirror.tree(head), context.mirror.tree(start))):
            raise SendBack(feedback.unresolved(marked))
        if (sync := self.inputs.sync) and context.mirror.tree(head).id == context.mirror.tree(start).id:
            reason = f"The worker says that {sync.name} needs none of the change: {handoff.salient_summary}"
            return Outcome(result="needs-review", reason=reason, handoff=handoff)
        session.release()
        if edits := self.verifier.hook_edits(start, head, report):
            head = session.commit_submitted(edits)
            report(Note(text=f"The pre-commit hooks' edits join the change: {one_line(', '.join(edits), 300)}"))
            session.release()
        # After a failure in the merge queue, the affected tests are known not to be enough.
        last, feature = self.inputs.last_outcome, self.inputs.feature
        affected_only, landed = not (sync or (last and last.failed_in_the_queue)), self.inputs.landed_acceptance
        evidence = self.verifier.examine(
            start, head, feature, report, handoff=handoff, log=log, affected_only=affected_only, landed=landed
        )
        with context.store.read(context.mission) as tx:
            verdict = rules.judge(evidence).excusing(tx.state.accepted_unrunnable)
        if sync and sync.conflict and sync.conflict.outcome and evidence.tests:
            dropped = dropped_tests(evidence.tests, sync.conflict.outcome.tests)
            verdict = verdict.with_findings([*verdict.findings, *dropped])
        report(Judged(verdict=verdict))
        outcome = outcomes.from_verdict(self.checkpoints.update(), handoff, verdict)
        self.checkpoints.update(verdict=verdict)
        if outcome is None:
            findings = feedback.sent_back(verdict, MAX_SEND_BACKS - sent_back, list(edits))
            raise SendBack(findings, failure="The verifier rejected the handoff.")
        self.checkpoints.require_messages_read()  # The verifier may have taken minutes.
        return outcome.replace(tests=merges.gained(evidence))


def _with_markers(head: Tree, start: Tree) -> list[str]:
    """List the files that still have a conflict marker from one of our merges, which name a side by its commit."""
    marked, before = (tree.grep(r"^<{7} [0-9a-f]{40}", "*") for tree in (head, start))
    return sorted({path for marker in marked.keys() - before.keys() for path in marked[marker]})
