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
    found = [_entry(task, at) for at, task in enumerate(entries.records(_Task, items, str(file)), 1)]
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
    if (state := file.absolute().parent.parent / "state.json").is_file():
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


def _entry(task: _Task, position: int) -> Entry:
    id_, subtasks = entries.feature_id(task.id or str(position)), _subtasks(task)
    is_unfinished = task.state == "completed" and any(subtask.state == "open" for subtask in subtasks if subtask.status)
    # "3.2" is a subtask of task 3, and subtasks are built with their task.
    needs = (need.partition(".")[0] if need.replace(".", "").isdecimal() else need for need in task.dependencies or ())
    others = [need for need in dict.fromkeys(map(entries.feature_id, needs)) if need != id_]
    return Entry(
        id_,
        task,
        _description(task),
        "open" if is_unfinished else task.state,
        None if task.dependencies is None else others,
        entries.other_fields(task) | ({"verificationSteps": task.test_strategy} if task.test_strategy.strip() else {}),
    )


def _subtasks(task: _Task) -> list[_Task]:
    return [_Task(title=subtask) if isinstance(subtask, str) else subtask for subtask in task.subtasks]


def _description(task: _Task) -> str:
    items = []
    for subtask in _subtasks(task):
        checks = titled("To test it", paragraphs(subtask.test_strategy, *subtask.acceptance_criteria))
        # A finished subtask's details are mostly a long log of the work.
        text = paragraphs(_description(subtask), checks) if subtask.state == "open" else subtask.title or subtask.text
        mark = _MARKS.get(subtask.state, f"({subtask.state}, so leave it out)")
        items.append(f"- {mark} {textwrap.indent(text, '  ').lstrip()}")
    return paragraphs(task.text, task.details, titled("Notes", task.notes), titled("Subtasks", "\n".join(items)))
