"""Who is let in, how often, and with how much. It stands before every route."""

import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fleet_rlm.serving.errors import refusal

MAX_BODY = 8 * 2**20
RATE, BURST = 200, 1000
"""Requests and frames a second, and how many may come at once."""
TOO_FAST = f"More than {RATE} requests a second. Slow down."
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Bucket:
    def __init__(self) -> None:
        self._left, self._looked = float(BURST), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        left, self._looked = min(BURST, self._left + (now - self._looked) * RATE), now
        self._left = left - (left >= 1)
        return left >= 1


class AuthMiddleware:
    headers: tuple[tuple[bytes, bytes], ...] = (
        (b"x-content-type-options", b"nosniff"),
        (b"cache-control", b"no-store"),
    )

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] = ()) -> None:
        self._app, self._token, self._bucket = app, token.encode(), Bucket()
        self._named = {it.lower().strip("[]") for it in hosts} - {*LOOPBACK}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                message["headers"] = [*own, *(it for it in self.headers if it[0] not in dict(own))]
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif answer := self._stop(HTTPConnection(scope)):
            await answer(scope, receive, marked)
        elif scope["type"] == "websocket":
            await self._app(scope, receive, send)
        elif (whole := await _with_body(receive, most := self._most(scope["path"]))) is None:
            await _too_large(most)(scope, receive, marked)
        else:
            await self._app(scope, whole, marked)

    def _stop(self, request: HTTPConnection) -> Response | None:
        """The answer to a request that goes no further."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin", "").lower()
        if _name(f"//{host}") not in (*LOOPBACK, *self._named):
            return refusal(403, "This server does not answer to that Host. Start it with --allow-host NAME.")
        if origin and origin not in (f"http://{host}", f"https://{host}") and _name(origin) not in self._named:
            return refusal(403, "Pages from other origins may not use this server.")
        if answer := self._challenge(request):
            return answer
        if not self._bucket.take():  # After the token, so that a stranger cannot use up the owner's share.
            return refusal(429, TOO_FAST)
        length, most = request.headers.get("content-length", ""), self._most(request.scope["path"])
        return _too_large(most) if length.isdecimal() and int(length) > most else None

    def _challenge(self, request: HTTPConnection) -> Response | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(token):
            return None
        return refusal(401, "Send the server's token as `Authorization: Bearer TOKEN`.")

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.strip().encode(errors="replace"), self._token)

    def _most(self, path: str) -> int:
        """Bytes in a body."""
        return MAX_BODY


def _too_large(most: int) -> Response:
    return refusal(413, f"The body is larger than the limit of {most // 2**20} MB. Send less.")


def _name(url: str) -> str | None:
    with suppress(ValueError):
        return None if "@" in url else urlsplit(url).hostname
    return None


async def _with_body(receive: Receive, most: int) -> Receive | None:
    """None for a body past the limit, which a chunked one does not announce."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > most:
            return None
        if not message.get("more_body"):
            message = {"type": "http.request", "body": bytes(body)}
            break
    unread = [message]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
