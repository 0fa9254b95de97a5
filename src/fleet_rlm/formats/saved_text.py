"""Changes a text file, and keeps what reading it hides: its line ends, its byte order mark and its encoding."""

import codecs
import difflib
import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

from fleet_rlm.domain.declared_encoding import declared_encoding
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import WESTERN, decode, is_binary
from fleet_rlm.formats.documents import is_utf8, kind_of

_UTF8 = "utf-8"
_MARKS = {  # The mark of UTF-32 starts with that of UTF-16, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LINE_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"([^\r\n]*+)(\r\n|\r|\n|\Z)")
_WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]++")
_CONVERT = "Nothing was changed. Write other characters as escapes, or convert the whole file with iconv."


class UnwritableError(FleetError):
    """A change that cannot be saved in the file's own form."""


def with_unix_line_ends(text: str) -> str:
    return _LINE_END.sub("\n", text)


@dataclass(frozen=True)
class SavedText:
    name: str
    data: bytes
    mark: bytes
    """The byte order mark, if there is one."""
    encoding: str
    text: str
    """The text without the mark, and with its own line ends."""

    @classmethod
    def of(cls, data: bytes, name: str) -> Self:
        """Reads a file in the encoding that a reader is shown. Raises `UnwritableError` if saving it would harm it."""
        if is_binary(data) or kind_of("", data) == "pdf":
            raise UnwritableError(
                f"{name} is binary, or UTF-16 without a byte order mark, and nothing was changed. "
                "Use bash, with xxd or iconv. To replace it with a UTF-8 file, remove it first."
            )
        mark = next((mark for mark in (*_MARKS, codecs.BOM_UTF8) if data.startswith(mark)), b"")
        encoding = _MARKS.get(mark) or (_UTF8 if is_utf8(data) else decode(data).encoding)
        text = data[len(mark) :].decode(encoding, errors="replace")
        if mark + text.encode(encoding, errors="replace") != data:
            raise UnwritableError(
                f"{name} reads as {encoding}, but holds bytes that saving it so would alter, and nothing was changed. "
                "Use bash, with `LC_ALL=C sed` or iconv."
            )
        return cls(name, data, mark, encoding, text)

    def rewritten(self, content: str) -> bytes:
        """Returns the file with new content. A file that is empty, or new, takes the content's own line ends."""
        content = content.removeprefix("\ufeff") if self.data else content
        return self._encoded(_with_line_ends_of(self.text, content, _usual_line_end(self.text)))

    def replaced(self, old: str, new: str) -> bytes:
        """Returns the file with `new` for each `old`, in which any line end matches any other."""
        pattern = r"(?>\r\n|\r|\n)".join(map(re.escape, _LINE_END.split(old)))
        usual = _usual_line_end(self.text)
        return self._encoded(
            re.sub(
                pattern, lambda found: _with_line_ends_of(found[0], new, _usual_line_end(found[0]) or usual), self.text
            )
        )

    def _encoded(self, text: str) -> bytes:
        declared = declared_encoding(text)
        # ASCII is the same in every encoding that can be declared, so there only the declaration counts.
        encoding = (declared or _UTF8) if self.data.isascii() else self.encoding
        if self._is_encoding_doubtful() and (word := _new_foreign_word(self.text, text)):
            raise UnwritableError(
                f"{self.name} is not UTF-8, and {encoding} is only a guess, so adding {word[:40]!r} could leave two "
                f"encodings in it. ASCII is safe. {_CONVERT}"
            )
        try:
            data = self.mark + text.encode(encoding)
        except UnicodeEncodeError as error:
            missing = text[error.start]
            raise UnwritableError(f"{self.name} is saved as {encoding}, which has no {missing!r}. {_CONVERT}") from None
        is_redeclared = declared != declared_encoding(self.text) and not self.mark
        if is_redeclared and data.decode(declared or _UTF8, errors="replace") != text:
            raise UnwritableError(
                f"{self.name} is saved as {encoding}, and with this declaration it would be read as "
                f"{declared or _UTF8}. Nothing was changed. Keep the declaration, or convert the file with iconv first."
            )
        return data

    def _is_encoding_doubtful(self) -> bool:
        if self.encoding == _UTF8 or self.mark in _MARKS:
            return False
        if declared := declared_encoding(self.text):
            return self.data.decode(declared, errors="replace") != self.text
        is_partly_utf8 = not self.data.decode(errors="ignore").isascii()
        return self.encoding != WESTERN or is_partly_utf8


def _new_foreign_word(before: str, after: str) -> str | None:
    """Returns a word beyond ASCII that the file did not have. Its own words get their own bytes back, on any guess."""
    added = set(_WORD.findall(after)) - set(_WORD.findall(before))
    return next((word for word in sorted(added) if not word.isascii() and word not in before), None)


def _usual_line_end(text: str) -> str:
    counts = Counter(_LINE_END.findall(text))
    return max(counts, key=counts.__getitem__, default="")


def _with_line_ends_of(before: str, after: str, usual: str) -> str:
    """Ends each line of `after` as the line of `before` that it keeps or replaces, and each new line with `usual`."""
    if not usual:
        return after
    old, new = _LINE.findall(before), _LINE.findall(after)
    ends: dict[int, str] = {}
    if any(end not in (usual, "") for _, end in old):
        matcher = difflib.SequenceMatcher(None, [line for line, _ in old], [line for line, _ in new])
        for _, old_start, old_stop, start, stop in matcher.get_opcodes():
            ends.update(zip(range(start, stop), (end for _, end in old[old_start:old_stop]), strict=False))
    return "".join(
        line + ((ends.get(number) or usual) if end.endswith("\n") else end) for number, (line, end) in enumerate(new)
    )
