"""Makes text from models, commands and files safe to store, send and print."""

import re
from typing import Any

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SURROGATES = re.compile(r"[\ud800-\udfff]")


def printable(text: str) -> str:
    """Without colours, cursor movements or anything else that a terminal would act on."""
    lines = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", lines)


def encodable(value: Any) -> Any:
    """A JSON value without lone surrogates, which neither a provider nor a database takes."""
    match value:
        case str():
            return _SURROGATES.sub("\ufffd", value)
        case list():
            return [encodable(item) for item in value]
        case dict():
            return {encodable(key): encodable(item) for key, item in value.items()}
    return value


def clip(text: str, limit: int) -> str:
    """The start and the end of a long text; errors tend to be at the end, so it gets more."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[... {len(text) - limit:,} characters left out ...]\n{text[len(text) - (limit - head) :]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(printable(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
