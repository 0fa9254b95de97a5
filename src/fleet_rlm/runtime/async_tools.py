"""Lets a worker, which is a plain thread, call a program's async tools."""

import asyncio
import copy
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.threads import in_background

_SECONDS_FOR_A_LOOP, _SECONDS_FOR_A_SESSION = 1, 20


def result_of(value: Any, loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """Return a tool's result, awaited if need be: in this loop, or else in a new one."""
    if not inspect.isawaitable(value):
        return value
    if loop:
        return asyncio.run_coroutine_threadsafe(_awaited(value), loop).result()
    return in_background(lambda: asyncio.run(_awaited(value))).result()


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value


def in_the_current_loop(tool: Callable[..., Any]) -> Callable[..., Any]:
    """Make an async tool run in the caller's event loop, if there is one, since its connections belong to that loop."""
    function = getattr(tool, "func", None) if hasattr(tool, "arg_types") else tool
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return tool
    if not inspect.iscoroutinefunction(function):
        return tool
    needs_its_loop = function.__module__ == "dspy.utils.mcp"

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        is_free = _is_responsive(loop, _SECONDS_FOR_A_SESSION if needs_its_loop else _SECONDS_FOR_A_LOOP)
        if needs_its_loop and not is_free:
            raise FleetError(
                "An MCP tool cannot run while its session's event loop is blocked or closed. Keep the session open, "
                "and start the mission with `await asyncio.to_thread(fleet.run, ...)`."
            )
        return result_of(function(*args, **named), loop if is_free else None)

    if function is tool:
        return call
    own: Any = copy.copy(tool)
    own.func = call
    return own  # type: ignore[no-any-return]


def _is_responsive(loop: asyncio.AbstractEventLoop, seconds: float) -> bool:
    answered = threading.Event()
    if loop.is_running():
        loop.call_soon_threadsafe(answered.set)
    return loop.is_running() and answered.wait(seconds)
