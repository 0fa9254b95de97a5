"""The routes of missions."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from fleet_rlm.api.routing import AfterId, Cursor, Limit, ServerDep, file_of, router
from fleet_rlm.api.streams import Streams
from fleet_rlm.domain.mission import Mission
from fleet_rlm.domain.views import BaseStatus, Diff, HandoffRecord, Transcript
from fleet_rlm.serving import requests

routes = router("missions")
_BUNDLE, _EVENTS = "application/x-git-bundle", "text/event-stream"
_EVENT_DATA = {"contentMediaType": "application/json", "contentSchema": {"$ref": "#/components/schemas/Event"}}
_EVENT = {"type": "object", "properties": {"id": {"type": "string"}, "data": {"type": "string", **_EVENT_DATA}}}


class MissionPage(BaseModel):
    missions: list[Mission]
    next: str | None = Field(description="The `after` of the next page, if there is one.")


class Report(BaseModel):
    markdown: str


class Handoffs(BaseModel):
    handoffs: list[HandoffRecord]


@routes.post("/missions", status_code=202)
def start_mission(body: requests.StartMission, server: ServerDep, request: Request, response: Response) -> Mission:
    """It runs in the background. The same request with the same id gives the same mission; another gives 409."""
    mission = server.start_mission(body)
    response.headers["Location"] = f"{request.url.path}/{mission.id}"
    return mission


@routes.get("/missions")
def list_missions(server: ServerDep, limit: Limit = 50, after: AfterId = None) -> MissionPage:
    """Newest first."""
    found = server.fleet.missions(limit=limit + 1, after=after)
    return MissionPage(missions=found[:limit], next=found[limit - 1].id if len(found) > limit else None)


@routes.get("/missions/{id}")
async def get_mission(id: requests.Id, server: ServerDep) -> Mission:
    return await run_in_threadpool(server.fleet.mission, id)  # A plain function would go to a thread twice.


@routes.post("/missions/{id}/cancel")
def cancel_mission(id: requests.Id, server: ServerDep) -> Mission:
    """For good. What has landed stays."""
    return server.change(id, lambda fleet: fleet.cancel(id))


@routes.post("/missions/{id}/resume", status_code=202)
def resume_mission(id: requests.Id, server: ServerDep, body: requests.Resume | None = None) -> Mission:
    return server.resume(id, (body or requests.Resume()).limits)


@routes.post("/missions/{id}/sync", status_code=202)
def sync_mission(id: requests.Id, server: ServerDep, body: requests.Sync | None = None) -> Mission:
    """Brings the branch up to date with its base, in the background. A running mission gives 409."""
    return server.sync(id, body or requests.Sync())


@routes.get("/missions/{id}/base")
def get_base_status(id: requests.Id, server: ServerDep) -> BaseStatus:
    """How far the branch that the mission began on has moved, and what a merge would conflict in."""
    return server.base_status(id)


@routes.post("/missions/{id}/answer")
def answer_question(id: requests.Id, body: requests.Reply, server: ServerDep) -> Mission:
    """The mission then goes on."""
    return server.change(id, lambda fleet: fleet.answer(id, body.text, question=body.question, accept=body.accept))


@routes.post("/missions/{id}/steer")
def steer_mission(id: requests.Id, body: requests.Steer, server: ServerDep) -> Mission:
    """Each worker that it concerns reads it at its next step, or when it starts."""
    return server.change(id, lambda fleet: fleet.steer(id, body.text, feature=body.feature))


@routes.post("/missions/{id}/amend")
def amend_mission(id: requests.Id, body: requests.Amend, server: ServerDep) -> Mission:
    """Adds features, or rewords those that have not landed. The mission then goes on, even if it had ended."""
    return server.amend(id, body)


@routes.post("/missions/{id}/retry")
def retry_feature(id: requests.Id, body: requests.Retry, server: ServerDep) -> Mission:
    return server.change(id, lambda fleet: fleet.retry(id, body.feature, note=body.note))


@routes.post("/missions/{id}/skip")
def skip_feature(id: requests.Id, body: requests.Skip, server: ServerDep) -> Mission:
    return server.change(id, lambda fleet: fleet.skip(id, body.feature))


@routes.get(
    "/missions/{id}/events", response_class=Response, responses={200: {"content": {_EVENTS: {"schema": _EVENT}}}}
)
async def stream_events(
    id: requests.Id,
    request: Request,
    after: Cursor = 0,
    last_event_id: Annotated[Cursor, Header(alias="Last-Event-ID")] = 0,
    follow: Annotated[bool, Query(description="false ends the stream after the events so far.")] = True,
) -> Response:
    """Server-sent events whose ids rise by one. It stays open while the mission waits, and ends with it."""
    streams: Streams = request.app.state.streams
    return await streams.response(id, last_event_id or after, follow=follow)


@routes.get("/missions/{id}/handoffs")
def list_handoffs(id: requests.Id, server: ServerDep) -> Handoffs:
    """Of every attempt that ended with one, with its verdict."""
    return Handoffs(handoffs=server.fleet.handoffs(id))


@routes.get("/missions/{id}/report")
def get_report(id: requests.Id, server: ServerDep) -> Report:
    """For a pull request: what is open, what landed, the evidence and the cost."""
    return Report(markdown=server.fleet.report(id))


@routes.get("/missions/{id}/diff")
def get_diff(id: requests.Id, server: ServerDep, feature: requests.Name | None = None) -> Diff:
    """All that has landed, or one feature's change, whether or not that has."""
    return server.fleet.diff(id, feature)


@routes.get("/missions/{id}/diagnostics")
def get_diagnostics(id: requests.Id, server: ServerDep, feature: requests.Name | None = None) -> Transcript:
    """What each worker was sent, and what each of its steps got back."""
    return server.fleet.transcript(id, feature)


@routes.get("/missions/{id}/bundle", response_class=Response, responses=file_of(_BUNDLE))
def get_bundle(
    id: requests.Id, server: ServerDep, thin: Annotated[bool, Query(description="Only what follows the base.")] = False
) -> StreamingResponse:
    """The branch, for `git fetch FILE fleet/ID:fleet/ID`."""
    server.check_access(server.fleet.mission(id))
    with tempfile.TemporaryDirectory() as folder:
        server.fleet.bundle(id, path := Path(folder, "bundle"), thin=thin)
        size, file = path.stat().st_size, path.open("rb")

    def parts() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(2**20), b"")

    headers = {"Content-Disposition": f'attachment; filename="{id}.bundle"', "Content-Length": str(size)}
    return StreamingResponse(parts(), media_type=_BUNDLE, headers=headers)
