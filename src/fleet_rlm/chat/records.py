"""Creates, reads and removes stored chats. None of it needs a model or a sandbox."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

from fleet_rlm.app_context import AppContext, empty_repository
from fleet_rlm.chat import writer
from fleet_rlm.domain.chat import Chat, ChatEvent, ChatState, Exchange
from fleet_rlm.domain.errors import ConflictError
from fleet_rlm.domain.mission import branch_of
from fleet_rlm.domain.store import Chats
from fleet_rlm.domain.views import Diff
from fleet_rlm.integrations import folders
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.start import ids
from fleet_rlm.workspace import diffs
from fleet_rlm.workspace.repository import Repository


class ChatRecords:
    def __init__(self, app: AppContext, chats: Chats) -> None:
        self._app, self._chats = app, chats

    def create(self, repo: str | None, ref: str) -> Chat:
        """Store a new chat. Without a repository, it gets an empty one of its own."""
        app, id_ = self._app, f"chat-{secrets.token_hex(4)}"
        repository, base, remote = (
            (*empty_repository(app.home / "chats" / id_), None) if repo is None else app.locate(repo, ref)
        )
        chat = Chat(
            id=id_,
            repo=repository.root,
            url=remote.url if remote else None,
            base=base,
            branch=branch_of(id_),
            sandbox=app.settings.sandbox,
            created_at=datetime.now(UTC),
        )
        volume = (app.settings.volume or "chat") if repo is None else app.volume_for(repository, remote)
        self._chats.create(ChatState(chat=chat, start=base, volume=volume))
        return chat

    def get(self, id: str) -> Chat:
        """Return the chat as users see it: one whose process has died is idle."""
        with self._chats.read(ids.checked(id)) as tx:
            chat = tx.state.chat
            return chat.replace(status="idle") if chat.status == "running" and not tx.is_held else chat

    def page(self, *, limit: int | None = None, after: str | None = None) -> list[Chat]:
        """List chats, the most recently used first. `after` is the last id of the page before."""
        return [self.get(id_) for id_ in ids.page(self._chats.ids(), limit, after)]

    def events(self, id: str, *, after: int = 0) -> Iterator[ChatEvent]:
        while True:
            with self._chats.read(ids.checked(id)) as tx:
                page = tx.events(after)
            if not page:
                return
            yield from page
            after = page[-1].id

    def diagnostics(self, id: str, *, after: int = 0, limit: int = 50) -> tuple[Exchange, ...]:
        """Return what each model call sent and got back, less the first `after` calls."""
        with self._chats.read(ids.checked(id)) as tx:
            return tuple(tx.exchanges(after, limit))

    def diff(self, id: str) -> Diff:
        """Return the edits that have not landed."""
        with self._chats.read(ids.checked(id)) as tx:
            state = writer.with_pack(tx)
        if state.snapshot is None:
            return Diff(base=state.start)
        return diffs.diff(Repository.at(state.chat.repo), state.start, state.snapshot.tree, state.snapshot.pack)

    def delete(self, id: str) -> None:
        """Remove a chat. What has landed stays."""
        with self._chats.read(ids.checked(id)) as tx:
            if tx.is_held:
                raise ConflictError(f"Chat {id} is open. Leave it first.")
        self._chats.delete(id)
        if tx.state.start != tx.state.chat.base:
            Repository(tx.state.chat.repo).delete_ref(landing.backup_ref(id))
        else:
            folders.remove(self._app.home / "chats" / id)

    def idle(self, seconds: float) -> tuple[str, ...]:
        def is_open(id_: str) -> bool:
            with self._chats.read(id_) as tx:
                return tx.is_held

        return tuple(id_ for id_ in self._chats.ids(seconds) if not is_open(id_))
