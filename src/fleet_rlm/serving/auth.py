"""The middleware before every route. It checks the host, the origin, the token, the rate and the body's size."""

import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fleet_rlm.serving.errors import error_response

MAX_BODY = 8 * 2**20
RATE, BURST = 200, 1000
"""Requests and frames a second, and how many may come at once."""
TOO_FAST = f"More than {RATE} requests a second. Slow down."
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class TokenBucket:
    def __init__(self) -> None:
        self._left, self._updated = float(BURST), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        left, self._updated = min(BURST, self._left + (now - self._updated) * RATE), now
        self._left = left - 1 if left >= 1 else left
        return left >= 1


class AuthMiddleware:
    headers: tuple[tuple[bytes, bytes], ...] = (
        (b"x-content-type-options", b"nosniff"),
        (b"cache-control", b"no-store"),
    )

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] = ()) -> None:
        self._app, self._token, self._bucket = app, token.encode(), TokenBucket()
        self._hosts = {host.lower().strip("[]") for host in hosts} - {*LOOPBACK}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                message["headers"] = [*own, *(header for header in self.headers if header[0] not in dict(own))]
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif response := self._intercept(HTTPConnection(scope)):
            await response(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await self._app(scope, receive, send)
        else:  # A chunked body does not state its size, so it is measured as it is read.
            limited = RequestBodyLimitMiddleware(self._app, self._max_body(scope["path"]))
            await limited(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Return the response for a request that goes no further, or None to let it in."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin", "").lower()
        if _hostname(f"//{host}") not in (*LOOPBACK, *self._hosts):
            return error_response(403, "This server does not answer to that Host. Start it with --allow-host NAME.")
        if origin and origin not in (f"http://{host}", f"https://{host}") and _hostname(origin) not in self._hosts:
            return error_response(403, "Pages from other origins may not use this server.")
        if response := self._challenge(request):
            return response
        if not self._bucket.take():  # After the token, so that only requests with it count against the rate.
            return error_response(429, TOO_FAST)
        length, limit = request.headers.get("content-length", ""), self._max_body(request.scope["path"])
        if length.isdecimal() and int(length) > limit:
            return error_response(413, f"The body is larger than the limit of {limit // 2**20} MB. Send less.")
        return None

    def _challenge(self, request: HTTPConnection) -> Response | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(token):
            return None
        return error_response(401, "Send the server's token as `Authorization: Bearer TOKEN`.")

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.strip().encode(errors="replace"), self._token)

    def _max_body(self, path: str) -> int:
        """Return the most bytes that a body may have."""
        return MAX_BODY


def _hostname(url: str) -> str | None:
    with suppress(ValueError):
        return None if "@" in url else urlsplit(url).hostname
    return None
