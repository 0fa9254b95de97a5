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
from fleet_rlm.serving.desk import Desk
from fleet_rlm.serving.host import Address, serve


def api(root: Path, host: str, port: int, allow_host: tuple[str, ...], **settings: Any) -> None:
    from fleet_rlm.api.app import PREFIX, create_app

    with guarded(as_json=False):
        desk = _desk(root, settings)
        serve(create_app(desk), desk, Address(host, port, allow_host), PREFIX)


def web(root: Path, host: str, port: int, allow_host: tuple[str, ...], no_open: bool, **settings: Any) -> None:
    from fleet_rlm.web.app import create_site
    from fleet_rlm.web.door import for_people

    with guarded(as_json=False):
        desk = _desk(root, settings)
        serve(create_site(desk), desk, Address(host, port, allow_host), "/", partial(for_people, browse=not no_open))


def mcp(transport: str, root: Path, host: str, port: int, allow_host: tuple[str, ...], **settings: Any) -> None:
    from mcp.server.transport_security import TransportSecuritySettings

    from fleet_rlm.mcp.server import create_server

    with guarded(as_json=False):
        desk = _desk(root, settings)
        server = create_server(desk)
        if transport != "stdio":
            ours_checks = TransportSecuritySettings(enable_dns_rebinding_protection=False)
            serve(
                server.streamable_http_app(transport_security=ours_checks),
                desk,
                Address(host, port, allow_host),
                "/mcp",
            )
            return
        with desk.open():
            # In a thread that is not waited for, since a signal cannot end its read of stdin.
            in_background(server.run).result()


def _desk(root: Path, settings: dict[str, Any]) -> Desk:
    def tell(text: str) -> None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr, flush=True)

    return Desk(Fleet(**settings), expanded(root), tell)
