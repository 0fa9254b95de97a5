"""Collects a streamed reply, and tells a listener of each chunk."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
import dspy
from dspy.lm15 import Request, Response

from fleet_rlm.runtime.model import dspy_internals


@dataclass
class Stream:
    listener: Callable[["Stream"], None]
    text: str = ""
    names: dict[int, str] = field(default_factory=dict)
    arguments: dict[int, str] = field(default_factory=dict)
    """The arguments of each tool call, as they were sent."""
    was_cut: bool = False
    is_abandoned: bool = False

    def read(self, lm: dspy.LM, request: Request) -> Response:
        return anyio.run(anyio.to_thread.run_sync, dspy_internals.call, lm, request, self)

    async def send(self, chunk: Any) -> None:
        if self.is_abandoned:
            raise ConnectionAbortedError  # Closing the connection is what stops the provider.
        choice = chunk["choices"][0]
        self.text += choice["delta"].get("content") or ""
        self.was_cut |= choice["finish_reason"] == "length"
        for call in choice["delta"].get("tool_calls") or ():
            index, function = call["index"], call["function"]
            self.names[index] = function.get("name") or self.names.get(index, "")
            self.arguments[index] = self.arguments.get(index, "") + function["arguments"]
        self.listener(self)
