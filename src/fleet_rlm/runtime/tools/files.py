"""Reading, writing and editing files."""

import difflib
import errno

from fleet_rlm.domain.sandbox import MAX_OUTPUT
from fleet_rlm.domain.text import count, printable
from fleet_rlm.formats.documents import MAX_CONVERTED, UnreadableError, as_utf8, kind_of, read_document
from fleet_rlm.formats.saved_text import SavedText, UnwritableError, with_unix_line_ends
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError, as_tool_error

MAX_TEXT_FILE = 8 * 2**20
_MAX_LINE = 2000


@tool_fn
def read_file_slice(context: ToolContext, path: str, start_line: int = 1, num_lines: int = 300) -> str:
    """Read lines of a text file, or of a PDF's or DOCX's text, each after its number."""
    context.visit(path)
    return numbered_slice(_shown(context, path), path, start_line, num_lines)


def numbered_slice(text: bytes, path: str, start_line: int, num_lines: int) -> str:
    lines = text.removesuffix(b"\n").split(b"\n")
    start = max(start_line, 1)
    if start > len(lines):
        raise ToolError(f"{path} has only {count(len(lines), 'line')}.")
    shown: list[str] = []
    room = MAX_OUTPUT
    wanted = [line.decode(errors="replace") for line in lines[start - 1 : start - 1 + max(num_lines, 1)]]
    for line in _numbered(wanted, start):
        if (room := room - len(line) - 1) < 0:
            break
        shown.append(line)
    if (end := start + len(shown) - 1) < len(lines):
        shown.append(f"[lines {start}-{end} of {len(lines)}]")
    return "\n".join(shown)


@tool_fn
def write_file(context: ToolContext, path: str, content: str) -> str:
    """Create or overwrite a file, with its folders. An existing file keeps its line ends and encoding."""
    try:
        saved = _saved(context, path)
    except FileNotFoundError:
        saved = SavedText.of(b"", path)
    if _has_control_characters(saved.text) and not _has_control_characters(content):
        raise ToolError(
            f"{path} holds control characters, such as colour codes or form feeds, which reading it does not show. "
            "Nothing was changed. Use edit_file to keep them, or remove the file to write a new one."
        )
    with as_tool_error(UnwritableError):
        context.sandbox.write(path, saved.rewritten(content))
    return f"Wrote {count(len(content.splitlines()), 'line')} to {path}."


@tool_fn
def edit_file(context: ToolContext, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace text that occurs exactly once in a file. `old` must match to the character, without line numbers."""
    saved = _saved(context, path)
    if not old:
        raise ToolError("`old` is empty. To write a whole file, use write_file.")
    if old == new:
        raise ToolError("`old` is the same as `new`.")
    text, old = with_unix_line_ends(saved.text), with_unix_line_ends(old)
    if old == new.replace("\r\n", "\n"):
        raise ToolError("`old` and `new` differ only in line ends, which this tool keeps. Convert them with bash.")
    if old not in text:
        raise ToolError(f"`old` is not in {path}, and nothing was changed.{_near_miss(text, old)}")
    times, first = text.count(old), text.index(old)
    line = text.count("\n", 0, first) + 1
    if times > 1 and not replace_all:
        second = text.count("\n", 0, text.index(old, first + 1)) + 1
        raise ToolError(
            f"`old` occurs {times} times in {path}, first on lines {line} and {second}, and nothing was changed. "
            "Add lines around it, or pass replace_all."
        )
    with as_tool_error(UnwritableError):
        context.sandbox.write(path, saved.replaced(old, new))
    return f"Replaced {count(times, 'place')} in {path}, from line {line}."


def _shown(context: ToolContext, path: str) -> bytes:
    """Return a file's text. HTML stays as it is, since a worker may have to edit it."""
    limit = MAX_TEXT_FILE if kind_of(path, b"") in ("text", "html") else MAX_CONVERTED
    with as_tool_error(UnreadableError):
        data = context.sandbox.read(path, limit=limit)
        return read_document(data, path).text if kind_of(path, data) in ("pdf", "docx") else as_utf8(data, path)[0]


def _saved(context: ToolContext, path: str) -> SavedText:
    """Read a file that is about to be changed."""
    context.visit(path)
    try:
        data = context.sandbox.read(path, limit=MAX_TEXT_FILE)
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        limit = f"{path} is over {MAX_TEXT_FILE // 2**20} MB, and nothing was changed"
        raise ToolError(f"{limit}. Edit it with bash, or remove it to write a new one.") from None
    with as_tool_error(UnwritableError):
        return SavedText.of(data, path)


def _has_control_characters(text: str) -> bool:
    return printable(text) != with_unix_line_ends(text)


def _numbered(lines: list[str], start: int) -> list[str]:
    cut = (line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]} [... cut]" for line in lines)
    return [f"{number}\t{printable(line.rstrip(chr(13)))}" for number, line in enumerate(cut, start)]


def _near_miss(text: str, old: str) -> str:
    """Describe the lines that are most like `old`, and their first difference."""
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    bare = [line.strip()[:200] for line in lines[:50_000]]
    starts: set[int] = set()
    for offset in sorted(range(len(wanted)), key=lambda index: -len(wanted[index].strip()))[:3]:
        anchor = wanted[offset].strip()[:200]
        alike = set(difflib.get_close_matches(anchor, set(bare), n=3, cutoff=0.5))
        places = [number for number, line in enumerate(bare) if line in alike or (anchor and anchor in line)]
        starts.update(max(number - offset, 0) for number in places[:20])
    if not starts:
        return " Nothing in it comes close; read it again."
    target = " ".join(old.split())[:1000]

    def likeness(start: int) -> float:
        candidate = " ".join(" ".join(lines[start : start + len(wanted)]).split())[:1000]
        return difflib.SequenceMatcher(None, candidate, target).ratio()

    start = max(sorted(starts), key=likeness)
    near = lines[start : start + len(wanted)]
    closest = " The closest is:\n" + "\n".join(_numbered(near[:40], start + 1))
    for number, (has, sent) in enumerate(zip(near, wanted, strict=False), start + 1):
        if has != sent:
            return f"{closest}\nLine {number} is {has[:200]!r}, and you sent {sent[:200]!r}."
    return closest
