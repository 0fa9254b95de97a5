"""The routes of chats."""

from fastapi import Request, WebSocket
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from fleet_rlm.api.routing import AfterId, Cursor, Limit, ServerDep, router
from fleet_rlm.api.socket import ChatSocket
from fleet_rlm.domain.chat import Chat, Exchange
from fleet_rlm.domain.views import Diff
from fleet_rlm.serving import requests

routes = router("chats")
SOCKET = "/ws/chat"


class ChatPage(BaseModel):
    chats: list[Chat]
    next: str | None = Field(description="The `after` of the next page, if there is one.")


class Diagnostics(BaseModel):
    exchanges: tuple[Exchange, ...]
    next: int | None = Field(description="The `after` of the next page, if there is one.")


@routes.websocket(SOCKET)
async def chat(socket: WebSocket) -> None:
    await ChatSocket(socket, socket.app.state.chats).serve()


@routes.get("/chats")
def list_chats(server: ServerDep, limit: Limit = 50, after: AfterId = None) -> ChatPage:
    """The last to be used first."""
    found = server.fleet.chats.page(limit=limit + 1, after=after)
    return ChatPage(chats=found[:limit], next=found[limit - 1].id if len(found) > limit else None)


@routes.get("/chats/{id}")
def get_chat(id: requests.Id, server: ServerDep) -> Chat:
    return server.fleet.chats.get(id)


@routes.delete("/chats/{id}", status_code=204)
async def delete_chat(id: requests.Id, server: ServerDep, request: Request) -> None:
    """With its edits that have not landed."""
    server.check_access(await run_in_threadpool(server.fleet.chats.get, id), keeps_model=False)
    await request.app.state.chats.delete(id)


@routes.get("/chats/{id}/diff")
def get_chat_diff(id: requests.Id, server: ServerDep) -> Diff:
    """The edits that have not landed."""
    return server.fleet.chats.diff(id)


@routes.get("/chats/{id}/diagnostics")
def get_chat_diagnostics(id: requests.Id, server: ServerDep, limit: Limit = 50, after: Cursor = 0) -> Diagnostics:
    """What each model call was sent, the tools that it was offered, and what came back."""
    found = server.fleet.chats.diagnostics(id, after=after, limit=limit + 1)
    return Diagnostics(exchanges=found[:limit], next=after + limit if len(found) > limit else None)
