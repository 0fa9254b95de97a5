"""A chat's record, as the process that holds it writes it. Every write checks the hold first."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fleet_rlm.domain.chat import Chat, ChatEvent, ChatHappening, ChatState, Exchange
from fleet_rlm.domain.errors import ConflictError
from fleet_rlm.domain.step import Step
from fleet_rlm.domain.store import ChatLedger, Chats

Listener = Callable[[ChatEvent], None]


def view(ledger: ChatLedger) -> Chat:
    chat = ledger.state.chat
    return chat.but(status="idle") if chat.status == "running" and not ledger.is_held else chat


def with_pack(ledger: ChatLedger) -> ChatState:
    state = ledger.state
    return state.but(snapshot=state.snapshot.but(pack=ledger.pack())) if state.snapshot else state


class Journal:
    def __init__(self, chats: Chats, chat: str, process: str, listener: Listener) -> None:
        self._chats, self._process, self._listener, self._lock = chats, process, listener, threading.RLock()
        with chats.edit(chat) as ledger:
            if ledger.is_held:
                raise ConflictError(f"Chat {chat} is open in another process. Leave it there first.")
            self.state = ledger.state = with_pack(ledger).but(holder=process)
            self.steps: Sequence[Step] = ledger.steps()

    @property
    def chat(self) -> Chat:
        return self.state.chat

    def write(self, *happenings: ChatHappening, steps: Sequence[Step] | None = None, **changes: object) -> None:
        """All or nothing. `changes` are to fields of the state, or of its chat."""
        own = {name: changes.pop(name) for name in Chat.model_fields.keys() & changes.keys()}
        with self._lock:
            with self._edit() as ledger:
                ledger.state = self.state.but(chat=self.chat.but(**own), **changes)
                ledger.add_steps(steps or ())
                events = [ledger.log(it) for it in happenings]
            self.state, self.steps = ledger.state, steps or self.steps
            for event in events:
                self._listener(event)

    def report(self, happening: object) -> None:
        if isinstance(happening, ChatHappening):
            self.write(happening)

    def tell_model(self, news: str) -> None:
        if news not in self.state.news:
            self.write(news=(*self.state.news, news))

    def add_exchange(self, exchange: Exchange) -> None:
        with self._edit() as ledger:
            ledger.add_exchange(exchange)

    @contextmanager
    def _edit(self) -> Iterator[ChatLedger]:
        with self._lock, self._chats.edit(self.chat.id) as ledger:
            if ledger.state.holder != self._process:
                raise ConflictError(f"Another process has taken over chat {self.chat.id}. Open it again.")
            yield ledger
