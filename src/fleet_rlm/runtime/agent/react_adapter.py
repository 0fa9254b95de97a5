"""Adds checkpoints, limits and compaction to ReAct's loop, without forking it.

ReAct asks its adapter for each turn, so the adapter is the step boundary. This one keeps the history as plain steps,
which can be stored and only ever grow, and asks the model again until a reply can be acted on.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dspy

from fleet_rlm.domain.errors import Outage
from fleet_rlm.domain.events import Note, Report, ToolCalled, ToolReturned
from fleet_rlm.domain.sandbox import MAX_OUTPUT
from fleet_rlm.domain.step import Image, Reply, Step, ToolCall, last_reply
from fleet_rlm.domain.text import clip, count, encodable
from fleet_rlm.runtime.agent import compaction, loops
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.model import dspy_internals
from fleet_rlm.runtime.model.protocol import BadRequestError, Model, NoReplyError, Prompt, TooLongError
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools.context import Invoke

MAX_FAULTS = 6
"""Replies in a row that cannot be acted on."""
LOOPED = "The worker went on repeating the same calls after it was told so."
_WARN_WITH_LEFT = (10, 3, 1)
_FULL = 0.85


class Stopped(BaseException):
    """The agent ends without an accepted `submit`. It is no `Exception`, which ReAct would catch."""

    def __init__(self, reason: str, limit: str | None = None) -> None:
        super().__init__(reason)
        self.limit = limit


class Declined(Stopped):
    """The model, or its provider's filter, refuses the task. It is not asked again."""


def out_of_steps(max_steps: int) -> Stopped:
    return Stopped(f"The worker used its {count(max_steps, 'step')} without finishing. See --max-steps.", "max_steps")


