"""The routes that describe the server: its health, its settings and its skills."""

from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.feature import Kind
from fleet_rlm.serving import requests

routes = router("workshop")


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


@routes.get("/health")
def get_health(server: ServerDep) -> Health:
    """It reads the database, and calls no model."""
    server.fleet.missions(limit=0)
    return Health(status="ok", version=version("fleet-rlm"), missions_running=len(server.fleet.running()))


@routes.get("/settings")
def get_settings(server: ServerDep) -> dict[str, Any]:
    """Those of docs/settings.md, with every secret masked, and the server's `root`."""
    return server.fleet.settings() | {"root": str(server.root)}


@routes.get("/skills")
def list_skills(server: ServerDep, repo_url: requests.RepoUrl | None = None, repo_ref: requests.Ref = "HEAD") -> Skills:
    found = server.fleet.skills(repo_url and server.repo(repo_url), repo_ref)
    return Skills(skills=[SkillSummary.model_validate(skill, from_attributes=True) for skill in found])
