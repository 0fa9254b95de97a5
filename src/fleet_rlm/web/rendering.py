"""Templates, in which every value is escaped, and the words for numbers and times."""

import hashlib
import json
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse

from fleet_rlm.domain import text
from fleet_rlm.domain.step import Usage
from fleet_rlm.web import markup, patches

STATIC = Path(__file__).with_name("static")


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates().get_template(f"{template}.html").render(values).encode(errors="replace"), status)


@cache
def static_url() -> str:
    """It changes with the files, so a browser may keep them for good."""
    digest = hashlib.sha256(b"".join(it.read_bytes() for it in sorted(STATIC.glob("[!.]*")))).hexdigest()
    return f"/static/{digest[:12]}"


def warm_up() -> None:
    """Compiling the templates would hold up the first page."""
    for name in _templates().list_templates():
        _templates().get_template(name)


@lru_cache(4096)
def url(*parts: str, **query: object) -> str:
    """A part that is all dots gets a space, or a browser would take it for a step up."""
    path = "/".join(quote(it if it.strip(".") else f"{it} ", safe="", errors="replace") for it in parts)
    given = urlencode({name: it for name, it in query.items() if it}, errors="replace")
    return f"/{path}{'?' * bool(given)}{given}"


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s".replace(".0 ", " ") if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min" + f" {rest} s" * bool(rest)
    return f"{minutes // 60:,} h" + f" {minutes % 60} min" * bool(minutes % 60)


def ago(time: datetime) -> str:
    minutes = int((datetime.now(UTC) - time).total_seconds() // 60)
    if minutes >= 48 * 60:
        return f"{time.astimezone():%Y-%m-%d}"
    return "just now" if minutes < 1 else f"{minutes} min ago" if minutes < 60 else f"{minutes // 60} h ago"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def spend(usage: Usage) -> str:
    return text.count(usage.tokens, "token") + ("" if usage.cost is None else f" · {dollars(usage.cost)}")


@cache
def _templates() -> Environment:
    made = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update(url=url, static=static_url())
    made.filters.update(
        ago=ago,
        clip=lambda it, limit: text.printable(text.clip(it, limit)),
        code=markup.code,
        counted=text.count,
        dollars=dollars,
        duration=duration,
        files=patches.files,
        inline=markup.inline,
        json=lambda it: json.dumps(it, indent=2, ensure_ascii=False),
        line=text.one_line,
        markdown=markup.markdown,
        number="{:,}".format,
        spelled=markup.spelled,
        spend=spend,
    )
    return made
