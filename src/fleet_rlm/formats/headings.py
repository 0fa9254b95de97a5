"""Finds which lines of a plan start a task, and which only quote one."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleet_rlm.formats.outline import Fence, Line

Warn = Callable[[Line, str], None]
_LOOK_AHEAD = 100
_NUMBER = r"(?-i:[A-Z]{0,3}[-.]?\d{1,6}(?:[.-]\d{1,6}){0,4}[a-zA-Z]?|[A-Z]\b)"
_MARK = r"[:\uff1a.)\u3001\u2013\u2014-]"


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<lead>[^\w\"'`|>]{{0,6}})(?:{words}) ?#?(?P<number>{_NUMBER})?(?![A-Za-z0-9'])"
        rf"(?P<aside> ?[(\[][^)\]]{{0,60}}[)\]])? ?(?P<mark>{_MARK}*+) ?(?P<title>.*)",
        re.IGNORECASE,
    )


TASK = _pattern("task|任务|任務|タスク|작업|tarea|tâche|tarefa|aufgabe|задача")
STEP = _pattern("step|步骤|步驟|ステップ|paso|étape|passo|schritt|шаг")
PHASE = _pattern("phase|chunk|milestone|stage|part|wave|sprint|batch|阶段|階段|フェーズ|fase|этап|фаза")
STORY = _pattern("feature|story|user story")
NUMBERED = _pattern(r"(?=T?\d)")
_COUNTED = re.compile(
    r"[^\w\"'`|>]{0,6}(?P<word>(?:[^\W\d]{1,20}(?: [^\W\d]{1,20})?)??)[ -]?#?"
    r"(?P<number>\d{1,6}(?:\.\d{1,6}){0,4}[a-z]?|(?<![^\W\d])[A-Z](?= ?[:.)\u2013\u2014-] ))(?![A-Za-z0-9'])"
    rf" ?(?P<mark>{_MARK}*+) ?(?P<title>.*)"
)


@dataclass(frozen=True)
class Heading:
    line: Line
    number: str
    title: str
    marked: bool
    """A colon or the like follows the number, as it does not in "Task 2 depends on this"."""

    @property
    def place(self) -> tuple[int, ...]:
        parts = re.findall(r"\d+|\D", re.sub(r"[.-](?=\d)", " ", self.number))
        return tuple(int(part) if part.isdecimal() else ord(part) for part in parts if part != " ")

    def follows(self, other: "Heading | None") -> bool:
        """Says whether this number comes next, as 2 follows 1, 2.1 follows 1.4, and 1 starts a phase."""
        old, new = other.place if other else (), self.place
        at = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
        if at is None:
            return all(part in (0, 1, ord("a"), ord("A")) for part in new[len(old) :]) and len(new) > len(old)
        return new[at] == old[at] + 1 and all(part <= 1 for part in new[at + 1 :])


def heading(line: Line, pattern: re.Pattern[str]) -> Heading | None:
    match = pattern.fullmatch(unicodedata.normalize("NFC", line.label))
    if not match or not (match["number"] or (line.level and match["mark"] in (":", "\uff1a") and match["title"])):
        return None
    marked = bool(match["mark"]) or not match["title"]
    if not marked and not (line.level and re.search(r"\d", match["number"])):
        return None
    title = f"{match['title']}{match['aside'] or ''}".strip()
    return Heading(line, (match["number"] or "").strip("-."), title, marked)


def counted(line: Line) -> tuple[str, Heading] | None:
    """Reads a heading that counts anything, such as "Session 2: title" or "US-002". Returns what it counts too."""
    match = _COUNTED.fullmatch(unicodedata.normalize("NFC", line.label))
    if not match or not (match["word"] or match["mark"]):
        return None
    return match["word"].lower(), Heading(line, match["number"], match["title"], bool(match["mark"]))


def unquoted(lines: Sequence[Line], candidates: list[Heading], warn: Warn) -> tuple[list[Heading], set[int]]:
    """Returns the candidates that start a task, and the numbers of the lines that are code."""
    if not candidates:
        return [], set()
    by_line = {head.line.number: head for head in candidates}
    marks = [line for line in lines if line.fence]
    tasks: list[Heading] = []
    code: set[int] = set()
    fence, opener = None, lines[0]
    for line in lines:
        found, last = by_line.get(line.number), tasks[-1] if tasks else None
        if found and fence and (last is None or last.line.level == line.level):
            end = _end(fence, line, marks)
            at = bisect_right(candidates, end or line.number, key=lambda head: head.line.number)
            if _is_next(found, last, candidates[at] if at < len(candidates) else None, closed=end is not None):
                warn(opener, f"this fence is not closed before the task on line {line.number}, so it ends there.")
                inside = lines[opener.number : line.number - 1]
                code -= {inner.number for inner in inside if inner.level and heading(inner, PHASE)}
                fence = None
            elif end is None or (found.follows(last) and last and at == len(candidates)):
                warn(line, f"this is read as code. If it is a task, close the fence of line {opener.number}.")
        if fence or line.fence:
            code.add(line.number)
            fence, opener = (fence.after(line.fence), opener) if fence else (line.fence, line)
        elif found and not _belongs_to(found, last):
            tasks.append(found)
    return tasks, code


def _end(fence: Fence, line: Line, marks: list[Line]) -> int | None:
    """Returns the line on which the fence closes, or None if it does not or another one opens first."""
    start = bisect_right(marks, line.number, key=lambda mark: mark.number)
    for mark in marks[start : start + _LOOK_AHEAD]:
        after = fence.after(mark.fence)
        if after is None:
            return mark.number
        if after == fence and mark.fence and mark.fence.mark == fence.mark:
            return None
        fence = after
    return None


def _is_next(found: Heading, last: Heading | None, later: Heading | None, *, closed: bool) -> bool:
    """Says whether a heading inside a fence is a task, which it is only if the numbering needs it."""
    if not found.follows(last) or (later and later.number == found.number):
        return False
    return not closed or bool(later and later.place > found.place and not later.follows(last))


def _belongs_to(found: Heading, task: Heading | None) -> bool:
    """Says whether a heading is part of the task, such as "#### Task 2.1" or "### Task 2 notes" under "### Task 2"."""
    if task is None or not task.number:
        return False
    deeper = found.line.level > task.line.level
    if found.number == task.number:
        return deeper or not found.marked
    return deeper and found.place[: len(task.place)] == task.place
