"""A worker's place: a sandbox that can be replaced without losing the work in it."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from fleet_rlm.domain.attempt import Attempt, Snapshot
from fleet_rlm.domain.errors import Interrupted, SandboxLostError
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.integrations.git import GitError
from fleet_rlm.orchestrator.command_log import CommandLog
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools.context import ToolContext, ToolError
from fleet_rlm.workspace.environments import Environments, InstallError
from fleet_rlm.workspace.working_copy import SnapshotError, WorkingCopy

MAX_RESTARTS = 3


def installed_for(environments: Environments, commit: str) -> Environment | None:
    """None where the install fails, which the worker will find out when it asks for one."""
    try:
        return environments.for_commit(commit)
    except InstallError:
        return None


class Bench:
    def __init__(
        self,
        environments: Environments,
        attempt: Attempt,
        skill_files: Mapping[str, Callable[[], bytes]],
        ask: Callable[[str], str],
    ) -> None:
        self._environments, self._start, self._skill_files = environments, attempt.start, skill_files
        self._ask, self.environment = ask, attempt.environment
        if self.environment and attempt.snapshot:
            head = environments.mirror.commit(attempt.snapshot, attempt.start)
            # It may have been installed on another machine, or removed since.
            if not environments.sandboxes.has(environments.mirror.source(head), self.environment):
                self.environment = installed_for(environments, head)
        self.log = CommandLog(
            attempt.log, attempt.snapshot.tree if attempt.snapshot else environments.mirror.tree(attempt.start).id
        )
        self._restarts = 0
        self._open(attempt.snapshot)

    def _open(self, snapshot: Snapshot | None) -> None:
        sandbox = self._environments.open(self._start, self.environment)
        self.copy = WorkingCopy(sandbox, self._start, snapshot)
        self._context = ToolContext(
            sandbox, self._environments.stop, self._skill_files, self._install, self.log.add, self._ask
        )

    def close(self) -> None:
        self.copy.sandbox.close()

    def run_tool(self, invoke: Callable[[ToolContext], Any]) -> Any:
        try:
            return invoke(self._context)
        except SandboxLostError:
            if self._environments.stop.is_set():
                raise Interrupted from None
            self._restarts += 1
            if self._restarts > MAX_RESTARTS:
                raise
            self.close()
            self._open(self.copy.latest)
            return notes.SANDBOX_LOST

    def snapshot(self) -> Snapshot:
        """Raises `SnapshotError`."""
        snapshot = self.copy.snapshot()
        self.log.settle(snapshot.tree)
        return snapshot

    def commit(self) -> str:
        """The files as they are now, as a commit in the mirror. Raises `SnapshotError`."""
        if (snapshot := self.snapshot()).left_out:
            raise SnapshotError(snapshot.left_out)
        try:
            return self._environments.mirror.commit(snapshot, self._start)
        except GitError as error:
            raise SnapshotError(error.said) from None

    def _install(self) -> str:
        before = self.environment or self._environments.for_commit(self._start)
        try:
            wanted = self._environments.for_commit(self.commit())
        except InstallError as error:
            raise ToolError(notes.install_failed(error.output)) from None
        except SnapshotError as error:
            raise ToolError(str(error)) from None
        if wanted == before:
            raise ToolError(notes.NOTHING_TO_INSTALL)
        self.environment = wanted
        self.close()
        self._open(self.copy.latest)
        locks = self._environments.sandboxes.installation(wanted).locks
        for path, text in locks.items():
            self.copy.sandbox.write(path, os.fsencode(text))
        return notes.installed(list(locks))
