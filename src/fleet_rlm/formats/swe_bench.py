"""Tasks and predictions in SWE-bench's forms."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.formats.source import json_lines, parse_json, read_text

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
    """Returns each task with its place, from a JSON list or from tasks on a line each or as jq indents them."""
    first_line = text.lstrip().partition("\n")[0].strip()
    if first_line == "{":
        text = "[" + re.sub(r"(?m)^\}(?=\s*\{)", "},", text) + "]"
    elif not first_line.startswith("["):
        return ((f"{name}, line {number}", task) for number, task in json_lines(text, name, "task"))
    return ((f"{name}, task {number}", task) for number, task in enumerate(parse_json(text, name), 1))


def task_line(task: Task) -> str:
    """Writes a task with every field that SWE-bench's own files have."""
    data = task.model_dump(mode="json")
    lists = {name: json.dumps(data[name]) for name in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    return json.dumps(data | lists | {"hints_text": "", "version": "", "environment_setup_commit": task.base_commit})


def prediction_line(trial: Trial, name: str) -> str:
    return json.dumps({"instance_id": trial.task, "model_name_or_path": name, "model_patch": trial.patch})