class ReActAdapter(dspy.Adapter):
    def __init__(self, model: Model, report: Report, checkpoints: Checkpoints | None = None) -> None:
        """Start from the checkpoints' history, if they have one, and tell the model that it was resumed."""
        super().__init__()
        self.model, self.report, self.checkpoints = model, report, checkpoints or Checkpoints()
        self.steps, self.window = list(self.checkpoints.steps), self.checkpoints.window
        self._resumed, self._notice = self.checkpoints.pending, ""
        """A reply whose calls run before the model is asked again, and a note to go with their results."""
        self._updates: list[str] = []
        """The parts of that note which change the assignment."""
        self._tell(self.checkpoints.notice)
        self._system, self._opening, self._max_steps = "", "", 0
        self._call_tool: Callable[[str, Invoke], Any] = lambda name, invoke: notes.NO_SANDBOX
        self._digests = {0: ""}
        self._first = 0
        """Steps before this one count for no limit."""
        self._running: Reply | None = None
        """The reply whose calls ReAct is making."""
        self._submitted = False
        self._images: list[Image] = []
        """Those that the running reply's calls have returned."""

    def _tell(self, notice: str, *, is_update: bool = False) -> None:
        """Add a notice after the model's last reply, where it changes nothing that the model has seen."""
        updates = [notice] if is_update else []
        if self._resumed:
            self._notice, self._updates = f"{self._notice}\n{notice}".strip(), self._updates + updates
        elif self.steps and (notice not in (last := self.steps[-1]).note or is_update):
            self.steps[-1] = last.replace(note=f"{last.note}\n{notice}".strip(), updates=(*last.updates, *updates))
            self.checkpoints.after_notice(tuple(self.steps))

    def _keep_opening(self, sent: str) -> None:
        """Go on with the opening as it was sent, since a new one would cost the prompt cache and signed thinking."""
        if changed := notes.untold(self._opening.split("\n"), sent, self.steps):
            self._tell(notes.assignment_changed(changed), is_update=True)
        self._opening = sent

    def signature(self, instructions: str, outputs: Mapping[str, Any]) -> type[dspy.Signature]:
        """Return the signature of an agent that gets an assignment and submits these outputs."""
        fields = {name: (kind, dspy.OutputField()) for name, kind in outputs.items()}
        return dspy.make_signature({"assignment": (str, dspy.InputField()), **fields}, instructions)

    def _inputs(self) -> dict[str, Any]:
        return {"assignment": self._opening}

    def run(self, agent: dspy.Module, opening: str, call_tool: Callable[[str, Invoke], Any]) -> None:
        """Run a `FleetAgent` until `call_tool` returns a dict for `submit`. Raises `Stopped`, or a `Pause`."""
        # The system prompt is the agent's own instructions. What ReAct appends to them only repeats them.
        self._system, self._max_steps = agent.react.signature.instructions, agent.react.max_iters
        self._opening, self._call_tool = opening, call_tool
        if sent := self.steps[0].opening if self.steps else self.checkpoints.opening:
            self._keep_opening(sent)
        with dspy_internals.driven_by(self):
            prediction = agent(**self._inputs())
        self._close_step(prediction.history)

    def __call__(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: type[dspy.Signature], demos: Any, inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        self._close_step(inputs["history"])
        tools = tuple(tool.as_function_tool() for tool in inputs["tools"])
        while True:
            reply, self._resumed = self._resumed, None
            if reply is None:
                self._stop_if_spent(forced="tool_choice" in lm_kwargs)
                reply = self._ask(tools)
                self.checkpoints.after_reply(len(self.steps) + 1, reply)
            for unknown in (call for call in reply.calls if all(call.name != tool.name for tool in tools)):
                self.report(Note(text=f"The worker called a tool that does not exist: {clip(unknown.name, 100)}"))
            if reply.calls:
                self._running = reply
            if calls := reply.calls or self._without_calls(reply):
                listed = dspy.ToolCalls.from_dict_list([call.model_dump() for call in calls])
                return [{"next_thought": reply.text, "tool_calls": listed}]

    def _without_calls(self, reply: Reply) -> Sequence[ToolCall]:
        """Add the step of a reply that calls no tool, and return any calls that ReAct is to make all the same."""
        if reply.fault == "refused":
            self._add(Step(reply=reply))
            raise Declined(notes.declined(reply.text))
        self._add(Step(reply=reply, note=notes.FOR_FAULT.get(reply.fault, notes.FOR_FAULT[None])))
        return ()

    def run_tool(self, name: str, args: dict[str, Any], invoke: Invoke) -> Any:
        if self._submitted:
            return notes.AFTER_SUBMIT
        number = len(self.steps) + 1
        self.report(ToolCalled(step=number, tool=name, args=args))
        with dspy.context(adapter=None):  # A tool may call DSPy modules of its own.
            value = self._call_tool(name, invoke)
        if name == "submit" and isinstance(value, dict):
            self._submitted = True
            return value
        if isinstance(value, Image):
            self._images.append(value)
            value = notes.image_follows(value.name)
        text = as_text(value)
        self.report(ToolReturned(step=number, tool=name, output=text))
        return text

    def _close_step(self, history: dspy.History) -> None:
        if self._running:
            results = history.messages[-1]["tool_calls"].tool_call_results.tool_call_results
            reply, self._running = self._running, None
            self._add(Step(reply=reply, results=tuple(as_text(result.value) for result in results)))

    def _add(self, step: Step) -> None:
        said, updates, self._notice, self._updates = [step.note, self._notice], self._updates, "", []
        if not self._submitted:
            if news := self.checkpoints.new_messages():
                said.append(news)
                updates.append(news)
            if step.reply.calls and loops.repeats([*self.steps[self._first :], step]) >= loops.WARN_AT:
                said.append(notes.LOOPING)
            if (left := self._max_steps + self._first - len(self.steps) - 1) in _WARN_WITH_LEFT:
                said.append(notes.steps_left(left))
        opening, images, self._images = "" if self.steps else self._opening, tuple(self._images), []
        note = "\n".join(filter(None, said))
        self.steps.append(step.replace(note=note, updates=tuple(updates), opening=opening, images=images))
        if self.steps[-1].note:
            self.report(Note(text=f"Told the worker: {self.steps[-1].note}"))
        self.checkpoints.after_step(tuple(self.steps), self.window, is_last=self._submitted)

    def _stop_if_spent(self, *, forced: bool) -> None:
        steps = self.steps[self._first :]
        if len(steps) >= self._max_steps:
            raise out_of_steps(self._max_steps)
        if forced:
            raise Stopped("The worker's loop ended without a handoff.")
        if len(steps) >= MAX_FAULTS and not any(step.reply.calls for step in steps[-MAX_FAULTS:]):
            said = f"The model sent {MAX_FAULTS} replies in a row without a usable tool call."
            raise Stopped(f"{said} `fleet-rlm doctor` tries the model.")
        if loops.repeats(steps) >= loops.STOP_AT:
            raise Stopped(LOOPED)

    def _digest(self, dropped: int) -> str:
        """Return what is said of the steps that are left out. It is written once, since those never change."""
        if dropped not in self._digests:
            self._digests = {0: "", dropped: f"\n\n{notes.digest(self.steps[:dropped])}"}
        return self._digests[dropped]

    def _ask(self, tools: Any) -> Reply:
        """Call the model, with less history if need be.

        A narrower window is kept only once it has helped, so a refusal for another cause costs no history.
        """
        window, limit, guesses = self.window, self.model.context_tokens, 0
        since = [] if (last := last_reply(self.steps)) is None else self.steps[last:]
        is_full = limit and since and since[0].reply.usage.tokens + compaction.size(since) / 3 > _FULL * limit
        if is_full or compaction.replies_lack_room(self.steps):
            window = compaction.compact(self.steps, window) or window
        while True:
            opening = self._opening + self._digest(window.dropped)
            shown = compaction.shown(self.steps, window)
            try:
                reply = self.model.complete(Prompt(self._system, opening, shown, tools, len(self.steps)))
                break
            except NoReplyError as error:
                raise Stopped(str(error)) from None
            except TooLongError as error:
                narrower, guesses = compaction.compact(self.steps, window), guesses + isinstance(error, BadRequestError)
                if isinstance(error, BadRequestError) and (narrower is None or guesses > error.SHORTER_TRIES):
                    raise Outage(str(error)) from None
                if narrower is None:
                    fix = "Check the model and its context size."
                    raise Outage(f"{error} No shorter prompt is possible. {fix}") from None
                window = narrower
        if window != self.window:
            self.report(Note(text="The context was full, so the worker's oldest steps were shortened."))
            self.window = window
        return reply


def as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return encodable(clip(text, MAX_OUTPUT + 2000)) or "(no output)"
