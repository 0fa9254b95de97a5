"""The tools of all the MCP servers of one mission, chat or planner."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import TYPE_CHECKING, Any

from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.mcp import McpServer
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.mcp import names
from fleet_rlm.runtime.tools import tool_name

if TYPE_CHECKING:
    from fleet_rlm.runtime.mcp.server_tools import ServerTools

MAX_TOOLS = 127
"""OpenAI takes 128 in a request, and one is `submit`."""


class McpToolset:
    """Agents share its servers. Each starts when its tools are first wanted, and ends with `close`."""

    def __init__(self, servers: Sequence[McpServer]) -> None:
        self.names: set[str] = set()
        """The names of the tools that it has given out."""
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._servers: list[ServerTools] = []
        if servers:
            from fleet_rlm.runtime.mcp import server_tools  # It loads the SDK, which is slow.

            self._servers = list(map(server_tools.ServerTools, servers))

    def close(self) -> None:
        wait([in_background(server.close) for server in self._servers])

    def added_to(
        self, others: Sequence[Callable[..., Any]], stop: threading.Event, report: Report, *, read_only: bool = False
    ) -> list[Callable[..., Any]]:
        """Return an agent's other tools and the servers'. A server that is down is tried again the next time.

        With `read_only`, the tools that are known to change something are left out. Raises `Interrupted`.
        """
        if not self._servers:
            return list(others)
        from fleet_rlm.runtime.mcp.server_tools import may_write, summary

        tools = {tool_name(tool): tool for tool in others}
        offers = [in_background(partial(server.offer, stop)) for server in self._servers]
        for server, future in zip(self._servers, offers, strict=True):
            self._say_once(summary(server.server, offer := future.result()), report)
            wanted = [tool for tool in offer.tools if not (read_only and may_write(tool))]
            if len(wanted) > (room := max(0, MAX_TOOLS - len(tools))):
                too_many = f"A request has room for only {room} tools of the MCP server {server.server.name}."
                self._say_once(f"{too_many} List those that you need under `tools`.", report)
            for tool in wanted[:room]:
                self.names.add(name := names.tool_name(server.server.name, tool.name, tools))
                tools[name] = server.agent_tool(tool, name, stop)
        return list(tools.values())

    def _say_once(self, text: str, report: Report) -> None:
        with self._lock:
            is_new = text not in self._said
            self._said.add(text)
        if is_new:
            report(Note(text=text))
