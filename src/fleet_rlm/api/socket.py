"""Serves one client's WebSocket: takes its frames, and sends it the chat's events."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel, ValidationError

from fleet_rlm.api import frames
from fleet_rlm.api.open_chats import ChatRegistry, OpenChat
from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import BusyError, ConflictError, FleetError
from fleet_rlm.formats.source import checked_text, parse_json
from fleet_rlm.serving.auth import TOO_FAST, TokenBucket
from fleet_rlm.serving.errors import Error, describe


class ChatSocket:
    def __init__(
        self, socket: WebSocket, registry: ChatRegistry, linger: float = 0, reword: Callable[[str], str] = str
    ) -> None:
        """The chat stays open for `linger` seconds after the client has left. `reword` is applied to each error."""
        self._linger, self._reword = linger, reword
        self._socket, self._registry, self._bucket = socket, registry, TokenBucket()
        self._chat: OpenChat | None = None
        self._wake, self._unsent = asyncio.Event(), deque[BaseModel](maxlen=100)
        self._seen, self._sent_draft = 0, (0, "")

    async def serve(self) -> None:
        await self._socket.accept()
        writer = asyncio.create_task(self._write())
        try:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                refuse = partial(self._refuse, None)
                try:
                    text = message.get("text") or checked_text(message.get("bytes") or b"", "The frame")
                    data = parse_json(text, "The frame")
                    if isinstance(data, dict) and isinstance(data.get("id"), str):
                        refuse = partial(self._refuse, data["id"][:200])
                    await self._handle(data, refuse)
                except (FleetError, OSError, ValidationError) as error:
                    refuse(error)
        finally:
            writer.cancel()
            if self._chat:
                self._registry.leave(self._chat, self._wake, self._linger)

    async def _handle(self, data: object, refuse: Callable[[Exception], None]) -> None:
        if not self._bucket.take():
            raise BusyError(TOO_FAST)
        frame = frames.ClientFrame.model_validate(data).root
        if isinstance(frame, frames.StartFrame):
            if self._chat:
                raise ConflictError("This socket has its chat. Open another socket for another.")
            self._chat, self._seen = await self._registry.join(frame, self._wake), frame.after
            self._seen = min(self._seen, self._chat.conversation.chat.last_event)
            self._queue(frames.ReadyFrame(chat=self._chat.conversation.chat))
        elif self._chat is None:
            raise ConflictError('The first frame must be {"type": "start"}.')
        elif isinstance(frame, frames.CancelFrame) and self._chat.is_working:
            await self._chat.stop()
        else:
            await self._registry.act(self._chat, frame, refuse)

    def _refuse(self, frame_id: str | None, error: Exception) -> None:
        status, message = (422, explain(error)) if isinstance(error, ValidationError) else describe(error)
        self._queue(frames.ErrorFrame(**Error.of(status, self._reword(message)).model_dump(), frame_id=frame_id))

    def _queue(self, frame: BaseModel) -> None:
        self._unsent.append(frame)
        self._wake.set()

    async def _write(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The client has gone.
            while await self._wake.wait():
                self._wake.clear()
                while self._unsent:
                    await self._send(self._unsent.popleft())
                try:
                    await self._catch_up()
                except FleetError as error:
                    self._refuse(None, error)
                    await asyncio.sleep(1)

    async def _catch_up(self) -> None:
        if (chat := self._chat) is None:
            return
        while self._seen < chat.conversation.chat.last_event:
            for event in await asyncio.to_thread(self._registry.events, chat, self._seen):
                await self._send(frames.EventFrame(event=event))
                self._seen = event.id
        (after, text), (old_after, old) = chat.draft, self._sent_draft
        if text and after == self._seen and chat.draft != self._sent_draft:
            self._sent_draft, restart = chat.draft, after != old_after or not (old and text.startswith(old))
            await self._send(frames.DeltaFrame(text=text if restart else text[len(old) :], restart=restart))

    async def _send(self, frame: BaseModel) -> None:
        await self._socket.send_text(frame.model_dump_json())
