"""One turn: the agent works from a message or a tool's result until it answers or has to wait."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleet_rlm.chat.journal import Journal
from fleet_rlm.chat.tools import MISSION_TOOLS, Handover, hand_over
from fleet_rlm.chat.workroom import Workroom
from fleet_rlm.domain.chat import Exchange, OfferedTool, Sent, TurnEnded
from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, Pause
from fleet_rlm.domain.events import Happening, Note, Replied
from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.dialogue import Dialogue, draft
from fleet_rlm.runtime.agent.driver import Stopped
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools.context import ToolContext


def cut_short(reply: Reply | None, results: Sequence[str], why: str) -> list[Step]:
    """A provider wants a result for every call, those that were never made included."""
    return [Step(reply=reply, results=(*results, *[why] * (len(reply.calls) - len(results))))] if reply else []


class Turn:
    """It is the agent's `Host`, and its `Model`, so as to note what each call sent and got back."""

    def __init__(self, journal: Journal, room: Workroom, model: LiveModel, on_draft: Callable[[str], None]) -> None:
        self._journal, self._room, self._model, self._stop = journal, room, model, model.stop
        self._streamed = model.streamed_to(lambda stream: on_draft(draft(stream)))
        self.context_tokens, self._counting = model.context_tokens, threading.Lock()
        self._news = journal.state.news
        """It goes with the step that is taken up, and is kept until that is stored: the step may pause again."""

    def take(self, agent: FleetAgent) -> TurnEnded:
        journal = self._journal
        dialogue = Dialogue(self, self, self._report, journal.steps, journal.state.window)
        dialogue.take_up(journal.state.pending, journal.state.results, prompts.message(self._news, "").strip())
        changes: dict[str, Any] = {"status": "idle", "pending": None, "results": ()}
        try:
            ended = TurnEnded(status="completed", response=dialogue.answer(agent, journal.state.opening))
        except Handover:
            assert dialogue.reply
            call = dialogue.reply.calls[len(dialogue.results)]
            waiting = {"pending_tool_call_id": call.id, "pending_tool_call": call}
            changes = {"status": "waiting", "pending": dialogue.reply, "results": tuple(dialogue.results), **waiting}
            ended = TurnEnded(status="waiting", **waiting)
        except (Pause, Stopped, FleetError) as error:
            changes["steps"] = [*dialogue.steps, *cut_short(dialogue.reply, dialogue.results, prompts.STOPPED)]
            ended = TurnEnded(status="interrupted" if isinstance(error, Interrupted) else "failed", reason=_why(error))
        journal.write(ended := ended.but(usage=journal.chat.usage), **changes)
        return ended

    def complete(self, prompt: Prompt) -> Reply:
        others = self._journal.state.model_since - (prompt.number - len(prompt.steps))
        steps = [it.but(reply=it.reply.but(sealed=None)) if n < others else it for n, it in enumerate(prompt.steps)]
        began, reply, fault = time.monotonic(), None, None
        try:
            return (reply := self._streamed.complete(replace(prompt, steps=steps)))
        except (Pause, TooLongError) as error:
            fault = encodable(str(error))
            raise
        finally:
            offered = (
                OfferedTool(name=it.name, description=it.description or "", parameters=it.parameters)
                for it in prompt.tools
            )
            exchange = Exchange(
                step=prompt.number + 1,
                model=self._model.endpoint.model,
                instructions=prompt.system,
                tools=tuple(offered),
                sent=tuple(_since_last_reply(prompt)),
                steps_shown=len(prompt.steps),
                reply=reply and reply.but(sealed=None),
                error=fault,
                seconds=time.monotonic() - began,
            )
            self._journal.add_exchange(exchange)

    def before_reply(self) -> None:
        if self._stop.is_set():
            raise Interrupted

    def after_reply(self, step: int, reply: Reply) -> None:
        self._journal.write(
            Replied(step=step, text=reply.text, usage=reply.usage), usage=self._journal.chat.usage + reply.usage
        )

    def after_step(self, steps: Sequence[Step], window: Window) -> None:
        news, self._news = tuple(it for it in self._journal.state.news if it not in self._news), ()
        self._journal.write(steps=steps, window=window, pending=None, results=(), news=news)

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any:
        self.before_reply()
        no_sandbox: Any = None
        if name == "submit" or name in MISSION_TOOLS or any(it.name == name for it in self._journal.chat.tools):
            went = name in MISSION_TOOLS and self._room.make_way()
            return f"{invoke(no_sandbox)}\n{notes.RESTARTED}" if went else invoke(no_sandbox)
        try:
            return self._room.run_tool(invoke, hand_over, self._call_for_tool)
        except FleetError as error:  # ReAct would show it to the model, as if the tool had raised it.
            raise Outage(str(error)) from None

    def submit(self, outputs: dict[str, Any]) -> None:
        return None

    def _call_for_tool(self, prompt: Prompt) -> Reply:
        self.before_reply()
        reply = self._model.complete(prompt)
        with self._counting:
            self._journal.write(usage=self._journal.chat.usage + reply.usage)
        return reply

    def _report(self, happening: Happening) -> None:
        if isinstance(happening, Note) or getattr(happening, "tool", "") != "submit":
            self._journal.report(happening)


def _why(error: BaseException) -> str:
    if isinstance(error, Stopped) and error.limit:
        return "The turn has used its steps. Send a message to go on."
    return str(encodable(str(error)))


def _since_last_reply(prompt: Prompt) -> Iterator[Sent]:
    last = next((number for number in reversed(range(len(prompt.steps))) if not prompt.steps[number].message), None)
    if last is None:
        yield Sent(role="user", content=prompt.opening)
    for step in prompt.steps[last or 0 :]:
        yield from (Sent(role="tool", content=it) for it in step.results)
        yield from (Sent(role="user", content=it) for it in (step.message, step.note) if it)
