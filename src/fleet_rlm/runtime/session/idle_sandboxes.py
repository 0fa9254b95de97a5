"""Keeps the sandboxes of workers that wait for an answer, so that a quick answer costs them nothing."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from fleet_rlm.runtime.session.sandbox import SandboxSession

SECONDS = 300
MAX_SANDBOXES = 4


class IdleSandboxes:
    """The idle sandboxes of one mission in one process, and the work folders that they live in."""

    def __init__(self) -> None:
        self._lock, self._folders, self._runs = threading.RLock(), ExitStack(), 0
        self._kept: dict[Hashable, tuple[SandboxSession, threading.Timer]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._kept and not self._runs

    @contextmanager
    def hold(self, work_folder: AbstractContextManager[Path]) -> Iterator[Path]:
        """Open a run's work folder. It is removed once no run is under way and no sandbox is kept."""
        with self._lock:
            folder, self._runs = self._folders.enter_context(work_folder), self._runs + 1
        try:
            yield folder
        finally:
            with self._lock:
                self._runs -= 1
                self._remove_unused_folders()

    def keep(self, key: Hashable, sandbox: SandboxSession) -> None:
        """Take over a sandbox, and close it in `SECONDS`, or sooner if too many are kept."""
        timer = threading.Timer(SECONDS, self._close, [key])
        timer.daemon = True
        with self._lock:
            if len(self._kept) >= MAX_SANDBOXES:
                self._close(next(iter(self._kept)))
            self._kept[key] = sandbox, timer
            timer.start()

    def take(self, key: Hashable) -> SandboxSession | None:
        with self._lock:
            if key not in self._kept:
                return None
            sandbox, timer = self._kept.pop(key)
            timer.cancel()
            return sandbox

    def close(self) -> None:
        with self._lock:
            for key in list(self._kept):
                self._close(key)

    def _close(self, key: Hashable) -> None:
        with self._lock:
            if sandbox := self.take(key):
                sandbox.close()
            self._remove_unused_folders()

    def _remove_unused_folders(self) -> None:
        if self.is_empty:
            self._folders.close()
