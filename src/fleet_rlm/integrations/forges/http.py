"""Sends requests to one forge's API. No redirect and no link to a next page takes the token anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from fleet_rlm.domain.errors import BusyError, FleetError, UnavailableError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations import pages

MAX_PAGES, MAX_BYTES = 100, 32 * 2**20
MAX_WAIT = 15
"""A request waits this many seconds for a rate limit to end. A longer wait is left to the caller."""
_MAX_REQUESTS, _MAX_CACHED = 5, 500


class RefusedError(FleetError):
    """The forge has understood a request, and refused it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def suppress_refusal(status: int) -> Iterator[None]:
    """Leave the block quietly if the forge refuses a request with this status."""
    try:
        yield
    except RefusedError as error:
        if error.status != status:
            raise


class RateLimitError(BusyError):
    def __init__(self, host: str, seconds: float) -> None:
        until = time.strftime("%X", time.localtime(time.time() + seconds))
        super().__init__(f"The rate limit of {host} is reached. It takes requests again at {until}.")
        self.seconds = seconds


class ForgeHttp:
    def __init__(self, forge: str, token: str, how_to_sign_in: str) -> None:
        if not (token.isascii() and token.isprintable()):
            raise FleetError(f"The token for {forge} holds a character that no token has. Copy it again.")
        self.forge, self._token, self._how_to_sign_in = forge, token, how_to_sign_in
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.scopes = ""
        """A sentence on what a token needs, for when one is refused."""
        self._client = pages.client()
        self._cached: dict[str, httpx.Response] = {}

    def close(self) -> None:
        self._client.close()

    def json(self, method: str, url: str, body: object = None, **query: str | int) -> Any:
        return self._parsed(self.request(method, httpx.URL(url, params=query), body))

    def linked_pages(self, url: str, **query: str | int) -> Iterator[Any]:
        """Yield each page of a list, by following the `Link` headers."""
        address = httpx.URL(url, params=query)
        for _ in range(MAX_PAGES):
            yield self._parsed(reply := self.request("GET", address))
            if not (link := reply.links.get("next", {}).get("url")):
                return
            address = self._on_this_forge(address, link)
        raise self.too_long(url)

    def too_long(self, url: str) -> FleetError:
        return FleetError(f"{url} lists more than {MAX_PAGES} pages, which is the limit.")

    def request(self, method: str, url: httpx.URL, body: object = None) -> httpx.Response:
        """Return the reply to a request that succeeds. A write that may have arrived is never sent again."""
        for _ in range(_MAX_REQUESTS):
            reply = self.send(method, url, body)
            if reply.is_success:
                return reply
            if (seconds := _rate_limit(reply)) is not None:
                if seconds > MAX_WAIT:
                    raise RateLimitError(self.forge, seconds)
                time.sleep(seconds)
            elif reply.has_redirect_location and (method == "GET" or reply.status_code in (307, 308)):
                url = self._on_this_forge(url, reply.headers["location"])  # The repository has been renamed.
            else:
                raise self._error(method, url, reply)
        raise UnavailableError(f"{self.forge} keeps putting off or redirecting {method} {url.path}. Try again later.")

    def send(self, method: str, url: httpx.URL | str, body: object = None) -> httpx.Response:
        """Send one request. One that GitHub answers with "not modified" does not count against its rate limit."""
        known = self._cached.get(str(url)) if method == "GET" else None
        headers = self.headers | ({"If-None-Match": known.headers["etag"]} if known else {})
        try:
            with self._client.stream(method, url, json=body, headers=headers) as stream:
                content = pages.read(stream, MAX_BYTES, self.forge)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise UnavailableError(f"Cannot reach {self.forge}: {self._quoted(str(error))} Check the URL.") from None
        if known and stream.status_code == 304:
            return known
        stream.headers.pop("content-encoding", None)
        reply = httpx.Response(stream.status_code, headers=stream.headers, content=content)
        if method == "GET" and reply.is_success and "etag" in reply.headers:
            if len(self._cached) >= _MAX_CACHED:
                self._cached.clear()
            self._cached[str(url)] = reply
        return reply

    def _on_this_forge(self, url: httpx.URL, link: str) -> httpx.URL:
        with suppress(httpx.InvalidURL):
            if ((target := url.join(link)).scheme, target.netloc) == (url.scheme, url.netloc):
                return target
        raise FleetError(f"{self.forge} points to another server, which is not followed. Use the forge's new URL.")

    def _parsed(self, reply: httpx.Response) -> Any:
        try:
            return reply.json() if reply.content else None
        except (ValueError, RecursionError):
            raise FleetError(f"{self.forge} did not answer in JSON. Check the URL, and any proxy.") from None

    def _error(self, method: str, url: httpx.URL, reply: httpx.Response) -> FleetError:
        status, said = reply.status_code, reply.reason_phrase
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            details = [error.get("message", "") for error in reply.json().get("errors") or ()]
            said = " ".join([reply.json()["message"], *details])
        message = f"{self.forge} answered {method} {url.path} with {status}: {self._quoted(said)}"
        if status >= 500:
            return UnavailableError(f"{message} Try again later.")
        if status in (401, 403, 404) and not self._token:
            advice = f"No token was sent. {self._how_to_sign_in}"
        elif status == 401:
            advice = "The token is wrong or has expired. Make a new one."
        elif status == 403:
            needed = reply.headers.get("x-accepted-github-permissions") or reply.headers.get("x-accepted-oauth-scopes")
            advice = f"The token needs {one_line(needed, 200)}." if needed else self.scopes
        else:
            advice = "Check the URL, and that the token may see the repository." if status == 404 else ""
        return RefusedError(status, f"{message} {advice}".strip())

    def _quoted(self, said: str) -> str:
        return one_line(said.replace(self._token, "[token]") if self._token else said, 400).rstrip(".") + "."


def _rate_limit(reply: httpx.Response) -> float | None:
    """Return the seconds to wait, up to an hour, if the reply says that a rate limit is reached."""
    if reply.status_code not in (403, 429):
        return None
    after, reset = reply.headers.get("retry-after", ""), reply.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return min(float(after), 3600)
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return min(max(float(reset) - time.time(), 0) + 1, 3600)
    return 60 if reply.status_code == 429 or "secondary rate limit" in reply.text else None
