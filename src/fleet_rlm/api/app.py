"""Puts the routes together as one app, in which every error has one shape, and describes it in OpenAPI."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import yaml
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from fleet_rlm.api import chats, forges, jobs, missions, server_info, volumes
from fleet_rlm.api.frames import ClientFrame, ServerFrame
from fleet_rlm.api.open_chats import ChatRegistry
from fleet_rlm.api.streams import Streams
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Event
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.errors import describe, error_response

PREFIX = "/api/v1"
_REFERENCE = "#/components/schemas/{model}"


def _bare_app() -> FastAPI:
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
    for module in (missions, forges, chats, server_info, jobs, volumes):
        app.include_router(module.routes, prefix=PREFIX)
    for kind in (FleetError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _handle_error)
    return app


def create_app(server: ServerContext) -> FastAPI:
    """Build the app. It checks no token: `serving.host` puts `AuthMiddleware` before it."""
    app = _bare_app()
    app.state.server, app.state.streams, app.state.chats = server, Streams(server), ChatRegistry(server)
    app.add_api_route(f"{PREFIX}/openapi.json", lambda: _document(app), include_in_schema=False, response_model=None)
    return app


def specification() -> str:
    """Return what `make openapi` publishes as openapi.yaml."""
    return yaml.safe_dump(_document(_bare_app()), sort_keys=False, width=120)


def _document(app: FastAPI) -> dict[str, Any]:
    """Describe the API: FastAPI's own document, with the token, the events and the WebSocket's frames."""
    spec: dict[str, Any] = json.loads(json.dumps(app.openapi()))
    components = spec["components"]
    for model, mode in ((ClientFrame, "validation"), (ServerFrame, "serialization"), (Event, "serialization")):
        _, schema = models_json_schema([(model, mode)], ref_template=_REFERENCE)  # type: ignore[list-item]
        components["schemas"] = dict(sorted((schema["$defs"] | components["schemas"]).items()))
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    components["responses"] = {}
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        for status in (code for code in operation["responses"] if int(code) >= 400):
            components["responses"][status] = operation["responses"][status]
            operation["responses"][status] = {"$ref": f"#/components/responses/{status}"}
    socket = {
        "description": "Chat. The handshake carries the token, and each frame is one JSON object.",
        "send": {"$ref": _REFERENCE.format(model="ClientFrame")},
        "receive": {"$ref": _REFERENCE.format(model="ServerFrame")},
    }
    return spec | {"security": [{"token": []}], "x-websockets": {PREFIX + chats.SOCKET: socket}}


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
