"""One turn: the agent works from a message or a tool's result until it answers or has to wait."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleet_rlm.chat.tools import MISSION_TOOLS, AwaitingClient, hand_over
from fleet_rlm.chat.workspace import ChatWorkspace
from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.chat import Exchange, OfferedTool, Sent, TurnEnded
from fleet_rlm.domain.errors import FleetError, Interrupted, Outage, Pause
from fleet_rlm.domain.events import EventData, Note, Replied
from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.chat_adapter import ChatAdapter, draft
from fleet_rlm.runtime.agent.react_adapter import Stopped
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.tools.context import ToolContext


def cut_short(reply: Reply | None, results: Sequence[str], why: str) -> list[Step]:
    """A provider wants a result for every call, those that were never made included."""
    return [Step(reply=reply, results=(*results, *[why] * (len(reply.calls) - len(results))))] if reply else []


class ChatTurn:
    """It is the agent's `Host`, and its `Model`, so as to note what each call sent and got back."""

    def __init__(
        self, writer: ChatWriter, workspace: ChatWorkspace, model: LiveModel, on_draft: Callable[[str], None]
    ) -> None:
        self._writer, self._workspace, self._model, self._stop = writer, workspace, model, model.stop
        self._streamed = model.streamed_to(lambda stream: on_draft(draft(stream)))
        self.context_tokens, self._counting = model.context_tokens, threading.Lock()
        self._news = writer.state.news
        """It goes with the step that is taken up, and is kept until that is stored: the step may pause again."""

    def take(self, agent: FleetAgent) -> TurnEnded:
        writer = self._writer
        dialogue = ChatAdapter(self, self, self._report, writer.steps, writer.state.window)
        dialogue.resume_turn(writer.state.pending, writer.state.results, prompts.message(self._news, "").strip())
        changes: dict[str, Any] = {"status": "idle", "pending": None, "results": ()}
        try:
            ended = TurnEnded(status="completed", response=dialogue.answer(agent, writer.state.opening))
        except AwaitingClient:
            assert dialogue.reply
            call = dialogue.reply.calls[len(dialogue.results)]
            waiting = {"pending_tool_call_id": call.id, "pending_tool_call": call}
            changes = {"status": "waiting", "pending": dialogue.reply, "results": tuple(dialogue.results), **waiting}
            ended = TurnEnded(status="waiting", **waiting)
        except (Pause, Stopped, FleetError) as error:
            changes["steps"] = [*dialogue.steps, *cut_short(dialogue.reply, dialogue.results, prompts.STOPPED)]
            ended = TurnEnded(status="interrupted" if isinstance(error, Interrupted) else "failed", reason=_why(error))
        writer.write(ended := ended.replace(usage=writer.chat.usage), **changes)
        return ended

    def complete(self, prompt: Prompt) -> Reply:
        others = self._writer.state.model_since - (prompt.number - len(prompt.steps))
        steps = [
            it.replace(reply=it.reply.replace(sealed=None)) if n < others else it for n, it in enumerate(prompt.steps)
        ]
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
                reply=reply and reply.replace(sealed=None),
                error=fault,
                seconds=time.monotonic() - began,
            )
            self._writer.add_exchange(exchange)

    def before_reply(self) -> None:
        if self._stop.is_set():
            raise Interrupted

    def after_reply(self, step: int, reply: Reply) -> None:
        self._writer.write(
            Replied(step=step, text=reply.text, usage=reply.usage), usage=self._writer.chat.usage + reply.usage
        )

    def after_step(self, steps: Sequence[Step], window: Window) -> None:
        news, self._news = tuple(it for it in self._writer.state.news if it not in self._news), ()
        self._writer.write(steps=steps, window=window, pending=None, results=(), news=news)

    def run_tool(self, name: str, invoke: Callable[[ToolContext], Any]) -> Any:
        self.before_reply()
        no_sandbox: Any = None
        if name == "submit" or name in MISSION_TOOLS or any(it.name == name for it in self._writer.chat.tools):
            went = name in MISSION_TOOLS and self._workspace.release()
            return f"{invoke(no_sandbox)}\n{notes.RESTARTED}" if went else invoke(no_sandbox)
        try:
            return self._workspace.run_tool(invoke, hand_over, self._call_for_tool)
        except FleetError as error:  # ReAct would show it to the model, as if the tool had raised it.
            raise Outage(str(error)) from None

    def submit(self, outputs: dict[str, Any]) -> None:
        return None

    def _call_for_tool(self, prompt: Prompt) -> Reply:
        self.before_reply()
        reply = self._model.complete(prompt)
        with self._counting:
            self._writer.write(usage=self._writer.chat.usage + reply.usage)
        return reply

    def _report(self, data: EventData) -> None:
        if isinstance(data, Note) or getattr(data, "tool", "") != "submit":
            self._writer.report(data)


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
