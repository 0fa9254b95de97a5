"""A model with a budget, for work outside any mission."""

import threading

from fleet_rlm.domain.events import Replied, Report
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.step import Reply
from fleet_rlm.runtime.model import budget, resolve
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.settings import Settings


class Meter:
    def __init__(
        self, settings: Settings, rate_limiter: RateLimiter, limits: Limits, stop: threading.Event, report: Report
    ) -> None:
        model = resolve.live(settings, limits, rate_limiter).stopped_by(stop, report)
        self._model, self._stop, self._report, self._lock = model, stop, report, threading.Lock()
        self.state, self.context_tokens = MissionState(tip=""), model.context_tokens
        self._budget = budget.Budget(limits, self.state)

    def complete(self, prompt: Prompt) -> Reply:
        self._budget.reserve(call := object(), self._stop)
        try:
            reply = self._model.complete(prompt)
            with self._lock:
                self.state = budget.with_call(self.state, reply.usage)
                self._budget.observe(self.state)
                self._report(Replied(step=self.state.steps, text="", usage=reply.usage))
            return reply
        finally:
            self._budget.release(call)
