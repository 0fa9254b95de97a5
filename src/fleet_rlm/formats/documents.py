"""Reads PDF, DOCX, HTML and text files as UTF-8 lines, each with its place in the original."""

import codecs
import json
import re
import subprocess
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import decode, is_binary

MAX_TEXT, MAX_CONVERTED = 256 * 2**20, 100 * 2**20
"""The size in bytes of the largest text file, and of the largest PDF, DOCX or HTML file."""
SECONDS = 300
_CHUNK = 2**20
Unit = Literal["line", "page", "paragraph"]
_KINDS = {".pdf": "pdf", ".docx": "docx", ".html": "html", ".htm": "html", ".xhtml": "html"}
_UNITS: dict[str, Unit] = {"pdf": "page", "docx": "paragraph", "html": "line"}

_GAP = rb"(?:\s|\xc2[\x85\xa0]|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f|\xe3\x80\x80|\[page \d+\])+"
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff\uac00-\ud7af\uf900-\uffef\U00020000-\U0003ffff]")
"""Scripts that do not set their words, or their particles, apart."""
_OTHER_DOCUMENTS = (".doc", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods", ".odp", ".epub", ".pages", ".msg")


class UnreadableError(FleetError):
    """A document that cannot be turned into text."""


class BinaryError(UnreadableError):
    """A file that is no document at all."""


@dataclass(frozen=True)
class Document:
    text: bytes
    unit: Unit = "line"
    places: tuple[int, ...] = ()
    """The page, paragraph or line of the original for each line of the text. Empty where they are the same."""
    warning: str = ""

    def find(self, quotation: str, near: int | None = None) -> int | None:
        """Finds a quotation, however it is spaced. Returns its first place, or that closest to the line `near`."""
        if not (words := quotation.split()):
            return None
        lines, position = [1], 0
        for start in _starts(words, self.text):
            lines.append(lines[-1] + self.text.count(b"\n", position, position := start))
            if lines[-1] >= (near or 0):
                break
        line = min(lines[1:], key=lambda number: abs(number - (near or 0)), default=None)
        return self.places[line - 1] if line and self.places else line


def _starts(words: list[str], text: bytes) -> Iterator[int]:
    """Yields where the words occur. Only whole words and numbers count: "5 days" is not in "45 days"."""

    def spellings(word: str) -> bytes:
        forms = dict.fromkeys([word, *(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))])
        return b"(?:%s)" % b"|".join(re.escape(form.encode(errors="replace")) for form in forms)

    def joined_at(position: int) -> bool:
        before = text[max(0, position - 8) : position].decode(errors="ignore")[-2:].rjust(2)
        after = text[position : position + 8].decode(errors="ignore")[:2].ljust(2)
        in_word = re.fullmatch(r"\w\w", before[1] + after[0]) and not _UNSPACED.search(before[1] + after[0])
        return bool(in_word or re.fullmatch(r"\d[.,]\d.|.\d[.,]\d", before + after, re.DOTALL))

    pattern, position = re.compile(_GAP.join(map(spellings, words))), 0
    while match := pattern.search(text, position):
        if not (joined_at(match.start()) or joined_at(match.end())):
            yield match.start()
        position = match.start() + 1


def kind_of(name: str, start: bytes) -> str:
    return "pdf" if start.startswith(b"%PDF-") else _KINDS.get(PurePath(name).suffix.lower(), "text")


def check_size(name: str, kind: str, size: int) -> None:
    if size > (limit := MAX_TEXT if kind == "text" else MAX_CONVERTED):
        raise UnreadableError(f"{name} is larger than the limit of {limit // 2**20} MB for its kind. Split it.")


def read_document(data: bytes, name: str) -> Document:
    kind = kind_of(name, data[:8])
    check_size(name, kind, len(data))
    if kind == "text":
        text, warning = as_utf8(data, name)
        return Document(text, warning=warning)
    # In a process of its own, which a hostile or broken file can crash, hang or fill without harm.
    command = [sys.executable, "-I", str(PurePath(__file__).with_name("extraction.py")), kind]
    try:
        given, guessed = as_utf8(data, name) if kind == "html" else (data, "")
        done = subprocess.run(command, input=given, capture_output=True, timeout=SECONDS, env={})
        result = json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        raise UnreadableError(f"{name} could not be read in {SECONDS} s. Split it, or convert it to text.") from None
    except ValueError:
        raise UnreadableError(f"{name} is corrupt, or unpacks to too much. Convert it to text.") from None
    if "error" in result:
        raise UnreadableError(f"{name} {result['error']}")
    text = "".join(f"{line}\n" for _, line in result["lines"]).encode(errors="replace")
    warning = f"{name} {result['warning']}" if result["warning"] else guessed
    return Document(text, _UNITS[kind], tuple(place for place, _ in result["lines"]), warning)


def check_text(start: bytes, name: str) -> None:
    """Refuses a binary file, given at least its first 8,000 bytes."""
    if is_binary(start):
        error = UnreadableError if name.lower().endswith(_OTHER_DOCUMENTS) else BinaryError
        raise error(f"{name} is binary and no PDF or DOCX, or UTF-16 without a byte order mark. Convert it to text.")


def as_utf8(data: bytes, name: str) -> tuple[bytes, str]:
    """Returns a text file as UTF-8 with Unix line ends, and a warning if its encoding had to be guessed."""
    check_text(data, name)
    if is_utf8(data):  # Decoding it whole would take several times its size in memory.
        return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n"), ""
    decoded = decode(data)
    return decoded.text.encode(), decoded.warning(name)


def is_utf8(data: bytes) -> bool:
    chunks = (data[start : start + _CHUNK] for start in range(0, len(data), _CHUNK))
    try:
        for _ in codecs.iterdecode(chunks, "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True
