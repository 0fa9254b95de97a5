"""Writes a chat's record for the process that has it open. Every write first checks that it still has."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fleet_rlm.domain.chat import Chat, ChatEvent, ChatEventData, ChatState, Exchange
from fleet_rlm.domain.errors import ConflictError
from fleet_rlm.domain.step import Step
from fleet_rlm.domain.store import Chats, ChatTransaction

Listener = Callable[[ChatEvent], None]


def with_pack(tx: ChatTransaction) -> ChatState:
    state = tx.state
    return state.replace(snapshot=state.snapshot.replace(pack=tx.pack())) if state.snapshot else state


class ChatWriter:
    def __init__(self, chats: Chats, chat: str, process: str, listener: Listener) -> None:
        self._chats, self._process, self._listener, self.lock = chats, process, listener, threading.RLock()
        with chats.edit(chat) as tx:
            if tx.is_held:
                raise ConflictError(f"Chat {chat} is open in another process. Leave it there first.")
            self.state = tx.state = with_pack(tx).replace(holder=process)
            self.steps: Sequence[Step] = tx.steps()

    @property
    def chat(self) -> Chat:
        return self.state.chat

    def write(self, *events: ChatEventData, steps: Sequence[Step] | None = None, **changes: object) -> None:
        """Store all of this in one transaction. `changes` are to fields of the state, or of its chat."""
        own = {name: changes.pop(name) for name in Chat.model_fields.keys() & changes.keys()}
        with self.lock:
            with self._edit() as tx:
                tx.state = self.state.replace(chat=self.chat.replace(**own), **changes)
                tx.add_steps(steps or ())
                logged = [tx.log(data) for data in events]
            self.state, self.steps = tx.state, steps or self.steps
            for event in logged:
                self._listener(event)

    def report(self, data: object) -> None:
        if isinstance(data, ChatEventData):
            self.write(data)

    def tell_model(self, notice: str) -> None:
        if notice not in self.state.notices:
            self.write(notices=(*self.state.notices, notice))

    def add_exchange(self, exchange: Exchange) -> None:
        with self._edit() as tx:
            tx.add_exchange(exchange)

    @contextmanager
    def _edit(self) -> Iterator[ChatTransaction]:
        with self.lock, self._chats.edit(self.chat.id) as tx:
            if tx.state.holder != self._process:
                raise ConflictError(f"Another process has taken over chat {self.chat.id}. Open it again.")
            yield tx
