"""Authenticates a browser: the token is exchanged for a cookie, which only our own pages can write with."""

import hmac
import os
import re
import secrets
import sys
import time
import webbrowser
from pathlib import Path
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp

from fleet_rlm.api.app import PREFIX
from fleet_rlm.domain.sandbox import MAX_FILE
from fleet_rlm.domain.threads import in_background
from fleet_rlm.integrations import folders
from fleet_rlm.serving.auth import AuthMiddleware
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.errors import error_response
from fleet_rlm.serving.host import Endpoint
from fleet_rlm.web.rendering import page

COOKIE_SECONDS, TICKET_SECONDS = 30 * 86_400, 120
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class CookieAuth(AuthMiddleware):
    headers = (
        *AuthMiddleware.headers,
        (b"content-security-policy", POLICY.encode()),
        (b"referrer-policy", b"same-origin"),
        (b"cross-origin-opener-policy", b"same-origin"),
        (b"cross-origin-resource-policy", b"same-origin"),
    )

    def __init__(self, app: ASGIApp, endpoint: Endpoint, home: Path) -> None:
        super().__init__(app, endpoint.token, endpoint.names)
        # A cookie outlives a restart with a token that was made, and not a change of one that was given.
        self._key = _secret(home / "web-secret") + (self._token if endpoint.token_is_given else b"")
        self._tickets: dict[str, float] = {}

    def ticket(self) -> str:
        """Make a one-time token for a browser's command line, which other users can read."""
        self._tickets[ticket := secrets.token_urlsafe(32)] = time.monotonic() + TICKET_SECONDS
        return ticket

    def _challenge(self, request: HTTPConnection) -> Response | None:
        path, is_read = request.scope["path"], request.scope.get("method") in ("GET", "HEAD")
        is_page = is_read and not path.startswith(f"{PREFIX}/")
        if is_page and "token" in request.query_params:
            return self._sign_in(request)
        if is_read and path.startswith("/static/"):
            return None
        if not self._has_cookie(request):
            refused = super()._challenge(request)
            if refused and "origin" in request.headers:
                return error_response(401, "This browser is not signed in. Reload the page.")
            return page("sign-in", 401, is_wrong=False) if refused and is_page else refused
        if is_read or request.headers.get("origin", "").partition("://")[2].lower() == request.headers["host"].lower():
            return None
        return super()._challenge(request) and error_response(
            403, "Only this server's own pages may write with its cookie."
        )

    def _max_body(self, path: str) -> int:
        return MAX_FILE if path.startswith("/do/volumes/") else super()._max_body(path)

    def _sign_in(self, request: HTTPConnection) -> Response:
        token = request.query_params["token"]
        is_valid = self._is_token(token) or self._tickets.pop(token, 0) > time.monotonic()
        if not (is_valid or self._has_cookie(request)):
            return page("sign-in", 401, is_wrong=True)
        query = request.url.remove_query_params("token").query
        path = quote(request.scope["raw_path"].lstrip(b"/"), safe="/%")  # Never //host, which would lead away.
        response = RedirectResponse(f"/{path}?{query}" if query else f"/{path}", 303)
        if is_valid:
            value = self._signed(str(int(time.time()) + COOKIE_SECONDS))
            is_tls = request.headers.get("x-forwarded-proto") == "https"
            response.set_cookie(
                _cookie_name(request), value, COOKIE_SECONDS, secure=is_tls, httponly=True, samesite="lax"
            )
        return response

    def _has_cookie(self, request: HTTPConnection) -> bool:
        found = re.fullmatch(r"([0-9]{1,12})\.[0-9a-f]{64}", request.cookies.get(_cookie_name(request), ""))
        return bool(found and hmac.compare_digest(found[0], self._signed(found[1])) and int(found[1]) > time.time())

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.digest(self._key, expiry.encode(), 'sha256').hex()}"


def with_cookie_auth(app: ASGIApp, server: ServerContext, endpoint: Endpoint, *, browse: bool) -> CookieAuth:
    auth = CookieAuth(app, endpoint, server.home)
    link = f"{endpoint.url}?token={endpoint.token}"
    server.notify("The page asks for FLEET_RLM_TOKEN once." if endpoint.token_is_given else f"Open {link}")
    # Without a screen, Python would start a text browser in this terminal.
    if browse and (sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))):
        in_background(lambda: webbrowser.open(f"{endpoint.url}?token={auth.ticket()}"))
    return auth


def _cookie_name(request: HTTPConnection) -> str:
    """Name the cookie after the port. Browsers keep cookies by host, and two servers must not share one."""
    return f"fleet_rlm_{(request.scope.get('server') or ('', 0))[1]}"


def _secret(file: Path) -> bytes:
    if not file.is_file() or file.stat().st_size < 32:
        folders.replace(file, secrets.token_bytes(32), mode=0o600)
    return file.read_bytes()
