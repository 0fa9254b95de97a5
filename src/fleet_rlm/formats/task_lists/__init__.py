"""Reads the task lists that other planning tools keep as JSON."""

from pathlib import Path

from fleet_rlm.formats.task_lists import beads, ralph, taskmaster
from fleet_rlm.formats.task_lists.entries import TaskList


def read_task_list(data: object, file: Path) -> TaskList | None:
    """Returns None for data that is no other tool's. Raises `FleetError` for a faulty list of a tool that we know."""
    return beads.read(data, str(file)) or ralph.read(data, str(file)) or taskmaster.read(data, file)
