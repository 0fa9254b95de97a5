"""The routes that belong to no mission and no chat."""

import asyncio
import posixpath
from importlib.metadata import version
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from fleet_rlm.api.routing import TheDesk, file_of, router
from fleet_rlm.domain.answer import Answer
from fleet_rlm.domain.feature import Kind
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.serving import requests
from fleet_rlm.serving.jobs import Job
from fleet_rlm.serving.scoped_fleet import ScopedFleet
from fleet_rlm.workspace.volumes import MAX_LISTED, MAX_PATH, VolumeFile

routes = router("workshop")
_BYTES = "application/octet-stream"


class Health(BaseModel):
    status: Literal["ok"]
    version: str
    missions_running: int


class SkillSummary(BaseModel):
    name: str
    description: str
    kind: Kind
    off_limits: tuple[str, ...]


class Skills(BaseModel):
    skills: list[SkillSummary]


class Volumes(BaseModel):
    volumes: list[str]


class Files(BaseModel):
    files: list[VolumeFile]
    more: bool = Field(description="There are more than 10,000. Name a folder.")


@routes.get("/health")
def get_health(scoped: TheDesk) -> Health:
    """It reads the database, and calls no model."""
    scoped.fleet.missions(limit=0)
    return Health(status="ok", version=version("fleet-rlm"), missions_running=len(scoped.fleet.running()))


@routes.get("/settings")
def get_settings(scoped: TheDesk) -> dict[str, Any]:
    """Those of docs/settings.md, with every secret masked, and the server's `root`."""
    return scoped.fleet.settings() | {"root": str(scoped.root)}


@routes.get("/skills")
def list_skills(scoped: TheDesk, repo_url: requests.RepoUrl | None = None, repo_ref: requests.Ref = "HEAD") -> Skills:
    found = scoped.fleet.skills(repo_url and scoped.repo(repo_url), repo_ref)
    return Skills(skills=[SkillSummary.model_validate(it, from_attributes=True) for it in found])


@routes.post("/verify", response_model=Verdict)
async def verify(body: requests.Verify, scoped: TheDesk, request: Request) -> Any:
    """It answers when the verdict is there, and stops if the client leaves."""
    return await _result(await run_in_threadpool(scoped.verify, body), scoped, request)


@routes.post("/ask", response_model=Answer)
async def ask(body: requests.Ask, scoped: TheDesk, request: Request) -> Any:
    """It answers when the model has, and stops if the client leaves."""
    return await _result(await run_in_threadpool(scoped.ask, body), scoped, request)


@routes.get("/volumes")
def list_volumes(scoped: TheDesk) -> Volumes:
    return Volumes(volumes=scoped.fleet.volumes())


@routes.get("/volumes/{name}/files")
def list_volume_files(
    name: requests.Name, scoped: TheDesk, path: Annotated[str, Query(pattern=r"^[^\x00-\x1f]*$", max_length=2000)] = ""
) -> Files:
    files = scoped.fleet.volume_files(name, path)
    return Files(files=files[:MAX_LISTED], more=len(files) > MAX_LISTED)


@routes.get("/volumes/{name}/content", response_class=Response, responses=file_of(_BYTES))
def read_volume_file(
    name: requests.Name, path: Annotated[str, Query(pattern=r"^[^\x00]+$", max_length=MAX_PATH)], scoped: TheDesk
) -> Response:
    """Always as a download, so that no browser runs what a worker wrote."""
    disposition = f"attachment; filename*=UTF-8''{quote(posixpath.basename(path))}"
    return Response(
        scoped.fleet.volume_read(name, path), media_type=_BYTES, headers={"Content-Disposition": disposition}
    )


async def _result(job: Job, scoped: ScopedFleet, request: Request) -> Any:
    while not job.future.done():
        if scoped.closing.is_set() or await request.is_disconnected():
            job.stop.set()
        await asyncio.sleep(0.05)
    return job.future.result()
