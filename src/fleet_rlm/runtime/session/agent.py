"""The one way to run an agent. Workers, reviewers, the planner, refactoring, chat and set-up differ in their task."""

from threading import Event
from typing import Any, Generic, Protocol

from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, SandboxLostError
from fleet_rlm.domain.events import Note
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.prompts import feedback
from fleet_rlm.runtime.session.folder_rules import FolderRules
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


class AgentSession(Generic[T]):
    """Runs ReAct on a task, with its tools in a sandbox, until the task's check accepts a `submit`."""

    def __init__(self, task: Task[T], sandbox: ToolRunner, loop: ReActAdapter) -> None:
        self._task, self._sandbox, self._loop, self._checkpoints = task, sandbox, loop, loop.checkpoints
        self._accepted: list[T] = []
        self._folder_rules = task.rules_from and FolderRules(task.rules_from, loop.report)

    def run(self) -> T:
        """Return what the check made of the accepted `submit`. Raises `Stopped`, or a `Pause`."""
        task = self._task
        agent = FleetAgent(task.tools, task.max_steps, signature=self._loop.signature(task.instructions, task.outputs))
        self._loop.run(agent, task.assignment, self._call_tool)
        return self._accepted[0]

    def _call_tool(self, name: str, invoke: Invoke) -> Any:
        """Run one call. Our own failures become pauses, since ReAct would show them to the model as a tool's error."""
        self._checkpoints.before_tool()
        if self._sandbox.stop.is_set():
            raise Interrupted
        fields = {key: getattr(self._task, key) for key in ("ask", "complete", "skill_files", "batch_concurrency")}
        visited: list[str] = []
        try:
            result = self._sandbox.run_tool(name, invoke, visited=visited, note=self._note, **fields)
            if name == "submit" and isinstance(result, dict):
                result = self._submit(result)
        except SandboxLostError as error:
            raise SandboxOutage(str(error)) from None
        except FleetError as error:
            raise Outage(str(error)) from None
        result = self._checkpoints.after_tool(name, result)
        if self._folder_rules and isinstance(result, str):
            rules = self._folder_rules.due(visited, self._loop.steps, self._loop.window)
            return result + rules if rules else result
        return result

    def _note(self, text: str) -> None:
        self._loop.report(Note(text=text))

    def _submit(self, outputs: dict[str, Any]) -> dict[str, Any] | str:
        """The gate on `submit`. Return the outputs, which end the loop, or the feedback with which it goes on."""
        try:
            self._accepted.append(self._task.check(outputs, self._checkpoints.sent_back))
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
