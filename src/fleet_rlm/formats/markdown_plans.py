"""Reads a plan in Markdown or plain text: each task is a feature."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import MAX_FEATURES, Feature
from fleet_rlm.formats.headings import NUMBERED, PHASE, STEP, TASK, Heading, Warn, counted, heading
from fleet_rlm.formats.outline import Line, fenced, joined, read_lines
from fleet_rlm.formats.task_progress import Task, joined_with_their_code, notes, status_of, take_progress_list
from fleet_rlm.formats.task_styles import find_tasks

_AFTER_KEY = r"(?: ?\([^)]{0,60}\))? ?[:\uff1a] ?"
_RUN = re.compile(rf"(?:re-?run|run|command|运行|執行|执行|実行){_AFTER_KEY}", re.IGNORECASE)
_EXPECTED = re.compile(rf"(?:expect(?:ed)?(?: \w+)?|(?:预期|預期|期望|期待)\w{{0,2}}){_AFTER_KEY}", re.IGNORECASE)
_INLINE = re.compile(r" (?=Expected:)")


def parse_plan(text: str, name: str, *, by_section: bool = False) -> tuple[tuple[Feature, ...], str, tuple[str, ...]]:
    """Returns the features, the text outside them, and warnings.

    `by_section` says that even unnumbered check boxes are small steps, and that each section of them is one feature.
    """
    warnings: dict[str, None] = {}

    def warn(line: Line, message: str) -> None:
        warnings[f"{name}, line {line.number}: {message}"] = None

    lines = read_lines(text, name)
    heads, code = find_tasks(lines := _without_commented_tasks(lines, warn), warn, by_section=by_section)
    if not heads:
        raise FleetError(f'{name} has no tasks. Head each one like "## Task 1: title", or use --task.')
    if len(heads) > MAX_FEATURES:
        raise FleetError(f"{name} has {len(heads):,} tasks and the limit is {MAX_FEATURES:,}. Split it.")
    tasks, brief = _divide(lines, _without_contents(heads, lines), code, warn)
    take_progress_list(tasks, lines, code)
    is_numbered = any(task.head.number for task in tasks)
    tasks, features = joined_with_their_code(tasks, code, warn), []
    uses: Counter[str] = Counter()
    seen: set[tuple[str | None, str]] = set()
    for position, task in enumerate(tasks, 1):
        head = task.head
        words = "-".join(re.findall(r"\w+", head.title[:100])[:3]) if is_numbered else ""
        id_ = f"task-{(head.number or words).lower() or position}"
        uses[id_] += 1
        if (task.milestone, id_) in seen:
            warn(head.line, f"an earlier task is {id_} too. Both are kept; give each its own number.")
        seen.add((task.milestone, id_))
        status = status_of(task, code, warn)
        parts = head.title, joined(task.lines), "" if status else notes(task, code)
        features.append(
            Feature(
                id=id_ if uses[id_] == 1 else f"{id_}_{uses[id_]}",
                description="\n\n".join(filter(None, parts)) or head.line.label,
                verification_steps=tuple(_checks(task.lines, code)),
                milestone=task.milestone,
                status=status,
            )
        )
    return tuple(features), brief, tuple(warnings)


def _without_commented_tasks(lines: list[Line], warn: Warn) -> list[Line]:
    kept, code, start = list(lines), fenced(lines), None
    for at, line in enumerate(lines):
        if start is None and line.number not in code and line.text.lstrip().startswith("<!--"):
            start = at
        if start is not None and "-->" in line.text:
            inside = lines[start : at + 1]
            if task := next((inner for inner in inside if heading(inner, TASK)), None):
                warn(task, "this task is inside a comment, so it is skipped. Remove <!-- and --> to run it.")
                kept[start : at + 1] = [Line(inner.number, "", "") for inner in inside]
            start = None
    return kept


def _without_contents(heads: list[Heading], lines: Sequence[Line]) -> list[Heading]:
    """Drops the headings of a table of contents, which names the tasks with nothing under them."""
    last = {(head.number, head.title): head for head in heads}
    for at, head in enumerate(heads[:-1]):
        if last[head.number, head.title] is head:
            return heads[at:]
        if joined(lines[head.line.number : heads[at + 1].line.number - 1]):
            ends_list = at and (heads[at + 1].number, heads[at + 1].title) == (heads[0].number, heads[0].title)
            return heads[at + 1 :] if ends_list else heads
    return heads


def _divide(lines: Sequence[Line], heads: list[Heading], code: set[int], warn: Warn) -> tuple[list[Task], str]:
    starts = {head.line.number: head for head in heads}
    stages = _stages(lines, starts, code)
    tasks: list[Task] = []
    outside: list[list[Line]] = [[]]
    inner: set[str] = set()
    into, phase = outside[0], None
    for line in lines:
        level = (tasks[-1].head if tasks else heads[0]).line.level
        if head := starts.get(line.number):
            tasks.append(Task(head, phase.label if phase else None))
            into = tasks[-1].lines
            continue
        if line.number in code:
            pass
        elif line.number in stages or _is_phase(line, level):
            phase, into = line, []
            outside.append(into)
        elif line.level:
            after_all = line.number > heads[-1].line.number and line.label not in inner and not heading(line, STEP)
            closes_phase = phase is not None and line.level <= (phase.level or level - 1) and line.level != level
            ends_item = heads[0].line.bullet and not line.indent
            if closes_phase or ends_item or line.level < level or (after_all and (line.level == level or not level)):
                if tasks and re.search(r"\btask\b(?: ?:|$)", line.label, re.IGNORECASE):
                    warn(line, "this is not read as a task. If it is one, head it like the others.")
                phase, into = None if closes_phase else phase, []
                outside.append(into)
            elif tasks:
                inner.add(line.label)
        into.append(line)
    parts = [joined(part) for part in outside if not part or part[0].number == 1 or joined(part[1:])]
    return tasks, "\n\n".join(filter(None, parts))


def _stages(lines: Sequence[Line], starts: dict[int, Heading], code: set[int]) -> set[int]:
    """Finds the lines that head a group of tasks, whatever word they use, and so belong to no task before them."""
    found, following, is_adjacent = set(), None, False
    for line in reversed(lines):
        if head := starts.get(line.number):
            following, is_adjacent = head, True
        elif following and line.number not in code and _leads(line, following, is_adjacent=is_adjacent):
            found.add(line.number)
            following = None
        elif line.level and line.number not in code:
            following = None
        elif joined([line]):
            is_adjacent = False
    first = min(starts)
    return found if any(number > first for number in found) else set()


def _is_bold(line: Line) -> bool:
    return bool(re.fullmatch(r"\*\*[^*]++\*\*:?\s*+", line.text))


def _leads(line: Line, task: Heading, *, is_adjacent: bool) -> bool:
    """Says whether the last heading or bold line before a task heads its group."""
    if not (line.level or _is_bold(line)) or heading(line, STEP) or heading(line, TASK):
        return False
    if task.line.bullet:
        return bool(line.level) or is_adjacent
    is_numbered = bool(counted(line) or heading(line, NUMBERED))
    if line.level and line.level < task.line.level:
        return is_numbered
    is_as_high = line.level in (0, task.line.level) and is_numbered
    return is_adjacent and bool(is_as_high or heading(line, PHASE) or (line.level and not task.line.level))


def _is_phase(line: Line, task_level: int) -> bool:
    if line.bullet or (task_level and not 0 < line.level <= task_level):
        return False
    return heading(line, PHASE) is not None


def _checks(lines: Sequence[Line], code: set[int]) -> Iterator[str]:
    """Yields each command with what is expected of it. Its step goes first, since some are meant to fail midway."""
    step, commands, named = "", [""], False
    parts = list(_parts(lines, code))
    for at, (is_code, text) in enumerate(parts):
        if is_code:
            commands[-1] = commands[-1] if named and commands[-1] else text
        elif (match := STEP.fullmatch(text)) and match["number"]:
            step, commands, named = text, [""], False
        elif run := _RUN.match(text):
            commands, named = [*(commands if named else ()), text[run.end() :]], True
        elif expected := _EXPECTED.match(text):
            result = text[expected.end() :] or "".join(following for _, following in parts[at + 1 : at + 2])
            bare = (command[1:-1] if re.fullmatch(r"`[^`]+`", command) else command for command in commands if command)
            yield "\n".join(filter(None, (step, *(f"Run: {command}" for command in bare), f"Expected: {result}")))
            commands, named = [""], False


def _parts(lines: Sequence[Line], code: set[int]) -> Iterator[tuple[bool, str]]:
    """Yields lines of prose and whole blocks of code, each with whether it is code."""
    block: list[str] = []
    for line in lines:
        if line.number in code and not line.fence:
            block.append(line.text)
            continue
        if block:
            yield True, textwrap.dedent("\n".join(block)).strip()
            block = []
        text = line.label
        yield from ((False, part) for part in (_INLINE.split(text, 1) if _RUN.match(text) else [text]) if part)
