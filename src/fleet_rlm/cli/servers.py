"""The commands that serve. Whatever they say goes to stderr."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.cli.actions import guarded
from fleet_rlm.domain.text import printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.fleet import Fleet
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.host import Address, serve


def api(root: Path, host: str, port: int, allow_host: tuple[str, ...], **settings: Any) -> None:
    from fleet_rlm.api.app import PREFIX, create_app

    with guarded(as_json=False):
        server = _context(root, settings)
        serve(create_app(server), server, Address(host, port, allow_host), PREFIX)


def web(root: Path, host: str, port: int, allow_host: tuple[str, ...], no_open: bool, **settings: Any) -> None:
    from fleet_rlm.web.app import create_site
    from fleet_rlm.web.cookie_auth import for_people

    with guarded(as_json=False):
        server = _context(root, settings)
        serve(
            create_site(server), server, Address(host, port, allow_host), "/", partial(for_people, browse=not no_open)
        )


def mcp(transport: str, root: Path, host: str, port: int, allow_host: tuple[str, ...], **settings: Any) -> None:
    from mcp.server.transport_security import TransportSecuritySettings

    from fleet_rlm.mcp.server import create_server

    with guarded(as_json=False):
        server = _context(root, settings)
        mcp_server = create_server(server)
        if transport != "stdio":
            ours_checks = TransportSecuritySettings(enable_dns_rebinding_protection=False)
            serve(
                mcp_server.streamable_http_app(transport_security=ours_checks),
                server,
                Address(host, port, allow_host),
                "/mcp",
            )
            return
        with server.open():
            # In a thread that is not waited for, since a signal cannot end its read of stdin.
            in_background(mcp_server.run).result()


def _context(root: Path, settings: dict[str, Any]) -> ServerContext:
    def tell(text: str) -> None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr, flush=True)

    return ServerContext(Fleet(**settings), expanded(root), tell)
