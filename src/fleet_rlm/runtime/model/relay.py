"""Sends a request that another agent wrote to the user's model, and reads the cost and the text from the reply."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dspy
import httpx
from dspy import lm15

from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.text import clip, encodable
from fleet_rlm.runtime.model import apis, failures, usage
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.failures import Failure
from fleet_rlm.runtime.model.transport import READ_TIMEOUT, error_object

MAX_REPLY = 64 * 2**20
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")


@dataclass(frozen=True)
class Response:
    status: int
    content_type: str
    body: bytes


class RelayedCall:
    def __init__(self, api: apis.Api, path: str, headers: Mapping[str, str], body: bytes) -> None:
        """Raises `ValueError` for a body that is no request."""
        try:
            self._body = dict(json.loads(body))
            self.has_tools = bool([dict(**tool) for tool in self._body.get("tools") or ()])
        except (TypeError, ValueError, RecursionError):
            raise ValueError("The body must be a JSON object, with any tools as a list of objects.") from None
        self._api, self._headers, self._size = api, headers, len(body)
        self.is_streamed = ":stream" in path or bool(self._body.get("stream"))
        self.response: Response | None = None
        """The provider's last answer, which is what the agent gets."""

    def send(self, endpoint: Endpoint, stop: threading.Event) -> Reply | Failure:
        """Make the call once. The reply holds no tool calls, since the agent reports those itself."""
        api, data = self._api, bytearray()
        url, headers = apis.url(api, endpoint, is_streamed=self.is_streamed), apis.headers(api, endpoint, self._headers)
        body, timeout = json.dumps(apis.body(api, endpoint, self._body)), httpx.Timeout(READ_TIMEOUT, connect=30)
        try:
            with httpx.stream("POST", url, headers=headers, content=body, timeout=timeout) as answer:
                for chunk in answer.iter_bytes():
                    data += chunk
                    if stop.is_set() or len(data) > MAX_REPLY:
                        return Failure("temporary", f"Its reply was over {MAX_REPLY // 2**20} MB")
        except httpx.HTTPError as error:
            return Failure("temporary", str(error) or type(error).__name__)
        except (ImportError, ValueError) as error:  # httpx raises these for a kind of proxy that it cannot use.
            return Failure("proxy", str(error))
        text = data.decode(errors="replace")
        result = (
            self._read(endpoint, list(_events(text)), len(data))
            if answer.is_success
            else _failure(answer.status_code, error_object(bytes(data)), text, answer.headers.get("retry-after", ""))
        )
        shown = endpoint.without_keys(text) if isinstance(result, Reply) else endpoint.redact(text)
        self.response = Response(answer.status_code, answer.headers.get("content-type", "text/plain"), shown.encode())
        return result

    def _read(self, endpoint: Endpoint, events: list[dict[str, Any]], size: int) -> Reply | Failure:
        for event in events:
            match event:
                case {"error": dict(error)} | {"response": {"error": dict(error)}} | ({"type": "error"} as error):
                    return _failure(200, error, "", "")
        if not (any(map(_is_last, events)) if self.is_streamed else events):
            return Failure("temporary", "Its reply broke off, or is not in the form of its API")
        counts: dict[str, Any] = {}
        for event in events:
            counts |= {name: value for name, value in _counts(event).items() if value}
        text = "".join(part for event in events for part in _texts(event))
        tokens = _tokens(counts, estimates=(self._size, size if not counts else 0))
        return Reply(text=encodable(clip(text, 20_000)), usage=usage.priced(endpoint, tokens, counts.get("cost")))


def _failure(status: int, error: Mapping[str, Any], text: str, retry_after: str) -> Failure:
    code = error.get("code") or error.get("status") or error.get("type") or ""
    seconds = float(retry_after) if retry_after.isdecimal() else None
    message = str(error.get("message") or text[:400] or status)
    raised = dspy.LMProviderError(message, status=status, provider_code=str(code), retry_after=seconds)
    if 300 <= status < 400:
        return Failure("not-found", f"It redirects with the status {status}", is_refusal=True)
    failure = failures.classify(raised, error)
    if failure.kind in ("declined", "malformed-call"):  # The agent has its own way with these.
        return Failure("bad-request", failure.words, is_refusal=True)
    return failure


def _events(text: str) -> Iterator[dict[str, Any]]:
    """Yield a whole reply, or each event of a stream."""
    is_whole = text.lstrip().startswith("{")
    for data in [text] if is_whole else (line[5:] for line in text.split("\n") if line.startswith("data:")):
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(data), dict):
                yield event


def _is_last(event: Mapping[str, Any]) -> bool:
    match event:
        case {"choices": [{"finish_reason": str()}, *_]} | {"candidates": [{"finishReason": str()}, *_]}:
            return True
    return event.get("type") in _LAST_EVENTS or "promptFeedback" in event


def _counts(event: Mapping[str, Any]) -> Mapping[str, Any]:
    match event:
        case {"usage": dict(counts)} | {"usageMetadata": dict(counts)}:
            return counts
        case {"message": {"usage": dict(counts)}} | {"response": {"usage": dict(counts)}}:
            return counts
    return {}


def _tokens(counts: Mapping[str, Any], estimates: tuple[int, int]) -> lm15.Usage:
    """Add up what any of the APIs reports. `estimates` are the sizes of the request and the reply, for a silent one."""
    details = (counts.get(name) for name in ("prompt_tokens_details", "input_tokens_details"))
    flat = {**counts, **next((found for found in details if isinstance(found, dict)), {})}

    def total(*names: str) -> int:
        return sum(number for name in names if isinstance(number := flat.get(name), int) and number > 0)

    apart = total("cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic leaves these out of the input.
    read = (total("prompt_tokens") or total("input_tokens", "promptTokenCount")) + apart * ("prompt_tokens" not in flat)
    written = total("completion_tokens") or total("output_tokens", "candidatesTokenCount", "thoughtsTokenCount")
    return lm15.Usage(
        input_tokens=read or estimates[0] // usage.CHARACTERS_PER_TOKEN,
        output_tokens=written or estimates[1] // usage.CHARACTERS_PER_TOKEN,
        cache_read_tokens=total("cached_tokens") or total("cache_read_input_tokens", "cachedContentTokenCount"),
        cache_write_tokens=total("cache_write_tokens") or total("cache_creation_input_tokens"),
    )


def _texts(event: Mapping[str, Any]) -> Iterator[str]:
    match event:
        case {"choices": [{"delta": {"content": str(text)}} | {"message": {"content": str(text)}}, *_]}:
            yield text
        case {"delta": {"text": str(text)}} | {"type": "response.output_text.delta", "delta": str(text)}:
            yield text
        case {"candidates": [{"content": {"parts": list(parts)}}, *_]} | {"content": list(parts)}:
            shown = (part for part in parts if isinstance(part, dict) and not part.get("thought"))
            yield from (part["text"] for part in shown if isinstance(part.get("text"), str))
        case {"output": list(items)}:
            yield from (text for item in items if isinstance(item, dict) for text in _texts(item))
