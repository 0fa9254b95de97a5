"""A worker's place: a sandbox that can be replaced without losing the work in it."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from fleet_rlm.domain.attempt import Attempt, Snapshot
from fleet_rlm.domain.errors import Interrupted, SandboxLostError
from fleet_rlm.domain.sandbox import Environment, Mounts
from fleet_rlm.integrations.git import GitError
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.session.command_log import CommandLog
from fleet_rlm.runtime.tools.context import ToolContext, ToolError
from fleet_rlm.workspace.environments import Environments, InstallError
from fleet_rlm.workspace.tree import Tree
from fleet_rlm.workspace.working_copy import SnapshotError, WorkingCopy

MAX_RESTARTS = 3


def installed_for(environments: Environments, commit: str) -> Environment | None:
    """None where the install fails, which the worker will find out when it asks for one."""
    try:
        return environments.for_commit(commit)
    except InstallError:
        return None


class SandboxSession:
    def __init__(
        self, environments: Environments, attempt: Attempt, mounts: Mounts, make_context: Callable[..., ToolContext]
    ) -> None:
        """`equip` makes the tools' context from the fields that are the bench's to give."""
        self._environments, self._start, self._mounts, self._make_context = (
            environments,
            attempt.start,
            mounts,
            make_context,
        )
        self.environment, self.is_released = attempt.environment, False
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
        sandbox = self._environments.open(self._start, self.environment, self._mounts)
        lent = tuple(self._environments.lent.files)
        self.copy, self.is_released = WorkingCopy(sandbox, self._start, snapshot, lent), False
        self.services = self._environments.start_services(sandbox)
        self._context = self._make_context(
            sandbox=sandbox, install=self._install, trees=self._trees, ran=self.log.add, services=self.services
        )

    def close(self) -> None:
        self.copy.sandbox.close()

    def release(self) -> None:
        """After a snapshot. Under a quota, workers who held theirs while waiting for another could wait for ever."""
        if self._environments.sandboxes.has_quota:
            self.close()
            self.is_released = True

    def with_notices(self, text: str) -> str:
        return f"{text}\n{notes.RESTARTED}" if self.is_released else text

    def run_tool(self, invoke: Callable[[ToolContext], Any]) -> Any:
        try:
            if self.is_released:
                self._open(self.copy.latest)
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

    def snapshot(self, *, quick: bool = False) -> Snapshot:
        """Raises `SnapshotError`."""
        snapshot = (self.is_released and self.copy.latest) or self.copy.snapshot(quick=quick)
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

    def commit_with(self, edits: Mapping[str, str | None]) -> str:
        """Writes or deletes these files, and then commits as `commit` does."""
        sandbox = self.copy.sandbox
        for path, content in edits.items():
            if content is None:
                sandbox.run('rm -f -- "$FILE"', timeout=60, env={"FILE": path})
                continue
            try:
                sandbox.write(path, content.encode(errors="surrogateescape"))
            except OSError as error:
                raise SnapshotError(f"A hook's edit to {path} could not be written: {error.strerror}") from None
        return self.commit()

    def _trees(self) -> tuple[Tree, Tree]:
        try:
            return self._environments.mirror.tree(self._start), self._environments.mirror.tree(self.commit())
        except SnapshotError as error:
            raise ToolError(str(error)) from None

    def _install(self) -> str:
        before = self.environment or self._environments.for_commit(self._start)
        try:
            head = self.commit()
            self.release()
            wanted = self._environments.for_commit(head)
        except InstallError as error:
            raise ToolError(self.with_notices(notes.install_failed(error.output))) from None
        except SnapshotError as error:
            raise ToolError(str(error)) from None
        if wanted == before:
            raise ToolError(self.with_notices(notes.NOTHING_TO_INSTALL))
        self.environment = wanted
        self.close()
        self._open(self.copy.latest)
        locks = self._environments.sandboxes.installation(wanted).locks
        for path, text in locks.items():
            self.copy.sandbox.write(path, os.fsencode(text))
        return notes.installed(list(locks))
