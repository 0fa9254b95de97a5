"""The `Host` of an agent that works outside any attempt. Nothing is stored, so after a kill it starts again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

from fleet_rlm.domain.errors import FleetError, Interrupted, Outage
from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.tools.context import ToolContext


@dataclass(frozen=True)
class Solo:
    session: SandboxSession
    stop: Event
    judge: Callable[[dict[str, Any]], str | None]

    def before_reply(self) -> None:
        if self.stop.is_set():
            raise Interrupted

    def after_reply(self, step: int, reply: Reply) -> None:
        """Its model counts the calls."""

    def after_step(self, steps: Sequence[Step], window: Window) -> None:
        pass

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any:
        self.before_reply()
        try:
            self.session.log.before(name)
            return self.session.run_tool(invoke)
        except FleetError as error:
            raise Outage(str(error)) from None

    def submit(self, outputs: dict[str, Any]) -> str | None:
        return self.judge(outputs)
