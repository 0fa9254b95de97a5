"""Keeps the results of installs on disk, for every back end."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import IO

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.sandbox import INSTALL_REPORT, Installation, Sandbox
from fleet_rlm.integrations import folders

INSTALL_TIMEOUT = 3600
TOOLS = ".local/share/pre-commit"
"""The folder of the home that a sandbox gets from `Environment.tools`."""
_LOCK_FILES = "'*.lock' '*-lock.json' '*-lock.yaml' '*go.sum'"


@dataclass(frozen=True)
class StoredInstall:
    folder: Path

    @property
    def record(self) -> Path:
        """The file that is written last, and so marks the install as complete."""
        return self.folder / "installation.json"

    def use(self) -> Path:
        """Notes the time of use, and returns the folder."""
        self._lock.touch()
        return self.folder

    @classmethod
    def prune(cls, home: Path, idle_for: float, *, dry_run: bool) -> list[str]:
        installs = map(cls, sorted((home / "environments").glob("*/")))
        return [install.folder.name for install in installs if install._remove_if_idle(idle_for, dry_run=dry_run)]

    def _remove_if_idle(self, seconds: float, *, dry_run: bool) -> bool:
        with self._lock.open("a") as lock:
            idle = _try_lock(lock) and time.time() - self._lock.stat().st_mtime >= seconds
            if idle and not dry_run:
                self.record.unlink(missing_ok=True)
                folders.remove(self.folder)
            return idle

    @property
    def _lock(self) -> Path:
        """The lock file, whose time is that of the install's last use."""
        return self.folder.with_suffix(".lock")

    def load(self) -> Installation:
        try:
            products, locks, *report = json.loads(self.record.read_text())
        except FileNotFoundError:
            return Installation()
        return Installation(tuple(products), locks, "".join(report))

    def save(self, made: Installation) -> None:
        folders.replace(self.record, json.dumps([made.products, made.locks, made.report]).encode())

    @contextmanager
    def locked(self, stop: Event) -> Iterator[None]:
        """Waits for any other process that runs the same install, and keeps the next one waiting."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self._lock.open("w") as lock:
            while not _try_lock(lock):
                if stop.wait(0.2):
                    raise Interrupted
            yield


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def survey(sandbox: Sandbox) -> Installation:
    """Describes what an install has left in its sandbox."""

    def output(command: str) -> str:
        sandbox.run(f'{command} > "$LIST"', timeout=600, env={"LIST": f"{sandbox.scratch}/list"})
        return os.fsdecode(sandbox.read(f"{sandbox.scratch}/list"))

    def names(arguments: str) -> list[str]:
        return output(f"git ls-files -z {arguments}").split("\0")[:-1]

    locks = set(names(f"--modified -- {_LOCK_FILES}")) - set(names("--deleted"))
    return Installation(
        tuple(names("--others --directory")),
        {path: os.fsdecode(sandbox.read(path)) for path in locks},
        output(f'head -c 1000000 "$HOME/{INSTALL_REPORT}"'),
    )
