"""The pages that turn a goal or a file into a plan, and the plan into a mission."""

from typing import Annotated, Literal

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Base64Bytes, Field

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.text import decode, encodable
from fleet_rlm.formats.feature_removal import without_features
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator.start import request
from fleet_rlm.serving import requests
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.web import activity, graph, plan_edits, plan_files
from fleet_rlm.web.feature_form import FeatureForm
from fleet_rlm.web.plans import PendingPlans
from fleet_rlm.web.rendering import PageNumber, page, paged, url

routes = router("pages")
MAX_EDITED = 500_000


async def _plans(request: Request) -> PendingPlans:
    plans: PendingPlans = request.app.state.plans
    return plans


PlansDep = Annotated[PendingPlans, Depends(_plans)]


class Upload(requests.Request):
    name: requests.Name
    data: Base64Bytes = Field(strict=False)


class NewPlan(requests.Request):
    mode: Literal["goal", "file", "issue"]
    text: str = Field("", max_length=30_000)
    as_one: bool = False
    upload: Upload | None = None
    path: requests.Name | None = None
    repo_url: requests.RepoUrl | None = None
    repo_ref: requests.Ref = "HEAD"
    context_paths: requests.Paths = Field(default_factory=list)
    batch_concurrency: requests.Concurrency | None = None
    issue_url: requests.IssueUrl | None = None
    issue_repo: requests.RepoUrl | None = None
    limits: requests.LimitChanges = requests.LimitChanges()


class Answer(requests.Request):
    question: str
    text: str = Field("", max_length=20_000)


class Edit(requests.Request):
    text: str
    brief: str = ""
    contract: str = ""
    seen: str


class Brief(requests.Request):
    text: str | None = Field(None, max_length=MAX_EDITED)
    seen: str


class PlannedFeature(FeatureForm):
    seen: str | None = None
    """Absent for a new feature."""


class AssertionForm(requests.Request):
    id: requests.Name
    title: str | None = Field(None, max_length=2000)
    body: str | None = Field(None, max_length=20_000)
    feature: requests.Name | None = None
    seen: str | None = None


class Removal(requests.Request):
    id: requests.Name


class Revision(requests.Request):
    text: requests.Text
    seen: str


class Start(requests.Resume):
    id: requests.Name | None = None
    seen: str


@routes.post("/do/plans")
def add_plan(body: NewPlan, server: ServerDep, plans: PlansDep) -> dict[str, str]:
    if body.mode == "issue":
        return {"go": url("missions", _start_from_issue(body, server))}
    goal, upload = encodable(body.text.strip()), body.upload
    if not body.repo_url:
        raise FleetError("A mission needs a repository. Name a folder or a git URL.")
    if body.mode == "goal" and not goal:
        raise FleetError("Say what is to be built.")
    if body.mode == "file" and bool(upload) == bool(body.path):
        raise FleetError("Either choose a file, or give the path of one.")
    title = goal if body.mode == "goal" else upload.name if upload else body.path
    pending = plans.new(str(title), body.repo_url, body.repo_ref, body.context_paths, body.batch_concurrency)
    if body.mode == "goal":
        plans.add(pending, request.plan_of(None, goal) if body.as_one else None)
    elif upload:
        plans.add(pending, plan_files.parse_upload(upload.name, upload.data))
    else:
        plans.add(pending, request.plan_of(server.path(body.path or ""), None))
    return {"go": url("plans", pending.id)}


