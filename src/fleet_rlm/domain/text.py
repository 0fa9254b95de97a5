"""Turns bytes into text, and makes text from models, commands and files safe to store, send and print."""

import codecs
import math
import re
from typing import Any, NamedTuple, overload

from fleet_rlm.domain.declared_encoding import SEARCHED, declared_encoding

WESTERN = "cp1252"
_UNICODE = ("utf_8", "utf_16", "utf_32")
_CODE_PAGES = (WESTERN, "cp1250", "cp1251", "cp1253", "cp1256", "cp932", "cp949", "cp950", "gb18030", "latin_1")
"""Those that Windows saves in, and Latin-1, in which any bytes are valid."""
_MAX_CHAOS = 0.1
"""Below this score, charset-normalizer finds nothing odd in a reading."""
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SURROGATES = re.compile(r"[\ud800-\udfff]")
MAX_MARKDOWN = 60_000
"""GitHub refuses a comment of 65,536 characters."""


class Decoded(NamedTuple):
    text: str
    encoding: str

    def warning(self, name: str) -> str:
        """Says that the file's encoding was guessed. Empty for Unicode."""
        if self.encoding in _UNICODE:
            return ""
        return f"{name} is not UTF-8, and was read as {self.encoding}. If its letters look wrong, save it as UTF-8."


def decode(data: bytes) -> Decoded:
    """Reads any bytes as text with Unix line ends. UTF-16 and UTF-32 need their byte order mark.

    Of the library's readings we take UTF-8 whenever it is valid, then what the file declares, then cp1252 if it looks
    clean, then the library's favourite. On a short file the scores tie, and its favourite for "café" is Cyrillic.
    """
    from charset_normalizer import from_bytes  # Commands that read no file start faster without it.

    # The library must keep every valid reading. With a threshold, a `charset=` in the text, or "ascii" among the
    # candidates, it drops some or stops before it has tried them.
    data = data.removeprefix(codecs.BOM_UTF8)  # It would stay in the text if a stray byte ruled out UTF-8.
    readings = from_bytes(data, cp_isolation=[*_UNICODE, *_CODE_PAGES], threshold=math.inf, preemptive_behaviour=False)
    by_encoding = {name: reading for reading in readings for name in reading.could_be_from_charset}
    if by_encoding.keys().isdisjoint(_UNICODE) and (declared := _as_declared(data)):
        return declared
    western = by_encoding.get(WESTERN)
    is_western = western and (western.chaos < _MAX_CHAOS or western is readings.best())
    preferred = (*_UNICODE, WESTERN) if is_western else _UNICODE
    encoding = next(name for name in (*preferred, *by_encoding) if name in by_encoding)
    return Decoded(str(by_encoding[encoding]).replace("\r\n", "\n").replace("\r", "\n"), encoding)


def _as_declared(data: bytes) -> Decoded | None:
    """Reads a file as it declares, unless that gives signs of another encoding, as cp1252 declared as Latin-1 does."""
    if not (encoding := declared_encoding(data[:SEARCHED].decode("latin_1"))):
        return None
    text = data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return None if re.search(r"[\x80-\x9f\ufffd]", text) else Decoded(text, encoding)


def is_binary(data: bytes) -> bool:
    """Says, as git does, whether a file has a zero byte near its start. UTF-16 and UTF-32 with their mark are text."""
    return b"\0" in data[:8000] and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))


def printable(text: str) -> str:
    """Removes colours, cursor movements and anything else that a terminal would act on."""
    lines = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", lines)


@overload
def encodable(value: str) -> str: ...
@overload
def encodable(value: object) -> Any: ...
def encodable(value: object) -> Any:
    """Replaces the lone surrogates in a JSON value, which neither a provider nor a database takes."""
    match value:
        case str():
            return _SURROGATES.sub("\ufffd", value)
        case list():
            return [encodable(item) for item in value]
        case dict():
            return {encodable(key): encodable(item) for key, item in value.items()}
    return value


def clip(text: str, limit: int) -> str:
    """Keeps the start and the end of a long text. Errors tend to be at the end, so that gets more."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[... {len(text) - limit:,} characters left out ...]\n{text[len(text) - (limit - head) :]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(printable(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flag(setting: str) -> str:
    """Names the command line's flag for a setting or a limit."""
    return f"--{setting.replace('_', '-')}"


def without_credentials(url: str) -> str:
    """Removes the user and the password from an HTTP URL, so that it can be shown or compared."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def span(text: str, limit: int = 1000) -> str:
    """Puts text inside Markdown's code marks, where no link, mention or HTML takes effect."""
    line = one_line(text, limit)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}"


def folded(title: str, text: str, limit: int = 3000) -> str:
    """Puts text in a Markdown block that opens on a click. `title` is not escaped, so it must be ours."""
    body = clip(printable(text), limit)
    fence = _ticks(body, 3)
    return f"<details><summary>{title}</summary>\n\n{fence}text\n{body}\n{fence}\n\n</details>"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
