"""The page of a refactoring project and its rounds."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fastapi import Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import FleetError, NotFoundError
from fleet_rlm.domain.refactoring import ProjectState
from fleet_rlm.refactor.tiers import NAMES
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.web.rendering import page

routes = router("pages")


def recent(server: ServerContext) -> Iterator[tuple[str, Path, ProjectState | None]]:
    """List the recent projects. A broken one has no state, and its own page says why."""
    for path in server.fleet.refactor.recent():
        state = None
        with suppress(FleetError, OSError):
            state = server.fleet.refactor.status(path)
        yield _key(path), path, state


@routes.get("/projects/{key}")
def project(key: str, server: ServerDep) -> Response:
    projects = server.fleet.refactor
    path = next((folder for folder in projects.recent() if _key(folder) == key), None)
    if path is None:
        raise NotFoundError("That is none of the recent refactoring projects. `fleet-rlm refactor run` makes it one.")
    return page("project", path=path, state=projects.status(path), rounds=projects.rounds(path), tiers=NAMES)


def _key(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
