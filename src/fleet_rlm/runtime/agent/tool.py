"""A function as a tool: a compact schema, arguments checked once, and errors that a model can act on."""

import inspect
from collections.abc import Callable
from typing import Any, Self, get_type_hints

import dspy
from dspy.lm15 import FunctionTool
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from fleet_rlm.domain.base import explain
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools.context import ToolContext, ToolError


class AgentTool(dspy.Tool):
    arguments: type[BaseModel]
    context_name: str | None = None
    """The parameter that takes the `ToolContext`, which the model does not see."""

    def __init__(self, **fields: Any) -> None:
        BaseModel.__init__(self, **fields)

    @classmethod
    def of(cls, tool: Callable[..., Any] | dspy.Tool) -> Self:
        if isinstance(tool, cls):
            return tool
        given = tool if isinstance(tool, dspy.Tool) else None
        function = given.func if given else tool
        target = function if inspect.isroutine(function) else function.__call__  # type: ignore[operator]
        hints = get_type_hints(target, include_extras=True)
        parameters = [it for it in inspect.signature(target).parameters.values() if it.kind is not it.VAR_POSITIONAL]
        context_name = next((it.name for it in parameters if hints.get(it.name) is ToolContext), None)
        fields = {
            it.name: (hints.get(it.name, Any), ... if it.default is it.empty else it.default)
            for it in parameters
            if it.name != context_name and it.kind is not it.VAR_KEYWORD
        }
        open_ended = any(it.kind is it.VAR_KEYWORD for it in parameters)
        return cls.build(
            function,
            given.name if given and given.name else getattr(function, "__name__", type(function).__name__),
            (given.desc if given else inspect.getdoc(function)) or "",
            fields,
            context_name=context_name,
            declared=given.args if given else None,
            open_ended=open_ended,
        )

    @classmethod
    def build(
        cls,
        function: Callable[..., Any],
        name: str,
        description: str,
        fields: dict[str, Any],
        *,
        context_name: str | None = None,
        declared: dict[str, Any] | None = None,
        open_ended: bool = False,
    ) -> Self:
        model = create_model(name, __config__=ConfigDict(extra="allow" if open_ended else "forbid"), **fields)
        schema = model.model_json_schema()
        args = declared or _compact(schema, schema.get("$defs", {}))["properties"]
        return cls(
            func=function,
            name=name,
            desc=description,
            args=args,
            arg_types={},
            arguments=model,
            context_name=context_name,
        )

    def as_function_tool(self) -> FunctionTool:
        required = [name for name, field in self.arguments.model_fields.items() if field.is_required()]
        parameters = {"type": "object", "properties": self.args, "required": required}
        return FunctionTool(name=self.name or "", description=self.desc, parameters=parameters)

    def __call__(self, /, **args: Any) -> Any:
        driver = dspy.settings.adapter
        if isinstance(driver, ReActAdapter):
            return driver.run_tool(self.name or "", args, lambda context: self._invoke(args, context))
        return self._invoke(args, None)

    def _invoke(self, args: dict[str, Any], context: ToolContext | None) -> Any:
        try:
            checked = dict(self.arguments.model_validate(args))
        except ValidationError as error:
            return f"Error: bad arguments: {explain(error)}. {self.name} takes: {', '.join(self.args or ())}."
        if self.context_name:
            if context is None:
                return f"Error: {notes.NO_SANDBOX}"
            checked[self.context_name] = context
        try:
            return self.func(**checked)
        except ToolError as error:
            return f"Error: {error}"
        except OSError as error:
            return f"Error: {error.filename or self.name}: {error.strerror or error}"


def submit_tool(signature: type[dspy.Signature]) -> AgentTool:
    """ReAct's own `submit` checks strictly and shows tracebacks; this one takes what a handoff file may hold."""
    fields = {name: (field.annotation, ...) for name, field in signature.output_fields.items()}
    return AgentTool.build(dict, "submit", "End your work and hand it in.", fields)


def _compact(schema: Any, definitions: dict[str, Any], within: tuple[str, ...] = ()) -> Any:
    """Inline references, which some providers refuse, and drop what only costs tokens."""
    if isinstance(schema, list):
        return [_compact(item, definitions, within) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if name := schema.pop("$ref", "").rpartition("/")[2]:
        target = {"type": "object"} if name in within else definitions[name]
        return _compact(target | schema, definitions, (*within, name))
    if len(choices := [it for it in schema.get("anyOf", ()) if it != {"type": "null"}]) == 1:
        del schema["anyOf"]
        return _compact(choices[0] | schema, definitions, within)
    properties = schema.pop("properties", None)
    kept = {
        key: value if key in ("default", "enum", "const") else _compact(value, definitions, within)
        for key, value in schema.items()
        if key not in ("title", "$defs")
        and not (key == "default" and (not value or isinstance(value, dict)))
        and not (key == "additionalProperties" and isinstance(value, bool))
    }
    if properties is not None:
        kept["properties"] = {name: _compact(value, definitions, within) for name, value in properties.items()}
    return kept
