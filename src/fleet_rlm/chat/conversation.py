"""An open chat."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar

from fleet_rlm.app_context import AppContext
from fleet_rlm.chat import edits, tools
from fleet_rlm.chat.inbox import Inbox
from fleet_rlm.chat.records import ChatRecords
from fleet_rlm.chat.turn import take_turn, unfinished_step
from fleet_rlm.chat.workspace import ChatWorkspace
from fleet_rlm.chat.writer import ChatWriter, Listener
from fleet_rlm.domain.chat import MAX_MESSAGE, Chat, ClientTool, Landing, TurnEnded, UserSaid
from fleet_rlm.domain.errors import ConflictError, FleetError, Pause
from fleet_rlm.domain.events import Note, ToolReturned
from fleet_rlm.domain.feature import Skill
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.step import Reply, Step
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import encodable, one_line
from fleet_rlm.domain.threads import interruptibly
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator.start import ids, request
from fleet_rlm.runtime.agent.react_adapter import as_text
from fleet_rlm.runtime.agent_rules import read_rules
from fleet_rlm.runtime.model import resolve
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools import tool_name, useful_for, with_builtin_tools
from fleet_rlm.workspace import staging

T = TypeVar("T")
_NOT_WAITING = {"pending_tool_call_id": None, "pending_tool_call": None}


class Conversation:
    """An open chat, which does one thing at a time. `steer` and `stop` may be called from any thread."""

    def __init__(
        self,
        current_app: Callable[[], AppContext],
        store: Store,
        missions: tools.Missions,
        *,
        repo: request.AnyPath | None,
        ref: str,
        id: str | None,
        max_steps: int,
        on_event: Listener,
        on_draft: Callable[[str], None],
        options: Mapping[str, Any],
    ) -> None:
        """Open the stored chat `id`, or a new one. A new one that cannot begin leaves nothing behind.

        `current_app` returns the context for the settings as they are now, so that a corrected key takes effect.
        """
        self._limits = Limits().with_changes({"max_steps": max_steps})
        self._current_app, self._app, self._on_draft = current_app, (app := current_app()), on_draft
        self._stop, self._busy, self._missions = threading.Event(), threading.Lock(), missions
        self._model: LiveModel | None = None
        self._is_closed, self._connected_on, self._follows_settings = False, app, False
        with ExitStack() as undo, ExitStack() as stack:
            if id is None:
                records = ChatRecords(app, store.chats)
                id = records.create(None if repo is None else os.fspath(repo), ref).id
                undo.callback(records.delete, id)
            self.id = ids.checked(id)
            self._writer = ChatWriter(store.chats, self.id, stack.enter_context(store.process_lease()), on_event)
            self._inbox = Inbox(self._writer)
            self._workspace = ChatWorkspace(app, stack.enter_context(app.work_folder()), self._writer, self._stop)
            stack.callback(self._workspace.mcp_tools.close)
            stack.callback(self._workspace.save_and_close)
            self._recover()
            self.configure(**options)
            self._cleanup = stack.pop_all()
            undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def chat(self) -> Chat:
        return self._writer.chat

    def send(self, text: str) -> TurnEnded:
        """Take a turn. If the agent has asked a question, this is the answer; a client's pending call is dropped."""
        text = _checked(text)
        with self._exclusively():
            writer, model, state = self._writer, self._live(), self._writer.state
            if (call := state.chat.pending_tool_call) and call.name == "ask_user":
                writer.write(UserSaid(text=text), results=(*state.results, text), status="running", **_NOT_WAITING)
                return self._turn(model)
            left = unfinished_step(state.pending, state.results, prompts.MOVED_ON)
            message = prompts.message(state.notices, "\n\n".join([*state.unread, text]))
            writer.write(
                UserSaid(text=text),
                steps=[*writer.steps, *left, Step(reply=Reply(), message=message)],
                opening=state.opening or self._opening(),
                title=state.chat.title or one_line(text, 80),
                status="running",
                pending=None,
                results=(),
                notices=(),
                unread=(),
                **_NOT_WAITING,
            )
            return self._turn(model)

    def steer(self, text: str) -> bool:
        """Give a message to the turn that is under way, which reads it at its next step and before it completes.

        Returns False if there is no such turn. Nothing is stored then, so `send` the message.
        """
        return self._inbox.put(_checked(text))

    def tool_result(self, tool_call_id: str, result: object, *, is_error: bool = False) -> TurnEnded:
        """Go on with the turn that waits for this call."""
        with self._exclusively():
            writer, call = self._writer, self.chat.pending_tool_call
            if call is None or call.id != tool_call_id:
                waits = f"It waits for {call.id!r}." if call else "It waits for none."
                raise ConflictError(f"Chat {self.id} does not wait for a call {one_line(tool_call_id, 80)!r}. {waits}")
            model, text = self._live(), f"Error: {as_text(result)}" if is_error else as_text(result)
            returned = ToolReturned(step=len(writer.steps) + 1, tool=call.name, output=text)
            writer.write(returned, results=(*writer.state.results, text), status="running", **_NOT_WAITING)
            return self._turn(model)

    def drop_call(self) -> None:
        """End a turn that waits for a result, without one."""
        with self._exclusively():
            writer, state = self._writer, self._writer.state
            if not state.chat.pending_tool_call:
                raise ConflictError(f"Chat {self.id} is idle, so there is nothing to cancel.")
            ended = TurnEnded(status="interrupted", reason="The call was cancelled.", usage=state.chat.usage)
            steps = [*writer.steps, *unfinished_step(state.pending, state.results, prompts.STOPPED)]
            writer.write(ended, steps=steps, status="idle", pending=None, results=(), **_NOT_WAITING)

    def stop(self) -> None:
        """Interrupt what the chat is doing, as Ctrl-C does. Edits so far are kept."""
        if self._busy.locked():
            self._stop.set()

    def configure(
        self,
        *,
        model: str | None = None,
        context_paths: Sequence[request.AnyPath] | None = None,
        batch_concurrency: int | None = None,
        client_tools: Sequence[ClientTool | Mapping[str, Any]] | None = None,
        follow_settings: bool | None = None,
    ) -> None:
        """Change the chat's settings. None leaves one as it is.

        With `follow_settings`, it calls the model that the settings name at the time, and not the one that it had.
        """
        changes: dict[str, Any] = {}
        with self._exclusively():
            writer = self._writer
            if batch_concurrency is not None:
                changes["batch_concurrency"] = request.checked_concurrency(batch_concurrency)
            if client_tools is not None:
                changes["tools"] = tools.checked(client_tools, map(tool_name, with_builtin_tools(self._app.tools)))
            paths = self.chat.context_paths if context_paths is None else self._app.context_files(context_paths)
            if paths != self.chat.context_paths:
                staging.gather(paths)
                changes["context_paths"] = paths
            if follow_settings is not None:
                self._follows_settings, self._model = follow_settings, None
            if model:
                self._connect(model)
            writer.write(**changes)
            if "context_paths" in changes:
                self._workspace.close()
                writer.tell_model(prompts.staged(*self._workspace.staged()))

    def model(self) -> str:
        """Return the model's name, without calling it. Raises `FleetError` if none is set up."""
        return self._live().endpoint.model

    def paths(self) -> list[str]:
        """Return the paths of the files that the chat started with."""
        return list(self._workspace.mirror.tree(self._writer.state.start).entries)

    def skills(self) -> list[Skill]:
        return self._workspace.skills.all()

    def use_skill(self, name: str) -> None:
        """Give the model a skill's procedure with the next message, and the verifier that skill's limits."""
        with self._exclusively():
            state, skill = self._writer.state, self._workspace.skills.get(name)
            if skill.files and not self._workspace.skill_files():
                # This adds the tool `skill_file`, and signed reasoning is bound to the tools that it was made with.
                self._writer.write(model_since=len(self._writer.steps))
            self._writer.write(skills=(*state.skills, name), notices=(*state.notices, prompts.procedure(skill)))

    def verify(self) -> Verdict:
        with self._exclusively():
            return self._stoppable(lambda: edits.verify(self._writer, self._workspace))

    def land(self, message: str = "", *, accept: bool | Verdict = False) -> Landing:
        """Verify the edits, and commit them to the chat's branch. With `accept`, `needs-review` lands too.

        If `accept` is an earlier verdict, the edits land only if the verifier finds nothing that it did not find then.
        """
        with self._exclusively():
            return self._stoppable(lambda: edits.land(self._writer, self._workspace, encodable(message), accept=accept))

    def close(self) -> None:
        while not self._busy.acquire(timeout=0.05):
            self.stop()
        try:
            self._cleanup.close()
        finally:
            self._is_closed = True
            self._busy.release()

    def _recover(self) -> None:
        """End a turn whose process has died, and tell the model that its sandbox is a new one."""
        writer = self._writer
        if writer.chat.status == "running":
            gone = TurnEnded(status="interrupted", reason="The process that ran it is gone.", usage=writer.chat.usage)
            writer.write(gone, status="idle")
        if writer.state.snapshot or writer.state.pending:
            writer.tell_model(notes.RESTARTED)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise ConflictError(f"Chat {self.id} is busy. Wait for its turn to end, or stop it.")
        try:
            if self._is_closed:
                raise ConflictError(f"Chat {self.id} is closed. Open it again.")
            self._stop.clear()
            yield
        finally:
            self._busy.release()

    def _stoppable(self, work: Callable[[], T]) -> T:
        try:
            return interruptibly(work, self._stop)
        except Pause as pause:
            raise FleetError(str(pause)) from None

    def _turn(self, model: LiveModel) -> TurnEnded:
        offered = useful_for(
            with_builtin_tools(self._app.tools),
            self._workspace.verifier.environments,
            self._workspace.mirror.tree(self.chat.base),  # Not the latest commit, so that a landing changes no tool.
            refactors=True,
            volume=bool(self._writer.state.volume),
            files=bool(self._workspace.skill_files()),
        )
        offered += tools.mission_tools(self._missions, self._writer, self._stop)
        offered += map(tools.DeclaredTool, self.chat.tools)
        try:
            return self._stoppable(
                lambda: take_turn(
                    self._writer, self._inbox, self._workspace, model, offered, self._limits, self._on_draft
                )
            )
        except Exception as error:
            with suppress(FleetError):
                self._writer.write(TurnEnded(status="failed", reason=encodable(str(error))), status="idle")
            raise
        finally:
            self._inbox.reopen()

    def _live(self) -> LiveModel:
        return self._model if self._model and self._connected_on is self._current_app() else self._connect(None)

    def _connect(self, name: str | None) -> LiveModel:
        """Set up the named model, or else the one that the chat is to go on with."""
        state, settings = self._writer.state, (app := self._current_app()).settings
        if name:
            settings = resolve.resolve_model(settings, name)
        elif not self._follows_settings:
            settings = resolve.for_chat(settings, state.chat)
        self._limits = self._limits.replace(max_cost=settings.max_cost)
        model = resolve.live(settings, self._limits, self._app.rate_limiter).stopped_by(self._stop, self._writer.report)
        base = resolve.storable(settings.api_base)
        if (model.endpoint.model, base) != (state.chat.model, state.chat.api_base):
            self._writer.write(model=model.endpoint.model, api_base=base, model_since=len(self._writer.steps))
        self._model, self._connected_on = model, app
        return model

    def _opening(self) -> str:
        workspace, network = self._workspace, self._app.settings.network or self.chat.sandbox == "none"
        tree, verifier = workspace.mirror.tree(self._writer.state.start), workspace.verifier
        for warning in read_rules(tree).warnings:
            self._writer.report(Note(text=warning))
        return prompts.opening(tree, verifier.gates, self.skills(), verifier.environments.services, network=network)


def _checked(message: str) -> str:
    if not 0 < len(message := encodable(message.strip())) <= MAX_MESSAGE:
        raise FleetError(f"A message must have 1 to {MAX_MESSAGE:,} characters. Give long texts as context paths.")
    return message
