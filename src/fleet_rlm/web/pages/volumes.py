"""The pages of volumes: their folders, previews that can run nothing, and changes to their files."""

import base64
import posixpath
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import MAX_FILE, MEMORY, VOLUME_FOLDERS
from fleet_rlm.domain.text import decode
from fleet_rlm.formats import documents
from fleet_rlm.serving import requests
from fleet_rlm.web.rendering import PageNumber, page, paged, url
from fleet_rlm.workspace.volumes import MAX_LISTED, MissingError

routes = router("pages")
MAX_PREVIEWED, MAX_SHOWN = 4 * 2**20, 100_000
# In an img element, an SVG runs no script and loads nothing.
_IMAGES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp", "svg": "svg+xml"}


class NewVolume(requests.Request):
    name: requests.Name | None = None
    repo_url: requests.RepoUrl | None = None


@routes.get("/volumes")
def volumes(server: ServerDep) -> Response:
    try:
        names, problem = server.fleet.volumes(), None
    except FleetError as error:
        names, problem = [], str(error)
    back_end = server.fleet.settings()["sandbox"]
    return page("volumes", names=names, problem=problem, back_end=back_end, mount=MEMORY, checkouts=server.checkouts())


@routes.post("/do/new-volume")
def create(body: NewVolume, server: ServerDep) -> dict[str, str]:
    return {
        "go": url("volumes", server.fleet.volume_create(body.name, repo=body.repo_url and server.repo(body.repo_url)))
    }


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
        limit = MAX_PREVIEWED if documents.kind_of(path, b"") == "text" else documents.MAX_CONVERTED
        if files[0].size > limit:
            preview = {"kind": "none", "why": f"It is larger than {limit // 2**20} MB. Download it."}
        else:
            preview = _preview(path, server.fleet.volume_read(name, path))
        return page("file", size=files[0].size, folder=posixpath.dirname(path), **preview, **where)
    rows = paged(sorted(files, key=lambda file: (not file.path.endswith("/"), file.path.casefold())), number, 200)
    facts = {"is_there": is_there, "is_cut": len(files) > MAX_LISTED, "is_fixed": path in ("", *VOLUME_FOLDERS)}
    return page("volume", rows=rows, max_size=MAX_FILE, **facts, **where)


@routes.put("/do/volumes/{name}")
async def upload(name: str, path: requests.Name, request: Request, server: ServerDep, replace: bool = False) -> None:
    await run_in_threadpool(server.fleet.volume_write, name, path, await request.body(), replace=replace)


@routes.delete("/do/volumes/{name}")
def delete(name: str, path: str, server: ServerDep, leave: bool = False) -> dict[str, str]:
    server.fleet.volume_delete(name, path)
    return {"go": url("volumes", name, path=posixpath.dirname(path))} if leave else {}


def _preview(path: str, data: bytes) -> dict[str, Any]:
    """Describe what to show. A document is shown as the text that `ask` and the workers read from it."""
    name, ending = posixpath.basename(path), path.rpartition(".")[2].lower()
    if not data:
        return {"kind": "none", "why": "The file is empty."}
    if ending in _IMAGES:
        return {"kind": "image", "source": f"data:image/{_IMAGES[ending]};base64,{base64.b64encode(data).decode()}"}
    try:
        document = documents.read_document(data, name)
    except documents.BinaryError:
        return {"kind": "none", "why": "It is no text, document or image. Download it."}
    except documents.UnreadableError as error:
        return {"kind": "none", "why": str(error)}
    text, kind = document.text[: 4 * MAX_SHOWN + 4].decode(errors="replace"), documents.kind_of(name, data[:8])
    return {
        "kind": "document" if kind != "text" else "markdown" if ending in ("md", "markdown") else "text",
        "text": text[:MAX_SHOWN].removesuffix("\n"),
        "source": decode(data[:MAX_PREVIEWED]).text[:MAX_SHOWN] if kind == "html" else None,
        "warning": document.warning,
        "is_cut": len(text) > MAX_SHOWN,
    }
