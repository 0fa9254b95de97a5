"""The worker that hands a feature to an ACP agent."""

import hashlib
from pathlib import Path

from fleet_rlm.domain.attempt import Outcome, Snapshot
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.text import flag
from fleet_rlm.runtime.agent.react_adapter import Stopped
from fleet_rlm.runtime.model.resolve import resolve_model
from fleet_rlm.runtime.settings import Settings
from fleet_rlm.workers.acp.agents import Agent, definition
from fleet_rlm.workers.acp.saved_sessions import FOLDER, SavedSession
from fleet_rlm.workers.acp.session import AcpSession, Crashed
from fleet_rlm.workers.protocol import AttemptContext
from fleet_rlm.workspace.repository import Repository

_METERED = ("max_cost", "attempt_cost", "max_tokens", "attempt_tokens", "max_total_steps")


class AcpWorker:
    def __init__(self, settings: Settings, name: str, config: MissionConfig) -> None:
        if config.model:
            settings = resolve_model(settings, config.model, config.api_base)
        self._agent = Agent(name, definition(settings, name), settings, config.sandbox == "daytona")
        self._config = config

    def check(self, feature: Feature, repository: Repository) -> None:
        agent, config = self._agent, self._config
        if config.record or config.replay:
            raise FleetError(f"A recording holds ReAct's replies, and not those of {agent.name}. Use --agent react.")
        if agent.own.sign_in and (limits := [name for name in _METERED if getattr(config.limits, name)]):
            raise FleetError(
                f"{flag(limits[0])} cannot be kept, since {agent.name} signs in to its vendor and its model calls are "
                "not seen. Use --max-steps and --max-minutes, or turn `sign_in` off."
            )
        agent.check()

    def run(self, context: AttemptContext) -> tuple[Outcome, Snapshot | None]:
        agent, checkpoints = self._agent, context.checkpoints
        self.check(context.feature, Repository(self._config.repo))  # This may be another machine, or a later day.
        saved = SavedSession(agent.own.sessions, self._session_file(context), len(checkpoints.steps))
        with context.open_task(agent.program.paths) as (task, sandbox):
            try:
                outcome = AcpSession(agent, task, sandbox, context.step_model, checkpoints, saved, context.report).run()
            except Crashed as crash:
                checkpoints.await_all()
                outcome = Outcome(result="failed", reason=str(crash), passes_on_files=True)
            except Stopped:
                saved.delete()
                raise
            saved.delete()
            return outcome, sandbox.copy.latest

    def _session_file(self, context: AttemptContext) -> Path:
        attempt = context.attempt
        names = self._agent.name, self._config.request, attempt.mission, attempt.feature, attempt.number, attempt.start
        return self._agent.settings.home / FOLDER / hashlib.sha256(ascii(names).encode()).hexdigest()[:24]
