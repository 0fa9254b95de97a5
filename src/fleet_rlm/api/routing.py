"""What all routes share."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import Field
from starlette.requests import HTTPConnection

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.source import checked_text, parse_json
from fleet_rlm.serving import requests
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.errors import Error

_ERRORS = {
    400: "It is well formed, and cannot be done.",
    401: "The token is missing or wrong.",
    403: "The Host, the Origin or a path is not allowed.",
    404: "What it names does not exist.",
    409: "It cannot be done in the present state.",
    413: "The body is too large.",
    422: "It does not fit the schema.",
    429: "A limit on rate, or on work at once, is reached.",
    503: "The database or the disk has failed.",
}


async def _server(connection: HTTPConnection) -> ServerContext:
    server: ServerContext = connection.app.state.server
    return server


ServerDep = Annotated[ServerContext, Depends(_server)]
Cursor = Annotated[int, Field(ge=0, le=requests.MAX_NUMBER)]
Limit = Annotated[int, Query(ge=1, le=200)]
AfterId = Annotated[requests.Id | None, Query(description="The `next` of the page before.")]


class _Request(Request):
    async def json(self) -> Any:
        """Parse the body with the limits on nesting that a file has, into text that can be stored."""
        try:
            return parse_json(checked_text(await self.body(), "The body"), "The body")
        except FleetError as error:
            raise HTTPException(400, str(error)) from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_our_json(request: Request) -> Response:
            return await handle(_Request(request.scope, request.receive))

        return with_our_json


def router(tag: str) -> APIRouter:
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": Error, "description": text} for status, text in _ERRORS.items()
    }
    return APIRouter(tags=[tag], route_class=_Route, responses=errors)


def file_of(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}}
