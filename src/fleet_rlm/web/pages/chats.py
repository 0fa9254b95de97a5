"""A chat's page. Its script talks to the API's socket."""

from fastapi import Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.web import activity
from fleet_rlm.web.pages.missions import diff_or_reason
from fleet_rlm.web.rendering import page

routes = router("pages")
RECENT = 600


@routes.get("/chats/{id}")
def chat(id: str, server: ServerDep, whole: bool = False) -> Response:
    chats = server.fleet.chats
    found = chats.get(id)
    after = 0 if whole else max(0, found.last_event - RECENT)
    steps = activity.entries(
        [(event.id, event.data) for event in chats.events(id, after=after) if event.id <= found.last_event]
    )
    diff = diff_or_reason(lambda: chats.diff(id))
    context = [
        path.relative_to(server.root) if path.is_relative_to(server.root) else path for path in found.context_paths
    ]
    concurrency = server.fleet.settings()["batch_concurrency"]
    return page(
        "chat", chat=found, steps=steps, is_cut=bool(after), diff=diff, context=context, concurrency=concurrency
    )
