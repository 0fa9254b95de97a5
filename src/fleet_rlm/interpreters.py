"""Interpreters for `dspy.RLM` that own their sandbox."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import ClassVar, Self

from fleet_rlm import backends
from fleet_rlm.domain.sandbox import Environment, Sandbox
from fleet_rlm.runtime.config import load_settings
from fleet_rlm.runtime.rlm.interpreter import SandboxInterpreter


class _OwnSandbox(SandboxInterpreter):
    _kind: ClassVar[str]

    def __init__(
        self,
        repo_url: str | os.PathLike[str] | None = None,
        repo_ref: str | None = None,
        volume_name: str | None = None,
        timeout: float = 900,
        *,
        context_paths: Sequence[str | os.PathLike[str]] = (),
        batch_concurrency: int | None = None,
    ) -> None:
        """Nothing is started until it is needed. `timeout` is the seconds for each `execute`, less those in tools."""
        self._app = backends.app_context(load_settings(batch_concurrency=batch_concurrency))
        super().__init__(self._opened, timeout, self._app.settings.batch_concurrency)
        self._repo, self._ref, self._volume = repo_url, repo_ref or "HEAD", volume_name
        self._context = [Path(it) for it in context_paths]
        self._box: Sandbox | None = None
        self._cleanup, self._opening = ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def session(self) -> SandboxInterpreter:
        """A fresh Python in the same sandbox, whose shutdown leaves that running: an `interpreter_factory`."""
        return SandboxInterpreter(self._opened, self.timeout, self.batch_concurrency)

    session.execution_instructions = SandboxInterpreter.execution_instructions  # type: ignore[attr-defined]

    def shutdown(self) -> None:
        """Delete the sandbox. The volume stays."""
        with self._opening:
            self._cleanup.close()
            self._box = None
        super().shutdown()

    def _opened(self) -> Sandbox:
        with self._opening, ExitStack() as stack:
            if self._box is None:
                app, folder = self._app, stack.enter_context(self._app.work_folder())
                sandboxes = app.sandboxes(folder, self._kind)
                repository, commit, _ = app.locate(os.fspath(self._repo), self._ref) if self._repo else (None, "", None)
                source, mounts = (
                    app.source(folder, repository, commit),
                    app.mounts(folder, self._volume, self._context),
                )
                self._box = stack.enter_context(closing(sandboxes.open(source, Environment(), mounts)))
                self._cleanup = stack.pop_all()
            return self._box


class LocalSandboxInterpreter(_OwnSandbox):
    _kind = "local"


class DaytonaInterpreter(_OwnSandbox):
    _kind = "daytona"
