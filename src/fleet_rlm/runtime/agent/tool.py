"""A function as a tool: a compact schema, arguments checked once, and errors that a model can act on."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import dspy
from dspy.lm15 import FunctionTool
from dspy.utils.callback import with_callbacks
from pydantic import BaseModel, ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.runtime.agent import arguments
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter
from fleet_rlm.runtime.async_tools import result_of
from fleet_rlm.runtime.model import tool_schema
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools import tool_name
from fleet_rlm.runtime.tools.context import ToolContext, ToolError


class AgentTool(dspy.Tool):
    arguments: type[BaseModel] = BaseModel
    context_name: str | None = None
    """The parameter that takes the `ToolContext`, which the model does not see."""

    def __init__(
        self, function: Callable[..., Any], name: str, description: str, fields: dict[str, Any], *, extra: bool = False
    ) -> None:
        """`fields` are the arguments, as for pydantic's `create_model`. With `extra`, others are passed on too."""

        def call(**args: Any) -> Any:  # DSPy makes a schema of each parameter, and there is none for a `ToolContext`.
            return function(**args)

        model = tool_schema.arguments_model(name, fields, open_ended=extra)
        super().__init__(call, name, args=tool_schema.properties(model), arg_types={})
        self.desc, self.arguments = description, model

    @staticmethod
    def of(tool: Callable[..., Any] | dspy.Tool) -> "AgentTool":
        if isinstance(tool, AgentTool):
            return tool
        given = tool if isinstance(tool, dspy.Tool) else None
        function = given.func if given else tool
        target = function if inspect.isroutine(function) else function.__call__  # type: ignore[operator]
        hints, parameters = get_type_hints(target, include_extras=True), inspect.signature(target).parameters
        context_name = next((name for name in parameters if hints.get(name) is ToolContext), None)
        fields = {
            name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in parameters.items()
            if name != context_name and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        extra = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        description = (given.desc if given else inspect.getdoc(function)) or ""
        wrapped = AgentTool(function, tool_name(tool), description, fields, extra=extra)
        wrapped.context_name, wrapped.args = context_name, (given and given.args) or wrapped.args
        return wrapped

    def as_function_tool(self) -> FunctionTool:
        return tool_schema.function_tool(self.name or "", self.desc, self.arguments, self.args)

    def __call__(self, /, **args: Any) -> Any:
        return self._call(args)  # DSPy's decorator would take an argument named `instance` for its own.

    @with_callbacks  # type: ignore[type-var]
    def _call(self, kwargs: dict[str, Any]) -> Any:
        if isinstance(adapter := dspy.settings.adapter, ReActAdapter):
            return adapter.run_tool(self.name or "", kwargs, lambda context: self.invoke(kwargs, context))
        return self.invoke(kwargs, None)

    def invoke(self, args: dict[str, Any], context: ToolContext | None) -> Any:
        """Check the arguments and call the function. A fault that the model can mend is returned as text."""
        try:
            checked = arguments.checked(self.arguments, self.args or {}, args)
        except ValidationError as error:
            return f"Error: bad arguments: {explain(error)}. {self.name} takes: {', '.join(self.args or ())}."
        if self.context_name:
            if context is None:
                return f"Error: {notes.NO_SANDBOX}"
            checked[self.context_name] = context
        try:
            return result_of(self.func(**checked))
        except ToolError as error:
            return f"Error: {error}"
        except OSError as error:
            return f"Error: {error.filename or self.name}: {error.strerror or error}"


def submit_tool(fields: dict[str, Any]) -> AgentTool:
    """Return a `submit` that takes what a handoff file may hold. ReAct's own is stricter, and shows tracebacks."""
    return AgentTool(dict, "submit", tool_schema.SUBMIT_DESCRIPTION, fields)
