"""Renders templates, in which every value is escaped, and prepares lists, numbers and times for them."""

import hashlib
import json
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Query
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse

from fleet_rlm.domain import text
from fleet_rlm.domain.step import Usage
from fleet_rlm.web import markup, patches, statuses, wording

STATIC = Path(__file__).with_name("static")
PageNumber = Annotated[int, Query(alias="page", ge=1)]


@dataclass(frozen=True)
class Paged:
    """One page of a long list."""

    rows: Sequence[Any]
    number: int
    last: int
    total: int


def paged(rows: Sequence[Any], number: int, size: int) -> Paged:
    last = math.ceil(len(rows) / size) or 1
    number = min(number, last)
    return Paged(rows[(number - 1) * size : number * size], number, last, len(rows))


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates().get_template(f"{template}.html").render(values).encode(errors="replace"), status)


@cache
def static_url() -> str:
    """Return the address of the static files. It changes with them, so a browser may keep them for good."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(STATIC.glob("[!.]*")))).hexdigest()
    return f"/static/{digest[:12]}"


def warm_up() -> None:
    """Compile the templates, which would otherwise hold up the first page."""
    for name in _templates().list_templates():
        _templates().get_template(name)


@lru_cache(4096)
def url(*parts: str, **query: object) -> str:
    """Build an address. A part that is all dots gets a space, or a browser would take it for a step up."""
    path = "/".join(quote(part if part.strip(".") else f"{part} ", safe="", errors="replace") for part in parts)
    given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"/{path}?{given}" if given else f"/{path}"


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s".replace(".0 ", " ") if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,} h {minutes} min" if minutes else f"{hours:,} h"


def ago(time: datetime) -> str:
    minutes = int((datetime.now(UTC) - time).total_seconds() // 60)
    if minutes >= 48 * 60:
        return f"{time.astimezone():%Y-%m-%d}"
    return "just now" if minutes < 1 else f"{minutes} min ago" if minutes < 60 else f"{minutes // 60} h ago"


def dollars(amount: float, limit: float | None = None) -> str:
    """Show an amount with as many decimals as its limit has. One under ten cents gets four, less any final zeros."""
    decimals = max(4 if amount < 0.1 else 2, len(f"{limit or 0:.8f}".partition(".")[2].rstrip("0")))
    whole, _, cents = f"{amount:,.{decimals}f}".partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"


def usage_text(usage: Usage) -> str:
    return text.count(usage.tokens, "token") + ("" if usage.cost is None else f" · {dollars(usage.cost)}")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(url=url, static=static_url(), labels=wording.LABELS)
    environment.filters.update(
        ago=ago,
        clip=lambda value, limit: text.printable(text.clip(value, limit)),
        code=markup.code,
        counted=text.count,
        dollars=dollars,
        duration=duration,
        files=patches.files,
        findings_by_line=patches.findings_by_line,
        inline=markup.inline,
        json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        line=text.one_line,
        markdown=markup.markdown,
        message=lambda value: markup.inline(wording.for_pages(value)),
        number="{:,}".format,
        quoted=lambda value: shlex.quote(str(value)),
        report=markup.report,
        show_bidi=markup.show_bidi,
        status=statuses.status_of,
        usage_text=usage_text,
    )
    return environment
