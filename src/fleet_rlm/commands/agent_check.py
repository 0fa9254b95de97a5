"""`doctor`'s check that an ACP agent starts in a sandbox, reaches its model, and calls our MCP server."""

from contextlib import closing
from pathlib import Path

from fleet_rlm.app_context import AppContext, empty_repository
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.sandbox import Environment, Mounts
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent.react_adapter import Stopped
from fleet_rlm.runtime.model import resolve
from fleet_rlm.runtime.prompts import probe
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import Task
from fleet_rlm.workers.acp.agents import Agent, definition
from fleet_rlm.workers.acp.saved_sessions import SavedSession
from fleet_rlm.workers.acp.session import AcpSession
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.mirror import Mirror

_STEPS, _PATIENCE = 4, 5


def try_agent(app: AppContext, folder: Path) -> str:
    """Give the settings' agent a task of one step, and describe what that showed. Raises `FleetError` or `Outage`."""
    settings, name = app.settings.replace(model_patience=_PATIENCE), app.settings.agent
    agent = Agent(name, definition(settings, name), settings, settings.sandbox == "daytona")
    agent.check()
    repository, commit = empty_repository(folder / "agent")
    mirror = Mirror.create(folder / "agent.git", repository, commit)
    environments = app.verifier(mirror, commit, settings.sandbox, lent=Lent()).environments
    task = Task(probe.SYSTEM, probe.AGENT_REQUEST, (), _STEPS, {"ok": bool}, lambda outputs, _: outputs)
    model = (
        resolve.NoModel()
        if agent.own.sign_in
        else resolve.budgeted(settings, app.rate_limiter, Limits(), environments.stop, environments.report)
    )
    mounts, saved = Mounts(programs=agent.program.paths), SavedSession((), None, 0)
    with closing(SandboxSession(environments, commit, mounts, environment=Environment())) as sandbox:
        session = AcpSession(agent, task, sandbox, model, Checkpoints(), saved, environments.report)
        try:
            session.run()
        except Stopped as stop:
            raise FleetError(
                f"The agent {name} starts, but did not call `submit` when it was asked to. {stop}"
            ) from None
    through = "your sign-in" if agent.own.sign_in else agent.endpoint.where
    return f"{session.title} starts in the sandbox, works through {through}, and calls `submit`"
