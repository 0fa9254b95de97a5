"""The chats that the server has open: each while it has a socket or work under way, or a page may come back to it."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from fleet_rlm.api import frames
from fleet_rlm.chat.conversation import Conversation
from fleet_rlm.domain.chat import ChatEvent, Landing, TurnEnded
from fleet_rlm.domain.errors import BusyError, ConflictError, FleetError
from fleet_rlm.domain.events import Judged, ToolCalled
from fleet_rlm.domain.threads import in_background
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.serving.context import ServerContext

MAX_CHATS = 32


async def in_own_thread(function: Callable[[], Any]) -> Any:
    """Run a call that may take long in a thread of its own, so that it uses up no pool."""
    return await asyncio.wrap_future(in_background(function))


class OpenChat:
    """A conversation and its sockets. Its threads only note what is new and wake them, so no reader holds it up."""

    def __init__(self) -> None:
        self.conversation: Conversation
        self.sockets: set[asyncio.Event] = set()
        self.work: asyncio.Task[None] | None = None
        self.is_turn = False
        """Whether that work is a turn, which takes messages."""
        self.is_ending, self.draft = False, (0, "")
        """The reply that is being written: the id of the event that it follows, and its text."""
        self.controls: dict[str, Any] = {}
        """Settings that came during a turn, and hold from its end."""
        self.linger: asyncio.TimerHandle | None = None
        """Set while it is kept open for a page that has left, so that a reload finds the same sandbox."""
        self._loop = asyncio.get_running_loop()

    @property
    def is_busy(self) -> bool:
        return self.work is not None and not self.work.done()

    @property
    def is_working(self) -> bool:
        """Whether it is busy with work that has not yet sent its last event."""
        return self.is_busy and not self.is_ending

    def on_event(self, event: ChatEvent) -> None:
        self.draft, self.is_ending = (event.id, ""), isinstance(event.data, TurnEnded | Judged | Landing)
        self._wake()

    def on_draft(self, text: str) -> None:
        self.draft = self.conversation.chat.last_event, text
        self._wake()

    def _wake(self) -> None:
        for socket in list(self.sockets):
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(socket.set)

    async def stop(self) -> None:
        work = self.work
        while work and not work.done():
            self.conversation.stop()  # Again and again, since its thread may not have begun.
            await asyncio.wait([work], timeout=0.05)


class ChatRegistry:
    def __init__(self, server: ServerContext) -> None:
        self._server = server
        self._chats: dict[str, OpenChat] = {}
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._opening, self._tasks = 0, set[asyncio.Task[None]]()

    async def join(self, frame: frames.StartFrame, socket: asyncio.Event) -> OpenChat:
        if frame.chat_id and (frame.repo_url or frame.repo_ref):
            raise FleetError("A chat keeps its repository. Give either chat_id, or repo_url and repo_ref.")
        async with self._lock(frame.chat_id):
            chat = self._chats.get(frame.chat_id or "")
            if chat is None:
                chat = await self._open(frame)
            elif chat.is_busy:
                controls = await in_own_thread(lambda: self._controls(frame))
                chat.controls |= controls
            else:
                await in_own_thread(lambda: chat.conversation.configure(**self._controls(frame)))
            chat.sockets.add(socket)
            return chat

    def is_working(self, id: str) -> bool:
        """Whether a turn or the verifier of this chat is under way here."""
        return bool((chat := self._chats.get(id)) and chat.is_working)

    def leave(self, chat: OpenChat, socket: asyncio.Event | None = None, linger: float = 0) -> None:
        """Close the chat if nothing else needs it, though not within `linger` seconds."""

        def expire() -> None:
            chat.linger = None
            self.leave(chat)

        chat.sockets -= {socket}
        if linger:
            if chat.linger:
                chat.linger.cancel()
            chat.linger = asyncio.get_running_loop().call_later(linger, expire)
        task = asyncio.create_task(self._close_if_unused(chat))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def act(self, chat: OpenChat, frame: frames.Action, on_error: Callable[[Exception], None]) -> None:
        if isinstance(frame, frames.MessageFrame) and await self._steer(chat, frame):
            return
        if chat.work and chat.is_ending:  # A client may answer the last event before its thread has returned.
            await asyncio.wait([chat.work])
        if chat.is_busy:
            raise ConflictError("The chat is busy. Wait for its work to end, or send cancel.")

        async def work() -> None:
            try:
                await in_own_thread(lambda: self._perform(chat, frame))
            except Exception as error:
                on_error(error)
                if not isinstance(error, FleetError | OSError):
                    raise

        chat.is_ending, chat.work = False, asyncio.create_task(work())
        chat.is_turn = isinstance(frame, frames.MessageFrame | frames.ToolResultFrame)
        chat.work.add_done_callback(lambda _: self.leave(chat))

    async def _steer(self, chat: OpenChat, frame: frames.MessageFrame) -> bool:
        """Give a message to the turn under way, if any. One that is just beginning or ending is waited for."""
        while (work := chat.work) and not work.done() and chat.is_turn:
            controls = await in_own_thread(lambda: self._controls(frame))
            if await in_own_thread(lambda: chat.conversation.steer(frame.text)):
                chat.controls |= controls
                return True
            await asyncio.wait([work], timeout=0.05)
        return False

    async def close(self) -> None:
        for chat in list(self._chats.values()):
            chat.sockets.clear()
            await chat.stop()
            await self._close_if_unused(chat, at_once=True)

    def events(self, chat: OpenChat, after: int) -> list[ChatEvent]:
        return list(itertools.islice(self._server.fleet.chats.events(chat.conversation.id, after=after), 200))

    def _perform(self, chat: OpenChat, frame: frames.Action) -> None:
        conversation, controls, chat.controls = chat.conversation, chat.controls, {}
        if controls:
            conversation.configure(**controls)
        match frame:
            case frames.MessageFrame():
                conversation.configure(**self._controls(frame))
                conversation.send(frame.text)
            case frames.ToolResultFrame():
                conversation.tool_result(frame.tool_call_id, frame.result, is_error=frame.is_error)
            case frames.CancelFrame():
                conversation.drop_call()
            case frames.VerifyFrame():
                conversation.verify()
            case frames.LandFrame():
                conversation.land(frame.message, accept=self._accepted(conversation.id, frame))

    def _accepted(self, id: str, frame: frames.LandFrame) -> bool | Verdict:
        if not (frame.accept and frame.verdict_event):
            return frame.accept
        shown = [event.data for event in self._server.fleet.chats.events(id, after=frame.verdict_event - 1)]
        if not (shown and isinstance(shown[0], Judged | Landing)):
            raise FleetError(f"Event {frame.verdict_event} of this chat is no verdict. Verify the edits first.")
        if any(isinstance(data, ToolCalled) for data in shown):
            raise ConflictError(
                "The agent has worked on since that verdict, so nothing landed. Verify the edits again."
            )
        return shown[0].verdict

    def _controls(self, frame: frames.StartFrame | frames.MessageFrame) -> dict[str, Any]:
        """Return the settings that a frame gives, as arguments of `Conversation.configure`. It may fetch pages."""
        paths = self._server.paths(frame.context_paths)
        controls = {"context_paths": paths, "batch_concurrency": frame.batch_concurrency, "client_tools": frame.tools}
        return {name: value for name, value in controls.items() if value is not None}

    async def _open(self, frame: frames.StartFrame) -> OpenChat:
        server, chat = self._server, OpenChat()
        for other in list(self._chats.values()):
            if len(self._chats) + self._opening >= MAX_CHATS:
                await self._close_if_unused(other, at_once=True)
        if len(self._chats) + self._opening >= MAX_CHATS:
            raise BusyError(f"{MAX_CHATS} chats are open, which is the limit. Close one.")

        def open_() -> Conversation:
            if frame.chat_id:
                server.check_access(server.fleet.chats.get(frame.chat_id), keeps_model=False)
            return server.fleet.chat(
                frame.repo_url and server.repo(frame.repo_url),
                ref=frame.repo_ref or "HEAD",
                id=frame.chat_id,
                on_event=chat.on_event,
                on_draft=chat.on_draft,
                model=None,
                follow_settings=True,  # A client cannot choose a model, so the settings are its only way to another.
                **self._controls(frame),
            )

        self._opening += 1
        try:
            chat.conversation = await in_own_thread(open_)
        finally:
            self._opening -= 1
        return self._chats.setdefault(chat.conversation.id, chat)

    async def _close_if_unused(self, chat: OpenChat, *, at_once: bool = False) -> None:
        async with self._lock(id_ := chat.conversation.id):
            if self._chats.get(id_) is chat and not (chat.sockets or chat.is_busy) and (at_once or not chat.linger):
                try:
                    await in_own_thread(lambda: self._close(chat))
                finally:
                    del self._chats[id_]

    def _close(self, chat: OpenChat) -> None:
        with suppress(FleetError), chat.conversation as conversation:
            conversation.configure(**chat.controls)

    async def delete(self, id: str) -> None:
        """Delete a chat, after any closing of it that is under way."""
        if chat := self._chats.get(id):
            await self._close_if_unused(chat, at_once=True)
        async with self._lock(id):
            await in_own_thread(lambda: self._server.fleet.chats.delete(id))

    def _lock(self, id: str | None) -> asyncio.Lock:
        """Return the lock that lets one task at a time open or close a chat."""
        return self._locks.setdefault(id, asyncio.Lock()) if id else asyncio.Lock()
