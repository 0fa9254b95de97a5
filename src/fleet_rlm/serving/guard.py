"""Who is let in, how often, and with how much. It stands before every route."""

import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fleet_rlm.serving.errors import refusal

MAX_BODY = 8 * 2**20
RATE, BURST = 200, 1000
"""Requests and frames a second, and how many may come at once."""
TOO_FAST = f"More than {RATE} requests a second. Slow down."
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TOO_LARGE = f"The body is larger than the limit of {MAX_BODY // 2**20} MB. Send less."
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


class Bucket:
    def __init__(self) -> None:
        self._left, self._looked = float(BURST), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        left, self._looked = min(BURST, self._left + (now - self._looked) * RATE), now
        self._left = left - (left >= 1)
        return left >= 1


class Guard:
    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] = ()) -> None:
        self._app, self._token, self._bucket = app, token.encode(), Bucket()
        self._named = {it.lower().strip("[]") for it in hosts} - {*LOOPBACK}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_ALWAYS]
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif objection := self._objection(Headers(scope=scope)):
            await refusal(*objection)(scope, receive, marked)
        elif scope["type"] == "websocket":
            await self._app(scope, receive, send)
        elif (whole := await _with_body(receive)) is None:
            await refusal(413, _TOO_LARGE)(scope, receive, marked)
        else:
            await self._app(scope, whole, marked)

    def _objection(self, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        if _name(f"//{host}") not in (*LOOPBACK, *self._named):
            return 403, "This server does not answer to that Host. Start it with --allow-host NAME."
        if origin and origin not in (f"http://{host}", f"https://{host}") and _name(origin) not in self._named:
            return 403, "Pages from other origins may not use this server."
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode("latin-1"), self._token):
            return 401, "Send the server's token as `Authorization: Bearer TOKEN`."
        if not self._bucket.take():  # After the token, so that a stranger cannot use up the owner's share.
            return 429, TOO_FAST
        length = headers.get("content-length", "")
        return (413, _TOO_LARGE) if length.isdecimal() and int(length) > MAX_BODY else None


def _name(url: str) -> str | None:
    with suppress(ValueError):
        return None if "@" in url else urlsplit(url).hostname
    return None


async def _with_body(receive: Receive) -> Receive | None:
    """None for a body past the limit, which a chunked one does not announce."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            return None
        if not message.get("more_body"):
            message = {"type": "http.request", "body": bytes(body)}
            break
    unread = [message]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
