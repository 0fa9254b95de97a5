"""Reads a plan in Markdown or plain text: each task is a feature."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import MAX_FEATURES, Feature
from fleet_rlm.formats.headings import PHASE, STEP, TASK, Heading, Warn, find_tasks, heading
from fleet_rlm.formats.outline import Line, fenced, joined, read_lines

_AFTER_KEY = r"(?: ?\([^)]{0,60}\))? ?[:\uff1a] ?"
_RUN = re.compile(rf"(?:re-?run|run|command|运行|執行|执行|実行){_AFTER_KEY}", re.IGNORECASE)
_EXPECTED = re.compile(rf"(?:expect(?:ed)?(?: \w+)?|(?:预期|預期|期望|期待)\w{{0,2}}){_AFTER_KEY}", re.IGNORECASE)
_INLINE = re.compile(r" (?=Expected:)")
_DONE = re.compile(r"^✅|✅$|^~~.*~~$|[(\[](?:done|completed?)[)\]]$", re.IGNORECASE)


@dataclass
class _Task:
    head: Heading
    milestone: str | None
    lines: list[Line] = field(default_factory=list)


def parse_plan(text: str, name: str) -> tuple[tuple[Feature, ...], str, tuple[str, ...]]:
    """Returns the features, the text outside them, and warnings."""
    warnings: dict[str, None] = {}

    def warn(line: Line, message: str) -> None:
        warnings[f"{name}, line {line.number}: {message}"] = None

    lines = read_lines(text, name)
    heads, code = find_tasks(lines := _without_commented_tasks(lines, warn), warn)
    if not heads:
        raise FleetError(f'{name} has no tasks. Head each one like "## Task 1: title", or use --task.')
    if len(heads) > MAX_FEATURES:
        raise FleetError(f"{name} has {len(heads):,} tasks and the limit is {MAX_FEATURES:,}. Split it.")
    tasks, brief = _divide(lines, _without_contents(heads, lines), code, warn)
    features = []
    uses: Counter[str] = Counter()
    seen: set[tuple[str | None, str]] = set()
    for position, task in enumerate(tasks, 1):
        head = task.head
        id_ = f"task-{head.number.lower() or position}"
        uses[id_] += 1
        if (task.milestone, id_) in seen:
            warn(head.line, f"an earlier task is {id_} too. Both are kept; give each its own number.")
        seen.add((task.milestone, id_))
        boxes = [line.ticked for line in task.lines if line.ticked is not None and line.number not in code]
        done = head.line.ticked or _DONE.search(head.line.label) or (boxes and all(boxes) and head.line.ticked is None)
        if done:
            warn(head.line, "this task is ticked off, so it is skipped. Remove the ticks to run it.")
        features.append(
            Feature(
                id=id_ if uses[id_] == 1 else f"{id_}_{uses[id_]}",
                description=f"{head.title}\n\n{joined(task.lines)}".strip() or head.line.label,
                verification_steps=tuple(_checks(task.lines, code)),
                milestone=task.milestone,
                status="completed" if done else None,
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


def _divide(lines: Sequence[Line], heads: list[Heading], code: set[int], warn: Warn) -> tuple[list[_Task], str]:
    starts = {head.line.number: head for head in heads}
    tasks: list[_Task] = []
    outside: list[list[Line]] = [[]]
    inner: set[str] = set()
    into, phase = outside[0], None
    for line in lines:
        level = (tasks[-1].head if tasks else heads[0]).line.level
        if head := starts.get(line.number):
            tasks.append(_Task(head, phase.label if phase else None))
            into = tasks[-1].lines
            continue
        if line.number in code:
            pass
        elif _is_phase(line, level):
            phase, into = line, []
            outside.append(into)
        elif line.level:
            after_all = line.number > heads[-1].line.number and line.label not in inner and not heading(line, STEP)
            closes_phase = phase is not None and line.level <= phase.level and line.level != level
            if closes_phase or line.level < level or (after_all and (line.level == level or not level)):
                if tasks and re.search(r"\btask\b(?: ?:|$)", line.label, re.IGNORECASE):
                    warn(line, "this is not read as a task. If it is one, head it like the others.")
                phase, into = None if closes_phase else phase, []
                outside.append(into)
            elif tasks:
                inner.add(line.label)
        into.append(line)
    parts = [joined(part) for part in outside if not part or part[0].number == 1 or joined(part[1:])]
    return tasks, "\n\n".join(filter(None, parts))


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
