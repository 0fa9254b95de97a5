"""The routes as one app, in which every error has one shape."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import yaml
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from fleet_rlm.api import chats, jobs, missions, openapi, server_info, volumes
from fleet_rlm.api.open_chats import ChatRegistry
from fleet_rlm.api.streams import Streams
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.errors import BUG, refusal, status_of

PREFIX = "/api/v1"


def bare_app() -> FastAPI:
    """Enough to describe itself."""
    app = FastAPI(
        title="fleet-rlm",
        summary="Missions, verdicts, answers and chat. docs/api.md is the guide.",
        version="1",
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
    )
    for module in (missions, chats, server_info, jobs, volumes):
        app.include_router(module.routes, prefix=PREFIX)
    for kind in (FleetError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


def create_app(server: ServerContext) -> FastAPI:
    """It checks no token: `serving.host` puts the guard before it."""
    app = bare_app()
    app.state.server, app.state.streams, app.state.rooms = server, Streams(server), ChatRegistry(server)
    app.add_api_route(
        f"{PREFIX}/openapi.json", lambda: openapi.document(app, PREFIX), include_in_schema=False, response_model=None
    )
    return app


def specification() -> str:
    """What `make openapi` publishes as openapi.yaml."""
    return yaml.safe_dump(openapi.document(bare_app(), PREFIX), sort_keys=False, width=120)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    await app.state.rooms.close()


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            faults = [f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors()[:5]]
            is_json = "json" in request.headers.get("content-type", "json")
            return refusal(422, "; ".join(faults) + ". Send it as application/json." * (not is_json))
        case HTTPException():
            response = refusal(error.status_code, f"{error.detail.rstrip('.')}. See {PREFIX}/openapi.json.")
            if error.status_code == 405:  # Starlette names only the methods of the first route that has the path.
                paths = request.app.openapi()["paths"].items()
                methods = [
                    it for path, all_ in paths if compile_path(path)[0].match(request.scope["path"]) for it in all_
                ]
                response.headers["Allow"] = ", ".join(methods).upper() or "GET"
            return response
        case FleetError() | OSError():
            return refusal(status_of(error), error)
    return refusal(500, BUG)
