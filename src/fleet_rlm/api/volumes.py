"""The routes of volumes."""

import posixpath
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Response
from pydantic import BaseModel, Field

from fleet_rlm.api.routing import ServerDep, file_of, router
from fleet_rlm.serving import requests
from fleet_rlm.workspace.volumes import MAX_LISTED, MAX_PATH, VolumeFile

routes = router("workshop")
_BYTES = "application/octet-stream"
_Folder = Annotated[str, Query(pattern=r"^[^\x00-\x1f]*$", max_length=2000)]


class Volumes(BaseModel):
    volumes: list[str]


class Files(BaseModel):
    files: list[VolumeFile]
    more: bool = Field(description="There are more than 10,000. Name a folder.")


@routes.get("/volumes")
def list_volumes(server: ServerDep) -> Volumes:
    return Volumes(volumes=server.fleet.volumes())


@routes.get("/volumes/{name}/files")
def list_volume_files(name: requests.Name, server: ServerDep, path: _Folder = "") -> Files:
    files = server.fleet.volume_files(name, path)
    return Files(files=files[:MAX_LISTED], more=len(files) > MAX_LISTED)


@routes.get("/volumes/{name}/content", response_class=Response, responses=file_of(_BYTES))
def read_volume_file(
    name: requests.Name, path: Annotated[str, Query(pattern=r"^[^\x00]+$", max_length=MAX_PATH)], server: ServerDep
) -> Response:
    """Always as a download, so that no browser runs what a worker wrote."""
    disposition = f"attachment; filename*=UTF-8''{quote(posixpath.basename(path))}"
    return Response(
        server.fleet.volume_read(name, path), media_type=_BYTES, headers={"Content-Disposition": disposition}
    )
