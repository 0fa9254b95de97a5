"""The pages of volumes: their folders, previews that can run nothing, and changes to their files."""

import base64
import posixpath
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import MAX_FILE, MEMORY
from fleet_rlm.domain.text import decode, is_binary
from fleet_rlm.serving import requests
from fleet_rlm.web.rendering import PageNumber, page, paged, url
from fleet_rlm.workspace.volumes import MAX_LISTED, MissingError

routes = router("pages")
MAX_PREVIEWED, MAX_SHOWN = 4 * 2**20, 100_000
# In an img element, an SVG runs no script and loads nothing.
_IMAGES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp", "svg": "svg+xml"}


@routes.get("/volumes")
def volumes(server: ServerDep) -> Response:
    try:
        names, problem = server.fleet.volumes(), None
    except FleetError as error:
        names, problem = [], str(error)
    return page("volumes", names=names, problem=problem, back_end=server.fleet.settings()["sandbox"], mount=MEMORY)


@routes.get("/volumes/{name}")
def volume(name: str, server: ServerDep, path: str = "", number: PageNumber = 1) -> Response:
    path = posixpath.normpath(f"/{path}").strip("/")
    parts = path.split("/") if path else []
    breadcrumbs = [(part, "/".join(parts[:depth])) for depth, part in enumerate(parts, 1)]
    where = {"name": name, "path": path, "breadcrumbs": breadcrumbs}
    try:
        files, is_there = server.fleet.volume_files(name, path, recursive=False), True
    except MissingError:  # A bucket's folder goes with its last file, and one can still upload to it.
        files, is_there = [], False
    if [file.path for file in files] == [path]:
        data = server.fleet.volume_read(name, path) if files[0].size <= MAX_PREVIEWED else None
        return page("file", size=files[0].size, folder=posixpath.dirname(path), **_preview(path, data), **where)
    rows = paged(sorted(files, key=lambda file: (not file.path.endswith("/"), file.path.casefold())), number, 200)
    return page("volume", rows=rows, is_there=is_there, is_cut=len(files) > MAX_LISTED, max_size=MAX_FILE, **where)


@routes.put("/do/volumes/{name}")
async def upload(name: str, path: requests.Name, request: Request, server: ServerDep, replace: bool = False) -> None:
    await run_in_threadpool(server.fleet.volume_write, name, path, await request.body(), replace=replace)


@routes.delete("/do/volumes/{name}")
def delete(name: str, path: str, server: ServerDep, leave: bool = False) -> dict[str, str]:
    server.fleet.volume_delete(name, path)
    return {"go": url("volumes", name, path=posixpath.dirname(path))} if leave else {}


def _preview(path: str, data: bytes | None) -> dict[str, Any]:
    ending = path.rpartition(".")[2].lower()
    if not data:
        return {"kind": "large" if data is None else "empty"}
    if ending in _IMAGES:
        return {"kind": "image", "source": f"data:image/{_IMAGES[ending]};base64,{base64.b64encode(data).decode()}"}
    if is_binary(data):
        return {"kind": "binary"}
    text = decode(data).text
    kind = "markdown" if ending in ("md", "markdown") else "text"
    return {"kind": kind, "text": text[:MAX_SHOWN].removesuffix("\n"), "is_cut": len(text) > MAX_SHOWN}
