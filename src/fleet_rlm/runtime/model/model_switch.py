"""Makes the steps that one model took acceptable to another, which takes them over."""

import re
from collections.abc import Iterator, Sequence

from dspy.lm15 import ContinuationState, Message, TextPart, ToolCallPart

from fleet_rlm.domain.step import Step
from fleet_rlm.runtime.model import raw_message
from fleet_rlm.runtime.model.step_cache import once_per_step

_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_UNSIGNED = ContinuationState("gemini", "thought_signature", {"value": "skip_thought_signature_validator"})


def with_plain_ids(steps: Sequence[Step]) -> Iterator[Step]:
    """Rename calls whose ids are odd, long or repeated, which Claude and the Responses API refuse."""
    used: set[str] = set()
    for number, step in enumerate(steps):
        if any(call.id in used or not _PLAIN_ID.fullmatch(call.id) for call in step.reply.calls):
            calls = tuple(call.replace(id=f"renamed_{number}_{at}") for at, call in enumerate(step.reply.calls))
            step = step.replace(reply=step.reply.replace(calls=calls, raw_message=None))
        used.update(call.id for call in step.reply.calls)
        yield step


def for_gemini(steps: Sequence[Step]) -> list[Step]:
    """Give each reply that Gemini did not sign the placeholder that it takes for a signature."""
    return [_with_placeholder(step) if step.reply.calls and not step.reply.raw_message else step for step in steps]


@once_per_step
def _with_placeholder(step: Step) -> Step:
    reply = step.reply
    calls = [
        ToolCallPart(id=call.id, name=call.name, input=call.args, continuation=() if at else (_UNSIGNED,))
        for at, call in enumerate(reply.calls)
    ]
    message = Message.assistant([*([TextPart(reply.text)] if reply.text else []), *calls])
    return step.replace(reply=reply.replace(raw_message=raw_message.dump(message)))
