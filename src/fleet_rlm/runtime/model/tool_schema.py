"""Describes a tool's arguments to a model, in a compact JSON schema."""

from typing import Any

import dspy
from dspy.lm15 import FunctionTool
from pydantic import BaseModel, ConfigDict, create_model

SUBMIT_DESCRIPTION = "End your work and hand it in."


def arguments_model(name: str, fields: dict[str, Any], *, open_ended: bool = False) -> type[BaseModel]:
    """Return the model that checks a call. `fields` holds each argument's type and default."""
    return create_model(name, __config__=ConfigDict(extra="allow" if open_ended else "forbid"), **fields)


def output_fields(signature: type[dspy.Signature]) -> dict[str, Any]:
    """Return a signature's outputs as the fields of its `submit` tool."""
    return {name: (field.annotation, ...) for name, field in signature.output_fields.items()}


def properties(arguments: type[BaseModel]) -> dict[str, Any]:
    schema = arguments.model_json_schema()
    return dict(_compact(schema, schema.get("$defs", {}))["properties"])


def function_tool(name: str, description: str | None, arguments: type[BaseModel], shown: Any = None) -> FunctionTool:
    """Return the tool as it is sent. `shown` stands in for the properties of `arguments`."""
    required = [name for name, field in arguments.model_fields.items() if field.is_required()]
    parameters = {"type": "object", "properties": shown or properties(arguments), "required": required}
    return FunctionTool(name=name, description=description, parameters=parameters)


def foreign_parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema that another program wrote, as an object with only the keys that every provider takes there."""
    try:
        compact = _compact(schema, {**schema.get("definitions", {}), **schema.get("$defs", {})})
        named = {
            name: value if isinstance(value, dict) else {} for name, value in compact.get("properties", {}).items()
        }
        required = [name for name in compact.get("required", ()) if name in named]
    except (AttributeError, TypeError, ValueError, RecursionError):  # It is no JSON Schema.
        named, required = {}, []
    return {"type": "object", "properties": named, "required": required}


def _compact(schema: Any, definitions: dict[str, Any], within: tuple[str, ...] = ()) -> Any:
    """Inline references, which some providers refuse, and drop what only costs tokens."""
    if isinstance(schema, list):
        return [_compact(item, definitions, within) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if name := schema.pop("$ref", "").rpartition("/")[2]:
        target = {"type": "object"} if name in within else definitions.get(name, {})
        return _compact(target | schema, definitions, (*within, name))
    if len(choices := [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]) == 1:
        del schema["anyOf"]
        return _compact(choices[0] | schema, definitions, within)
    if schema.get("type") == "array":
        schema.setdefault("items", {})  # OpenAI requires it.
    properties = schema.pop("properties", None)
    kept = {
        key: value if key in ("default", "enum", "const") else _compact(value, definitions, within)
        for key, value in schema.items()
        if key not in ("title", "$defs", "definitions")
        and not (key == "default" and (not value or isinstance(value, dict)))
        and not (key == "additionalProperties" and isinstance(value, bool))
    }
    if properties is not None:
        kept["properties"] = {name: _compact(value, definitions, within) for name, value in properties.items()}
    return kept
