"""GitHub's published API, as githubkit has generated it from the OpenAPI description."""

import inspect
import re
import types
import typing
from datetime import datetime
from functools import cache
from importlib import import_module

from pydantic import BaseModel

from fleet_rlm.integrations.forges.github import API_VERSION

_PACKAGE = f"githubkit_schemas.v{API_VERSION.replace('-', '_')}"


def model(name):
    return getattr(import_module(f"{_PACKAGE}.models"), name)


@cache
def operation(name):
    """Return the method, the path's pattern and the query's names of an operation, such as `issues.get`."""
    group, function = name.split(".")
    client = getattr(import_module(f"{_PACKAGE}.rest.{group}"), f"{group.title()}Client")
    method, path = re.search(r"(GET|POST|PATCH) (/\S*)", getattr(client, function).__doc__).groups()
    return method, re.sub(r"\{\w+\}", "([^/]+)", path), set(inspect.signature(getattr(client, function)).parameters)


def unknown_fields(name, data):
    return data.keys() - {field.alias or key for key, field in model(name).model_fields.items()}


def make(type_name, /, **fields):
    """Return a valid object of a published type, with these fields and with an empty value for the others."""
    assert not unknown_fields(type_name, fields)
    data = _merged(_empty(model(type_name)), fields)
    model(type_name).model_validate(data)
    return data


def _merged(empty, given):
    if not (isinstance(empty, dict) and isinstance(given, dict)):
        return given
    return empty | {key: _merged(empty.get(key), value) for key, value in given.items()}


def _empty(kind):
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return None if type(None) in options else _empty(options[0])
    if origin is typing.Annotated:
        return _empty(options[0])
    if origin is typing.Literal:
        return options[0]
    if origin is None and issubclass(kind, BaseModel):
        kind.model_rebuild()
        required = {field.alias or key: field for key, field in kind.model_fields.items() if field.is_required()}
        return {key: _empty(field.annotation) for key, field in required.items()}
    return "2020-01-01T00:00:00Z" if kind is datetime else (origin or kind)()
