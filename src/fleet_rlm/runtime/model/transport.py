"""Sits between DSPy and the network, for what providers need and DSPy has no setting for."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from dspy.lm15 import Request

from fleet_rlm.runtime.model import dspy_internals, events, openrouter
from fleet_rlm.runtime.model.events import CallDetails
from fleet_rlm.runtime.model.history_cache import Convert

READ_TIMEOUT = 900
"""Seconds for which a server may send nothing."""
CURRENT_CALL: ContextVar[CallDetails | None] = ContextVar("current_call", default=None)


class Transport:
    def __init__(
        self, query: str, headers: Mapping[str, str], address: str | None = None, *, timeout: object = READ_TIMEOUT
    ) -> None:
        """`address` is the whole URL to call, without its query, where DSPy would build a wrong one."""
        self._query, self._headers, self._address = query, headers, address
        self._network = dspy_internals.network_transport(timeout)

    def shortened(self, request: Request, convert: Convert) -> Request:
        """Return the request that DSPy is to encode. `stream` puts back what this leaves out."""
        if (call := CURRENT_CALL.get()) and call.history:
            request, call.omitted = call.history.shortened(request, convert)
        return request

    @contextmanager
    def stream(self, request: Any) -> Iterator[Any]:
        call = CURRENT_CALL.get() or CallDetails()
        with self._network.stream(self._completed(request, call)) as response:
            chunks: Iterable[bytes] = response
            is_whole = "json" in (response.header("content-type") or "").replace("ndjson", "")
            if response.status >= 400:
                chunks = [body := response.read()]
                call.error = error_object(body)
            elif call.is_streamed and is_whole and request.url.partition("?")[0].endswith("/chat/completions"):
                chunks = events.mended(events.from_completion(response.read()), call)
            elif call.is_streamed:
                chunks, call.came_whole = events.mended(response, call), is_whole
            yield dspy_internals.with_body(response, chunks)

    def _completed(self, request: Any, call: CallDetails) -> Any:
        own = {name.lower() for name in self._headers}
        headers = [(name, value) for name, value in request.headers if name.lower() not in own]
        url = self._address or request.url
        url = f"{url}{'&' if '?' in url else '?'}{self._query}" if self._query else url
        body = call.omitted.restored(request.body) if call.omitted else request.body
        if any(call.earlier_reasoning):
            payload = json.loads(body)
            openrouter.add_reasoning(payload["messages"], call.earlier_reasoning)
            body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()
        return replace(request, url=url, headers=[*headers, *self._headers.items()], body=body)


def error_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        match json.loads(body):
            case {"error": dict(error)} | [{"error": dict(error)}, *_] | dict(error):
                return error
    return {}
