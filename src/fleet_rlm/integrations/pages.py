"""Fetches a page that the user names by its URL, and keeps it as a file. No token of ours is sent with it."""

import hashlib
import mimetypes
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations import folders

if TYPE_CHECKING:
    import httpx

MAX_BYTES, MAX_REDIRECTS, MAX_SECONDS = 50 * 2**20, 10, 120
HostCheck = Callable[[str], None]
"""Gets each URL before it is requested, and raises if that is not allowed."""
_DOCUMENTS = (".html", ".xhtml", ".pdf", ".docx")


def is_page(text: object) -> bool:
    return isinstance(text, str) and text.lower().startswith(("http://", "https://"))


def client() -> "httpx.Client":
    """Make a client that follows no redirect on its own."""
    import httpx  # Most commands start faster without it.

    return httpx.Client(timeout=30, headers={"User-Agent": "fleet-rlm"})


def download(url: str, parent: Path, check: HostCheck = lambda _: None) -> Path:
    """Save a page in a folder of its own. The URL is in no name, since its query may hold a secret."""
    with opened(url, check) as reply:
        content = read(reply, MAX_BYTES, _shown(url))
    name = PurePosixPath(
        re.sub(r"[^A-Za-z0-9_.-]+", "-", PurePosixPath(reply.url.path).name)[-80:].strip(".-") or "page"
    )
    suffix = mimetypes.guess_extension(reply.headers.get("content-type", "").partition(";")[0].strip()) or ""
    is_needed = suffix != name.suffix and (suffix in _DOCUMENTS or not name.suffix)  # Readers go by the suffix.
    file = parent / hashlib.sha256(os.fsencode(url)).hexdigest()[:16] / f"{name}{suffix if is_needed else ''}"
    folders.replace(file, content)
    return file


@contextmanager
def opened(url: str, check: HostCheck = lambda _: None) -> "Iterator[httpx.Response]":
    """Follow the redirects, and yield the reply with its body still unread."""
    import httpx

    try:
        with client() as http:
            address = httpx.URL(url)
            for _ in range(MAX_REDIRECTS + 1):
                check(str(address))
                with http.stream("GET", address) as reply:
                    if reply.is_success:
                        yield reply
                        return
                if not reply.has_redirect_location:
                    raise FleetError(
                        f"{_shown(url)} answered {reply.status_code}. Check the URL. If the page needs a sign-in, "
                        "save it and give the file."
                    )
                address = address.join(reply.headers["location"])
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, OverflowError) as error:
        raise FleetError(f"Cannot fetch {_shown(url)}: {one_line(str(error), 300)}") from None
    raise FleetError(f"{_shown(url)} redirects more than {MAX_REDIRECTS} times. Save the page, and give the file.")


def read(reply: "httpx.Response", limit: int, source: str) -> bytes:
    content, deadline = bytearray(), time.monotonic() + MAX_SECONDS
    for part in reply.iter_bytes():
        content += part
        if len(content) > limit or time.monotonic() > deadline:
            raise FleetError(f"{source} sends more than {limit // 2**20} MB, or takes more than {MAX_SECONDS} s.")
    return bytes(content)


def _shown(url: str) -> str:
    return one_line(re.sub(r"(?s)(?<=//)[^/]*@|[?#].*", "", url), 300)