@routes.get("/plans/{id}")
def plan(id: str, server: ServerDep, plans: PlansDep, number: PageNumber = 1) -> Response:
    is_planning = plans.is_planning(id)  # Asked first, or a planner that has just finished would look stopped.
    pending, files = plans.get(id)
    if pending.mission:
        return RedirectResponse(url("missions", pending.mission), 303)
    if not pending.is_ready:
        job = plans.jobs.get(id)
        steps = activity.entries(list(enumerate(job.events))) if job and not job.future.done() else None
        return page("planning", pending=pending, is_planning=is_planning, steps=steps)
    parsed, settings = plan_files.parse(files), server.fleet.settings()
    needs = dependencies(parsed.features)
    texts = {field: (name, decode(files.get(name, b"")).text) for field, name in plan_files.EDITABLE.items()}
    return page(
        "plan",
        pending=pending,
        plan=parsed,
        warnings=dict.fromkeys((*pending.problems, *parsed.warnings)),
        features=paged(parsed.features, number, 50),
        needs=needs,
        graph=graph.lay_out(needs),
        texts=texts if all(len(text) <= MAX_EDITED for _, text in texts.values()) else None,
        digest=plan_files.digest(files),
        digest_of=plan_edits.digest,
        estimate=_estimate(server, parsed),
        defaults={name: settings.get(name) or default for name, default in Limits()},
    )


@routes.post("/do/plans/{id}/again")
def plan_again(id: str, plans: PlansDep) -> None:
    plans.run_planner(id)


@routes.post("/do/plans/{id}/answer")
def answer_planner(id: str, body: Answer, plans: PlansDep) -> None:
    plans.answer(id, body.question, body.text)


@routes.post("/do/plans/{id}/edit")
def edit_plan(id: str, body: Edit, plans: PlansDep) -> None:
    plans.edit(id, {name: getattr(body, field) for field, name in plan_files.EDITABLE.items()}, body.seen)


@routes.post("/do/plans/{id}/brief")
def edit_brief(id: str, body: Brief, plans: PlansDep) -> None:
    if "text" in body.model_fields_set:  # A form sends only what has changed.
        plans.change(id, lambda plan: plan_edits.with_brief(plan, body.text or "", body.seen))


@routes.post("/do/plans/{id}/feature")
def edit_feature(id: str, body: PlannedFeature, plans: PlansDep) -> None:
    plans.change(id, lambda plan: plan_edits.with_feature(plan, body, body.seen))


@routes.post("/do/plans/{id}/remove-feature")
def remove_feature(id: str, body: Removal, plans: PlansDep) -> None:
    plans.change(id, lambda plan: without_features(plan, [body.id]))


@routes.post("/do/plans/{id}/assertion")
def edit_assertion(id: str, body: AssertionForm, plans: PlansDep) -> None:
    changes = {name: getattr(body, name) or "" for name in body.model_fields_set & {"title", "body"}}
    plans.change(id, lambda plan: plan_edits.with_assertion(plan, body.id, changes, body.seen, body.feature))


@routes.post("/do/plans/{id}/remove-assertion")
def remove_assertion(id: str, body: Removal, plans: PlansDep) -> None:
    plans.change(id, lambda plan: plan_edits.without_assertion(plan, body.id))


@routes.post("/do/plans/{id}/revise")
def revise_plan(id: str, body: Revision, plans: PlansDep) -> dict[str, str]:
    plans.revise(id, body.text, body.seen)
    return {"go": url("plans", id)}


@routes.post("/do/plans/{id}/keep")
def keep_plan(id: str, plans: PlansDep) -> None:
    plans.keep(id)


@routes.post("/do/plans/{id}/start")
def start_plan(id: str, body: Start, plans: PlansDep) -> dict[str, str]:
    return {"go": url("missions", plans.start(id, body.seen, body.id, body.limits))}


@routes.post("/do/plans/{id}/discard")
def discard_plan(id: str, plans: PlansDep) -> dict[str, str]:
    plans.discard(id)
    return {"go": "/"}


def _start_from_issue(body: NewPlan, server: ServerContext) -> str:
    """Start a mission at once, as `run --issue` does, since an issue is one feature and needs no plan."""
    if not body.issue_url:
        raise FleetError("Give the URL of an issue.")
    shared = {"issue_url", "repo_ref", "context_paths", "batch_concurrency", "limits"}
    wanted = requests.StartFromIssue(repo_url=body.issue_repo, **body.model_dump(include=shared))
    return server.start_from_issue(wanted).id


def _estimate(server: ServerContext, plan: Plan) -> str:
    try:
        return server.fleet.estimate(plan.features).text
    except FleetError as error:  # No model is set up, so the mission could not start either.
        return str(error)
