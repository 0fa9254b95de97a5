"""Describes the API: FastAPI's own document, with the token, the events and the WebSocket's frames."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from fleet_rlm.api.chats import SOCKET
from fleet_rlm.api.frames import ClientFrame, ServerFrame
from fleet_rlm.domain.events import Event

_REFERENCE = "#/components/schemas/{model}"


def document(app: FastAPI, prefix: str) -> dict[str, Any]:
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
    return spec | {"security": [{"token": []}], "x-websockets": {prefix + SOCKET: socket}}
