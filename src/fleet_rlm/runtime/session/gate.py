"""Runs an agent's tool calls in its sandbox, and lets `submit` end the work only if the task's check accepts it."""

from threading import Event
from typing import Any, Generic, Protocol

from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, SandboxLostError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent.react_adapter import Stopped
from fleet_rlm.runtime.prompts import feedback
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS, SendBack, T, Task
from fleet_rlm.runtime.tools.context import Invoke
from fleet_rlm.workspace.working_copy import SnapshotError


class SandboxOutage(Outage):
    """The sandbox is lost, and a new one did not help."""


class ToolRunner(Protocol):
    """Where tools run: a `SandboxSession`, or a chat's workspace, which opens one when a tool first needs it."""

    @property
    def stop(self) -> Event: ...

    def run_tool(self, name: str, invoke: Invoke, **fields: Any) -> Any: ...

    def with_notices(self, text: str) -> str: ...


class ToolGate(Generic[T]):
    def __init__(self, task: Task[T], sandbox: ToolRunner, checkpoints: Checkpoints, report: Report) -> None:
        self._task, self._sandbox, self._checkpoints, self._report = task, sandbox, checkpoints, report
        self.accepted: list[T] = []
        """What the check made of the accepted `submit`, once there is one."""

    def call(self, name: str, invoke: Invoke, visited: list[str] | None = None) -> Any:
        """Run one call. Our own failures become pauses, or the model would be shown them as a tool's error."""
        self._checkpoints.before_tool()
        if self._sandbox.stop.is_set():
            raise Interrupted
        fields = {key: getattr(self._task, key) for key in ("ask", "complete", "skill_files", "batch_concurrency")}
        try:
            paths = [] if visited is None else visited
            result = self._sandbox.run_tool(name, invoke, visited=paths, note=self._note, **fields)
            if name == "submit" and isinstance(result, dict):
                result = self._submit(result)
        except SandboxLostError as error:
            raise SandboxOutage(str(error)) from None
        except FleetError as error:
            raise Outage.of(error) from None
        return self._checkpoints.after_tool(name, result)

    def _note(self, text: str) -> None:
        self._report(Note(text=text))

    def _submit(self, outputs: dict[str, Any]) -> dict[str, Any] | str:
        """The gate on `submit`. Return the outputs, which end the loop, or the feedback with which it goes on."""
        try:
            self.accepted.append(self._task.check(outputs, self._checkpoints.sent_back))
        except SendBack as refusal:
            if refusal.failure is not None:
                if self._checkpoints.sent_back >= MAX_SEND_BACKS:
                    raise Stopped(refusal.failure) from None
                self._checkpoints.sent_back += 1
            return self._sandbox.with_notices(refusal.feedback)
        except SnapshotError as error:
            return feedback.not_recorded(str(error))
        except OSError as error:
            raise Outage(f"The verifier could not run: {error}. Check the disk that holds FLEET_RLM_HOME.") from None
        return outputs
