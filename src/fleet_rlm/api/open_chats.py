"""The chats that the server has open: each for as long as it has a socket, or work under way."""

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
from fleet_rlm.domain.events import Judged
from fleet_rlm.domain.threads import in_background
from fleet_rlm.serving.context import ServerContext

MAX_CHATS = 32


async def aside(function: Callable[[], Any]) -> Any:
    """In a thread that no pool has to spare, since it may take long."""
    return await asyncio.wrap_future(in_background(function))


class OpenChat:
    """The conversation's threads only note what is new here and wake the sockets, so no reader holds them up."""

    def __init__(self) -> None:
        self.conversation: Conversation
        self.sockets: set[asyncio.Event] = set()
        self.work: asyncio.Task[None] | None = None
        self.draft, self.is_ending = (0, ""), False
        """The id of the event that it follows, and its text."""
        self.controls: dict[str, Any] = {}
        """Those that came during a turn, and hold from its end."""
        self._loop = asyncio.get_running_loop()

    @property
    def is_busy(self) -> bool:
        return self.work is not None and not self.work.done()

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
        self._rooms: dict[str, OpenChat] = {}
        self._doors = WeakValueDictionary[str, asyncio.Lock]()
        self._opening, self._tasks = 0, set[asyncio.Task[None]]()

    async def enter(self, frame: frames.StartFrame, socket: asyncio.Event) -> OpenChat:
        if frame.chat_id and (frame.repo_url or frame.repo_ref):
            raise FleetError("A chat keeps its repository. Give either chat_id, or repo_url and repo_ref.")
        async with self._door(frame.chat_id):
            room = self._rooms.get(frame.chat_id or "")
            if room is None:
                room = await self._open(frame)
            elif room.is_busy:
                room.controls |= {name: it for name, it in self._controls(frame).items() if it is not None}
            else:
                await aside(lambda: room.conversation.configure(**self._controls(frame)))
            room.sockets.add(socket)
            return room

    def leave(self, room: OpenChat, socket: asyncio.Event | None = None) -> None:
        room.sockets -= {socket}
        task = asyncio.create_task(self._close_if_unused(room))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def act(self, room: OpenChat, frame: frames.Action, on_error: Callable[[Exception], None]) -> None:
        if room.work and room.is_ending:  # A client may answer the last event before its thread has returned.
            await asyncio.wait([room.work])
        if room.is_busy:
            raise ConflictError("The chat is busy. Wait for its turn to end, or send cancel.")

        async def work() -> None:
            try:
                await aside(lambda: self._do(room, frame))
            except Exception as error:
                on_error(error)
                if not isinstance(error, FleetError | OSError):
                    raise

        room.is_ending, room.work = False, asyncio.create_task(work())
        room.work.add_done_callback(lambda _: self.leave(room))

    async def close(self) -> None:
        for room in list(self._rooms.values()):
            room.sockets.clear()
            await room.stop()
            await self._close_if_unused(room)

    def events(self, room: OpenChat, after: int) -> list[ChatEvent]:
        return list(itertools.islice(self._server.fleet.chats.events(room.conversation.id, after=after), 200))

    def _do(self, room: OpenChat, frame: frames.Action) -> None:
        conversation, controls, room.controls = room.conversation, room.controls, {}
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
                conversation.land(frame.message, accept=frame.accept)

    def _controls(self, frame: frames.StartFrame | frames.MessageFrame) -> dict[str, Any]:
        paths = self._server.paths(frame.context_paths)
        return {"context_paths": paths, "batch_concurrency": frame.batch_concurrency, "client_tools": frame.tools}

    async def _open(self, frame: frames.StartFrame) -> OpenChat:
        server, room = self._server, OpenChat()
        if len(self._rooms) + self._opening >= MAX_CHATS:
            raise BusyError(f"{MAX_CHATS} chats are open, which is the limit. Close one.")

        def open_() -> Conversation:
            if frame.chat_id:
                server.allow(server.fleet.chats.get(frame.chat_id))
            return server.fleet.chat(
                frame.repo_url and server.repo(frame.repo_url),
                ref=frame.repo_ref or "HEAD",
                id=frame.chat_id,
                on_event=room.on_event,
                on_draft=room.on_draft,
                **self._controls(frame),
            )

        self._opening += 1
        try:
            room.conversation = await aside(open_)
        finally:
            self._opening -= 1
        return self._rooms.setdefault(room.conversation.id, room)

    async def _close_if_unused(self, room: OpenChat) -> None:
        async with self._door(id_ := room.conversation.id):
            if self._rooms.get(id_) is room and not (room.sockets or room.is_busy):
                try:
                    await aside(lambda: self._close(room))
                finally:
                    del self._rooms[id_]

    def _close(self, room: OpenChat) -> None:
        with suppress(FleetError), room.conversation as conversation:
            conversation.configure(**room.controls)

    async def delete(self, chat: str) -> None:
        """Not before its last socket's room has closed."""
        async with self._door(chat):
            await aside(lambda: self._server.fleet.chats.delete(chat))

    def _door(self, chat: str | None) -> asyncio.Lock:
        """A chat is opened or closed by one task at a time."""
        return self._doors.setdefault(chat, asyncio.Lock()) if chat else asyncio.Lock()
