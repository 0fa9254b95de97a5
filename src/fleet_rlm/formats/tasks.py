"""Tasks and predictions in SWE-bench's forms."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.formats.source import parse_json, read_text

MAX_TASKS = 10_000


def read_tasks(path: Path) -> list[Task]:
    tasks: dict[str, Task] = {}
    for where, data in _entries(read_text(path), str(path)):
        try:
            task = Task.model_validate(data)
        except ValidationError as error:
            raise FleetError(f"{where}: this is no task: {explain(error)}. See docs/evaluation.md.") from None
        if tasks.setdefault(task.instance_id, task) is not task:
            raise FleetError(f"{where}: the id {task.instance_id} is used twice. Give each task its own.")
        if len(tasks) > MAX_TASKS:
            raise FleetError(f"{path} has more than the limit of {MAX_TASKS:,} tasks. Split it.")
    if not tasks:
        raise FleetError(f"{path} holds no task. `fleet-rlm eval mine` makes some from a repository's history.")
    return list(tasks.values())


def _entries(text: str, name: str) -> Iterator[tuple[str, object]]:
    """Yields each task with its place, from a JSON list or from tasks on a line each or as jq indents them."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if lines and (lines[0][1].lstrip().startswith("[") or lines[0][1].strip() == "{"):
        is_list = lines[0][1].strip() != "{"
        data = parse_json(text if is_list else "[" + re.sub(r"(?m)^\}(?=\s*\{)", "},", text) + "]", name)
        yield from ((f"{name}, task {number}", task) for number, task in enumerate(data, 1))
        return
    for number, line in lines:
        try:
            data = parse_json(line, name)
        except FleetError:
            raise FleetError(f"{name}, line {number}: this is not JSON. Put one whole task on each line.") from None
        yield f"{name}, line {number}", data


def task_line(task: Task) -> str:
    """Writes a task with every field that SWE-bench's own files have."""
    data = task.model_dump(mode="json")
    lists = {name: json.dumps(data[name]) for name in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    return json.dumps(data | lists | {"hints_text": "", "version": "", "environment_setup_commit": task.base_commit})


def prediction_line(trial: Trial, name: str) -> str:
    return json.dumps({"instance_id": trial.task, "model_name_or_path": name, "model_patch": trial.patch})
