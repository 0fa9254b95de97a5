"""One run of an agent's program in a sandbox, with the loopback port that it calls."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.workers.acp.agents import Agent
from fleet_rlm.workers.acp.connection import AgentConnection
from fleet_rlm.workers.acp.loopback import LoopbackPort
from fleet_rlm.workers.acp.proxy import Proxy
from fleet_rlm.workers.acp.streams import Pipes


class AgentProcess:
    def __init__(self, agent: Agent, sandbox: Sandbox, proxy: Proxy, on_update: Callable[[object], None]) -> None:
        self.sandbox, self._is_closed, command = sandbox, False, agent.program.command
        if agent.is_remote and not sandbox.run(f"command -v {shlex.quote(command[0])}", timeout=60).ok:
            raise FleetError(agent.missing())
        with ExitStack() as stack:
            self.port = LoopbackPort(sandbox, proxy.serve)
            stack.callback(self.port.close)
            variables, files = agent.set_up(f"http://127.0.0.1:{self.port.number}", proxy.token)
            for name, content in files.items():
                sandbox.write(f"{self.port.home}/{name}", content)
            self.connection = AgentConnection(
                Pipes(sandbox.stream(f"exec {shlex.join(command)}", variables)), on_update
            )
            self.tools_command: Sequence[str] = [*self.port.tools_command, proxy.token]
            stack.pop_all()

    def close(self, wait: float = 0) -> str:
        """End the agent and all that it started. Return what it showed of a fault within `wait` seconds."""
        if self._is_closed:
            return ""
        self._is_closed = True
        try:
            return self.connection.close(wait)
        finally:
            self.port.close()
