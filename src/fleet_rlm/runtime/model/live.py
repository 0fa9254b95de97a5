"""Calls a model, retries what may pass, and explains what will not."""

import copy
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Self

import dspy
from dspy.lm15 import Config, Message, Request, Response

from fleet_rlm.domain.errors import Interrupted, Outage
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.model import dspy_internals, failures, openrouter, options, thinking, wire
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.failures import Failure
from fleet_rlm.runtime.model.protocol import BadRequestError, Prompt, TooLongError
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.model.transport import CURRENT_CALL, CallDetails
from fleet_rlm.runtime.model.truncation import TruncationCheck
from fleet_rlm.runtime.model.wire import Stream
from fleet_rlm.runtime.prompts import text_calls

MAX_WAIT = 120
RETRYING = "The model call failed, and is tried again in"
_TRIES_BEFORE_FIRST_REPLY = 4
_ADVICE = {
    "key": "refused the key: {} Check {key}.",
    "payment": "wants payment: {} Top up the account, or raise its spending limit.",
    "not-found": "was not found: {} Check FLEET_RLM_MODEL and FLEET_RLM_API_BASE.",
    "settings": "cannot be called with these settings: {} See docs/providers.md.",
    "proxy": "cannot be reached: {} Set HTTPS_PROXY and ALL_PROXY to an http:// proxy, or unset them.",
}


@dataclass(frozen=True)
class _Form:
    """How requests are made, which changes as a server shows what it does not take."""

    config: Config
    native: bool
    """Whether tools are offered as tools, and not as text."""
    sees_images: bool
    streamed: bool = True
    keeps_thinking: bool = True


@dataclass
class _ServerFacts:
    """What the calls so far have shown about the server."""

    form: _Form
    reached: bool = False
    """Whether it has ever replied. Until then, silence is more likely a wrong address than an outage."""
    cuts_prompts: bool = False


