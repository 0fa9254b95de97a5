"""The one way to run ReAct. Workers, reviewers, the planner, refactoring, chat and set-up differ in their task."""

from typing import Any, Generic

from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter
from fleet_rlm.runtime.session.folder_rules import FolderRules
from fleet_rlm.runtime.session.gate import ToolGate, ToolRunner
from fleet_rlm.runtime.session.task import T, Task
from fleet_rlm.runtime.tools.context import Invoke


class AgentSession(Generic[T]):
    """Runs ReAct on a task, with its tools in a sandbox, until the task's check accepts a `submit`."""

    def __init__(self, task: Task[T], sandbox: ToolRunner, loop: ReActAdapter) -> None:
        self._task, self._loop, self._gate = task, loop, ToolGate(task, sandbox, loop.checkpoints, loop.report)
        self._folder_rules = task.rules_from and FolderRules(task.rules_from, loop.report)

    def run(self) -> T:
        """Return what the check made of the accepted `submit`. Raises `Stopped`, or a `Pause`."""
        task = self._task
        agent = FleetAgent(task.tools, task.max_steps, signature=self._loop.signature(task.instructions, task.outputs))
        self._loop.run(agent, task.assignment, self._call_tool)
        return self._gate.accepted[0]

    def _call_tool(self, name: str, invoke: Invoke) -> Any:
        visited: list[str] = []
        result = self._gate.call(name, invoke, visited)
        if self._folder_rules and isinstance(result, str):
            rules = self._folder_rules.due(visited, self._loop.steps, self._loop.window)
            return result + rules if rules else result
        return result
