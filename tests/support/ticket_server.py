"""An MCP server on the official SDK, run as a script.

Its first argument is a folder in which it leaves marks. With a second, it serves HTTP on that inherited socket.
"""

import os
import sys
import threading
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import Response

server = MCPServer("tickets", log_level="ERROR")


class Owner(BaseModel):
    name: str


@server.tool()
def look_up(number: int) -> str:
    """A ticket's title."""
    if number < 0:
        raise ToolError("There is no such ticket.")
    return f"Ticket {number} is about rounding."


@server.tool(name="tickets.assign", annotations=ToolAnnotations(read_only_hint=False))
def assign(owner: Owner, labels: list[str] | None = None) -> str:
    return f"Assigned to {owner.name}, with {labels}."


@server.tool()
def surroundings() -> str:
    return f"{Path.cwd()} {dict(os.environ)}"


@server.tool()
def flood() -> str:
    return f"\x1b[31mstart{'x' * 2_000_000}end"


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG", format="png")


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def die() -> str:
    print(f"Out of tickets for {os.environ.get('TICKETS_TOKEN')}", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
async def slow() -> str:
    await anyio.sleep_forever()


@server.tool()
async def freeze() -> str:
    """Block the whole server, so that it does not even see its input close."""
    Path(sys.argv[1], "frozen").touch()
    threading.Event().wait()


def serve_http(descriptor):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        is_refused = scope["type"] == "http" and (b"authorization", b"Bearer the-tickets-token") not in scope["headers"]
        await (Response(status_code=401) if is_refused else app)(scope, receive, send)

    uvicorn.run(guarded, fd=descriptor, log_level="error")


if __name__ == "__main__":
    with Path(sys.argv[1], "starts").open("a") as starts:
        starts.write("started\n")
    print("A stray line that is no JSON.", flush=True)
    serve_http(int(sys.argv[2])) if sys.argv[2:] else server.run()
