"""Marks a function as a tool."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
_MARK = "__fleet_tool__"


def tool_fn(function: Function) -> Function:
    """Mark a tool. The model sees its name, docstring and parameters, except a `ToolContext`, which we fill in."""
    setattr(function, _MARK, True)
    return function


def is_tool(value: object) -> bool:
    return getattr(value, _MARK, False) is True
