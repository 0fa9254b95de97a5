"""The result of an install, kept on disk. It is built in place, since a virtual environment cannot be moved."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.sandbox import INSTALL_REPORT, Installation, Sandbox
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.sandbox.local import copies
from fleet_rlm.integrations.sandbox.local.layout import Layout

_CACHES = (".cache", ".npm", ".bun/install/cache", ".local/share/pnpm/store")
_LOCK_FILES = "'*.lock' '*-lock.json' '*-lock.yaml' '*go.sum'"


@dataclass(frozen=True)
class Installed:
    folder: Path

    @property
    def record(self) -> Path:
        """Written last, so it marks the install as whole."""
        return self.folder / "installation.json"

    @property
    def layout(self) -> Layout:
        return Layout(self.folder, self.folder)

    def use(self) -> Layout:
        self._lock.touch()
        return self.layout

    @classmethod
    def prune(cls, home: Path, idle_for: float, *, dry_run: bool) -> list[str]:
        installs = map(cls, sorted((home / "environments").glob("*/")))
        return [it.folder.name for it in installs if it._remove_if_idle(idle_for, dry_run=dry_run)]

    def _remove_if_idle(self, seconds: float, *, dry_run: bool) -> bool:
        with self._lock.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            idle = time.time() - self._lock.stat().st_mtime >= seconds
            if idle and not dry_run:
                self.record.unlink(missing_ok=True)
                folders.remove(self.folder)
            return idle

    @property
    def _lock(self) -> Path:
        """Its time is that of the install's last use."""
        return self.folder.with_suffix(".lock")

    def load(self) -> Installation | None:
        try:
            products, locks, *report = json.loads(self.record.read_text())
        except FileNotFoundError:
            return None
        return Installation(tuple(products), locks, "".join(report))

    def keep(self, made: Installation) -> None:
        """After the install's sandbox has ended."""
        layout = self.layout
        caches = [layout.home / name for name in _CACHES if not copies.leaves(layout.home, name)]
        for spent in (layout.tmp, layout.scratch, layout.copy / ".git", *caches):
            if not spent.is_symlink():
                folders.remove(spent)
        draft = self.record.with_suffix(".draft")
        draft.write_text(json.dumps([made.products, made.locks, made.report]))
        draft.rename(self.record)

    @contextmanager
    def held(self, stop: Event) -> Iterator[None]:
        """Another process may be running the same install."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self._lock.open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if stop.wait(0.2):
                        raise Interrupted from None
            yield


def survey(sandbox: Sandbox) -> Installation:
    """What an install has left in its copy."""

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
