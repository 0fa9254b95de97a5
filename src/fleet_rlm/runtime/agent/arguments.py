"""Checks a tool call's arguments, and forgives the slips that models commonly make."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

_MAX_DEPTH = 4


def checked(model: type[BaseModel], schemas: Mapping[str, Any], args: Mapping[str, Any]) -> dict[str, Any]:
    """Take an object or a list that was sent as a JSON string, and null for an optional argument.

    `schemas` describe the arguments that `model` does not, as an MCP tool's are. Raises `ValidationError`.
    """
    mended = copy.deepcopy(dict(args))
    for name in mended.keys() & schemas.keys() - model.model_fields.keys():
        if mended[name] is None:
            del mended[name]
        elif schemas[name].get("type") in ("object", "array"):
            _parse_at(mended, (name,))
    for _ in range(_MAX_DEPTH):
        try:
            return dict(model.model_validate(mended))
        except ValidationError as error:
            for place in (found["loc"] for found in error.errors() if found["loc"]):
                field = model.model_fields.get(name := str(place[0]))
                if field and not field.is_required() and mended.get(name) is None:
                    mended.pop(name, None)
                else:
                    _parse_at(mended, place)
    return dict(model.model_validate(mended))


def _parse_at(holder: Any, place: tuple[int | str, ...]) -> None:
    """Parse the first string on the way to a place, if it holds a JSON object or list."""
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        for key in place:
            if isinstance(value := holder[key], str):
                if isinstance(parsed := json.loads(value, strict=False), dict | list):
                    holder[key] = parsed
                return
            holder = value
