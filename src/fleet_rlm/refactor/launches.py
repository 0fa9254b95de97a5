"""Runs each launch once. A long one gets a process of its own, so it outlives a closed terminal or a kill."""

import fcntl
import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path

from fleet_rlm.domain.errors import FleetError, Interrupted
from fleet_rlm.domain.events import Checking, Note
from fleet_rlm.domain.refactoring import Launch
from fleet_rlm.integrations import folders
from fleet_rlm.refactor.project import Project, load, save
from fleet_rlm.refactor.sandbox import ProjectSandbox

STOP = "stop"
_SECRETS = {"api_key", "api_base", "token", "database_url"}


class Launches:
    def __init__(self, project: Project, project_sandbox: ProjectSandbox, *, detach: bool) -> None:
        self._project, self._project_sandbox, self._detach = project, project_sandbox, detach

    def baseline(self, what: str, launch: Launch, *, long: bool = False) -> tuple[Launch, Path]:
        """The same command on the original code, shared by all rounds. One that failed is tried again."""
        launch = launch.replace(commit=self._project_sandbox.original)
        key = hashlib.sha256(
            repr((launch.command, launch.probe, self._project_sandbox.config.context)).encode()
        ).hexdigest()[:12]
        folder = self._project.stage / "baselines" / key
        if (stored := _stored(folder)) and stored.exit_code:
            folders.remove(folder)
        return self.run(f"{what} on the original", launch, folder, long=long), folder

    def run(self, what: str, launch: Launch, folder: Path, *, long: bool = False) -> Launch:
        if folders.is_held(folder):
            self._project_sandbox.report(Note(text=f"The {what} is still running. Waiting for it."))
            self._await(folder)
        stored = _stored(folder)
        if (
            stored
            and stored.exit_code is not None
            and (stored.commit, stored.command) == (launch.commit, launch.command)
        ):
            return stored
        self._project_sandbox.report(Checking(what=what, command=launch.command))
        folders.remove(folder)
        save(launch, folder / "launch.json")
        if not (long and self._detach):
            return self._project_sandbox.perform(launch, folder)
        child = self._start(folder)
        self._await(folder)
        child.wait()
        if (done := load(Launch, folder / "launch.json")).exit_code is None:
            said = (folder / "launcher.txt").read_text(errors="replace")[-2000:].strip() or "Its process was killed."
            raise FleetError(f"The {what} has no result. {said}\nRun again to repeat it.")
        return done

    def stop_all(self) -> None:
        stage = self._project.stage
        for folder in filter(folders.is_held, [*stage.glob("runs/*/launches/*"), *stage.glob("baselines/*")]):
            (folder / STOP).touch()
            self._await(folder)

    def _start(self, folder: Path) -> subprocess.Popen[bytes]:
        """It inherits the folder's lock, by which any later process knows that it is alive."""
        settings = self._project_sandbox.app.settings.model_dump_json(exclude=_SECRETS)
        command = [sys.executable, "-P", "-m", "fleet_rlm.launcher", str(self._project.root), str(folder), settings]
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with (folder / "launcher.txt").open("wb") as log:
                return subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[lock], start_new_session=True
                )
        finally:
            os.close(lock)

    def _await(self, folder: Path) -> None:
        while folders.is_held(folder):
            if self._project_sandbox.stop.is_set():
                self._project_sandbox.report(
                    Note(text="The benchmark goes on. Run again to wait for it, or with --decide revert to end it.")
                )
                raise Interrupted
            time.sleep(0.1)


def _stored(folder: Path) -> Launch | None:
    return load(Launch, folder / "launch.json") if (folder / "launch.json").exists() else None
