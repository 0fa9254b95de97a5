"""What the set-up phase is to do, the shell command that does it, and the report that it leaves."""

import json
import math
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fleet_rlm.domain.sandbox import INSTALL_REPORT
from fleet_rlm.workspace.inference import versions
from fleet_rlm.workspace.inference.folder import Folder, strings, table
from fleet_rlm.workspace.inference.project import JAVASCRIPT, PYTHON, Project
from fleet_rlm.workspace.inference.shell import option_values
from fleet_rlm.workspace.inference.steps import follow
from fleet_rlm.workspace.inference.workflows import CiJob

PROGRESS = "An install that failed before works now."
_INTERPRETERS = {PYTHON: "python", JAVASCRIPT: "node"}
_FROM_PYPI = {"uv": "uv", "uvx": "uv", "poetry": "poetry", "pdm": "pdm", "pipenv": "pipenv"}
_PACKAGES = {"pdm": "pdm[locked]"}
"""This extra pins PDM's own dependencies, whose newest releases can break it."""
_FROM_NPM = {"pnpm": "pnpm", "pnpx": "pnpm", "yarn": "yarn", "bun": "bun", "bunx": "bun"}


@dataclass(frozen=True)
class InstallTask:
    """The install of one project, or with no language, the repository's own install command."""

    folder: str
    language: str
    commands: tuple[str, ...]
    interpreters: tuple[dict[str, Any], ...]
    tools: tuple[dict[str, str], ...]


class InstallOutcome(BaseModel):
    folder: str
    language: str
    attempt: int | None
    """The index of the command that worked."""
    code: int
    output: str
    """The output of the first failure, whose exit code is `code`."""
    missing: list[str] = []
    """What could not be provided for the repository's own command, which worked all the same."""

    @property
    def rank(self) -> float:
        """How well it went: the lower, the better."""
        return math.inf if self.attempt is None else self.attempt

    @property
    def project(self) -> tuple[str, str]:
        return self.folder, self.language


class SetupReport(BaseModel):
    tree: str = ""
    """The id of the tree that was installed."""
    outcomes: list[InstallOutcome] = []

    @classmethod
    def parse(cls, text: str) -> "SetupReport":
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls()

    @property
    def setbacks(self) -> list[InstallOutcome]:
        """The installs that failed, or worked only in a smaller form."""
        return [outcome for outcome in self.outcomes if outcome.attempt != 0]

    def to_retry(self, tasks: Sequence[InstallTask]) -> list[InstallTask]:
        """Return the tasks that had a setback, each with only the commands that failed."""
        attempts = {outcome.project: outcome.attempt for outcome in self.setbacks}
        return [
            replace(task, commands=task.commands[: attempts[task.folder, task.language]])
            for task in tasks
            if (task.folder, task.language) in attempts
        ]


def inferred_task(
    project: Project, root: Folder, workflows: Sequence[CiJob], gates: Iterable[str]
) -> InstallTask | None:
    """Return a project's task, or None where there is nothing to install and any interpreter will do."""
    needs = tuple(_interpreters([project], root, workflows, may_download=True))
    if not project.installs and not any(need["text"] for need in needs):
        return None
    commands = project.installs or ("true",)
    tools = _tools([commands[0], *gates], root)
    return InstallTask(project.folder, project.language, commands, needs, tools)


def declared_task(command: str, projects: Sequence[Project], root: Folder, gates: Iterable[str]) -> InstallTask:
    """Return a task with only what the projects demand, not what their CI prefers, since the command may choose."""
    needs = list(_interpreters(projects, root, (), may_download=False))
    if not any(need["program"] == "python" for need in needs) and ".python-version" in root:
        needs += _interpreters([Project("", PYTHON, (), ())], root, (), may_download=False)
    return InstallTask("", "", (command,), tuple(needs), _tools([command, *gates], root))


def _interpreters(
    projects: Iterable[Project], root: Folder, workflows: Sequence[CiJob], *, may_download: bool
) -> Iterator[dict[str, Any]]:
    for project in projects:
        if program := _INTERPRETERS.get(project.language):
            requirement = versions.requirement(program, root.at(project.folder), workflows)
            yield asdict(requirement) | {"folder": project.folder, "may_download": may_download}


def _tools(commands: Iterable[str], root: Folder) -> tuple[dict[str, str], ...]:
    """Return the package managers that these commands start."""
    found = {}
    for step in (step for command in commands for step in follow(command, root)):
        for program in (step.program, *step.launcher[:1]):
            if name := _FROM_PYPI.get(program):
                wanted = strings(table(step.folder.toml(), "tool", name).get("required-version"))
                specifier = re.sub(r"^(?=\d)", "==", "".join(wanted))
                specifier = specifier if re.fullmatch(r"[<>=!~][<>=!~\w.,* ]+", specifier) else ""
                found[name, ""] = _PACKAGES.get(name, name) + specifier
            elif name := _FROM_NPM.get(program):
                folder = step.folder.at("".join(option_values(step.call, "-C", "--dir", "--cwd")[:1]))
                locks = ("pnpm-lock.yaml", "yarn.lock", "bun.lock")
                folder = next((above for above in folder.lineage if above.first(*locks)), folder)
                found[name, folder.path] = versions.package_of(name, folder)
    return tuple({"name": name, "folder": folder, "package": package} for (name, folder), package in found.items())


def command(
    tasks: Sequence[InstallTask], tree: str, unchanged_locks: Sequence[str] = (), *, is_trial: bool = False
) -> str:
    """Return the shell command that runs the tasks, and succeeds if any of them does.

    A trial always fails, so that nothing is kept, and prints `PROGRESS` instead.
    """
    plan = {
        "tasks": [asdict(task) for task in tasks],
        "tree": tree,
        "unchanged_locks": list(unchanged_locks),
        "report": INSTALL_REPORT,
        "progress_sign": PROGRESS if is_trial else "",
    }
    files = _guest_files() | {"plan.json": json.dumps(plan)}
    lines = ['folder=$(mktemp -d) && mkdir "$folder/guest" || exit']
    lines += [f'printf %s {shlex.quote(text)} > "$folder/guest/{name}"' for name, text in files.items()]
    # Python is looked up from outside the checkout, where no `.python-version` can send a shim astray.
    lines.append("python=$(cd / && python3 -c 'import sys; print(sys.executable)') || exit")
    start = "import runpy, sys; sys.path.append(sys.argv[1]); runpy.run_module('guest', run_name='__main__')"
    return "\n".join([*lines, f'"$python" -I -c {shlex.quote(start)} "$folder"'])


@cache
def _guest_files() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("guest").glob("*.py"))
    return {file.name: file.read_text(encoding="utf-8") for file in files}
