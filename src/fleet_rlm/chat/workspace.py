"""A chat's files: its mirror, and a sandbox that opens when a tool first needs it."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.chat.tools import MISSION_TOOLS
from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.errors import FleetError, Interrupted, Pause, SandboxLostError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import Skill
from fleet_rlm.domain.sandbox import CONTEXT, Mounts
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.mcp import choice
from fleet_rlm.runtime.mcp.toolset import McpToolset
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.skills import Files, Skills
from fleet_rlm.runtime.tools.context import Invoke
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.working_copy import SnapshotError


class ChatWorkspace:
    def __init__(self, app: AppContext, folder: Path, writer: ChatWriter, stop: threading.Event) -> None:
        self._app, self._folder, self._writer, self.stop = app, folder, writer, stop
        chat, self.mcp_tools = writer.chat, McpToolset(choice.configured(app.settings))
        self.mirror = Mirror.create(folder / "mirror.git", Repository.at(chat.repo), chat.base, writer.state.start)
        self._notes: list[Any] = []
        """The verifier's notes wait for the first sandbox, since a chat with no event is not kept."""
        verifier = app.verifier(self.mirror, chat.base, chat.sandbox, self._notes.append)
        self.verifier = verifier.stopped_by(stop, writer.report)
        self.skills = Skills(self.mirror.tree(chat.base))
        self._session: SandboxSession | None = None
        self._mounts: Mounts | None = None
        self._has_untold_services = False

    def mounts(self) -> Mounts:
        if self._mounts is None:
            folders.remove(self._folder / "context")
            state = self._writer.state
            self._mounts = self._app.mounts(self._folder, state.volume, state.chat.context_paths)
        return self._mounts

    def staged(self) -> tuple[str, list[str]]:
        """Return where the sandbox has the user's files, and their names."""
        folder = self.mounts().context
        place = str(folder) if self._writer.chat.sandbox == "none" else CONTEXT
        return place, sorted(path.name for path in folder.iterdir()) if folder else []

    @property
    def batch_concurrency(self) -> int:
        return self._writer.chat.batch_concurrency or self._app.settings.batch_concurrency

    def chosen_skills(self) -> list[Skill]:
        return list(filter(None, map(self.skills.find, self._writer.state.skills)))

    def skill_files(self) -> Files:
        return {name: read for skill in self.chosen_skills() for name, read in skill.files.items()}

    def with_notices(self, text: str) -> str:
        """Add nothing, since a chat's notices go with its next message."""
        return text

    def run_tool(self, name: str, invoke: Invoke, **fields: Any) -> Any:
        """Call a tool and save the files. `submit`, the mission tools, MCP tools and the client's need no sandbox."""
        no_sandbox: Any = None
        if name in MISSION_TOOLS and self.release():
            return f"{invoke(no_sandbox)}\n{notes.RESTARTED}"
        if name in ("submit", *MISSION_TOOLS, *self.mcp_tools.names, *(tool.name for tool in self._writer.chat.tools)):
            return invoke(no_sandbox)
        try:
            session = self._opened()
            value = session.run_tool(name, invoke, **fields)
        except (SandboxLostError, Interrupted):  # Stopping a command ends its sandbox.
            self.close()
            self._writer.tell_model(notes.RESTARTED)
            raise
        if isinstance(value, str) and self._has_untold_services:
            self._has_untold_services = False
            value = f"{value}\n{prompts.services_started(str(session.services))}"
        return f"{value}\n{problem}" if (problem := self._save()) and isinstance(value, str) else value

    def _save(self) -> str:
        """Store the files, and return any new problem with that. It follows each call, as the next may be stopped."""
        assert self._session
        try:
            left_out = self._session.snapshot().left_out
        except SnapshotError as error:
            left_out = str(error)
        except SandboxLostError:
            self.close()
            return notes.SANDBOX_LOST
        stored, latest = self._writer.state.snapshot, self._session.copy.latest
        is_new = left_out and not (stored and stored.left_out)
        events = [Note(text=f"Some files are not saved: {left_out}")] if is_new else []
        snapshot = latest and latest.replace(left_out=left_out)
        is_edit = snapshot and not (stored and stored.tree == snapshot.tree)
        last_edit = len(self._writer.steps) if is_edit else self._writer.state.last_edit
        self._writer.write(*events, snapshot=snapshot, environment=self._session.environment, last_edit=last_edit)
        return notes.not_saved(left_out) if is_new else ""

    def release(self) -> bool:
        """Under a quota, close the sandbox to make room for a verifier or a mission. Return whether it was closed."""
        if self._session is None or not self.verifier.environments.sandboxes.has_quota:
            return False
        self.close()
        return True

    def save_and_close(self) -> None:
        """Save what background processes have written since the last call, and close the sandbox."""
        try:
            with suppress(FleetError, Pause):
                if self._session:
                    self._save()
        finally:
            self.close()

    def close(self) -> None:
        """Close the sandbox. The next tool gets a new one, with the stored files."""
        session, self._session, self._mounts = self._session, None, None
        if session:
            with suppress(SandboxLostError):
                session.close()

    def _opened(self) -> SandboxSession:
        if self._session is None:
            while self._notes:
                self._writer.report(self._notes.pop(0))
            state, environments = self._writer.state, self.verifier.environments
            restored = state.start, self.mounts(), state.snapshot, state.environment
            try:
                self._session = SandboxSession(environments, *restored)
            except InstallError as error:  # Code can be read and talked about without its dependencies.
                self._writer.report(Note(text=f"{error}\nThe chat goes on without them."))
                bare = replace(environments, setup=False, report=lambda _: None, _chosen={})
                self._session = SandboxSession(bare, *restored)
            self._has_untold_services = bool(environments.services)
            for name, problem in self._session.services.problems.items():
                self._writer.report(Note(text=f"The service {name} did not start. {problem}"))
        return self._session
