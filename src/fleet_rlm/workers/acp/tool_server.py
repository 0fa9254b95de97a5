"""The MCP server named `fleet`, from which an agent gets `submit` and the other tools that only we can give."""

import asyncio
import hashlib
import io
from collections.abc import Callable, Mapping
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fleet_rlm.runtime.agent.tool import AgentTool, submit_tool
from fleet_rlm.runtime.mcp.names import MAX_LENGTH
from fleet_rlm.runtime.session.task import Task
from fleet_rlm.runtime.tools import discover_tools

NAME = "fleet"
_REFACTORING = ("find_references", "move_module", "check_code")
_ONLY_OURS = ("ask_user", "install_dependencies", "restart_services", "skill_file", *_REFACTORING)
_MAX_NAME = MAX_LENGTH - len(f"mcp__{NAME}__")
"""Agents put the server's name before a tool's, and the provider must take the whole."""
READ_THE_FILES = ("submit", "install_dependencies", "restart_services", *_REFACTORING)


def tools_for(task: Task[Any], renamed: Mapping[str, str]) -> dict[str, AgentTool]:
    """Return a task's tools by the names that the agent sees, without those that any agent has, such as a shell."""
    common = [
        tool for tool in discover_tools() if tool.__name__ not in _ONLY_OURS and not tool.__module__.endswith(".memory")
    ]
    tools = [AgentTool.of(tool) for tool in task.tools if not any(tool is other for other in common)]
    fields = {name: (kind, ...) for name, kind in task.outputs.items()}
    tools.append(submit_tool(fields))
    return {renamed.get(name := tool.name or "", _shortened(name)): tool for tool in tools}


def _shortened(name: str) -> str:
    if len(name) <= _MAX_NAME:
        return name
    return f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def serve(
    tools: Mapping[str, AgentTool],
    call: Callable[[str, dict[str, Any]], str],
    reader: io.BufferedIOBase,
    writer: io.BufferedIOBase,
) -> None:
    """Answer one client until it goes. `call` runs a tool, and returns the text of its result."""
    listed = [
        types.Tool(name=name, description=tool.desc, input_schema=dict(tool.as_function_tool().parameters))
        for name, tool in tools.items()
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        is_known, text = request.name in tools, f"There is no such tool. These exist: {', '.join(tools)}."
        if is_known:
            text = await anyio.to_thread.run_sync(call, request.name, request.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=not is_known)

    async def run() -> None:
        server = Server(NAME, on_list_tools=list_tools, on_call_tool=call_tool)
        files = (io.TextIOWrapper(file, encoding="utf-8", errors="replace") for file in (reader, writer))  # type: ignore[type-var]
        async with stdio_server(*map(anyio.wrap_file, files)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())  # `anyio.run` refuses a thread whose context came from an async caller, such as Temporal.
