"""An agent's sandbox, which can be replaced without losing the work in it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fleet_rlm.domain.attempt import LoggedCommand, Snapshot
from fleet_rlm.domain.errors import Interrupted, SandboxLostError
from fleet_rlm.domain.sandbox import Environment, Mounts, Result
from fleet_rlm.integrations.git import GitError
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.session.task import SendBack
from fleet_rlm.runtime.tools.context import Invoke, ToolContext, ToolError, as_tool_error
from fleet_rlm.workspace.environments import Environments, InstallError
from fleet_rlm.workspace.services import ServiceSupervisor
from fleet_rlm.workspace.tree import Tree
from fleet_rlm.workspace.working_copy import SnapshotError, WorkingCopy

MAX_RESTARTS = 3
MAX_LOGGED = 200
"""The most commands that a log keeps, since each checkpoint stores it. A claim about an older one is run again."""


class CommandLog:
    """Which commands an agent ran, how they ended, and on which files.

    Files are looked at once a step, so a command's tree is known only if no later call in that step could have edited.
    """

    def __init__(self, entries: Iterable[LoggedCommand], tree: str) -> None:
        self._entries, self._tree = {entry.command: entry for entry in entries}, tree
        self._without_tree: list[str] = []
        self.last_call: str | None = None
        """The key of the command that the last tool call ran, if it ran one."""

    @property
    def entries(self) -> tuple[LoggedCommand, ...]:
        return tuple(self._entries.values())

    def add(self, command: str, result: Result) -> None:
        key = self.last_call = LoggedCommand.key(command)
        self._entries.pop(key, None)
        self._entries[key] = LoggedCommand(command=key, exit_code=result.exit_code or (0 if result.ok else 1))
        if len(self._entries) > MAX_LOGGED:
            del self._entries[next(iter(self._entries))]
        self._without_tree.append(key)

    def add_reported(self, command: str, exit_code: int) -> None:
        """Log a command that we did not run ourselves. It gets no tree, so it never counts as proof of a claim."""
        self.add(command, Result(exit_code, ""))
        self._without_tree, self.last_call = [key for key in self._without_tree if key != self.last_call], None

    def set_tree(self, tree: str) -> None:
        """Note the files as they are now, for each new command that is known to have left them so."""
        for key in self._without_tree:
            if key in self._entries and (tree == self._tree or key == self.last_call):
                self._entries[key] = self._entries[key].replace(tree=tree)
        self._tree, self._without_tree = tree, []


class SandboxSession:
    def __init__(
        self,
        environments: Environments,
        start: str,
        mounts: Mounts,
        snapshot: Snapshot | None = None,
        environment: Environment | None = None,
        log: Iterable[LoggedCommand] = (),
    ) -> None:
        """Open a sandbox at the commit `start`. The last three arguments restore an earlier session."""
        self._environments, self._mirror, self._start, self._mounts = environments, environments.mirror, start, mounts
        self.stop, self.environment = environments.stop, environment
        if environment and snapshot:  # It may have been installed on another machine, or removed since.
            head = self._mirror.commit(snapshot, start)
            if not environments.sandboxes.has(self._mirror.source(head), environment):
                self.environment = None
                with suppress(InstallError):  # The agent finds that out when it asks for an install.
                    self.environment = environments.for_commit(head)
        self.log = CommandLog(log, snapshot.tree if snapshot else self._mirror.tree(start).id)
        self._restarts, self.is_released = 0, False
        self.copy, self.services, self._context = self._open(snapshot)

    def _open(self, snapshot: Snapshot | None) -> tuple[WorkingCopy, ServiceSupervisor, ToolContext]:
        sandbox = self._environments.open(self._start, self.environment, self._mounts)
        copy = WorkingCopy(sandbox, self._start, snapshot, tuple(self._environments.lent.files))
        services = self._environments.start_services(sandbox)
        context = ToolContext(
            sandbox, self.stop, install=self._install, trees=self._trees, ran=self.log.add, services=services
        )
        return copy, services, context

    def _restart(self) -> None:
        self.close()
        self.copy, self.services, self._context = self._open(self.copy.latest)
        self.is_released = False

    def close(self) -> None:
        self.copy.sandbox.close()

    def hand_over(self, environments: Environments) -> None:
        """Let another run of the same attempt use this sandbox, with that run's mirror and stop signal."""
        self._environments, self._mirror, self.stop = environments, environments.mirror, environments.stop
        self._context, self.services.stop = replace(self._context, stop=self.stop), self.stop

    def release(self) -> None:
        """Under a quota, close the sandbox until the next tool needs it. Take a snapshot first.

        Workers that kept their sandbox while they waited for another could wait for ever.
        """
        if self._environments.sandboxes.has_quota:
            self.close()
            self.is_released = True

    def with_notices(self, text: str) -> str:
        """Add to a text for the model that its sandbox was restarted, if it was."""
        return f"{text}\n{notes.RESTARTED}" if self.is_released else text

    def run_tool(self, name: str, invoke: Invoke, **fields: Any) -> Any:
        """Call a tool, with `fields` set in its context. If the sandbox is lost, open a new one and tell the model."""
        if name != "submit":
            self.log.last_call = None
        try:
            if self.is_released:
                self._restart()
            return invoke(replace(self._context, **fields))
        except SandboxLostError:
            if self.stop.is_set():
                raise Interrupted from None
            self._restarts += 1
            if self._restarts > MAX_RESTARTS:
                raise
            self._restart()
            return notes.SANDBOX_LOST

    def snapshot(self, *, quick: bool = False) -> Snapshot:
        """Save the files as they are now. Raises `SnapshotError`."""
        snapshot = (self.is_released and self.copy.latest) or self.copy.snapshot(quick=quick)
        self.log.set_tree(snapshot.tree)
        return snapshot

    def commit(self) -> str:
        """Return the files as they are now, as a commit in the mirror. Raises `SnapshotError`."""
        if (snapshot := self.snapshot()).left_out:
            raise SnapshotError(snapshot.left_out)
        try:
            return self._mirror.commit(snapshot, self._start)
        except GitError as error:
            raise SnapshotError(error.said) from None

    def commit_submitted(self, edits: Mapping[str, str | None] | None = None) -> str:
        """Apply any edits (None deletes a file) and commit. If the sandbox had to be replaced, raise `SendBack`."""

        def commit(context: ToolContext) -> str:
            for path, content in (edits or {}).items():
                try:
                    if content is None:
                        context.sandbox.run('rm -f -- "$FILE"', timeout=60, env={"FILE": path})
                    else:
                        context.sandbox.write(path, content.encode(errors="surrogateescape"))
                except OSError as error:
                    raise SnapshotError(f"A hook's edit to {path} could not be written: {error.strerror}") from None
            return self.commit()

        if (head := self.run_tool("submit", commit)) is notes.SANDBOX_LOST:
            raise SendBack(head)
        return str(head)

    def _trees(self) -> tuple[Tree, Tree]:
        with as_tool_error(SnapshotError):
            return self._mirror.tree(self._start), self._mirror.tree(self.commit())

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
        self._restart()
        locks = self._environments.sandboxes.installation(wanted).locks
        for path, text in locks.items():
            self.copy.sandbox.write(path, os.fsencode(text))
        return notes.installed(list(locks))
