"""Puts the routes together as one app, in which every error has one shape."""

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
from fleet_rlm.serving.errors import describe, error_response

PREFIX = "/api/v1"


def bare_app() -> FastAPI:
    """Build the app without a server behind it, which is enough to describe the API."""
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
        app.add_exception_handler(kind, _handle_error)
    return app


def create_app(server: ServerContext) -> FastAPI:
    """Build the app. It checks no token: `serving.host` puts `AuthMiddleware` before it."""
    app = bare_app()
    app.state.server, app.state.streams, app.state.chats = server, Streams(server), ChatRegistry(server)
    app.add_api_route(
        f"{PREFIX}/openapi.json", lambda: openapi.document(app, PREFIX), include_in_schema=False, response_model=None
    )
    return app


def specification() -> str:
    """Return what `make openapi` publishes as openapi.yaml."""
    return yaml.safe_dump(openapi.document(bare_app(), PREFIX), sort_keys=False, width=120)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    await app.state.chats.close()


async def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5]]
            is_json = "json" in request.headers.get("content-type", "json")
            return error_response(422, "; ".join(faults) + ("" if is_json else ". Send it as application/json."))
        case HTTPException():
            response = error_response(error.status_code, f"{error.detail.rstrip('.')}. See {PREFIX}/openapi.json.")
            if error.status_code == 405:  # Starlette names only the methods of the first route that has the path.
                paths = request.app.openapi()["paths"]
                matching = [path for path in paths if compile_path(path)[0].match(request.scope["path"])]
                methods = [method for path in matching for method in paths[path]]
                response.headers["Allow"] = ", ".join(methods).upper() or "GET"
            return response
    return error_response(*describe(error))
