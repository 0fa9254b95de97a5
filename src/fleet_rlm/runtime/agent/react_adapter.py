"""Goes around ReAct's loop without forking it.

ReAct asks its adapter for each turn, so the adapter is the step boundary. This one keeps the history as plain steps,
which can be stored and only ever grow, and asks the model again until a reply can be acted on.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import dspy

from fleet_rlm.domain.errors import Outage
from fleet_rlm.domain.events import Note, Report, ToolCalled, ToolReturned
from fleet_rlm.domain.sandbox import MAX_OUTPUT
from fleet_rlm.domain.step import Reply, Step, ToolCall, Window
from fleet_rlm.domain.text import clip, count, encodable
from fleet_rlm.runtime.agent import compaction, loops
from fleet_rlm.runtime.model.protocol import Model, NoReplyError, Prompt, TooLongError
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools.context import ToolContext

MAX_FAULTS = 6
"""Replies in a row that cannot be acted on."""
_WARN_WITH_LEFT = (10, 3, 1)
_FULL = 0.85
_REACTS_OWN = "\nYou are an Agent. Use the supplied tools"
"""ReAct appends four lines from here on, which repeat our instructions and the names of the tools."""


class Stopped(BaseException):
    """The attempt ends without a handoff. No `Exception`, which ReAct would answer with a forced submit."""

    def __init__(self, reason: str, limit: str | None = None) -> None:
        super().__init__(reason)
        self.limit = limit


class AgentHooks(Protocol):
    """Whoever runs the agent."""

    def before_reply(self) -> None:
        """May raise `Stopped` or a `Pause`."""

    def after_reply(self, step: int, reply: Reply) -> None: ...

    def after_step(self, steps: Sequence[Step], window: Window) -> None: ...

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any: ...

    def submit(self, outputs: dict[str, Any]) -> str | None:
        """Feedback with which the work goes on, or None to end it."""


class ReActAdapter(dspy.Adapter):
    def __init__(
        self, model: Model, host: AgentHooks, report: Report, steps: Sequence[Step] = (), window: Window | None = None
    ) -> None:
        super().__init__()
        self.model, self.host, self.report = model, host, report
        self.steps, self.window = list(steps), window or Window()
        self._max_steps = 0
        self._first = 0
        """Steps before this one count for no limit."""
        self._pending: Reply | None = None
        self._opening = ""
        self._submitted = False
        self._unfinished: Reply | None = None
        self._news = ""

    def resume(self, unfinished: Reply | None, note: str) -> None:
        """After a pause: run the calls of a reply that was already paid for, and tell the model what has happened."""
        self._unfinished = unfinished
        if unfinished:
            self._news = note
        elif self.steps:
            self.steps[-1] = self.steps[-1].replace(note=f"{self.steps[-1].note}\n{note}".strip())

    def run(self, agent: dspy.Module, opening: str, inputs: dict[str, Any] | None = None) -> dspy.Prediction:
        """Run a `FleetAgent` until a submit ends it. Raises `Stopped`, or a `Pause`."""
        react = agent.react
        self._max_steps, self._opening = react.max_iters, opening
        lm = dspy.BaseLM("fleet-rlm")  # ReAct insists on one, and only its adapter would call it.
        with dspy.context(adapter=self, lm=lm, trace=None):
            prediction: dspy.Prediction = agent(**(inputs or dict.fromkeys(react.signature.input_fields, opening)))
        self._close_step(prediction.history)
        return prediction

    def __call__(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: type[dspy.Signature], demos: Any, inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        self._close_step(inputs["history"])
        tools = tuple(tool.as_function_tool() for tool in inputs["tools"])
        while True:
            reply, self._unfinished = self._unfinished, None
            if reply is None:
                self._stop_if_spent(forced="tool_choice" in lm_kwargs)
                self.host.before_reply()
                reply = self._ask(signature.instructions.rpartition(_REACTS_OWN)[0] or signature.instructions, tools)
                self.host.after_reply(len(self.steps) + 1, reply)
            for unknown in (call for call in reply.calls if all(call.name != tool.name for tool in tools)):
                self.report(Note(text=f"The worker called a tool that does not exist: {clip(unknown.name, 100)}"))
            if reply.calls:
                self._pending = reply
            if calls := reply.calls or self._without_calls(reply):
                listed = dspy.ToolCalls.from_dict_list([call.model_dump() for call in calls])
                return [{"next_thought": reply.text, "tool_calls": listed}]

    def _without_calls(self, reply: Reply) -> Sequence[ToolCall]:
        """Add the step, and give any calls that ReAct is to make all the same."""
        self._add(Step(reply=reply, note=notes.FOR_FAULT.get(reply.fault, notes.FOR_FAULT[None])))
        return ()

    def run_tool(self, name: str, args: dict[str, Any], invoke: Callable[[ToolContext], Any]) -> Any:
        if self._submitted:
            return notes.AFTER_SUBMIT
        number = len(self.steps) + 1
        self.report(ToolCalled(step=number, tool=name, args=args))
        with dspy.context(adapter=None):  # A tool may call DSPy modules of its own.
            value = self.host.run_tool(name, invoke)
        if name == "submit" and isinstance(value, dict):
            feedback = self.host.submit(value)
            self._submitted = feedback is None
            if feedback is None:
                return value
            value = feedback
        text = as_text(value)
        self.report(ToolReturned(step=number, tool=name, output=text))
        return text

    def _close_step(self, history: dspy.History) -> None:
        if self._pending:
            results = history.messages[-1]["tool_calls"].tool_call_results.tool_call_results
            reply, self._pending = self._pending, None
            self._add(Step(reply=reply, results=tuple(as_text(result.value) for result in results)))

    def _add(self, step: Step) -> None:
        said, self._news = [step.note, self._news], ""
        if not self._submitted:
            if step.reply.calls and loops.rounds([*self.steps[self._first :], step]) >= loops.WARN_AT:
                said.append(notes.LOOPING)
            if (left := self._max_steps + self._first - len(self.steps) - 1) in _WARN_WITH_LEFT:
                said.append(notes.steps_left(left))
        self.steps.append(step.replace(note="\n".join(filter(None, said))))
        if self.steps[-1].note:
            self.report(Note(text=f"Told the worker: {self.steps[-1].note}"))
        self.host.after_step(tuple(self.steps), self.window)

    def _stop_if_spent(self, *, forced: bool) -> None:
        steps = self.steps[self._first :]
        if len(steps) >= self._max_steps:
            used = count(self._max_steps, "step")
            raise Stopped(f"The worker used its {used} without finishing. See --max-steps.", "max_steps")
        if forced:
            raise Stopped("The worker's loop ended without a handoff.")
        if len(steps) >= MAX_FAULTS and not any(step.reply.calls for step in steps[-MAX_FAULTS:]):
            said = f"The model sent {MAX_FAULTS} replies in a row without a usable tool call."
            raise Stopped(f"{said} `fleet-rlm doctor` tries the model.")
        if loops.rounds(steps) >= loops.STOP_AT:
            raise Stopped("The worker went on repeating the same calls after it was told so.")

    def _ask(self, system: str, tools: Any) -> Reply:
        """A narrower window is kept only once it has helped, so a refusal for another cause costs no history."""
        window, limit = self.window, self.model.context_tokens
        last = next((number for number in reversed(range(len(self.steps))) if not self.steps[number].message), None)
        since = [] if last is None else self.steps[last:]
        if limit and since and since[0].reply.usage.tokens + compaction.size(since) / 3 > _FULL * limit:
            window = compaction.compact(self.steps, window) or window
        while True:
            opening = self._opening + (f"\n\n{notes.digest(self.steps[: window.dropped])}" if window.dropped else "")
            try:
                reply = self.model.complete(
                    Prompt(system, opening, compaction.shown(self.steps, window), tools, len(self.steps))
                )
                break
            except NoReplyError as error:
                raise Stopped(str(error)) from None
            except TooLongError as error:
                narrower = compaction.compact(self.steps, window)
                if narrower is None:
                    raise Outage(
                        f"{error} No shorter prompt is possible. Check the model and its context size."
                    ) from None
                window = narrower
        if window != self.window:
            self.report(Note(text="The context was full, so the worker's oldest steps were shortened."))
            self.window = window
        return reply


def as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(encodable(clip(text, MAX_OUTPUT + 2000))) or "(no output)"
