"""The `Chats` and `ChatTransaction` protocols in SQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import sqlalchemy as sa

from fleet_rlm.domain.chat import ChatEvent, ChatEventData, ChatState, Exchange
from fleet_rlm.domain.errors import NotFoundError
from fleet_rlm.domain.step import Step
from fleet_rlm.integrations.database.backend import Backend, transaction
from fleet_rlm.integrations.database.scope import Restriction
from fleet_rlm.integrations.database.tables import chat_rows, chats

_PAGE = 200


class SqlChats:
    def __init__(self, backend: Backend, restriction: Restriction) -> None:
        self._backend, self._restriction = backend, restriction

    def create(self, state: ChatState) -> None:
        row = chats.insert().values(
            id=state.chat.id, updated_at=self._backend.clock(), state_json=state.model_dump_json()
        )
        with transaction(self._backend, write=True) as db:
            db.execute(row)

    @contextmanager
    def read(self, chat: str) -> Iterator["SqlChatTransaction"]:
        with transaction(self._backend, write=False) as db:
            tx = SqlChatTransaction(self._backend, db, chat, write=False)
            self._restriction.check(chat, tx.state.chat)
            yield tx

    @contextmanager
    def edit(self, chat: str) -> Iterator["SqlChatTransaction"]:
        with transaction(self._backend, write=True) as db:
            tx = SqlChatTransaction(self._backend, db, chat, write=True)
            self._restriction.check(chat, tx.state.chat)
            yield tx
            tx.flush()

    def delete(self, chat: str) -> None:
        with transaction(self._backend, write=True) as db:
            db.execute(chats.delete().filter_by(id=chat))
            db.execute(chat_rows.delete().filter_by(chat=chat))

    def ids(self, idle_for: float | None = None) -> list[str]:
        query = sa.select(chats.c.state_json).order_by(chats.c.updated_at.desc())
        if idle_for is not None:
            query = query.where(chats.c.updated_at <= self._backend.clock() - idle_for)
        with transaction(self._backend, write=False) as db:
            found = [ChatState.model_validate_json(stored).chat for stored in db.scalars(query)]
        return [chat.id for chat in found if self._restriction.allows(chat)]


class SqlChatTransaction:
    def __init__(self, backend: Backend, db: sa.Connection, chat: str, *, write: bool) -> None:
        query = sa.select(chats.c.state_json).filter_by(id=chat)
        stored = db.scalar(query.with_for_update() if write else query)
        if stored is None:
            raise NotFoundError(f"There is no chat {chat!r}. `fleet-rlm chat --list` lists them.")
        self._backend, self._db, self._chat = backend, db, chat
        self.state = self._stored = ChatState.model_validate_json(stored)

    @property
    def is_held(self) -> bool:
        return bool(self.state.holder and self._backend.alive(self._db, [self.state.holder]))

    def flush(self) -> None:
        new, old = self.state.snapshot, self._stored.snapshot
        if (new and new.tree) != (old and old.tree):
            self._db.execute(chat_rows.delete().filter_by(chat=self._chat, kind="pack"))
            self._add("pack", 1, new.pack if new else b"")
        values = {"state_json": self.state.model_dump_json(), "updated_at": self._backend.clock()}
        self._db.execute(chats.update().filter_by(id=self._chat).values(values))

    def pack(self) -> bytes:
        return b"".join(self._rows("pack"))

    def steps(self) -> list[Step]:
        return list(map(Step.model_validate_json, self._rows("step")))

    def add_steps(self, history: Sequence[Step]) -> None:
        stored = self._last("step")
        for number, step in enumerate(history[stored:], stored + 1):
            self._add("step", number, step.model_dump_json().encode())

    def log(self, data: ChatEventData) -> ChatEvent:
        event = ChatEvent(id=self.state.chat.last_event + 1, time=datetime.now(UTC), chat=self._chat, data=data)
        self.state = self.state.replace(chat=self.state.chat.replace(last_event=event.id))
        self._add("event", event.id, event.model_dump_json().encode())
        return event

    def events(self, after: int) -> list[ChatEvent]:
        is_current = after >= self.state.chat.last_event
        return [] if is_current else list(map(ChatEvent.model_validate_json, self._rows("event", after, _PAGE)))

    def add_exchange(self, exchange: Exchange) -> None:
        self._add("exchange", self._last("exchange") + 1, exchange.model_dump_json().encode())

    def exchanges(self, after: int, limit: int) -> list[Exchange]:
        return list(map(Exchange.model_validate_json, self._rows("exchange", after, limit)))

    def _rows(self, kind: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        query = sa.select(chat_rows.c.data).filter_by(chat=self._chat, kind=kind).where(chat_rows.c.number > after)
        return list(self._db.scalars(query.order_by(chat_rows.c.number).limit(limit)))

    def _last(self, kind: str) -> int:
        return self._db.scalar(sa.select(sa.func.max(chat_rows.c.number)).filter_by(chat=self._chat, kind=kind)) or 0

    def _add(self, kind: str, number: int, data: bytes) -> None:
        self._db.execute(chat_rows.insert(), {"chat": self._chat, "kind": kind, "number": number, "data": data})
