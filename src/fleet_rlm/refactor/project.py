"""A project's folder. Each file is replaced whole, so a kill leaves the old one or the new one."""

import json
import os
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel, ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import BusyError, FleetError, NotFoundError
from fleet_rlm.domain.refactoring import Config, Frame, History, ProjectFile, RefactorPlan, RoundEntry, Run
from fleet_rlm.formats.source import parse_data, place, read_text
from fleet_rlm.integrations import folders

STAGE = "stages/refactor"
_FILES = {RefactorPlan: "plan.json", Config: "config.json", History: "history.json", ProjectFile: "project.json"}
_RECENT = 20
T = TypeVar("T", bound=BaseModel)


def load(kind: type[T], path: Path) -> T:
    if not path.is_file():
        raise NotFoundError(f"{path} is missing. Put it back, or make a new project with `fleet-rlm refactor init`.")
    text = read_text(path)
    try:
        return kind.model_validate(parse_data(text, str(path)))
    except ValidationError as error:
        where = place(text, str(path), *error.errors()[0]["loc"])
        raise FleetError(f"{where}: {explain(error)}. Correct it.") from None


def save(record: BaseModel, path: Path) -> None:
    folders.replace(path, json.dumps(record.model_dump(), indent=2).encode() + b"\n")


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        project = cls(folders.expanded(path).absolute())
        if not os.path.isdir(project.stage):  # noqa: PTH112  It raises for no path.
            raise NotFoundError(f"{project.root} is no refactoring project. Make one with `fleet-rlm refactor init`.")
        return project

    @property
    def stage(self) -> Path:
        return self.root / STAGE

    @property
    def code(self) -> Path:
        return self.stage / "code"

    def plan(self) -> RefactorPlan:
        return load(RefactorPlan, self.stage / "plan.json")

    def config(self) -> Config:
        return load(Config, self.stage / "config.json")

    def history(self) -> History:
        return load(History, self.stage / "history.json")

    def project_file(self) -> ProjectFile:
        return load(ProjectFile, self.root / "project.json")

    def runs(self) -> list[Run]:
        """Loads each round's `run.json`, oldest first. The plan and the history only repeat what these say."""
        found = {file.parent.name: load(Run, file) for file in self.stage.glob("runs/*/run.json")}
        for entry in (entry for entry in self.plan().rounds if entry.run_id not in found):
            load(Run, self.stage / "runs" / entry.run_id / "run.json")  # It raises, and names the missing file.
        return sorted(found.values(), key=lambda run: run.round)

    def folder_of(self, run: Run) -> Path:
        return self.stage / "runs" / run.run_id

    def write(self, record: RefactorPlan | Config | History | ProjectFile) -> None:
        name = _FILES[type(record)]
        save(record, self.root / name if isinstance(record, ProjectFile) else self.stage / name)

    def record(self, run: Run) -> Run:
        """Saves a round, and brings the plan and the history up to date with it."""
        save(run, self.folder_of(run) / "run.json")
        plan, history, steps = self.plan(), self.history(), run.steps
        status = {"completed": "pass", "failed": "failed"}.get(run.status, "pending")
        entry = RoundEntry(round=run.round, run_id=run.run_id, targets=steps.plan_round.targets, status=status)
        if entry not in plan.rounds:
            self.write(plan.replace(rounds=(*(other for other in plan.rounds if other.round != run.round), entry)))
        stack = [frame for frame in history.stack if frame.run_id != run.run_id]
        past = [item for item in history.history if item.get("run_id") != run.run_id]
        if steps.finalize:
            past.append({"run_id": run.run_id, "status": run.status})
        else:
            names = ("refactor", "verify", "commit_or_revert", "finalize")
            step = next(name for name in names if not getattr(steps, name))
            stack.append(Frame(run_id=run.run_id, step=step))
        self.write(history.replace(stack=tuple(stack), history=tuple(past)))
        return run

    def locked(self) -> AbstractContextManager[None]:
        busy = BusyError(f"Another process is running a round of {self.root}. Wait for it to end.")
        return folders.locked_unless_busy(self.stage, busy)


def recent(home: Path) -> list[Project]:
    """Lists the projects last used, newest first. The list is only a convenience, so a broken one counts as empty."""
    with suppress(OSError, ValueError, TypeError):
        listed = json.loads((home / "refactor-projects.json").read_bytes())
        return [project for root in listed if (project := Project(Path(root))).stage.is_dir()]
    return []


def remember(home: Path, project: Project) -> None:
    roots = dict.fromkeys(str(listed.root) for listed in [project, *recent(home)])
    folders.replace(home / "refactor-projects.json", json.dumps(list(roots)[:_RECENT]).encode())
