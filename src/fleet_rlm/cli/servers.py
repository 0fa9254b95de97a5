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
from fleet_rlm.serving.host import Address, serve
from fleet_rlm.serving.scoped_fleet import ScopedFleet


def api(root: Path, host: str, port: int, allow_host: tuple[str, ...], **settings: Any) -> None:
    from fleet_rlm.api.app import PREFIX, create_app

    with guarded(as_json=False):
        scoped = _scoped(root, settings)
        serve(create_app(scoped), scoped, Address(host, port, allow_host), PREFIX)


def web(root: Path, host: str, port: int, allow_host: tuple[str, ...], no_open: bool, **settings: Any) -> None:
    from fleet_rlm.web.app import create_site
    from fleet_rlm.web.cookie_auth import for_people

    with guarded(as_json=False):
        scoped = _scoped(root, settings)
        serve(
            create_site(scoped), scoped, Address(host, port, allow_host), "/", partial(for_people, browse=not no_open)
        )


def mcp(transport: str, root: Path, host: str, port: int, allow_host: tuple[str, ...], **settings: Any) -> None:
    from mcp.server.transport_security import TransportSecuritySettings

    from fleet_rlm.mcp.server import create_server

    with guarded(as_json=False):
        scoped = _scoped(root, settings)
        server = create_server(scoped)
        if transport != "stdio":
            ours_checks = TransportSecuritySettings(enable_dns_rebinding_protection=False)
            serve(
                server.streamable_http_app(transport_security=ours_checks),
                scoped,
                Address(host, port, allow_host),
                "/mcp",
            )
            return
        with scoped.open():
            # In a thread that is not waited for, since a signal cannot end its read of stdin.
            in_background(server.run).result()


def _scoped(root: Path, settings: dict[str, Any]) -> ScopedFleet:
    def tell(text: str) -> None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr, flush=True)

    return ScopedFleet(Fleet(**settings), expanded(root), tell)
