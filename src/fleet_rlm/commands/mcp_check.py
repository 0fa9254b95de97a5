"""The part of `doctor` that tries each of the user's MCP servers."""

import threading
from collections.abc import Iterator
from contextlib import closing

from fleet_rlm.domain.check import Check
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mcp import McpServer
from fleet_rlm.domain.text import one_line
from fleet_rlm.runtime.mcp.choice import Listed
from fleet_rlm.runtime.settings import Settings


def try_servers(settings: Settings) -> Iterator[Check]:
    """Yield a check for each server. It lists their tools, and calls none."""
    try:
        listed = Listed.read(settings)
    except FleetError as error:
        yield Check(name="mcp", status="failed", message=str(error))
        return
    for name in listed.choice.servers:
        try:
            yield _connect(listed.server(name))
        except FleetError as error:
            yield Check(name="mcp", status="failed", message=str(error))


def _connect(server: McpServer) -> Check:
    from fleet_rlm.runtime.mcp.server_tools import ServerTools, summary  # It loads the SDK, which is slow.

    with closing(ServerTools(server)) as tools:
        offer = tools.offer(threading.Event())
    message = f"{summary(server, offer)}\n{one_line(', '.join(tool.name for tool in offer.tools), 3000)}".strip()
    if offer.is_down:
        return Check(name="mcp", status="failed", message=message)
    return Check(name="mcp", status="warning" if offer.warnings or server.warnings else "ok", message=message)
