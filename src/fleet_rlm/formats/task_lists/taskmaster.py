"""Taskmaster's tasks.json: a list of tasks with subtasks, at the top or under each of several tags."""

import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from fleet_rlm.domain.base import Prose
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.source import parse_json, read_text
from fleet_rlm.formats.task_lists import entries
from fleet_rlm.formats.task_lists.entries import Entry, Ids, Record, TaskList, paragraphs, titled

_MARKS = {"open": "[ ]", "completed": "[x] (already done)"}


class _Task(Record):
    details: Prose = ""
    test_strategy: Prose = ""
    dependencies: Ids | None = Field(None, validation_alias=AliasChoices("dependencies", "dependsOn", "depends_on"))
    subtasks: tuple["_Task | str", ...] = ()


def read(data: object, file: Path) -> TaskList | None:
    if not isinstance(data, dict) or data.keys() & {"features", "milestones"}:
        return None
    tags = {tag: value["tasks"] for tag, value in data.items() if _holds_tasks(value)}
    warnings: list[str] = []
    if _holds_tasks(data) and data["tasks"]:
        items, brief = data["tasks"], data.get("description")
    elif tags:
        items, brief = tags[tag := _chosen(tags, file)], ""
        if others := [other for other in tags if other != tag and tags[other]]:
            warnings.append(
                f"only the tag {tag!r} is read, and not {entries.listed(others)}. To run another, make it the current "
                "tag in Taskmaster."
            )
    else:
        return None
    tasks = entries.records(_Task, items, str(file))
    ids = {entries.feature_id(task.id) for task in tasks}
    found = [_entry(task, at, ids) for at, task in enumerate(tasks, 1)]
    warnings += _add_needs_of_subtasks(found, tasks)
    if reopened := [entry.id for entry in found if entry.state != entry.record.state]:
        warnings.append(
            f"these are marked as done but have open subtasks, so they run: {entries.listed(reopened)}. To skip one, "
            "mark its subtasks as done too."
        )
    return entries.task_list(found, str(file), brief if isinstance(brief, str) else "", warnings)


def _holds_tasks(value: object) -> bool:
    """Tells a list of work from other things that are called tasks, such as an editor's commands."""
    tasks = value.get("tasks") if isinstance(value, dict) else None
    return isinstance(tasks, list) and (not tasks or any(isinstance(task, dict) and "id" in task for task in tasks))


def _chosen(tags: dict[str, list[Any]], file: Path) -> str:
    """Chooses the tag that is current in Taskmaster, else `master`, else the only one that has tasks."""
    current, used = None, [tag for tag, tasks in tags.items() if tasks]
    state = file.absolute().parent.parent / "state.json"
    if state.parent.name == ".taskmaster" and state.is_file():
        with suppress(FleetError, AttributeError):
            current = parse_json(read_text(state), str(state)).get("currentTag")
    if chosen := next((tag for tag in (current, "master") if tag in used), None):
        return chosen
    if len(used) > 1:
        raise FleetError(
            f"{file} has tasks under several tags: {entries.listed(used)}. Make one the current tag in Taskmaster, or "
            "keep only one in a copy of the file."
        )
    return next(iter(used or tags))


def _entry(task: _Task, position: int, ids: set[str]) -> Entry:
    id_ = entries.feature_id(task.id or str(position))
    is_unfinished = task.state == "completed" and _has_open_subtask(task)
    needs = (need if need in ids else _task_of(need) for need in task.dependencies or ())
    others = [need for need in dict.fromkeys(map(entries.feature_id, needs)) if need != id_]
    return Entry(
        id_,
        task,
        _description(task),
        "open" if is_unfinished else task.state,
        None if task.dependencies is None else others,
        entries.other_fields(task) | ({"verificationSteps": task.test_strategy} if task.test_strategy.strip() else {}),
    )


def _task_of(id_: str) -> str:
    """Returns 3 for its subtask 3.2, since subtasks are built with their task."""
    return id_.partition(".")[0] if id_.replace(".", "").isdecimal() else id_


def _add_needs_of_subtasks(found: list[Entry], tasks: list[_Task]) -> list[str]:
    """Makes a task wait for the tasks whose subtasks its own need, where that makes no cycle. Returns warnings."""
    places = {entry.id: at for at, entry in enumerate(entries.in_order(found)) if entry.state != "completed"}
    warnings = []
    for entry, task in zip(found, tasks, strict=True):
        # A number without a dot is another subtask of the same task.
        named = (need for part in _subtasks(task) if part.state == "open" for need in part.dependencies or ())
        needs = dict.fromkeys(entries.feature_id(_task_of(need)) for need in named if "." in need)
        for need in (need for need in needs if entry.state == "open" and need in places and need != entry.id):
            if places[need] > places[entry.id]:
                warnings.append(f"a subtask of {entry.id} needs the later {need}, and does not wait for it.")
            elif entry.needs is not None and need not in entry.needs:
                entry.needs = [*entry.needs, need]
    return warnings


def _has_open_subtask(task: _Task) -> bool:
    kept = (subtask for subtask in _subtasks(task) if subtask.state in ("open", "completed"))
    return any((subtask.status and subtask.state == "open") or _has_open_subtask(subtask) for subtask in kept)


def _subtasks(task: _Task) -> list[_Task]:
    return [_Task(title=subtask) if isinstance(subtask, str) else subtask for subtask in task.subtasks]


def _description(task: _Task) -> str:
    items = []
    for subtask in _subtasks(task):
        checks = titled("To test it", paragraphs(subtask.test_strategy, *subtask.acceptance_criteria))
        # A finished subtask's details are mostly a long log of the work.
        state = "open" if subtask.state == "completed" and _has_open_subtask(subtask) else subtask.state
        text = paragraphs(_description(subtask), checks) if state == "open" else subtask.title or subtask.text
        mark = _MARKS.get(state, f"({state}, so leave it out)")
        items.append(f"- {mark} {textwrap.indent(text, '  ').lstrip()}")
    return paragraphs(task.text, task.details, titled("Notes", task.notes), titled("Subtasks", "\n".join(items)))
