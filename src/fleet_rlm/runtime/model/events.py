"""Reads a provider's stream ahead of DSPy, to keep what DSPy would drop and to mend what it would misread."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fleet_rlm.runtime.model import openrouter
from fleet_rlm.runtime.model.history_cache import HistoryCache, Omitted


@dataclass
class CallDetails:
    """The parts of one call that DSPy's request and response have no place for."""

    is_streamed: bool = False
    earlier_reasoning: Sequence[Any] = ()
    """OpenRouter's `reasoning_details` to send back, or None, for each earlier reply that called a tool."""
    history: HistoryCache | None = None
    omitted: Omitted | None = None
    """The messages that DSPy was not given, and that the transport puts back."""
    reasoning: list[dict[str, Any]] = field(default_factory=list)
    refusal: str = ""
    error: dict[str, Any] = field(default_factory=dict)
    """The error object of a response that failed, or Gemini's reason for ending it."""
    came_whole: bool = False
    """Whether a reply came in one piece where a stream was asked for, and so could not be read."""


def mended(chunks: Iterable[bytes], call: CallDetails) -> Iterator[bytes]:
    reader, rest = _Reader(call), b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if lines:
            yield b"".join(reader.line(line) + b"\n" for line in lines)
    yield reader.line(rest)


def from_completion(body: bytes) -> Iterator[bytes]:
    """Make a stream of a whole chat completion, which is what a server sends if it ignores `stream`."""
    with suppress(ValueError, TypeError, AttributeError, KeyError):  # An empty stream is a failure that is retried.
        reply = json.loads(body)
        for choice in reply.get("choices") or ():
            choice["delta"] = choice.pop("message")
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
        yield f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n".encode()


class _Reader:
    def __init__(self, call: CallDetails) -> None:
        self._call = call
        self._first_usage: dict[str, Any] = {}
        self._tool_calls: list[tuple[object, object]] = []
        """The index and the id with which each tool call began."""

    def line(self, line: bytes) -> bytes:
        if line.startswith(b"data:"):
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # DSPy judges what we cannot read.
                self._read(event := json.loads(line[5:]))
                return f"data: {json.dumps(event)}".encode()
        return line

    def _read(self, event: dict[str, Any]) -> None:
        match event:
            case {"error": dict(error)}:
                self._call.error = error
            case {"type": "response.failed", "response": {"error": dict(error)}}:
                event |= {"type": "error", "error": error}
            case {"candidates": [{"finishReason": str(reason)}, *_]}:
                self._call.error = {"finishReason": reason}
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                # Without both counts of the cache, which are optional, DSPy takes the whole input for unknown.
                cache = ("cache_read_input_tokens", "cache_creation_input_tokens")
                self._first_usage = usage | {name: usage.get(name) or 0 for name in cache}
            case {"type": "message_delta", "usage": dict(usage)}:  # It need not repeat the tokens that were read.
                event["usage"] = self._first_usage | {name: count for name, count in usage.items() if count}
            case {"choices": [{"finish_reason": "error"}, *_]}:
                event["error"] = {"message": "The reply ended in an error", "code": "server_error"}
            case {"choices": [{"delta": dict(delta)}, *_]}:
                self._call.refusal += delta.get("refusal") or ""
                for piece in delta.get(openrouter.KEY) or ():
                    openrouter.join(self._call.reasoning, piece)
                for piece in delta.get("tool_calls") or ():
                    self._mend_tool_call(piece)

    def _mend_tool_call(self, piece: dict[str, Any]) -> None:
        """Some servers give every call the same index or none, and some send the arguments as an object."""
        index, id_, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        begun = [at for at, (given, _) in enumerate(self._tool_calls) if given == index]
        if not begun or (id_ and function.get("name") and id_ != self._tool_calls[begun[-1]][1]):
            begun.append(len(self._tool_calls))
            self._tool_calls.append((index, id_))
        piece["index"] = begun[-1]
        if not isinstance(function.get("arguments") or "", str):
            function["arguments"] = json.dumps(function["arguments"])
