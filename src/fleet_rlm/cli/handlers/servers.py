"""Starts the servers. Whatever they say goes to stderr."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.domain.text import printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.fleet import Fleet
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.host import Address, serve


def api(**options: Any) -> None:
    from fleet_rlm.api.app import PREFIX, create_app

    server, address = _prepare(**options)
    serve(create_app(server), server, address, PREFIX)


def web(no_open: bool, **options: Any) -> None:
    from fleet_rlm.web.app import create_site
    from fleet_rlm.web.cookie_auth import with_cookie_auth

    server, address = _prepare(**options)
    serve(create_site(server), server, address, "/", partial(with_cookie_auth, browse=not no_open))


def mcp(transport: str, **options: Any) -> None:
    from mcp.server.transport_security import TransportSecuritySettings

    from fleet_rlm.mcp.server import create_server

    server, address = _prepare(**options)
    mcp_server = create_server(server)
    if transport == "stdio":
        with server.open():
            # In a thread that is not waited for, since a signal cannot end its read of stdin.
            in_background(mcp_server.run).result()
    else:
        security = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # AuthMiddleware checks the host.
        serve(mcp_server.streamable_http_app(transport_security=security), server, address, "/mcp")


def _prepare(
    root: Path, host: str, port: int, allow_host: list[str], allow_fetch: list[str], **settings: Any
) -> tuple[ServerContext, Address]:
    def notify(text: str) -> None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr, flush=True)

    return ServerContext(Fleet(**settings), expanded(root), notify, allow_fetch), Address(host, port, allow_host)
