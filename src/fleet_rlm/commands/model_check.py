"""`doctor`'s check that the model calls a tool, and takes its own call back with a result."""

from contextlib import suppress
from dataclasses import replace
from threading import Event

from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.events import EventData, Note
from fleet_rlm.domain.step import Reply, Step
from fleet_rlm.runtime.model import options
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.live import RETRYING, LiveModel
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.prompts import probe
from fleet_rlm.runtime.settings import Settings

_PATIENCE = 5


def try_model(settings: Settings) -> str:
    """Make two short calls, and describe what they showed. Raises `FleetError`, `Outage` or `TooLongError`."""
    endpoint, notes = Endpoint.of(settings.replace(model_patience=_PATIENCE)), list[str]()

    def keep(event: EventData) -> None:
        if isinstance(event, Note) and not event.text.startswith(RETRYING):
            notes.append(event.text)

    live = LiveModel(endpoint, RateLimiter()).stopped_by(Event(), keep)
    prompt = Prompt(probe.SYSTEM, probe.REQUEST, (), (probe.tool(),))
    if not (reply := live.complete(prompt)).calls:
        raise FleetError(f"{endpoint.where} answers, but {_why_no_call(live, prompt, reply)}")
    try:
        live.complete(replace(prompt, steps=[Step(reply=reply, results=(probe.RESULT,) * len(reply.calls))], number=1))
    except (Outage, TooLongError) as error:
        raise FleetError(f"The first turn worked, and the second did not. {error}") from None
    found = f"{endpoint.where} answers, with tool calls {'native' if live.native else 'as text'}"
    if (level := options.reasoning_level(endpoint)) and level != settings.reasoning:
        found += f"; reasoning is {level}, as it has no {settings.reasoning}"
    return "\n".join([found if endpoint.priced else f"{found}; its price is unknown", *notes])


def _why_no_call(live: LiveModel, prompt: Prompt, reply: Reply) -> str:
    if reply.fault == "refused":
        return f"declined the request: {live.endpoint.quote(reply.text)} Try another model."
    if reply.fault == "truncated":
        return (
            f"its reply was cut off after {reply.usage.output_tokens:,} tokens, before it had called a tool. Raise "
            "FLEET_RLM_MAX_REPLY_TOKENS or the server's context size, or try another model."
        )
    what = "its tool call was malformed" if reply.fault else "called no tool"
    if not live.native:
        return f"{what}, with tools offered as text. Try another model."
    if not live.endpoint.may_be_self_hosted:
        return f"{what}. Try FLEET_RLM_TOOL_CALLS=text, or another model."
    if _calls_as_text(live.endpoint, prompt):
        return (
            "calls a tool only when tools are offered as text. Set FLEET_RLM_TOOL_CALLS=text, or give the server a "
            "chat template that has tools: without one, llama.cpp leaves them out of the prompt in silence."
        )
    return f"{what}, and FLEET_RLM_TOOL_CALLS=text did not help. Try another model."


def _calls_as_text(endpoint: Endpoint, prompt: Prompt) -> bool:
    as_text = replace(endpoint, settings=endpoint.settings.replace(tool_calls="text"))
    with suppress(Outage, TooLongError):
        return bool(LiveModel(as_text, RateLimiter()).complete(prompt).calls)
    return False
