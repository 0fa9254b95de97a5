"""Calls a model, retries what may pass, and explains what will not."""

import copy
import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Self

import dspy
from dspy.lm15 import CacheConfig, Config, Message, Reasoning, Request, Response

from fleet_rlm.domain.errors import Interrupted, Outage
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.model import dspy_internals, wire
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.model.wire import Stream
from fleet_rlm.runtime.prompts import text_calls

MAX_WAIT = 120
RETRYING = "The model call failed, and is tried again in"
_TRIES_BEFORE_FIRST_REPLY = 4
_OVERLOADED = (429, 529)
# Any refusal counts as an overflow that a shorter prompt may cure. These tell one from a fault that will pass.
_OVERFLOW = re.compile(r"context|too (long|large)|exceed.*(token|length)|(token|length).*exceed", re.IGNORECASE)
_NO_TOOLS = re.compile(r"\btools?\b|function.call", re.IGNORECASE)


@dataclass
class _ServerFacts:
    """What the calls so far have shown about the server."""

    native: bool
    """Whether it takes tool calls, or must be offered tools as text."""
    reached: bool = False
    """Whether it has ever replied. Until then, silence is more likely a wrong address than an outage."""


class LiveModel:
    def __init__(self, endpoint: Endpoint, rate_limiter: RateLimiter) -> None:
        self.endpoint, self.rate_limiter, self.lm, self.stop = endpoint, rate_limiter, endpoint.lm(), threading.Event()
        self.report: Report = lambda _: None
        settings, catalogue = endpoint.settings, endpoint.catalogue
        self._listener: Callable[[Stream], None] | None = None
        self.context_tokens: int | None = settings.context_tokens or catalogue.get("max_input_tokens")
        takes_tools = catalogue.get("supports_function_calling") is not False
        self._server = _ServerFacts(settings.tool_calls == "native" or (settings.tool_calls == "auto" and takes_tools))
        self._config = Config(
            cache=CacheConfig(prefix="history") if "anthropic/" in endpoint.model else None,
            reasoning=Reasoning(effort=settings.reasoning) if settings.reasoning else None,
        )

    @property
    def native(self) -> bool:
        return self._server.native

    def stopped_by(self, stop: threading.Event, report: Report) -> Self:
        """Return a copy for one worker. Copies share connections, the rate limiter and what is known of the server."""
        own = copy.copy(self)
        own.stop, own.report = stop, report
        return own

    def streamed_to(self, listener: Callable[[Stream], None]) -> Self:
        own = copy.copy(self)
        own._listener = listener
        return own

    def complete(self, prompt: Prompt) -> Reply:
        if self.endpoint.settings.tool_calls == "auto" and any(map(wire.was_text, prompt.steps)):
            self._server.native = False
        tries, failing_since, listener = 0, 0.0, self._listener
        while True:
            with self.rate_limiter.slot(self.stop):
                native, stream = self.native, Stream(listener) if listener else None
                try:
                    response = self._send(request := self._request(prompt, native), stream)
                    break
                except dspy.LMError as error:
                    if stream and error.status not in _OVERLOADED:
                        listener = None  # Some servers and accounts cannot stream.
                        continue
                    has_called_tools = any(step.reply.calls for step in prompt.steps)
                    if native and not has_called_tools and self._falls_back_to_text(error):
                        continue
                    tries, failing_since = tries + 1, failing_since or time.monotonic()
                    delay = self._delay(error, tries, failing_since)
            if self.stop.wait(delay):
                raise Interrupted
        self._server.reached = True
        self.rate_limiter.answered()
        return wire.read_reply(response, self.endpoint.usage(request, response), prompt.number, stream, native=native)

    def _delay(self, error: dspy.LMError, tries: int, since: float) -> float:
        """Return how long to wait before the next try. Raises where waiting cannot help."""
        self._raise_unless_transient(error)
        unreachable = isinstance(error, dspy.LMTransportError) and not self._server.reached
        delay: float = min(error.retry_after or 0.25 * 2 ** min(tries, 8) * random.uniform(0.8, 1.2), MAX_WAIT)
        late = time.monotonic() - since + delay > self.endpoint.settings.model_patience
        if late or (unreachable and tries >= _TRIES_BEFORE_FIRST_REPLY):
            fix = "Check FLEET_RLM_API_BASE, the network and the provider's status."
            raise Outage(f"{self.endpoint.where} gave no reply in {tries} tries: {self._text(error)} {fix}") from None
        if error.status in _OVERLOADED:
            self.rate_limiter.hold(delay)
        self.report(Note(text=f"{RETRYING} {delay:.1f} s: {self._text(error)}"))
        return delay

    def _request(self, prompt: Prompt, native: bool) -> Request:
        history = [message for step in prompt.steps for message in wire.messages(step, native=native)]
        return Request(
            model=self.lm.model,
            system=prompt.system if native else text_calls.system(prompt.system, prompt.tools),
            messages=wire.in_turns([Message.user(prompt.opening), *history]),
            tools=prompt.tools if native else (),
            config=self._config,
        )

    def _send(self, request: Request, stream: Stream | None) -> Response:
        """Make the call in a thread of its own, since a blocked socket cannot be interrupted."""
        future = in_background(lambda: (stream.read if stream else dspy_internals.call)(self.lm, request))
        while not wait([future], timeout=0.1).done:
            if self.stop.is_set():
                if stream:
                    stream.is_abandoned = True
                raise Interrupted
        return future.result()

    def _falls_back_to_text(self, error: dspy.LMError) -> bool:
        refused = isinstance(error, dspy.LMInvalidRequestError | dspy.LMServerError) and _NO_TOOLS.search(str(error))
        if isinstance(error, dspy.ContextWindowExceededError) or _OVERFLOW.search(str(error)):
            return False
        if not self.native:  # Another worker has just found that out.
            return True
        if not (refused and self.endpoint.settings.tool_calls == "auto") or self._server.reached:
            return False
        self._server.native = False
        self.report(Note(text=f"The server takes no tool calls, so tools are offered as text: {self._text(error)}"))
        return True

    def _raise_unless_transient(self, error: dspy.LMError) -> None:
        where, text = self.endpoint.where, self._text(error)
        if isinstance(error, dspy.LMAuthError) or (error.status == 400 and "API key" in text):  # As Gemini says it.
            raise Outage(f"{where} refused the key: {text} Check {self.endpoint.key_source}.") from None
        if isinstance(error, dspy.LMBillingError):
            raise Outage(f"{where} wants payment: {text} Top up the account.") from None
        if isinstance(error, dspy.LMUnsupportedModelError) or error.status in (404, 405):
            raise Outage(f"{where} was not found: {text} Check FLEET_RLM_MODEL and FLEET_RLM_API_BASE.") from None
        if isinstance(error, dspy.LMConfigurationError | dspy.LMUnsupportedFeatureError):
            raise Outage(f"{where} cannot be called with these settings: {text} See docs/settings.md.") from None
        overflow = isinstance(error, dspy.LMServerError) and _OVERFLOW.search(text) and "deadline" not in text
        if overflow or isinstance(error, dspy.LMInvalidRequestError) or error.status in (400, 413, 422):
            raise TooLongError(f"{where} refused the request: {text}") from None

    def _text(self, error: dspy.LMError) -> str:
        return one_line(self.endpoint.redact(error.message.split("\n\n")[0]), 400).rstrip(".") + "."
