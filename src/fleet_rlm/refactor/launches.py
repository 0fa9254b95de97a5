"""Runs each launch once. A long one gets a process of its own, so it outlives a closed terminal or a kill."""

import fcntl
import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path

from fleet_rlm.domain.errors import FleetError, Interrupted
from fleet_rlm.domain.events import Checking
from fleet_rlm.domain.refactoring import Launch
from fleet_rlm.domain.text import decode
from fleet_rlm.integrations import folders
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.refactor.project import Project, load, save

STOP = "stop"
_SECRETS = {"api_key", "api_base", "token", "database_url"}


class Launches:
    def __init__(self, project: Project, context: ProjectContext, *, detach: bool) -> None:
        self._project, self._context, self._detach = project, context, detach

    def baseline(self, what: str, launch: Launch, *, long: bool = False) -> tuple[Launch, Path]:
        """Runs the same command on the original code, once for all rounds. One that failed is tried again."""
        launch = launch.replace(commit=self._context.original)
        key = repr((launch.command, launch.probe, self._context.config.context))
        folder = self._project.stage / "baselines" / hashlib.sha256(key.encode()).hexdigest()[:12]
        if (stored := _stored(folder)) and stored.exit_code:
            folders.remove(folder)
        return self.run(f"{what} on the original", launch, folder, long=long), folder

    def run(self, what: str, launch: Launch, folder: Path, *, long: bool = False) -> Launch:
        if folders.is_held(folder):
            self._context.note(f"The {what} is still running. Waiting for it.")
            self._await(folder)
        stored = _stored(folder)
        is_same = stored and (stored.commit, stored.command) == (launch.commit, launch.command)
        if stored and is_same and stored.exit_code is not None:
            return stored
        self._context.report(Checking(what=what, command=launch.command))
        folders.remove(folder)
        save(launch, folder / "launch.json")
        if not (long and self._detach):
            return self._context.execute(launch, folder)
        child = self._start(folder)
        self._await(folder)
        child.wait()
        if (done := load(Launch, folder / "launch.json")).exit_code is None:
            log = decode((folder / "launcher.txt").read_bytes()).text[-2000:].strip() or "Its process was killed."
            raise FleetError(f"The {what} has no result. {log}\nRun again to repeat it.")
        return done

    def stop_all(self) -> None:
        stage = self._project.stage
        for folder in filter(folders.is_held, [*stage.glob("runs/*/launches/*"), *stage.glob("baselines/*")]):
            (folder / STOP).touch()
            self._await(folder)

    def _start(self, folder: Path) -> subprocess.Popen[bytes]:
        """Starts the launch's process. It inherits the folder's lock, by which others know that it is alive."""
        settings = self._context.app.settings.model_dump_json(exclude=_SECRETS)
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
            if self._context.stop.is_set():
                self._context.note(
                    "The benchmark goes on. Run again to wait for it, or with --decide revert to end it."
                )
                raise Interrupted
            time.sleep(0.1)


def _stored(folder: Path) -> Launch | None:
    return load(Launch, folder / "launch.json") if (folder / "launch.json").exists() else None
