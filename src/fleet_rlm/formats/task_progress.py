"""Decides which tasks of a Markdown plan are left to do, and which could not pass the verifier alone."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from fleet_rlm.formats.headings import TASK, Heading, Warn, heading
from fleet_rlm.formats.outline import Line

_DONE = re.compile(r"^✅|[✅✔✓]\ufe0f? ?(?:done|completed?)?$|^~~.*~~$|[(\[](?:done|completed?)[)\]]$", re.IGNORECASE)
# These two are the titles in spec-kit's and Kiro's templates.
_TESTS_ONLY = re.compile(
    r"\W*(?:tests? first\b|(?:write|add) (?:\S+ ){0,3}(?:failing|exploration|preservation) (?:\S+ )?tests?\b"
    r"|(?:\S+ ){0,5}test(?:s|ing) \(before (?:implementing )?(?:the )?fix\))(?P<rest>.*)",
    re.IGNORECASE,
)
_CHECKPOINT = re.compile(r"(?:final )?checkpoint(?: \d+)?(?: ?[:\u2013\u2014]| -|- |$)", re.IGNORECASE)


@dataclass
class Task:
    head: Heading
    milestone: str | None
    lines: list[Line] = field(default_factory=list)
    is_ticked_elsewhere: bool = False
    """Whether a list of the plan's progress has ticked it off."""

    def boxes(self, code: set[int]) -> list[Line]:
        return [line for line in self.lines if line.ticked is not None and line.number not in code]


def status_of(task: Task, code: set[int], warn: Warn) -> str | None:
    """Returns the status of a task that is not to run, and says why."""
    line, boxes = task.head.line, task.boxes(code)
    is_marked = line.ticked or task.is_ticked_elsewhere or _DONE.search(line.label)
    unticked = next((box for box in _required(boxes) if not box.ticked), None)
    if is_marked and unticked:
        warn(line, f"this task is ticked off, but the box on line {unticked.number} is not, so it runs.")
    elif is_marked or (line.ticked is None and not unticked and any(box.ticked for box in boxes)):
        warn(line, "this task is ticked off, so it is skipped. Remove the ticks to run it.")
        return "completed"
    elif line.is_optional:
        warn(line, "this task is optional, so it is skipped. Remove the * after its box to run it.")
        return "cancelled"
    elif line.ticked is not None and not boxes and _CHECKPOINT.match(task.head.title):
        warn(line, "this checkpoint is skipped, since every feature's tests are run anyway. Retitle it to run it.")
        return "cancelled"
    return None


def take_progress_list(tasks: list[Task], lines: Sequence[Line], code: set[int]) -> None:
    """Marks the tasks that a line outside them ticks off, as `- [x] Task 2: title` does."""
    inside = code.union(line.number for task in tasks for line in (task.head.line, *task.lines))
    listed = (heading(line, TASK) for line in lines if line.ticked and line.number not in inside)
    ticked, uses = {head.number for head in listed if head}, Counter(task.head.number for task in tasks)
    for task in (task for task in tasks if task.head.number in ticked and uses[task.head.number] == 1):
        task.is_ticked_elsewhere = bool(heading(task.head.line, TASK))


def notes(task: Task, code: set[int]) -> str:
    """Returns what the marks on an open task's boxes mean, for its worker."""
    boxes, said = task.boxes(code), []
    if any(box.ticked for box in boxes):
        said.append("The subtasks that are ticked [x] are already done.")
    if any(box.is_optional and not box.ticked for box in boxes):
        said.append("The subtasks that are marked [ ]* are optional.")
    return " ".join(said)


def joined_with_their_code(tasks: list[Task], code: set[int], warn: Warn) -> list[Task]:
    """Joins a phase or a box that only writes failing tests with the next, which makes them pass."""
    found: list[Task] = []
    waiting: Task | None = None
    for task in tasks:
        status = status_of(task, code, lambda *_: None)
        if waiting is None:
            found.append(task)
            waiting = task if _only_writes_tests(task) and not status else None
        elif status == "cancelled":  # A checkpoint or an optional task makes no test pass.
            found.append(task)
        else:
            warn(task.head.line, f"this is one feature with line {waiting.head.line.number}, whose tests must fail.")
            waiting.lines += [task.head.line, *task.lines]
            waiting = waiting if _only_writes_tests(task) else None
    return found


def _only_writes_tests(task: Task) -> bool:
    match = None if heading(task.head.line, TASK) else _TESTS_ONLY.match(task.head.title[:300])
    return bool(match and not re.match(r"[^(]*?(?:\band|\bthen|[+&]) (?:implement|fix|make)", match["rest"], re.I))


def _required(boxes: list[Line]) -> list[Line]:
    """Leaves out the optional boxes, and those indented under one."""
    found, optional = [], None
    for box in boxes:
        if optional is None or box.indent <= optional.indent:
            optional = box if box.is_optional else None
        found += [] if optional else [box]
    return found
