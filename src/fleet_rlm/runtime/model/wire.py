"""Turns steps into a provider's messages and its response into a reply, with tool calls native or as text."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dspy.lm15 import ImagePart, Message, RefusalPart, Response, TextPart, ThinkingPart, ToolCallPart, tool_result

from fleet_rlm.domain.step import Reply, Step, ToolCall, Usage
from fleet_rlm.domain.text import encodable, one_line
from fleet_rlm.runtime.model import openrouter, raw_message
from fleet_rlm.runtime.model.events import CallDetails
from fleet_rlm.runtime.model.step_cache import once_per_step
from fleet_rlm.runtime.prompts import notes, text_calls

_OPENING = re.compile(r"<tool_call>\s*(?:```(?:json)?\s*)?")
_TEXT_ID = "as_text_"
_CUT_REASONS = ("length", "max_tokens", "model_context_window_exceeded", "incomplete", "MAX_TOKENS")
_JSON = json.JSONDecoder(strict=False)


@dataclass
class Stream:
    """Collects a streamed reply, and tells a listener of each chunk."""

    listener: Callable[["Stream"], None]
    text: str = ""
    names: dict[int, str] = field(default_factory=dict)
    arguments: dict[int, str] = field(default_factory=dict)
    """The arguments of each tool call, as they were sent."""
    was_cut: bool = False
    is_abandoned: bool = False

    async def send(self, chunk: Any) -> None:
        if self.is_abandoned:
            raise ConnectionAbortedError  # Closing the connection is what stops the provider.
        choice = chunk["choices"][0]
        self.text += choice["delta"].get("content") or ""
        self.was_cut |= choice["finish_reason"] == "length"
        for call in choice["delta"].get("tool_calls") or ():
            index, function = call["index"], call["function"]
            self.names[index] = function.get("name") or self.names.get(index, "")
            self.arguments[index] = self.arguments.get(index, "") + function["arguments"]
        self.listener(self)


def messages(step: Step, *, native: bool) -> Sequence[Message]:
    found = _native_messages(step) if native or step.message else _text_messages(step)
    # Few APIs take an image in a tool's result, and all take one from the user.
    return [*found, _image_message(step)] if step.images else found


@once_per_step
def _image_message(step: Step) -> Message:
    return Message.user([ImagePart(media_type=image.media_type, data=image.data) for image in step.images])


@once_per_step
def without_images(step: Step) -> Step:
    return step.replace(images=(), note=f"{step.note}\n{notes.NO_VISION}".strip())


@once_per_step
def _text_messages(step: Step) -> Sequence[Message]:
    reply = step.reply
    said = "\n".join(filter(None, [reply.text, *map(text_calls.call, reply.calls)]))
    results = "\n".join(filter(None, [*map(text_calls.result, reply.calls, step.results), step.note]))
    return [Message.assistant(said or "..."), *([Message.user(results)] if results else [])]


@once_per_step
def _native_messages(step: Step) -> Sequence[Message]:
    reply, found = step.reply, []
    if step.message:
        return [Message.user("\n".join(filter(None, [step.message, step.note])))]
    if reply.raw_message:
        found.append(raw_message.load(reply.raw_message))
    elif reply.text or reply.calls:
        calls = [ToolCallPart(id=call.id, name=call.name, input=call.args) for call in reply.calls]
        found.append(Message.assistant([*([TextPart(reply.text)] if reply.text else []), *calls]))
    if reply.calls:
        pairs = zip(reply.calls, step.results, strict=True)
        found.append(Message.tool([tool_result(call.id, result, name=call.name) for call, result in pairs]))
    if step.note:
        found.append(Message.user(step.note))
    return found


def in_turns(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Join the user's consecutive messages, since some chat templates refuse two in a row."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1].role == message.role == "user":
            first, parts = merged[-1], (*merged[-1].parts, *message.parts)
            is_text = first.text is not None and message.text is not None
            merged[-1] = Message.user(f"{first.text}\n\n{message.text}") if is_text else Message("user", parts)
        else:
            merged.append(message)
    return tuple(merged)


def read_reply(
    response: Response, usage: Usage, number: int, stream: Stream | None, details: CallDetails, *, native: bool
) -> Reply:
    message = response.message
    parts, raw = message.parts, response.provider_data or {}
    text = encodable("".join(part.text for part in parts if isinstance(part, TextPart))).strip()
    if refusal := details.refusal or _refusal(response):
        return Reply(text=one_line(encodable(refusal), 1000), fault="refused", usage=usage)
    if _was_cut(raw) or (stream and stream.was_cut):
        return Reply(text=text[:2000], fault="truncated", usage=usage)
    try:
        if not native:
            text, calls = calls_in_text(text, number)
            return Reply(text=text, calls=calls, usage=usage)
        for arguments in filter(str.strip, stream.arguments.values()) if stream else _raw_arguments(raw):
            if not isinstance(_JSON.decode(arguments), dict):
                raise ValueError("the arguments are not an object")
    except (ValueError, RecursionError):
        return Reply(text=text[:2000], fault="garbled", usage=usage)
    calls = tuple(ToolCall(id=call.id, name=call.name, args=encodable(call.input)) for call in response.tool_calls)
    is_signed = message.continuation or any(isinstance(part, ThinkingPart) or part.continuation for part in parts)
    extra = {openrouter.KEY: details.reasoning} if details.reasoning else {}
    stored = (
        encodable(raw_message.dump(_to_send_back(message, details)) | extra) if (is_signed or extra) and calls else None
    )
    return Reply(text=text, calls=calls, usage=usage, raw_message=stored)


def _to_send_back(message: Message, details: CallDetails) -> Message:
    """Leave out blank text, which providers refuse, and thinking that OpenRouter's details already hold.

    DSPy makes a blank text of Claude's thinking when only its signature is streamed, so that becomes thinking again.
    """
    parts: list[Any] = []
    for part in message.parts:
        if isinstance(part, ThinkingPart) and details.reasoning:
            continue
        if not isinstance(part, TextPart) or part.text.strip():
            parts.append(part)
        elif any(state.kind == "thinking_signature" for state in part.continuation):
            parts.append(ThinkingPart(text="", continuation=part.continuation))
        elif part.continuation:
            parts.append(part)
    return replace(message, parts=tuple(parts))


def calls_in_text(text: str, number: int) -> tuple[str, tuple[ToolCall, ...]]:
    """Return the prose before the first call, and the calls. Raises `ValueError` for one that is malformed."""
    calls: list[ToolCall] = []
    position, first = 0, _OPENING.search(text)
    while match := _OPENING.search(text, position):
        value, position = _JSON.raw_decode(text, match.end())
        if not isinstance(value, dict) or not isinstance(value.get("name"), str):
            raise ValueError("a call needs a name")
        args = value.get("arguments", value.get("args", value.get("parameters", {})))
        args = _JSON.decode(args) if isinstance(args, str) else args
        calls.append(
            ToolCall(id=f"{_TEXT_ID}{number}_{len(calls)}", name=encodable(value["name"]), args=encodable(args))
        )
    return text[: first.start()].strip() if first else text, tuple(calls)


@once_per_step
def was_text(step: Step) -> bool:
    return any(call.id.startswith(_TEXT_ID) for call in step.reply.calls)


def _refusal(response: Response) -> str:
    """Return the reason why the model or its provider's filter declined to answer, if it did."""
    raw: dict[str, Any] = response.provider_data or {}
    ending = raw.get("delta") or raw
    details = ending.get("stop_details") or {}
    said = [part.text for part in response.message.parts if isinstance(part, RefusalPart)]
    # In a stream of the Responses API, DSPy takes a refusal for plain text.
    parts = [part for item in raw.get("output") or () for part in item.get("content") or ()]
    said = said or [part["refusal"] for part in parts if part.get("refusal")]
    reasons = {response.finish_reason, ending.get("stop_reason"), (raw.get("incomplete_details") or {}).get("reason")}
    if not (said or reasons & {"content_filter", "refusal"}):
        return ""
    return " ".join(said) or details.get("explanation") or details.get("category") or "It gave no reason."


def _was_cut(raw: dict[str, Any]) -> bool:
    """Tell from the provider's own body whether the token limit cut the reply. DSPy reports a cut call as complete."""
    reasons = [(raw.get("delta") or raw).get("stop_reason"), raw.get("status")]
    reasons += [choice.get("finish_reason") for choice in raw.get("choices") or ()]
    reasons += [candidate.get("finishReason") for candidate in raw.get("candidates") or ()]
    return any(reason in _CUT_REASONS for reason in reasons)


def _raw_arguments(raw: dict[str, Any]) -> Iterator[str]:
    """Yield each call's arguments as they were sent. DSPy repairs broken JSON, which can change a command."""
    calls = [
        call for choice in raw.get("choices") or () for call in (choice.get("message") or {}).get("tool_calls") or ()
    ]
    for call in [*(call.get("function") or {} for call in calls), *(raw.get("output") or ())]:
        if isinstance(arguments := call.get("arguments"), str) and arguments.strip():
            yield arguments
