"""A chat's files: its mirror, and a sandbox that opens when a tool first needs it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.app_context import AppContext
from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError, Interrupted, Pause, SandboxLostError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.sandbox import CONTEXT, Mounts
from fleet_rlm.domain.step import Reply
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.working_copy import SnapshotError


class ChatWorkspace:
    def __init__(self, app: AppContext, folder: Path, writer: ChatWriter, stop: threading.Event) -> None:
        self._app, self._folder, self._writer, self._stop = app, folder, writer, stop
        chat = writer.chat
        self.mirror = Mirror.create(folder / "mirror.git", Repository.at(chat.repo), chat.base, writer.state.start)
        self._notes: list[Any] = []
        """They wait for the first sandbox, since a chat with no event is not kept."""
        verifier = app.verifier(self.mirror, chat.base, chat.sandbox, self._notes.append)
        self.verifier = verifier.stopped_by(stop, writer.report)
        self.skills = Skills(self.mirror.tree(chat.base))
        self._session: SandboxSession | None = None
        self._mounts: Mounts | None = None

    def mounts(self) -> Mounts:
        if self._mounts is None:
            folders.remove(self._folder / "context")
            state = self._writer.state
            self._mounts = self._app.mounts(self._folder, state.volume, state.chat.context_paths)
        return self._mounts

    def staged(self) -> tuple[str, list[str]]:
        """Where the sandbox has the user's files, and their names."""
        folder = self.mounts().context
        place = str(folder) if self._writer.chat.sandbox == "none" else CONTEXT
        return place, sorted(it.name for it in folder.iterdir()) if folder else []

    def run_tool(
        self,
        invoke: Callable[[ToolContext], Any],
        ask: Callable[[str], str],
        complete: Callable[[Prompt], Reply],
    ) -> Any:
        chat, files = self._writer.chat, self._skill_files()
        batch = chat.batch_concurrency or self._app.settings.batch_concurrency
        fields: dict[str, Any] = {"ask": ask, "complete": complete, "skill_files": files, "batch_concurrency": batch}
        try:
            value = self._opened().run_tool(lambda context: invoke(replace(context, **fields)))
        except (SandboxLostError, Interrupted):  # Stopping a command ends its sandbox.
            self.close()
            self._writer.tell_model(notes.RESTARTED)
            raise
        return f"{value}\n{problem}" if (problem := self._save()) and isinstance(value, str) else value

    def _save(self) -> str:
        """After every call, since the next one may be stopped. Returns what the model has yet to be told."""
        assert self._session
        try:
            left_out = self._session.snapshot().left_out
        except SnapshotError as error:
            left_out = str(error)
        except SandboxLostError:
            self.close()
            return notes.SANDBOX_LOST
        stored, latest = self._writer.state.snapshot, self._session.copy.latest
        is_news = left_out and not (stored and stored.left_out)
        self._writer.write(
            *[Note(text=f"Some files are not saved: {left_out}")] * bool(is_news),
            snapshot=latest and latest.replace(left_out=left_out),
            environment=self._session.environment,
        )
        return notes.not_saved(left_out) if is_news else ""

    def release(self) -> bool:
        """Under a quota, for a verifier or a mission. True if the sandbox went."""
        if self._session is None or not self.verifier.environments.sandboxes.has_quota:
            return False
        self.close()
        return True

    def leave(self) -> None:
        """With what background processes have written since the last call."""
        try:
            with suppress(FleetError, Pause):
                if self._session:
                    self._save()
        finally:
            self.close()

    def close(self) -> None:
        """The next tool gets a new sandbox, with the stored files."""
        session, self._session, self._mounts = self._session, None, None
        if session:
            with suppress(SandboxLostError):
                session.close()

    def _skill_files(self) -> Mapping[str, Callable[[], bytes]]:
        chosen = filter(None, map(self.skills.find, self._writer.state.skills))
        return {name: read for skill in chosen for name, read in skill.files.items()}

    def _opened(self) -> SandboxSession:
        if self._session is None:
            while self._notes:
                self._writer.report(self._notes.pop(0))
            state, environments = self._writer.state, self.verifier.environments
            files = {"start": state.start, "snapshot": state.snapshot, "environment": state.environment}
            attempt = Attempt(mission=state.chat.id, feature="", number=1, **files)
            make_context = partial(ToolContext, stop=self._stop)
            try:
                self._session = SandboxSession(environments, attempt, self.mounts(), make_context)
            except InstallError as error:  # Code can be read and talked about without its dependencies.
                self._writer.report(Note(text=f"{error}\nThe chat goes on without them."))
                bare = replace(environments, setup=False, report=lambda _: None, _chosen={})
                self._session = SandboxSession(bare, attempt, self.mounts(), make_context)
        return self._session
