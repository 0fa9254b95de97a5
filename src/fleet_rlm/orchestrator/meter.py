"""A model with a budget, for work outside any mission."""

import threading

from fleet_rlm.domain.events import Replied, Report
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import Standing
from fleet_rlm.domain.step import Reply
from fleet_rlm.orchestrator import budget, models
from fleet_rlm.orchestrator.machine import Machine
from fleet_rlm.runtime.model.protocol import Prompt


class Meter:
    def __init__(self, machine: Machine, limits: Limits, stop: threading.Event, report: Report) -> None:
        model = models.live(machine.settings, limits, machine.pace).stopped_by(stop, report)
        self._model, self._stop, self._report, self._lock = model, stop, report, threading.Lock()
        self.standing, self.context_tokens = Standing(tip=""), model.context_tokens
        self._budget = budget.Budget(limits, self.standing)

    def complete(self, prompt: Prompt) -> Reply:
        self._budget.reserve(call := object(), self._stop)
        try:
            reply = self._model.complete(prompt)
            with self._lock:
                self.standing = budget.with_call(self.standing, reply.usage)
                self._budget.observe(self.standing)
                self._report(Replied(step=self.standing.steps, text="", usage=reply.usage))
            return reply
        finally:
            self._budget.release(call)
