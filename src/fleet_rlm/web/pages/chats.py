"""A chat's page. Its script talks to the API's socket."""

from fastapi import Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.diff import Diff
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.web import activity
from fleet_rlm.web.rendering import page

routes = router("pages")
RECENT = 600


@routes.get("/chats/{id}")
def chat(id: str, server: ServerDep, whole: bool = False) -> Response:
    chats = server.fleet.chats
    found = chats.get(id)
    diff: Diff | str
    after = 0 if whole else max(0, found.last_event - RECENT)
    steps = activity.entries([(it.id, it.data) for it in chats.events(id, after=after) if it.id <= found.last_event])
    try:
        diff = chats.diff(id)
    except FleetError as error:
        diff = str(error)
    context = [it.relative_to(server.root) if it.is_relative_to(server.root) else it for it in found.context_paths]
    concurrency = server.fleet.settings()["batch_concurrency"]
    return page(
        "chat", chat=found, steps=steps, is_cut=bool(after), diff=diff, context=context, concurrency=concurrency
    )
