"""Sits between DSPy and the network, for what providers need and DSPy has no setting for."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from fleet_rlm.runtime.model import dspy_internals, openrouter

READ_TIMEOUT = 900
"""Seconds for which a server may send nothing."""


@dataclass
class CallDetails:
    """The parts of one call that DSPy's request and response have no place for."""

    earlier_reasoning: Mapping[str, Any] = field(default_factory=dict)
    """OpenRouter's `reasoning_details` to send back, by the id of their reply's first tool call."""
    reasoning: list[dict[str, Any]] = field(default_factory=list)
    error: dict[str, Any] = field(default_factory=dict)
    """The error object of a response that failed."""


CURRENT_CALL: ContextVar[CallDetails | None] = ContextVar("current_call", default=None)


class Transport:
    def __init__(self, query: str, headers: Mapping[str, str]) -> None:
        self._query, self._headers = query, headers
        self._network = dspy_internals.network_transport(READ_TIMEOUT)

    @contextmanager
    def stream(self, request: Any) -> Iterator[Any]:
        call, path = CURRENT_CALL.get() or CallDetails(), request.url.partition("?")[0]
        with self._network.stream(self._completed(request, path, call)) as response:
            chunks: Iterable[bytes] = response
            is_chat_stream = path.endswith("/chat/completions") and b'"stream":true' in request.body
            if response.status >= 400:
                chunks = [body := response.read()]
                call.error = _error_object(body)
            elif is_chat_stream and "json" in (response.header("content-type") or "").replace("ndjson", ""):
                chunks = _as_events(response.read())
            if is_chat_stream and response.status < 400:
                chunks = openrouter.collecting_reasoning(chunks, call.reasoning)
            yield dspy_internals.with_body(response, chunks)

    def _completed(self, request: Any, path: str, call: CallDetails) -> Any:
        own = {name.lower() for name in self._headers}
        headers = [*((name, value) for name, value in request.headers if name.lower() not in own)]
        url = f"{request.url}{'&' if '?' in request.url else '?'}{self._query}" if self._query else request.url
        body = request.body
        if path.endswith("/responses") or call.earlier_reasoning:
            payload = json.loads(body)
            if call.earlier_reasoning:
                openrouter.add_reasoning(payload["messages"], call.earlier_reasoning)
            else:
                for tool in payload.get("tools", ()):
                    tool.setdefault("strict", False)  # Or the Responses API makes every optional argument required.
            body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()
        return replace(request, url=url, headers=[*headers, *self._headers.items()], body=body)


def _error_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        match json.loads(body):
            case {"error": dict(error)} | [{"error": dict(error)}, *_] | dict(error):
                return error
    return {}


def _as_events(body: bytes) -> Iterator[bytes]:
    """Make a stream of a whole chat completion, which is what a server sends if it ignores `stream`."""
    with suppress(ValueError, TypeError, AttributeError, KeyError):  # An empty stream is a failure that is retried.
        reply = json.loads(body)
        for choice in reply.get("choices") or ():
            choice["delta"] = choice.pop("message")
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
                if not isinstance(arguments := call["function"].get("arguments") or "", str):
                    call["function"]["arguments"] = json.dumps(arguments)
        yield f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n".encode()
