"""A worker's tools. Every one acts through the sandbox."""

import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.runtime.tools._marker import is_tool
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.tree import Tree

Tool = Callable[..., Any]


def discover_tools() -> list[Tool]:
    """Return the `@tool_fn` functions in this package's modules, always in the same order."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))
    return [
        value
        for module in (import_module(f"{__name__}.{name}") for name in names)
        for value in vars(module).values()
        if is_tool(value) and value.__module__ == module.__name__
    ]


def tool_name(tool: Tool) -> str:
    """Return the name of a function, a callable object or a `dspy.Tool`."""
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__))


def with_builtin_tools(own: Sequence[Tool]) -> list[Tool]:
    """Add the built-in tools to the user's own, which replace those of the same name."""
    named = {tool_name(tool): tool for tool in [*discover_tools(), *own]}
    if "submit" in named:
        raise FleetError("A tool cannot be named submit, which ends a worker's attempt. Rename it.")
    return list(named.values())


def useful_for(
    tools: Sequence[Tool],
    environments: Environments,
    tree: Tree,
    *,
    refactors: bool = False,
    volume: bool = False,
    files: bool = False,
    live_model: bool = True,
    may_ask: bool = True,
) -> list[Tool]:
    """Leave out the tools that could only refuse, since each one costs tokens in every request and may waste a step.

    `tree` is the commit that the agent starts on. The flags say whether it may refactor, and whether it has a volume,
    files of its skills, a model that is no recording, and someone to ask.
    """
    modules = {
        "refactoring": refactors and any(path.endswith(".py") for path in tree.entries),
        "memory": volume,
        "skill_files": files,
        "people": may_ask,
    }
    functions = {
        "restart_services": bool(environments.services),
        "install_dependencies": environments.can_install,
        "rlm_query": live_model,
    }
    useless = [
        tool
        for tool in discover_tools()
        if not (modules.get(tool.__module__.rpartition(".")[2], True) and functions.get(tool.__name__, True))
    ]
    return [tool for tool in tools if not any(tool is other for other in useless)]


def read_only(tools: Sequence[Tool], *, may_ask: bool) -> list[Tool]:
    """Keep the tools for an agent that only reads. A program's own are left out, since they may act on the host."""
    unwanted = {"write_file", "edit_file", "install_dependencies", "skill_file", *(() if may_ask else ["ask_user"])}
    return [
        tool
        for tool in discover_tools()
        if tool in tools and tool.__name__ not in unwanted and not tool.__module__.endswith((".memory", ".refactoring"))
    ]
