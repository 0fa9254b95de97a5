"""The default worker: a `dspy.ReAct` agent. It builds features, and also does the mission's reviews."""

from fleet_rlm.domain.attempt import Outcome, Snapshot
from fleet_rlm.domain.feature import Feature
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.workers.protocol import AttemptContext
from fleet_rlm.workspace.repository import Repository


class ReActWorker:
    def check(self, feature: Feature, repository: Repository) -> None:
        """Accept every feature."""

    def run(self, context: AttemptContext) -> tuple[Outcome, Snapshot | None]:
        with context.open_task() as (task, sandbox):
            loop = ReActAdapter(context.step_model, context.report, context.checkpoints)
            return AgentSession(task, sandbox, loop).run(), sandbox.copy.latest
