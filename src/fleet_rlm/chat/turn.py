"""One turn of a chat: the agent works from a message or a tool's result until it answers or has to wait."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fleet_rlm.chat.inbox import Inbox
from fleet_rlm.chat.tools import ask_client
from fleet_rlm.chat.workspace import ChatWorkspace
from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.chat import Exchange, OfferedTool, Sent, TurnEnded
from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Pause, Unanswered
from fleet_rlm.domain.events import EventData, Note, Replied
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.step import Reply, Step, Usage, Window, last_reply
from fleet_rlm.domain.text import encodable
from fleet_rlm.runtime.agent.chat_adapter import RESPONSE, ChatAdapter, draft
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent.react_adapter import Stopped
from fleet_rlm.runtime.model.budget import Budget, BudgetedModel, Spending
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.model.wire import Stream
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.runtime.session.task import SendBack, Task


def take_turn(
    writer: ChatWriter,
    inbox: Inbox,
    workspace: ChatWorkspace,
    model: LiveModel,
    tools: Sequence[Callable[..., Any]],
    limits: Limits,
    on_draft: Callable[[str], None],
) -> TurnEnded:
    """Run the agent from the stored history, and store how the turn ended. A limit on cost covers the whole chat."""

    def report(data: EventData) -> None:
        is_echo = isinstance(data, Note) and prompts.MEANWHILE in data.text  # The message has an event of its own.
        if getattr(data, "tool", "") != "submit" and not is_echo:
            writer.report(data)

    def add_usage(usage: Usage) -> None:
        writer.write(usage=writer.chat.usage + usage)

    unfinished, drafted_after = "", writer.chat.usage

    def on_stream(stream: Stream) -> None:
        nonlocal unfinished, drafted_after
        unfinished, drafted_after = draft(stream), writer.chat.usage
        on_draft(unfinished)

    def check(outputs: dict[str, Any], _: int) -> str:
        if not inbox.close_if_empty():
            raise SendBack(prompts.NOT_SENT)
        return str(outputs[RESPONSE])

    def ask(question: str) -> str:
        return ask_client(question) if inbox.close_if_empty() else prompts.NOT_ASKED

    budget = Budget(limits, Spending(usage=writer.chat.usage), advice="Raise it, or start a new chat.")
    logged = _LoggedModel(model.streamed_to(on_stream), writer)
    step_model = BudgetedModel(logged, budget, stop=workspace.stop)
    loop = ChatAdapter(step_model, report, _ChatCheckpoints(writer), writer.state.results, inbox.close_if_empty)
    changes: dict[str, Any] = {"status": "idle", "pending": None, "results": ()}
    try:
        task = Task(
            instructions=prompts.INSTRUCTIONS,
            assignment=writer.state.opening,
            tools=workspace.mcp_tools.added_to(tools, workspace.stop, report),
            max_steps=limits.max_steps,
            outputs={RESPONSE: str},
            check=check,
            ask=ask,
            complete=BudgetedModel(model, budget, add_usage, workspace.stop).complete,
            skill_files=workspace.skill_files(),
            rules_from=workspace.mirror.tree(writer.state.start),
            batch_concurrency=workspace.batch_concurrency,
        )
        ended = TurnEnded(status="completed", response=AgentSession(task, workspace, loop).run())
    except Unanswered:
        assert loop.reply
        call = loop.reply.calls[len(loop.results)]
        waiting = {"pending_tool_call_id": call.id, "pending_tool_call": call}
        changes = {"status": "waiting", "pending": loop.reply, "results": tuple(loop.results), **waiting}
        ended = TurnEnded(status="waiting", **waiting)
    except (Pause, Stopped, FleetError) as error:
        changes["steps"] = [*loop.steps, *unfinished_step(loop.reply, loop.results, prompts.STOPPED)]
        status = "interrupted" if isinstance(error, Interrupted) else "failed"
        is_stored = writer.chat.usage != drafted_after  # A reply's usage is added when the reply is stored.
        ended = TurnEnded(status=status, response="" if is_stored else unfinished, reason=_reason(error, budget))
    writer.write(ended := ended.replace(usage=writer.chat.usage), **changes)
    return ended


def _reason(error: BaseException, budget: Budget) -> str:
    if isinstance(error, Stopped) and error.limit:
        return "The turn has used its steps. Send a message to go on."
    if isinstance(error, BudgetSpent) and budget.usage.cost is None:
        return "This chat's cost so far is unknown, so --max-cost cannot be kept. Unset it, or start a new chat."
    return encodable(str(error))


def unfinished_step(reply: Reply | None, results: Sequence[str], why: str) -> list[Step]:
    """Return the unfinished step, if any, with `why` for each call not made: a provider wants a result for each."""
    return [Step(reply=reply, results=(*results, *[why] * (len(reply.calls) - len(results))))] if reply else []


class _ChatCheckpoints(Checkpoints):
    def __init__(self, writer: ChatWriter) -> None:
        state = writer.state
        notice = prompts.message(state.notices, "").strip()
        super().__init__(writer.steps, state.window, state.pending, notice=notice)
        self._writer, self._told = writer, state.notices
        """These notices go with the resumed step. They stay stored until that step is, since it may pause again."""
        self._shown = 0
        """How many of the unread messages the step that is ending holds."""

    def new_messages(self) -> str:
        self._shown = len(unread := self._writer.state.unread)
        return prompts.meanwhile(unread) if unread else ""

    def after_reply(self, step: int, reply: Reply) -> None:
        replied = Replied(step=step, text=reply.text, usage=reply.usage)
        self._writer.write(replied, usage=self._writer.chat.usage + reply.usage)

    def after_step(self, steps: Sequence[Step], window: Window, *, is_last: bool) -> None:
        with self._writer.lock:
            state = self._writer.state
            untold, self._told = tuple(notice for notice in state.notices if notice not in self._told), ()
            unread, self._shown = state.unread[self._shown :], 0
            self._writer.write(steps=steps, window=window, pending=None, results=(), notices=untold, unread=unread)


@dataclass(frozen=True)
class _LoggedModel:
    """Stores what each call sent and got back. It also keeps an earlier model's signed reasoning out of the prompt."""

    model: LiveModel
    writer: ChatWriter

    @property
    def context_tokens(self) -> int | None:
        return self.model.context_tokens

    def complete(self, prompt: Prompt) -> Reply:
        first_own = self.writer.state.model_since - (prompt.number - len(prompt.steps))
        steps = [
            step.replace(reply=step.reply.replace(raw_message=None)) if number < first_own else step
            for number, step in enumerate(prompt.steps)
        ]
        began, reply, fault = time.monotonic(), None, None
        try:
            return (reply := self.model.complete(replace(prompt, steps=steps)))
        except (Pause, TooLongError) as error:
            fault = encodable(str(error))
            raise
        finally:
            offered = (
                OfferedTool(name=tool.name, description=tool.description or "", parameters=tool.parameters)
                for tool in prompt.tools
            )
            exchange = Exchange(
                step=prompt.number + 1,
                model=self.model.endpoint.model,
                instructions=prompt.system,
                tools=tuple(offered),
                sent=tuple(_since_last_reply(prompt)),
                steps_shown=len(prompt.steps),
                reply=reply and reply.replace(raw_message=None),
                error=fault,
                seconds=time.monotonic() - began,
            )
            self.writer.add_exchange(exchange)


def _since_last_reply(prompt: Prompt) -> Iterator[Sent]:
    if (last := last_reply(prompt.steps)) is None:
        yield Sent(role="user", content=prompt.opening)
    for step in prompt.steps[last or 0 :]:
        yield from (Sent(role="tool", content=result) for result in step.results)
        yield from (Sent(role="user", content=text) for text in (step.message, step.note) if text)
