"""Connects to one MCP server, and makes agents' tools of those that the user allows."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from dspy.lm15 import FunctionTool
from mcp.types import Tool
from pydantic import Field

from fleet_rlm.domain.mcp import McpServer, Program
from fleet_rlm.domain.text import clip, count, encodable, one_line
from fleet_rlm.integrations.mcp_client import McpClient, ServerFault
from fleet_rlm.runtime.agent.tool import AgentTool
from fleet_rlm.runtime.mcp import results
from fleet_rlm.runtime.model import tool_schema
from fleet_rlm.runtime.prompts import mcp as prompts
from fleet_rlm.runtime.tools.context import ToolError

MAX_DESCRIPTION = 2000
_MANY = 20
_OURS = "It is fleet-rlm itself, which gives agents no tools, since they could accept their own changes."


@dataclass(frozen=True)
class Offer:
    """The tools that a server gives, and what the user should know about them."""

    tools: tuple[Tool, ...] = ()
    warnings: tuple[str, ...] = ()
    is_down: bool = False


class McpTool(AgentTool):
    """It has the server's own schema, and the server checks the arguments."""

    parameters: dict[str, Any] = Field(default_factory=dict)

    def __init__(self, call: Callable[..., str], name: str, description: str, schema: dict[str, Any]) -> None:
        super().__init__(call, name, description, {}, extra=True)
        self.parameters = tool_schema.foreign_parameters(schema)
        self.args = self.parameters["properties"]

    def as_function_tool(self) -> FunctionTool:
        return FunctionTool(name=self.name or "", description=self.desc, parameters=self.parameters)


class ServerTools:
    def __init__(self, server: McpServer) -> None:
        self.server, self._client = server, McpClient(server)
        self._offer: Offer | None = None

    def close(self) -> None:
        self._client.close()

    def offer(self, stop: threading.Event) -> Offer:
        """List the tools. The first list is kept, since a change of tools would cost the provider's prompt cache."""
        try:
            self._offer = self._offer or self._list(stop)
        except ServerFault as fault:
            return Offer(warnings=(f"It {fault}",), is_down=True)
        return self._offer

    def agent_tool(self, tool: Tool, name: str, stop: threading.Event) -> McpTool:
        def call(**arguments: Any) -> str:
            try:
                return results.as_text(self.server, self._client.call(tool.name, encodable(arguments), stop))
            except ServerFault as fault:
                raise ToolError(prompts.failed(self.server.name, str(fault))) from None

        description = clip(self.server.masked(tool.description or tool.title or tool.name), MAX_DESCRIPTION)
        return McpTool(call, name, encodable(prompts.description(description)), encodable(tool.input_schema))

    def _list(self, stop: threading.Event) -> Offer:
        server = self.server
        if isinstance(server.transport, Program) and "serve-mcp" in server.transport.args:
            return Offer(warnings=(_OURS,))  # It is not even started, since it would resume missions.
        title, listed = self._client.tools(stop)
        if title == "fleet-rlm":
            return Offer(warnings=(_OURS,))
        named = {tool.name: tool for tool in listed}
        allowed = [
            tool for name, tool in named.items() if _matches(name, server.tools) and not _matches(name, server.excluded)
        ]
        warnings = []
        for key, globs in (("tools", server.tools), ("excludeTools", server.excluded)):
            if unknown := [glob for glob in globs if not any(fnmatchcase(name, glob) for name in named)]:
                has = one_line(", ".join(named), 1000) or "none"
                warnings.append(f"No tool matches {one_line(', '.join(unknown), 200)} under `{key}`. It has: {has}.")
        if len(allowed) > _MANY and server.tools == ("*",):
            warnings.append("Every request carries them all, so list those that you need under `tools`.")
        return Offer(tuple(allowed), tuple(warnings))


def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def summary(server: McpServer, offer: Offer) -> str:
    """Say to the user where a server runs, and what it gives."""
    gives = count(len(offer.tools), "tool") if offer.tools else "no tools"
    first = f"The MCP server {one_line(server.name, 80)} {server.place}, and gives {gives}."
    return encodable(" ".join([first, *offer.warnings, *server.warnings]))


def may_write(tool: Tool) -> bool:
    """Whether the server says that the tool changes something. Many servers do not say."""
    hints = tool.annotations
    return bool(hints and not hints.read_only_hint and (hints.read_only_hint is False or hints.destructive_hint))
