"""Puts the pages and the API together as one app."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from fleet_rlm.api import forges
from fleet_rlm.api import missions as mission_api
from fleet_rlm.api.app import PREFIX, create_app
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.errors import describe, error_response
from fleet_rlm.web import wording
from fleet_rlm.web.pages import chats, missions, plans, projects, settings, volumes, workbench
from fleet_rlm.web.plan_files import import_from_home
from fleet_rlm.web.plans import PendingPlans
from fleet_rlm.web.rendering import STATIC, page, static_url, warm_up


class _CachedStaticFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


def create_site(server: ServerContext) -> ASGIApp:
    """Build the app. It checks no token: `CookieAuth` wraps it."""
    warm_up()
    import_from_home(server)
    api, pages = create_app(server), FastAPI(openapi_url=None, redirect_slashes=False)
    pending = PendingPlans(server)
    pages.state.server, pages.state.plans, pages.state.doctor = server, pending, settings.Doctor()
    pages.state.chats, pages.state.streams = api.state.chats, api.state.streams
    for module in (workbench, plans, missions, chats, projects, volumes, settings):
        pages.include_router(module.routes)
    for module in (mission_api, forges):  # The API's own actions, with errors in the pages' words.
        pages.include_router(module.routes, prefix="/do")
    pages.mount(static_url(), _CachedStaticFiles(directory=STATIC))
    for kind in (FleetError, OSError, HTTPException, RequestValidationError, Exception):
        pages.add_exception_handler(kind, _handle_error)

    async def site(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":  # It comes once, when the server has its port.
            pending.resume_interrupted()
        is_page = scope["type"] != "lifespan" and not scope["path"].startswith(f"{PREFIX}/")
        await (pages if is_page else api)(scope, receive, send)

    return site


async def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            status, text = 422, wording.invalid(error.errors())
        case HTTPException():
            status, text = error.status_code, "No page has this address." if error.status_code == 404 else error.detail
        case _:
            status, text = describe(error)
    text = wording.for_pages(text)
    return page("error", status, code=status, message=text) if request.method == "GET" else error_response(status, text)
