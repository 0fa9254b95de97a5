"""The driver for one turn of a chat."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import dspy
import pydantic_core

from fleet_rlm.domain.events import Report
from fleet_rlm.domain.step import Reply, Step, ToolCall, Window
from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.agent.react_adapter import AgentHooks, ReActAdapter, as_text
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.model.stream import Stream
from fleet_rlm.runtime.tools.context import ToolContext

RESPONSE = "assistant_response"


class ChatAdapter(ReActAdapter):
    """Prose without a call is an answer, and a step can be left at any call and taken up there."""

    def __init__(self, model: Model, host: AgentHooks, report: Report, steps: Sequence[Step], window: Window) -> None:
        super().__init__(model, host, report, steps, window)
        self._first = max(number for number, step in enumerate(steps, 1) if step.message)
        self.results: list[str] = []
        """Of the current reply's calls so far."""
        self._made = 0
        self._known: set[str] = set()

    @property
    def reply(self) -> Reply | None:
        """The one whose calls are being made."""
        return self._pending or self._unfinished

    def resume_turn(self, reply: Reply | None, results: Sequence[str], news: str) -> None:
        self._unfinished, self.results, self._news = reply, list(results), news

    def answer(self, agent: dspy.Module, opening: str) -> str:
        *earlier, message = [step.message for step in self.steps if step.message]
        self._known = set(agent.react.tools)
        history = dspy.History(messages=[{"user_message": it} for it in earlier])
        return str(self.run(agent, opening, {"chat_history": history, "user_message": message})[RESPONSE])

    def run_tool(self, name: str, args: dict[str, Any], invoke: Callable[[ToolContext], Any]) -> Any:
        if self._pending is None:
            return args
        while (asked := self._pending.calls[self._made].name) not in self._known:  # ReAct answers those itself.
            self.results += [f"Unknown tool: {asked}"] * (self._made == len(self.results))
            self._made += 1
        self._made += 1
        if self._made <= len(self.results):
            return self.results[self._made - 1]
        value = super().run_tool(name, args, invoke)
        self.results.append(as_text(value))
        return value

    def _without_calls(self, reply: Reply) -> Sequence[ToolCall]:
        if reply.fault or not reply.text:
            return super()._without_calls(reply)
        self._submitted = True
        self._add(Step(reply=reply))
        return [ToolCall(id="prose", name="submit", args={RESPONSE: reply.text})]

    def _add(self, step: Step) -> None:
        """The model is not shown its own answer a second time, as the result of `submit`."""
        ours, self.results, self._made = self.results, [], 0  # A client may have withdrawn a tool that it has answered.
        pairs = zip(step.reply.calls, (*ours, *step.results[len(ours) :]), strict=True)
        results = ("Sent." if self._submitted and call.name == "submit" else result for call, result in pairs)
        super()._add(step.replace(results=tuple(results)))


def draft(stream: Stream) -> str:
    """What a person can be shown of a reply so far: its prose, then the answer that it is submitting."""
    parts = [stream.text.partition("<tool_call>")[0].strip()]
    for raw in (stream.arguments[index] for index, name in stream.names.items() if name == "submit"):
        with suppress(ValueError):
            args = pydantic_core.from_json(raw, allow_partial="trailing-strings")
            parts.append(str(args.get(RESPONSE) or "") if isinstance(args, dict) else "")
    return str(encodable("\n\n".join(filter(None, parts))))
