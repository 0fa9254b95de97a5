"""A worker's tools. Every one acts through the sandbox."""

import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.runtime.tools._marker import is_tool
from fleet_rlm.runtime.tools.shell import restart_services


def discover_tools() -> list[Callable[..., Any]]:
    """The `@tool_fn` functions in this package's modules, always in the same order."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))
    modules = [import_module(f"{__name__}.{name}") for name in names]
    return [
        it for module in modules for it in vars(module).values() if is_tool(it) and it.__module__ == module.__name__
    ]


def with_builtin_tools(own: Sequence[Callable[..., Any]]) -> list[Callable[..., Any]]:
    """A tool of the user's replaces a built-in one of the same name."""
    named = {
        getattr(it, "name", None) or getattr(it, "__name__", type(it).__name__): it for it in [*discover_tools(), *own]
    }
    if "submit" in named:
        raise FleetError("A tool cannot be named submit, which ends a worker's attempt. Rename it.")
    return list(named.values())


def for_feature(
    tools: Sequence[Callable[..., Any]], feature: Feature, *, has_volume: bool, has_services: bool, has_files: bool
) -> list[Callable[..., Any]]:
    """Every tool that is offered costs tokens in every request, so none is that could only refuse."""
    of_use = {"refactoring": feature.is_refactoring, "memory": has_volume, "skill_files": has_files}
    modules = {f"{__name__}.{name}" for name, is_of_use in of_use.items() if not is_of_use}
    return [it for it in tools if it.__module__ not in modules and (has_services or it is not restart_services)]


def read_only(tools: Sequence[Callable[..., Any]], *, may_ask: bool) -> list[Callable[..., Any]]:
    """For one who only looks. A program's own tools are left out too, since they may act on the host."""
    unwanted = {"write_file", "edit_file", "install_dependencies", "skill_file", *["ask_user"] * (not may_ask)}
    ours = [
        it
        for it in discover_tools()
        if it.__name__ not in unwanted and not it.__module__.endswith((".memory", ".refactoring"))
    ]
    return [it for it in ours if it in tools]
