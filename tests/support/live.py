"""Calls `LiveModel` with no mission around it, which takes milliseconds."""

import threading
from dataclasses import replace

from dspy.lm15 import FunctionTool

from fleet_rlm.domain.step import Step
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.settings import load_settings

CLAUDE, GPT, GEMINI = "anthropic/claude-sonnet-5-5", "openai/gpt-5.6", "gemini/gemini-3.8-flash"
ROUTED_CLAUDE, ROUTED_GEMINI = "openrouter/anthropic/claude-sonnet-5.5", "openrouter/google/gemini-4-hydrogen"
LOCAL = "openai/stand-in"
DIALECTS = [CLAUDE, GPT, GEMINI, LOCAL]
_ARGUMENTS = {"command": {"type": "string"}, "timeout": {"type": "integer"}}
BASH = FunctionTool(
    name="bash", description="Run it.", parameters={"type": "object", "properties": _ARGUMENTS, "required": ["command"]}
)


class _Waits(threading.Event):
    """A stop signal that notes each wait, and skips it."""

    def __init__(self):
        super().__init__()
        self.seconds = []

    def wait(self, timeout=None):
        self.seconds.append(timeout)
        return False


class _Holds(RateLimiter):
    held = 0

    def hold(self, seconds):
        self.held += 1


class Talk:
    """One agent's turns with a model. Each call's result is `result`."""

    def __init__(self, server, name=LOCAL, *, after=None, lm=None, **settings):
        """`after` is a talk whose steps this one takes over, by way of their stored form."""
        base = f"{server.url}/responses" if name == GPT else server.url
        settings = load_settings(**{"model": name, "api_base": base} | settings)
        self.server, self.notes, self.limiter, stop = server, [], _Holds(), _Waits()
        live = LiveModel(Endpoint.of(settings.with_lm(lm) if lm else settings), self.limiter)
        self.live, self.waits = live.stopped_by(stop, lambda note: self.notes.append(note.text)), stop.seconds
        self.steps = [Step.model_validate_json(step.model_dump_json()) for step in after.steps] if after else []
        self.prompt = Prompt("Be brief.", "Look around.", (), (BASH,))

    def turn(self, *replies, result="Done."):
        self.server.play(*replies)
        reply = self.live.complete(replace(self.prompt, steps=self.steps, number=len(self.steps)))
        self.steps.append(Step(reply=reply, results=(result,) * len(reply.calls), note="" if reply.calls else "Go on."))
        return reply

    @property
    def sent(self):
        return self.server.seen[-1]
