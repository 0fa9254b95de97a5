"""Serves an app on a port until it is told to stop."""

import gc
import ipaddress
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.runtime.settings import load_settings
from fleet_rlm.serving.auth import AuthMiddleware
from fleet_rlm.serving.context import ServerContext

MAX_FRAME = 2**20


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    """0 takes any that is free."""
    other_names: Sequence[str] = ()


class HttpServer(uvicorn.Server):
    def __init__(self, app: AuthMiddleware, server: ServerContext) -> None:
        config = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws_max_size=MAX_FRAME,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self._server = server

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._server.closing.set()
        super().handle_exit(sig, frame)


@dataclass(frozen=True)
class Endpoint:
    """Where a server listens, and the token and host names that it accepts."""

    url: str
    token: str
    token_is_given: bool
    names: Sequence[str]


def with_token_auth(app: ASGIApp, server: ServerContext, endpoint: Endpoint) -> AuthMiddleware:
    generated = f"The token is {endpoint.token} until this server stops."
    server.notify("The token is FLEET_RLM_TOKEN." if endpoint.token_is_given else generated)
    return AuthMiddleware(app, endpoint.token, endpoint.names)


def serve(
    app: ASGIApp,
    server: ServerContext,
    address: Address,
    path: str,
    authenticate: Callable[[ASGIApp, ServerContext, Endpoint], AuthMiddleware] = with_token_auth,
) -> None:
    given = load_settings().token
    token = given.get_secret_value().strip() if given else secrets.token_urlsafe(32)
    if not (token and token.isascii() and token.isprintable()):
        raise FleetError("FLEET_RLM_TOKEN holds a character that a header cannot. Use letters, digits and punctuation.")
    with _listen(address) as listener, server.open():
        ip, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(ip)
        name = "localhost" if bound.is_unspecified else f"[{address.host}]" if ":" in address.host else address.host
        endpoint = Endpoint(f"http://{name}:{port}{path}", token, bool(given), [name, *address.other_names])
        server.notify(f"Serving {endpoint.url} for the repositories under {server.root}")
        http = HttpServer(authenticate(app, server, endpoint), server)
        if not bound.is_loopback:
            server.notify(
                "Other machines can reach this port, and nothing is encrypted. Put a proxy with TLS before it."
            )
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, http.handle_exit)
        sys.setswitchinterval(0.001)  # A request waits this long for busy workers, each time that it needs the GIL.
        gc.freeze()  # What the imports made is never garbage, and looking through it stops every thread.
        with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has stopped.
            http.run([listener])
        if missions := server.fleet.running():
            server.notify(f"Pausing {', '.join(missions)}, which the next start resumes.")


def _listen(address: Address) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server((address.host, address.port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise FleetError(
            f"Cannot listen on {address.host}, port {address.port}: {error}. See --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
