"""ReAct's adapter for one turn of a chat."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import dspy
import pydantic_core

from fleet_rlm.domain.events import Report
from fleet_rlm.domain.step import Reply, Step, ToolCall
from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, as_text
from fleet_rlm.runtime.agent.signatures import RLMReActChatSignature
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.model.wire import Stream
from fleet_rlm.runtime.tools.context import Invoke

RESPONSE = "assistant_response"


class ChatAdapter(ReActAdapter):
    """Takes prose without a call as the answer, and can pause a step at any of its calls and resume it there."""

    def __init__(
        self,
        model: Model,
        report: Report,
        checkpoints: Checkpoints,
        results: Sequence[str],
        may_end: Callable[[], bool],
    ) -> None:
        """`results` are those of the pending reply's calls that were made before the pause.

        `may_end` is asked before prose counts as the answer, since the user may have said more.
        """
        super().__init__(model, report, checkpoints)
        self._first = max(number for number, step in enumerate(self.steps, 1) if step.message)
        self.results, self._calls_made, self._may_end = list(results), 0, may_end

    @property
    def reply(self) -> Reply | None:
        """The reply whose calls are being made."""
        return self._running or self._resumed

    def signature(self, instructions: str, outputs: Mapping[str, Any]) -> type[dspy.Signature]:
        return RLMReActChatSignature.with_instructions(instructions)

    def _inputs(self) -> dict[str, Any]:
        *earlier, message = [step.message for step in self.steps if step.message]
        history = dspy.History(messages=[{"user_message": text} for text in earlier])
        return {"chat_history": history, "user_message": message}

    def run_tool(self, name: str, args: dict[str, Any], invoke: Invoke) -> Any:
        if self._running is None:  # The reply was prose, which `_without_calls` has made into a submit.
            self._call_tool(name, invoke)
            return args
        while (called := self._running.calls[self._calls_made].name) != name:  # ReAct answers unknown tools itself.
            if self._calls_made == len(self.results):
                self.results.append(f"Unknown tool: {called}")
            self._calls_made += 1
        self._calls_made += 1
        if self._calls_made <= len(self.results):
            return self.results[self._calls_made - 1]
        value = super().run_tool(name, args, invoke)
        self.results.append(as_text(value))
        return value

    def _without_calls(self, reply: Reply) -> Sequence[ToolCall]:
        if reply.fault or not reply.text:
            return super()._without_calls(reply)
        self._submitted = self._may_end()
        self._add(Step(reply=reply))
        return [ToolCall(id="prose", name="submit", args={RESPONSE: reply.text})] if self._submitted else ()

    def _add(self, step: Step) -> None:
        """Add the step with the results that were kept here, since a client may have withdrawn a tool that it answered.

        The result of `submit` is "Sent.", so that the model is not shown its own answer a second time.
        """
        kept, self.results, self._calls_made = self.results, [], 0
        pairs = zip(step.reply.calls, (*kept, *step.results[len(kept) :]), strict=True)
        results = ("Sent." if self._submitted and call.name == "submit" else result for call, result in pairs)
        super()._add(step.replace(results=tuple(results)))


def draft(stream: Stream) -> str:
    """Return what a person can be shown of a reply so far: its prose, then the answer that it is submitting."""
    parts = [stream.text.partition("<tool_call>")[0].strip()]
    for raw in (stream.arguments[index] for index, name in stream.names.items() if name == "submit"):
        with suppress(ValueError):
            args = pydantic_core.from_json(raw, allow_partial="trailing-strings")
            parts.append(str(args.get(RESPONSE) or "") if isinstance(args, dict) else "")
    return encodable("\n\n".join(filter(None, parts)))
