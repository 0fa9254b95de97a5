"""A chat's files: its mirror, and a sandbox that opens when a tool first needs it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fleet_rlm.chat.journal import Journal
from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError, Interrupted, Pause, SandboxLostError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.sandbox import CONTEXT, Fittings
from fleet_rlm.domain.step import Reply
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator.bench import Bench
from fleet_rlm.orchestrator.machine import Machine
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.working_copy import SnapshotError


class Workroom:
    def __init__(self, machine: Machine, folder: Path, journal: Journal, stop: threading.Event) -> None:
        self._machine, self._folder, self._journal, self._stop = machine, folder, journal, stop
        chat = journal.chat
        self.mirror = Mirror.create(folder / "mirror.git", Repository.at(chat.repo), chat.base, journal.state.start)
        self._notes: list[Any] = []
        """They wait for the first sandbox, since a chat with no event is not kept."""
        verifier = machine.verifier(self.mirror, chat.base, chat.sandbox, self._notes.append)
        self.verifier = verifier.stopped_by(stop, journal.report)
        self.skills = Skills(self.mirror.tree(chat.base))
        self._bench: Bench | None = None
        self._fittings: Fittings | None = None

    def fittings(self) -> Fittings:
        if self._fittings is None:
            folders.remove(self._folder / "context")
            state = self._journal.state
            self._fittings = self._machine.fittings(self._folder, state.volume, state.chat.context_paths)
        return self._fittings

    def staged(self) -> tuple[str, list[str]]:
        """Where the sandbox has the user's files, and their names."""
        folder = self.fittings().context
        place = str(folder) if self._journal.chat.sandbox == "none" else CONTEXT
        return place, sorted(it.name for it in folder.iterdir()) if folder else []

    def run_tool(
        self,
        invoke: Callable[[ToolContext], Any],
        ask: Callable[[str], str],
        complete: Callable[[Prompt], Reply],
    ) -> Any:
        chat, files = self._journal.chat, self._skill_files()
        batch = chat.batch_concurrency or self._machine.settings.batch_concurrency
        fields: dict[str, Any] = {"ask": ask, "complete": complete, "skill_files": files, "batch_concurrency": batch}
        try:
            value = self._opened().run_tool(lambda context: invoke(replace(context, **fields)))
        except (SandboxLostError, Interrupted):  # Stopping a command ends its sandbox.
            self.close()
            self._journal.tell_model(notes.RESTARTED)
            raise
        return f"{value}\n{problem}" if (problem := self._save()) and isinstance(value, str) else value

    def _save(self) -> str:
        """After every call, since the next one may be stopped. Returns what the model has yet to be told."""
        assert self._bench
        try:
            left_out = self._bench.snapshot().left_out
        except SnapshotError as error:
            left_out = str(error)
        except SandboxLostError:
            self.close()
            return notes.SANDBOX_LOST
        stored, latest = self._journal.state.snapshot, self._bench.copy.latest
        is_news = left_out and not (stored and stored.left_out)
        self._journal.write(
            *[Note(text=f"Some files are not saved: {left_out}")] * bool(is_news),
            snapshot=latest and latest.but(left_out=left_out),
            environment=self._bench.environment,
        )
        return notes.not_saved(left_out) if is_news else ""

    def make_way(self) -> bool:
        """Under a quota, for a verifier or a mission. True if the sandbox went."""
        if self._bench is None or not self.verifier.environments.sandboxes.are_scarce:
            return False
        self.close()
        return True

    def leave(self) -> None:
        """With what background processes have written since the last call."""
        try:
            with suppress(FleetError, Pause):
                if self._bench:
                    self._save()
        finally:
            self.close()

    def close(self) -> None:
        """The next tool gets a new sandbox, with the stored files."""
        bench, self._bench, self._fittings = self._bench, None, None
        if bench:
            with suppress(SandboxLostError):
                bench.close()

    def _skill_files(self) -> Mapping[str, Callable[[], bytes]]:
        chosen = filter(None, map(self.skills.find, self._journal.state.skills))
        return {name: read for skill in chosen for name, read in skill.files.items()}

    def _opened(self) -> Bench:
        if self._bench is None:
            while self._notes:
                self._journal.report(self._notes.pop(0))
            state, environments = self._journal.state, self.verifier.environments
            files = {"start": state.start, "snapshot": state.snapshot, "environment": state.environment}
            attempt = Attempt(mission=state.chat.id, feature="", number=1, **files)
            equip = partial(ToolContext, stop=self._stop)
            try:
                self._bench = Bench(environments, attempt, self.fittings(), equip)
            except InstallError as error:  # Code can be read and talked about without its dependencies.
                self._journal.report(Note(text=f"{error}\nThe chat goes on without them."))
                bare = replace(environments, setup=False, report=lambda _: None, _chosen={})
                self._bench = Bench(bare, attempt, self.fittings(), equip)
        return self._bench
