"""Interpreters for `dspy.RLM` that own their sandbox."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import ClassVar, Self

from fleet_rlm import backends
from fleet_rlm.domain.sandbox import Environment, Sandbox
from fleet_rlm.runtime.rlm.interpreter import SandboxInterpreter
from fleet_rlm.runtime.settings import load_settings


class _InterpreterWithSandbox(SandboxInterpreter):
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
        super().__init__(self._get_sandbox, timeout, self._app.settings.batch_concurrency)
        self._repo, self._ref, self._volume = repo_url, repo_ref or "HEAD", volume_name
        self._context = [Path(path) for path in context_paths]
        self._open_sandbox: Sandbox | None = None
        self._cleanup, self._opening = ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def session(self) -> SandboxInterpreter:
        """Returns a fresh Python in the same sandbox, which outlives it. Pass this as `interpreter_factory`."""
        return SandboxInterpreter(self._get_sandbox, self.timeout, self.batch_concurrency)

    session.execution_instructions = SandboxInterpreter.execution_instructions  # type: ignore[attr-defined]

    def shutdown(self) -> None:
        """Deletes the sandbox. The volume stays."""
        with self._opening:
            self._cleanup.close()
            self._open_sandbox = None
        super().shutdown()

    def _get_sandbox(self) -> Sandbox:
        with self._opening, ExitStack() as stack:
            if self._open_sandbox is None:
                app, folder = self._app, stack.enter_context(self._app.work_folder())
                sandboxes = app.sandboxes(folder, self._kind)
                repository, commit, _ = app.locate(self._repo, self._ref) if self._repo else (None, "", None)
                source = app.source(folder, repository, commit)
                mounts = app.mounts(folder, self._volume, self._context)
                self._open_sandbox = stack.enter_context(closing(sandboxes.open(source, Environment(), mounts)))
                self._cleanup = stack.pop_all()
            return self._open_sandbox


class LocalSandboxInterpreter(_InterpreterWithSandbox):
    _kind = "local"


class DaytonaInterpreter(_InterpreterWithSandbox):
    _kind = "daytona"
