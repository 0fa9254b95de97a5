"""Hand it a plan, get back a branch of verified commits."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fleet_rlm.domain.errors import FleetError
    from fleet_rlm.domain.feature import Feature
    from fleet_rlm.fleet import Fleet
    from fleet_rlm.interpreters import LocalSandboxInterpreter
    from fleet_rlm.runtime.tools._marker import tool_fn
    from fleet_rlm.runtime.tools.context import ToolContext

__all__ = ["Feature", "Fleet", "FleetError", "LocalSandboxInterpreter", "ToolContext", "tool_fn"]

_HOMES = {
    "Feature": "domain.feature",
    "Fleet": "fleet",
    "FleetError": "domain.errors",
    "LocalSandboxInterpreter": "interpreters",
    "ToolContext": "runtime.tools.context",
    "tool_fn": "runtime.tools._marker",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `fleet-rlm --help` loads none of it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
