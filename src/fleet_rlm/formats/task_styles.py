"""Chooses which of a plan's headings or check boxes are its tasks."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fleet_rlm.formats import headings
from fleet_rlm.formats.headings import NUMBERED, PHASE, STEP, STORY, TASK, Heading, Warn, heading, unquoted
from fleet_rlm.formats.outline import Line, fenced

_BOX_NUMBER = re.compile(r"(?P<number>[A-Z]{0,2}-?\d{1,6}(?:\.\d{1,6}){0,4}[a-z]?)(?P<mark>[.:)]?) (?P<title>.+)")
_KIRO_REFERENCE = re.compile(r"[_*]Requirements?:")
_MAX_RUNS = 20


def find_tasks(lines: Sequence[Line], warn: Warn, *, by_section: bool) -> tuple[list[Heading], set[int]]:
    """Returns the tasks in the plainest style that the plan uses, and the numbers of the lines that are code."""
    named = [head for line in lines if (head := heading(line, TASK))]
    outline = _Outline(lines)
    for style in (
        [head for head in named if head.line.level],
        [head for head in named if not (head.line.level or head.line.bullet or head.line.text.startswith("    "))],
        [head for head in named if head.line.bullet and not head.line.text[0].isspace()],
    ):
        first = style[0].line if style else None
        if first and not first.level and outline.numbered and outline.numbered[-1].line.number < first.number:
            continue  # These are notes on a numbered list above them.
        tasks, code = unquoted(lines, style, warn)
        if tasks:
            _report_strays(named, tasks, code, warn)
            return tasks, code
    if tasks := outline.of_numbered_boxes():
        return tasks, outline.code
    for style in outline.heading_styles():
        tasks, code = unquoted(lines, style, warn)
        if tasks:
            warn(tasks[0].line, 'nothing is headed "Task 1: title", so headings like this one are the tasks.')
            return tasks, code
    if by_section and (tasks := outline.sections_with_boxes()):
        return tasks, outline.code
    if tasks := [Heading(box, "", box.label, True) for box in outline.top_boxes]:
        warn(tasks[0].line, 'nothing is headed "Task 1: title", so check boxes like this one are the tasks.')
    return tasks, outline.code


def _report_strays(named: list[Heading], tasks: list[Heading], code: set[int], warn: Warn) -> None:
    taken = {task.place for task in tasks}
    for head in named:
        is_known = any(head.place[:length] in taken for length in range(len(head.place) + 1))
        if head.marked and not (is_known or head.line.bullet or head.line.number in code):
            warn(head.line, "this is not read as a task. If it is one, head it like the others.")


class _Outline:
    """A plan's headings with their sections, and its check boxes."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines, self.code = lines, fenced(lines)
        self._prose = [line for line in lines if line.number not in self.code]
        self._headings = [line for line in self._prose if line.level]
        boxes = [line for line in self._prose if line.ticked is not None and line.label and not line.level]
        margin = min((box.indent for box in boxes), default=0)
        self.top_boxes = [box for box in boxes if box.indent < margin + 2]
        numbered = [head for box in boxes if (head := _numbered_box(box))]
        self.numbered = numbered if any(new.follows(old) for old, new in pairwise(numbered)) else []
        """Boxes such as `1.`, `2.1` and `T003`, with which Kiro, OpenSpec and spec-kit list their tasks."""
        self._box_lines = [head.line.number for head in self.numbered]
        self._ends: dict[int, int] = {}
        enclosing: list[Line] = []
        for line in self._headings:
            while enclosing and enclosing[-1].level >= line.level:
                self._ends[enclosing.pop().number] = line.number
            enclosing.append(line)

    def heading_styles(self) -> list[list[Heading]]:
        """Returns the headings of each style, the likeliest to be the tasks first."""
        stories, steps, phases, numbers = (
            [head for line in self._lines if line.level and (head := heading(line, pattern))]
            for pattern in (STORY, STEP, PHASE, NUMBERED)
        )
        runs = sorted(self._runs(), key=self._size, reverse=True)[:_MAX_RUNS]
        if phases and (inner := next((run for run in runs if self._divides(run, phases)), None)):
            return [stories, steps, inner, phases]
        if runs and 2 * self._size(runs[0]) < self._size(numbers):  # It is a detail, such as options or risks.
            return [stories, steps, phases, numbers, *runs]
        return [stories, steps, phases, *runs, numbers]

    def of_numbered_boxes(self) -> list[Heading]:
        """Returns the tasks of a list of numbered boxes: those that have subtasks, or the sections that hold them."""
        if not self.numbered:
            return []
        parents, sections = self._parent_boxes(), self._sections()
        numbers = {head.number for head in parents}
        has_subtasks = any("." in head.number and head.number.split(".")[0] in numbers for head in self.numbered)
        is_kiro = has_subtasks or any(_KIRO_REFERENCE.match(line.label) for line in self._prose)
        return parents if parents and (is_kiro or not sections) else sections or self.sections_with_boxes()

    def sections_with_boxes(self) -> list[Heading]:
        """Returns the headings of the highest level that divides all the boxes into several sections."""
        numbers = [box.number for box in self.top_boxes]
        for level in range(1, 7):
            found = [line for line in self._headings if line.level == level and self._count(numbers, line)]
            if len(found) > 1 and sum(self._count(numbers, line) for line in found) == len(numbers):
                return [Heading(line, "", line.label, True) for line in found]
        return []

    def _parent_boxes(self) -> list[Heading]:
        """Returns boxes such as `2.`, and others beside them. A `2.1` after it is its subtask, indented or not."""
        by_line = {head.line.number: head for head in self.numbered}
        top, found, parent = {box.number for box in self.top_boxes}, list[Heading](), None
        for line in self._prose:
            head = by_line.get(line.number)
            if line.level:
                parent = None
            elif line.number in top and head and not (parent and head.number.startswith(f"{parent}.")):
                found.append(head)
                parent = head.number
            elif line.number in top and not head and parent:
                found.append(Heading(line, "", line.label, True))
        return found if any(head.number.isdecimal() for head in found) else []

    def _sections(self) -> list[Heading]:
        """Returns the headings of the style that holds the most boxes, and any others like them that hold some."""
        styles = [[head for head in style if head.line.number not in self.code] for style in self.heading_styles()]
        best = max(styles, key=lambda style: sum(self._boxes_in(head.line) for head in _outermost(style, self._ends)))
        if not (holders := [head.line for head in best if self._boxes_in(head.line)]):
            return []
        level = min(line.level for line in holders)
        known = {head.line.number: head for head in best}
        first = {head.number: head for head in reversed(best) if head.line.level == level}
        taken = {known[line.number].number for line in holders}
        found = []
        for line in (line for line in self._headings if line.level == level):
            head = known.get(line.number)
            if self._boxes_in(line) or (head and head.number not in taken and first[head.number] is head):
                found.append(head or Heading(line, "", line.label, True))
        return found

    def _runs(self) -> Iterator[list[Heading]]:
        """Yields each run of headings that share a level and a word, and whose numbers count up."""
        groups = defaultdict(list)
        for line in self._headings:
            if (found := headings.counted(line)) and not any(heading(line, known) for known in (PHASE, NUMBERED)):
                groups[line.level, found[0]].append(found[1])
        yield from (run for run in groups.values() if any(new.follows(old) for old, new in pairwise(run)))

    def _divides(self, run: list[Heading], phases: list[Heading]) -> bool:
        """Says whether each phase has some of these headings under it."""
        numbers = [head.line.number for head in run]
        return all(self._count(numbers, phase.line) for phase in phases if phase.line.number not in self.code)

    def _boxes_in(self, line: Line) -> int:
        return self._count(self._box_lines, line)

    def _count(self, numbers: list[int], section: Line) -> int:
        return bisect_left(numbers, self._end(section)) - bisect_left(numbers, section.number)

    def _size(self, style: list[Heading]) -> int:
        heads = _outermost([head for head in style if head.line.number not in self.code], self._ends)
        return sum(self._end(head.line) - head.line.number for head in heads)

    def _end(self, section: Line) -> int:
        return self._ends.get(section.number, len(self._lines) + 1)


def _outermost(style: list[Heading], ends: dict[int, int]) -> Iterator[Heading]:
    end: int | None = 0
    for head in style:
        if end is not None and head.line.number >= end:
            end = ends.get(head.line.number)
            yield head


def _numbered_box(box: Line) -> Heading | None:
    """Reads a box's number. A bare one needs a mark after it, which "3 retries at most" lacks."""
    match = _BOX_NUMBER.fullmatch(box.label)
    if not match or (match["number"].isdecimal() and not match["mark"]):
        return None
    return Heading(box, match["number"], match["title"], True)
