"""A chat's page, and the socket that its script talks to."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import Request, Response, WebSocket

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.api.socket import ChatSocket
from fleet_rlm.chat import edits
from fleet_rlm.domain.chat import Chat, Landing
from fleet_rlm.domain.errors import NotFoundError
from fleet_rlm.domain.events import Judged, ToolCalled
from fleet_rlm.domain.views import Diff
from fleet_rlm.web import activity, statuses, wording
from fleet_rlm.web.pages.missions import diff_or_reason
from fleet_rlm.web.pages.settings import other_model
from fleet_rlm.web.rendering import page
from fleet_rlm.workspace.repository import Repository

routes = router("pages")
RECENT, MISSIONS = 600, 5
LINGER = 120
"""The seconds for which a chat keeps its sandbox after its page has left."""


@routes.websocket("/do/chat")
async def chat_socket(socket: WebSocket) -> None:
    await ChatSocket(socket, socket.app.state.chats, LINGER, wording.for_pages).serve()


@routes.get("/chats/{id}")
def chat(id: str, server: ServerDep, request: Request, whole: bool = False) -> Response:
    chats, settings = server.fleet.chats, server.fleet.settings()
    found = chats.get(id)
    after = 0 if whole else max(0, found.last_event - RECENT)
    steps = activity.entries(
        [(event.id, event.data) for event in chats.events(id, after=after) if event.id <= found.last_event]
    )
    diff, message, missions = diff_or_reason(lambda: chats.diff(id)), "", []
    with server.store.chats.read(id) as tx:
        if isinstance(diff, Diff) and diff.patch:
            message = edits.default_message(tx.state, tx.steps())
    for mission in reversed(tx.state.missions[-MISSIONS:]):
        with suppress(NotFoundError):  # `gc` has removed it.
            missions.append((shown := server.fleet.mission(mission), statuses.waiting(server.store, shown)))
    context = [
        path.relative_to(server.root) if path.is_relative_to(server.root) else path for path in found.context_paths
    ]
    return page(
        "chat",
        chat=found,
        is_working=found.status == "running" or request.app.state.chats.is_working(id),
        steps=steps,
        is_cut=bool(after),
        diff=diff,
        commit_message=message,
        start=tx.state.start,
        judged=_open_verdict(steps),
        has_branch=tx.state.start != found.base and _has_branch(found),
        missions=missions,
        next_model=other_model(found, settings),
        context=context,
        concurrency=settings["batch_concurrency"],
    )


def _has_branch(chat: Chat) -> bool:
    return chat.repo.is_dir() and bool(Repository(chat.repo).find(f"refs/heads/{chat.branch}"))


def _open_verdict(steps: Sequence[activity.Entry]) -> activity.Entry | None:
    """Return the last verdict, unless its edits have landed or the agent may have changed them since."""
    last = next((step for step in reversed(steps) if isinstance(step.data, Judged | Landing | ToolCalled)), None)
    is_open = last and (isinstance(last.data, Judged) or (isinstance(last.data, Landing) and not last.data.commit))
    return last if is_open else None
