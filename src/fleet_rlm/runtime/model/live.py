"""Calls a model, retries what may pass, and explains what will not."""

import copy
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import dspy
from dspy.lm15 import Request, Response

from fleet_rlm.domain.errors import Interrupted
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.model import dspy_internals, failures, lms, openrouter, retries, thinking, wire
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.events import CallDetails
from fleet_rlm.runtime.model.failures import Failure
from fleet_rlm.runtime.model.history_cache import HistoryCache
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.model.request_format import RequestFormat
from fleet_rlm.runtime.model.transport import CURRENT_CALL
from fleet_rlm.runtime.model.truncation import TruncationCheck
from fleet_rlm.runtime.model.usage import usage_of
from fleet_rlm.runtime.model.wire import Stream

T = TypeVar("T")
RETRYING = "The model call failed, and is tried again in"


@dataclass
class _ServerFacts:
    """What the calls so far have shown about the server."""

    form: RequestFormat
    reached: bool = False
    """Whether it has ever replied. Until then, silence is more likely a wrong address than an outage."""
    cuts_prompts: bool = False


class LiveModel:
    def __init__(self, endpoint: Endpoint, rate_limiter: RateLimiter) -> None:
        self.endpoint, self.rate_limiter, self.stop = endpoint, rate_limiter, threading.Event()
        self.lm = lms.for_agents(endpoint)
        self.report: Report = lambda _: None
        self.is_patient = False
        self._listener: Callable[[Stream], None] = lambda _: None
        self._truncation, self._history = TruncationCheck(), HistoryCache()
        self.context_tokens: int | None = endpoint.settings.context_tokens or endpoint.catalogue.get("max_input_tokens")
        self._server = _ServerFacts(RequestFormat.of(endpoint))

    @property
    def native(self) -> bool:
        return self._server.form.native

    def stopped_by(self, stop: threading.Event, report: Report) -> Self:
        """Return a copy for one worker. Copies share connections, the rate limiter and what is known of the server."""
        own = copy.copy(self)
        own.stop, own.report, own._truncation, own._history = stop, report, TruncationCheck(), HistoryCache()
        return own

    def streamed_to(self, listener: Callable[[Stream], None]) -> Self:
        own = copy.copy(self)
        own._listener = listener
        return own

    def complete(self, prompt: Prompt) -> Reply:
        if self.endpoint.settings.tool_calls == "auto" and any(map(wire.was_text, prompt.steps)):
            self._server.form = replace(self._server.form, native=False)
        tries, failing_since = 0, 0.0
        while True:
            with self.rate_limiter.slot(self.stop):
                form = self._server.form
                if isinstance(result := self._try(prompt, form), Reply):
                    break
                if not prompt.relayed and self._adapts(form, result, prompt):
                    continue
                tries, failing_since = tries + 1, failing_since or time.monotonic()
                delay = self._delay(result, tries, failing_since)
            if self.stop.wait(delay):
                raise Interrupted
        self._server.reached = True
        self.rate_limiter.answered()
        if not prompt.relayed:
            self._warn_if_cut(prompt, result)
        return result

    def _try(self, prompt: Prompt, form: RequestFormat) -> Reply | Failure:
        if relayed := prompt.relayed:
            return self._await(lambda: relayed.send(self.endpoint, self.stop))
        prompt, digest = thinking.with_valid_thinking(form.shown(prompt), self.endpoint, keep=form.keeps_thinking)
        request, stream = form.request(prompt, self.endpoint), Stream(self._listener) if form.streamed else None
        details = CallDetails(form.streamed, openrouter.stored_reasoning(prompt.steps), self._history)
        try:
            response = self._send(request, stream, details)
        except dspy.LMError as error:
            if details.came_whole:
                return Failure("temporary", "It sent a whole reply where a stream was asked for", is_refusal=True)
            failure = failures.classify(error, details.error)
            if failure.kind == "malformed-call":
                return Reply(fault="garbled", usage=usage_of(self.endpoint, request, None))
            if failure.kind == "declined":
                return Reply(text=self.endpoint.quote(failure.words), fault="refused")
            return failure
        except ImportError as error:  # A program's own LM may need one of DSPy's extras.
            return Failure("settings", str(error))
        usage = usage_of(self.endpoint, request, response)
        reply = wire.read_reply(response, usage, prompt.number, stream, details, native=form.native)
        return thinking.bound_to(reply, digest)

    def _send(self, request: Request, stream: Stream | None, details: CallDetails) -> Response:
        def call() -> Response:
            CURRENT_CALL.set(details)
            return dspy_internals.call(self.lm, request, stream)

        return self._await(call, stream)

    def _await(self, call: Callable[[], T], stream: Stream | None = None) -> T:
        """Make the call in a thread of its own, since a blocked socket cannot be interrupted."""
        future = in_background(call)
        while not wait([future], timeout=0.1).done:
            if self.stop.is_set():
                if stream:
                    stream.is_abandoned = True
                raise Interrupted
        return future.result()

    def _adapts(self, form: RequestFormat, failure: Failure, prompt: Prompt) -> bool:
        """Leave out of later requests what the server refused in this one. Return whether to try again at once."""
        if failure.kind not in ("bad-request", "settings", "temporary", "too-long"):
            return False
        if self._server.form != form:  # Another worker has just found that out.
            return True
        if not (change := form.adapted(failure, prompt, self.endpoint, reached=self._server.reached)):
            return False
        self._server.form, what = change
        words = self.endpoint.quote(failure.words)
        self.report(Note(text=f"The server refused a request, so from now on {what}: {words}"))
        return True

    def _delay(self, failure: Failure, tries: int, since: float) -> float:
        delay = retries.delay(failure, self.endpoint, tries, since, reached=self._server.reached or self.is_patient)
        if failure.kind == "rate-limit":
            self.rate_limiter.hold(delay)
        self.report(Note(text=f"{RETRYING} {delay:.1f} s: {self.endpoint.quote(failure.words)}"))
        return delay

    def _warn_if_cut(self, prompt: Prompt, reply: Reply) -> None:
        is_suspect = self.endpoint.may_be_self_hosted and not self._server.cuts_prompts
        if is_suspect and self._truncation.was_cut(prompt, reply):
            self._server.cuts_prompts = True
            self.report(Note(text=self._truncation.warning(self.endpoint.where)))