class LiveModel:
    def __init__(self, endpoint: Endpoint, rate_limiter: RateLimiter) -> None:
        self.endpoint, self.rate_limiter, self.lm, self.stop = endpoint, rate_limiter, endpoint.lm(), threading.Event()
        self.report: Report = lambda _: None
        settings, catalogue = endpoint.settings, endpoint.catalogue
        self._listener: Callable[[Stream], None] = lambda _: None
        self._truncation = TruncationCheck()
        self.context_tokens: int | None = settings.context_tokens or catalogue.get("max_input_tokens")
        takes_tools = catalogue.get("supports_function_calling") is not False
        native = settings.tool_calls == "native" or (settings.tool_calls == "auto" and takes_tools)
        sees_images = bool(catalogue.get("supports_vision")) if settings.vision is None else settings.vision
        self._server = _ServerFacts(_Form(options.config_for(endpoint), native, sees_images))

    @property
    def native(self) -> bool:
        return self._server.form.native

    def stopped_by(self, stop: threading.Event, report: Report) -> Self:
        """Return a copy for one worker. Copies share connections, the rate limiter and what is known of the server."""
        own = copy.copy(self)
        own.stop, own.report, own._truncation = stop, report, TruncationCheck()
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
                if self._adapts(form, result, prompt):
                    continue
                tries, failing_since = tries + 1, failing_since or time.monotonic()
                delay = self._delay(result, tries, failing_since)
            if self.stop.wait(delay):
                raise Interrupted
        self._server.reached = True
        self.rate_limiter.answered()
        self._warn_if_cut(prompt, result)
        return result

    def _try(self, prompt: Prompt, form: _Form) -> Reply | Failure:
        digest = ""
        if not form.sees_images:
            steps = [wire.without_images(step) if step.images else step for step in prompt.steps]
            prompt = replace(
                prompt, steps=steps, tools=tuple(tool for tool in prompt.tools if tool.name != "view_image")
            )
        if self.endpoint.is_claude:
            prompt, digest = thinking.with_valid_thinking(prompt, self.endpoint.model, keep=form.keeps_thinking)
        request, stream = self._request(prompt, form), Stream(self._listener) if form.streamed else None
        details = CallDetails(openrouter.stored_reasoning(prompt.steps) if self.endpoint.route == "openrouter" else {})
        try:
            response = self._send(request, stream, details)
        except dspy.LMError as error:
            failure = failures.classify(error, details.error)
            if failure.kind == "malformed-call":
                return Reply(fault="garbled", usage=self.endpoint.usage(request, None))
            if failure.kind == "declined":
                return Reply(text=self._words(failure), fault="refused")
            return failure
        except ImportError as error:  # A program's own LM may need one of DSPy's extras.
            return Failure("settings", str(error))
        usage = self.endpoint.usage(request, response)
        reply = wire.read_reply(response, usage, prompt.number, stream, details.reasoning, native=form.native)
        return thinking.bound_to(reply, digest) if digest else reply

    def _request(self, prompt: Prompt, form: _Form) -> Request:
        history = [message for step in prompt.steps for message in wire.messages(step, native=form.native)]
        return Request(
            model=self.lm.model,
            system=prompt.system if form.native else text_calls.system(prompt.system, prompt.tools),
            messages=wire.in_turns([Message.user(prompt.opening), *history]),
            tools=prompt.tools if form.native else (),
            config=form.config,
        )

    def _send(self, request: Request, stream: Stream | None, details: CallDetails) -> Response:
        """Make the call in a thread of its own, since a blocked socket cannot be interrupted."""

        def call() -> Response:
            CURRENT_CALL.set(details)
            return dspy_internals.call(self.lm, request, stream)

        future = in_background(call)
        while not wait([future], timeout=0.1).done:
            if self.stop.is_set():
                if stream:
                    stream.is_abandoned = True
                raise Interrupted
        return future.result()

    def _adapts(self, form: _Form, failure: Failure, prompt: Prompt) -> bool:
        """Leave out of later requests what the server refused in this one. Return whether to try again at once."""
        if failure.kind not in ("bad-request", "settings", "temporary", "too-long"):
            return False
        if self._server.form != form:  # Another worker has just found that out.
            return True
        endpoint, settings = self.endpoint, self.endpoint.settings
        is_guessed = not (settings.max_reply_tokens or endpoint.catalogue.get("max_output_tokens"))
        may_use_text = settings.tool_calls == "auto" and not any(step.reply.calls for step in prompt.steps)
        is_new = not self._server.reached and failure.kind != "too-long"
        if form.config.max_tokens and is_guessed and failure.mentions(r"max_\w*tokens|in the completion"):
            changed, what = replace(form, config=replace(form.config, max_tokens=None)), "replies get no limit"
        elif form.keeps_thinking and endpoint.is_claude and failure.mentions(r"signature.*thinking"):
            changed, what = replace(form, keeps_thinking=False), "earlier thinking is left out"
        elif form.sees_images and failure.mentions(r"\bimage") and any(step.images for step in prompt.steps):
            changed, what = replace(form, sees_images=False), "images are left out"
        elif form.streamed and is_new and failure.mentions(r"\bstream"):
            changed, what = replace(form, streamed=False), "replies are not streamed"
        elif (
            form.native
            and is_new
            and may_use_text
            and failure.mentions(r"^(?!.*/responses).*\b(tools?\b|function.call)")
        ):
            changed, what = replace(form, native=False), "tools are offered as text"
        else:
            return False
        self._server.form = changed
        self.report(Note(text=f"The server refused a request, so from now on {what}: {self._words(failure)}"))
        return True

    def _delay(self, failure: Failure, tries: int, since: float) -> float:
        """Return how long to wait before the next try. Raises where waiting cannot help."""
        where, words = self.endpoint.where, self._words(failure)
        if advice := _ADVICE.get(failure.kind):
            raise Outage(f"{where} {advice.format(words, key=self.endpoint.key_source)}")
        if failure.kind == "too-long":
            raise TooLongError(f"{where} refused the request: {words}")
        if failure.kind == "bad-request":
            fix = "End FLEET_RLM_API_BASE with /responses" if "/responses" in words else "Check the model's settings"
            raise BadRequestError(f"{where} refused the request: {words} {fix}.")
        is_unreachable = not (failure.is_refusal or self._server.reached)
        delay: float = min(failure.wait or 0.25 * 2 ** min(tries, 8) * random.uniform(0.8, 1.2), MAX_WAIT)
        is_late = time.monotonic() - since + delay > self.endpoint.settings.model_patience
        if is_late or (is_unreachable and tries >= _TRIES_BEFORE_FIRST_REPLY):
            fix = "FLEET_RLM_API_BASE, the network and the provider's status"
            fix = "your quota, or run fewer --workers" if failure.kind == "rate-limit" else fix
            raise Outage(f"{where} gave no reply in {tries} tries: {words} Check {fix}.")
        if failure.kind == "rate-limit":
            self.rate_limiter.hold(delay)
        self.report(Note(text=f"{RETRYING} {delay:.1f} s: {words}"))
        return delay

    def _warn_if_cut(self, prompt: Prompt, reply: Reply) -> None:
        if self.endpoint.may_cut_prompts and not self._server.cuts_prompts and self._truncation.was_cut(prompt, reply):
            self._server.cuts_prompts = True
            self.report(Note(text=self._truncation.warning(self.endpoint.where)))

    def _words(self, failure: Failure) -> str:
        return one_line(self.endpoint.redact(failure.words), 400).rstrip(".") + "."
