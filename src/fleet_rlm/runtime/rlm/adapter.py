"""Answers each turn of `dspy.RLM` from our own model, which sends its code as a tool call."""

import json
from collections.abc import Callable
from typing import Any

import dspy
from dspy.lm15 import FunctionTool

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note, Report, ToolCalled
from fleet_rlm.domain.step import Reply, Step
from fleet_rlm.domain.text import clip, count, encodable
from fleet_rlm.runtime.model.dspy_internals import hide_fences
from fleet_rlm.runtime.model.protocol import BadRequestError, Prompt, TooLongError
from fleet_rlm.runtime.prompts import long_context, notes

MAX_SHOWN = 6000
"""How many characters of a step's output the model sees."""
MAX_PROMPT = 45_000
"""The size of a whole prompt, in bytes of JSON."""
MAX_FAULTS = 4
_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


class NoAnswerError(FleetError):
    """The question could not be answered."""


class RlmAdapter(dspy.Adapter):
    def __init__(self, complete: Callable[[Prompt], Reply], question: str, max_steps: int, report: Report) -> None:
        super().__init__()
        self._complete, self._question, self._max_steps, self._report = complete, question, max_steps, report
        self._steps: list[Step] = []
        self._pending: Reply | None = None
        self._room = MAX_PROMPT

    def __call__(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: type[dspy.Signature], demos: Any, inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        if "code" not in signature.output_fields:  # RLM would have the model make an answer up from the transcript.
            raise NoAnswerError(f"There was no answer after {count(self._max_steps, 'step')}. Ask a narrower question.")
        if reply := self._pending:
            output = encodable(clip(inputs["history"].messages[-1]["repl_entry"].output, MAX_SHOWN))
            left = self._max_steps - len(inputs["history"].messages)
            results = (output, *[long_context.ONE_CALL] * (len(reply.calls) - 1))
            self._steps.append(Step(reply=reply, results=results, note=notes.steps_left(left) if left <= 2 else ""))
        opening = long_context.opening(self._question, inputs["variables_info"], self._max_steps)
        for _ in range(MAX_FAULTS):
            reply = self._ask(signature.instructions, encodable(opening))
            if reply.fault == "refused":
                raise NoAnswerError(notes.declined(reply.text))
            code = reply.calls[0].args.get("code") if reply.calls and reply.calls[0].name == "python" else None
            if isinstance(code, str):
                self._pending = reply
                self._report(ToolCalled(step=len(self._steps) + 1, tool="python", args={"code": code}))
                return [{"reasoning": reply.text, "code": hide_fences(code)}]
            results = (long_context.NO_CODE,) * len(reply.calls)
            self._steps.append(Step(reply=reply, results=results, note="" if results else long_context.NO_CODE))
        raise NoAnswerError(f"The model sent {MAX_FAULTS} replies in a row with no code to run. Try another model.")

    def _ask(self, system: str, opening: str) -> Reply:
        tool = FunctionTool(name="python", description=long_context.PYTHON_TOOL, parameters=_SCHEMA)
        room, guesses = self._room, 0
        while True:
            shown = self._fitting(room - len(json.dumps([system, opening])))
            if self._steps and not shown:
                raise NoAnswerError("The model's context has no room for its last step. Use a model with a larger one.")
            try:
                reply = self._complete(Prompt(system, opening, shown, (tool,), len(self._steps)))
                break
            except BadRequestError as error:
                if not shown or (guesses := guesses + 1) > error.SHORTER_TRIES:
                    raise NoAnswerError(str(error)) from None
            except TooLongError as error:
                if not shown:
                    raise NoAnswerError(f"{error} Check the model and its context size.") from None
            room //= 2
        if room < self._room:
            self._room = room
            self._report(Note(text="The context was full, so the oldest steps were shortened."))
        return reply

    def _fitting(self, room: int) -> list[Step]:
        """Return the latest steps that fit. Older ones lose their output first, and then go; their variables stay."""
        shown: list[Step] = []
        for step in reversed(self._steps):
            forms = (step, step.replace(results=(notes.BLANKED,) * len(step.results)))
            if not (form := next((form for form in forms if _size(form) <= room), None)):
                break
            shown.insert(0, form)
            room -= _size(form)
        return shown


def _size(step: Step) -> int:
    return len(json.dumps(step.model_dump(mode="json"))) + 200
