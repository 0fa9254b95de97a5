"""An ACP agent's steps as we store them, and the messages that wait for its next prompt."""

from collections.abc import Collection
from typing import Any

from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.step import Reply, Step
from fleet_rlm.runtime.agent import loops
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent.react_adapter import LOOPED, Stopped, out_of_steps
from fleet_rlm.runtime.prompts import agents as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import Task
from fleet_rlm.workers.acp.tool_calls import ToolCalls

_WARN_WITH_LEFT = 5


class History:
    def __init__(
        self, task: Task[Any], ours: Collection[str], sandbox: SandboxSession, checkpoints: Checkpoints, report: Report
    ) -> None:
        """`ours` names the tools that the agent gets from us."""
        self._task, self._sandbox, self._checkpoints, self._report = task, sandbox, checkpoints, report
        self._opening = prompts.opening(task.instructions, task.assignment, ours)
        self.steps, self.calls = list(checkpoints.steps), ToolCalls(ours, report)
        self._open: Step | None = None
        self._messages: list[str] = []
        """What the agent has yet to be told."""
        self._updates: list[str] = []
        """Changes to the assignment. They are stored with the first step that has seen them, and repeated till then."""
        self._side_calls, self._has_used_a_tool = 0, False
        if self.steps and checkpoints.notice:
            self._messages.append(checkpoints.notice)
        sent = self.steps[0].opening if self.steps else ""
        if sent and (changed := notes.untold(task.assignment.split("\n"), sent, self.steps)):
            self._updates.append(notes.assignment_changed(changed))

    def first_prompt(self, *, is_loaded: bool) -> str:
        """Return what a new process is told. One that has not loaded the session is given the task again."""
        unsent = [update for update in self._updates if update not in self._messages]
        if is_loaded:
            start = [prompts.last_results(step) for step in self.steps[-1:]]
        else:
            start = [self._opening, notes.digest(self.steps) if self.steps else ""]
        return "\n\n".join(filter(None, [*start, *unsent, self.take_messages()])) or prompts.GO_ON

    def tell(self, text: str) -> None:
        self._messages.append(text)

    def read_news(self) -> None:
        if news := self._checkpoints.new_messages():
            self._messages.append(news)
            self._updates.append(news)

    @property
    def has_messages(self) -> bool:
        return bool(self._messages)

    @property
    def has_untold_news(self) -> bool:
        """Whether we have read a message of the user's that waits for the end of the agent's turn."""
        return any(update in self._messages for update in self._updates)

    def take_messages(self) -> str:
        text, self._messages = "\n".join(dict.fromkeys(self._messages)), []
        if text:
            self._report(Note(text=f"Told the worker: {text}"))
        return text and f"{text}\n{prompts.GO_ON}"

    def take_progress(self) -> bool:
        """Tell whether the agent has used a tool since this was last asked."""
        has_used, self._has_used_a_tool = self._has_used_a_tool or bool(self.calls.finished), False
        return has_used

    def add_reply(self, reply: Reply, *, is_step: bool) -> None:
        """Count a model call, and return once it is stored and the last step's files are."""
        if is_step:
            self.begin_step(reply)
        else:
            self._checkpoints.after_reply(self.calls.step, Reply(usage=reply.usage))

    def begin_step(self, reply: Reply) -> None:
        if self._open:  # An agent with subagents has several calls under way.
            self.end_step()
        told = tuple(update for update in self._updates if update not in self._messages)
        self._updates = [update for update in self._updates if update not in told]
        self._open = Step(reply=reply, updates=told, opening="" if self.steps else self._task.assignment)
        self.calls.step = len(self.steps) + 1
        self._checkpoints.after_reply(self.calls.step, reply)
        self._checkpoints.await_all()

    @property
    def has_open_step(self) -> bool:
        return self._open is not None

    def log_commands(self) -> None:
        for command, exit_code in (call.command for call in self.calls.finished if call.command):
            self._sandbox.log.add_reported(command, exit_code)

    def end_step(self, *, is_last: bool = False) -> None:
        self.log_commands()
        step, finished, self._open = self._open or Step(reply=Reply()), self.calls.take(), None
        reply = step.reply.replace(calls=tuple(done.call for done in finished))
        self.steps.append(step.replace(reply=reply, results=tuple(done.result for done in finished)))
        self._has_used_a_tool |= bool(finished)
        self._checkpoints.after_step(tuple(self.steps), self._checkpoints.window, is_last=is_last)
        if finished and loops.repeats(self.steps) == loops.WARN_AT:
            self.tell(prompts.LOOPING)
        if self._task.max_steps - len(self.steps) == _WARN_WITH_LEFT <= len(self.steps):
            self.tell(notes.steps_left(_WARN_WITH_LEFT))

    def stop_if_spent(self, in_flight: int) -> None:
        if len(self.steps) + in_flight >= self._task.max_steps:
            raise out_of_steps(self._task.max_steps)
        if self.steps and self.steps[-1].results and loops.repeats(self.steps) >= loops.STOP_AT:
            raise Stopped(LOOPED)

    def count_side_call(self) -> None:
        """Allow as many calls without tools as there may be steps."""
        self._side_calls += 1
        if self._side_calls > self._task.max_steps:
            raise out_of_steps(self._task.max_steps)
