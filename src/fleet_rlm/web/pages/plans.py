"""From a goal or a file to a plan, and from the plan to a mission."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Base64Bytes, Field

from fleet_rlm.api.routing import TheDesk, router
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.text import encodable
from fleet_rlm.orchestrator.start import request
from fleet_rlm.serving import requests
from fleet_rlm.web import activity, graph
from fleet_rlm.web.paging import Page, paged
from fleet_rlm.web.plans import Plans, uploaded
from fleet_rlm.web.rendering import page, url

routes = router("pages")
MAX_EDITED = 500_000


async def _plans(request: Request) -> Plans:
    plans: Plans = request.app.state.plans
    return plans


ThePlans = Annotated[Plans, Depends(_plans)]


class Upload(requests.Request):
    name: requests.Name
    data: Base64Bytes = Field(strict=False)


class NewPlan(requests.Request):
    mode: Literal["goal", "file"]
    text: str = Field("", max_length=30_000)
    as_one: bool = False
    upload: Upload | None = None
    path: requests.Name | None = None
    repo_url: requests.RepoUrl | None = None
    repo_ref: requests.Ref = "HEAD"
    context_paths: requests.Paths = Field(default_factory=list)
    batch_concurrency: requests.Concurrency | None = None


class Answer(requests.Request):
    question: str
    text: str = Field("", max_length=20_000)


class Edit(requests.Request):
    text: str
    seen: str


class Start(requests.Resume):
    id: requests.Name | None = None
    seen: str


@routes.post("/do/plans")
def add_plan(body: NewPlan, scoped: TheDesk, plans: ThePlans) -> dict[str, str]:
    goal, upload = encodable(body.text.strip()), body.upload
    if not body.repo_url:
        raise FleetError("A mission needs a repository. Name a folder or a git URL.")
    if body.mode == "goal" and not goal:
        raise FleetError("Say what is to be built.")
    if body.mode == "file" and bool(upload) == bool(body.path):
        raise FleetError("Either choose a file, or give the path of one.")
    title = goal if body.mode == "goal" else upload.name if upload else body.path
    slip = plans.slip(str(title), body.repo_url, body.repo_ref, body.context_paths, body.batch_concurrency)
    if body.mode == "file":
        read = uploaded(upload.name, upload.data) if upload else request.plan_of(scoped.path(body.path or ""), None)
        plans.add(slip, read)
    elif body.as_one:
        plans.add(slip, request.plan_of(None, goal))
    else:
        plans.work_out(slip)
    return {"go": url("plans", slip.id)}


@routes.get("/plans/{id}")
def plan(id: str, scoped: TheDesk, plans: ThePlans, number: Annotated[Page, Query(alias="page")] = 1) -> Response:
    planning, slip = plans.planning(id), plans.get(id)  # In this order, a planning that has just ended is seen whole.
    if slip.mission:
        return RedirectResponse(url("missions", slip.mission), 303)
    if not slip.is_ready:
        steps = activity.entries(list(enumerate(planning.job.happenings if planning else ())))
        return page("planning", slip=slip, planning=planning, steps=steps)
    (text, digest), read = plans.text(id), request.plan_of(plans.folder(id), None)
    needs, settings = dependencies(read.features), scoped.fleet.settings()
    warnings = dict.fromkeys(it.replace(f"{plans.folder(id)}/", "") for it in (*slip.problems, *read.warnings))
    usual: dict[str, Any] = {it: settings.get(it) or value for it, value in Limits()}
    return page(
        "plan",
        slip=slip,
        plan=replace(read, warnings=tuple(warnings)),
        features=paged(read.features, number, 50),
        needs=needs,
        graph=graph.lay_out(needs),
        folder=plans.folder(id),
        text=text if len(text) <= MAX_EDITED else None,
        digest=digest,
        usual=usual,
    )


@routes.post("/do/plans/{id}/again")
def plan_again(id: str, plans: ThePlans) -> None:
    plans.work_out(plans.get(id))


@routes.post("/do/plans/{id}/answer")
def answer_planner(id: str, body: Answer, plans: ThePlans) -> None:
    if not ((planning := plans.planning(id)) and planning.answer(body.question, body.text)):
        raise ConflictError("That question is no longer open. Reload the page.")


@routes.post("/do/plans/{id}/edit")
def edit_plan(id: str, body: Edit, plans: ThePlans) -> None:
    plans.edit(id, body.text, body.seen)


@routes.post("/do/plans/{id}/start")
def start_plan(id: str, body: Start, plans: ThePlans) -> dict[str, str]:
    return {"go": url("missions", plans.start(id, body.seen, body.id, body.limits))}


@routes.post("/do/plans/{id}/discard")
def discard_plan(id: str, plans: ThePlans) -> dict[str, str]:
    plans.discard(id)
    return {"go": "/"}
