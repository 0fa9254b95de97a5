"""The task of building a feature: the worker's prompt and tools, and the check that its handoff will meet."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from fleet_rlm.domain.attempt import Outcome
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.orchestrator.attempt.checkpoints import AttemptCheckpoints
from fleet_rlm.orchestrator.attempt.inputs import AttemptInputs
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.runtime.prompts import worker
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import Task
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.volumes import Volume


@dataclass(frozen=True)
class FeatureTask:
    context: MissionContext
    inputs: AttemptInputs
    verifier: Verifier
    checkpoints: AttemptCheckpoints

    def task(self, session: SandboxSession) -> Task[Outcome]:
        context, inputs, sandbox = self.context, self.inputs, session.copy.sandbox
        staged, volume = context.mounts.context, Volume(sandbox) if sandbox.memory else None
        assignment = worker.Assignment(
            feature=inputs.feature,
            tree=context.mirror.tree(inputs.attempt.start),
            gates=[installed for gate in self.verifier.gates if (installed := gate.as_installed_in(sandbox))],
            brief=context.config.brief,
            network=context.network,
            max_steps=(max_steps := context.config.limits.max_steps),
            earlier=inputs.handoffs,
            last_attempt=inputs.last_outcome and inputs.last_outcome.replace(passes_on_files=bool(inputs.merge)),
            conflicts=inputs.merge.conflicts if inputs.merge else "",
            descriptions=inputs.descriptions,
            decisions=inputs.decisions,
            services=str(session.services),
            assertions=inputs.assertions,
            context=[f"{sandbox.context}/{path.name}" for path in sorted(staged.iterdir())] if staged else (),
            saved=[file.path for file in volume.files()] if volume and not volume.is_empty() else (),
        )
        instructions = worker.instructions(inputs.base_skill, inputs.skill, context.config.program)
        check = partial(self._check, session)
        tools = context.mcp_tools.added_to(context.tools, session.stop, self.checkpoints.report)
        return Task(instructions, str(assignment), tools, max_steps, {"handoff": Handoff}, check)

    def _check(self, session: SandboxSession, outputs: dict[str, Any], sent_back: int) -> Outcome:
        from fleet_rlm.orchestrator.attempt.handoff_check import HandoffCheck  # The verifier's rules load slowly.

        return HandoffCheck(self.context, self.inputs, self.verifier, self.checkpoints, session)(outputs, sent_back)
