"""What each command does: call the facade, print the result, and choose the exit code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fleet_rlm.cli.handlers import evaluation, forges, init, inspect, missions, plan, refactor, servers, standalone

__all__ = ["evaluation", "forges", "init", "inspect", "missions", "plan", "refactor", "servers", "standalone"]


def __getattr__(name: str) -> object:
    """Import a module on first use, so that help loads none of them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
