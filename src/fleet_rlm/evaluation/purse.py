"""One budget for all the trials of a run, which every model call passes."""

import threading

from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.step import Reply, Usage
from fleet_rlm.runtime.model import budget
from fleet_rlm.runtime.model.protocol import Model, Prompt


class Purse:
    """It counts all that this run has asked for, whichever process paid. So a run that is taken up counts as one."""

    def __init__(self, limits: Limits, stop: threading.Event) -> None:
        self._limits, self._stop, self._lock = limits, stop, threading.Lock()
        self._spent: dict[str, Usage] = {}
        self._state = MissionState(tip="")
        self._budget = budget.Budget(limits, self._state)

    @property
    def usage(self) -> Usage:
        return self._state.usage

    def over(self, more: Usage | None = None) -> str | None:
        why = budget.spent(self._limits, self._state.replace(usage=self.usage + (more or Usage())))
        return why and why.replace("Resume with", "Run the command again with")

    def count(self, what: str, usage: Usage) -> None:
        """All that was stored for a trial or a proposal."""
        with self._lock:
            if self._spent.get(what) != usage:
                self._set(what, usage)

    def pay(self, what: str, model: Model, prompt: Prompt) -> Reply:
        self._budget.reserve(call := object(), self._stop)
        try:
            reply = model.complete(prompt)
            with self._lock:
                self._state = budget.with_call(self._state, reply.usage)
                self._set(what, self._spent.get(what, Usage()) + reply.usage)
            return reply
        finally:
            self._budget.release(call)

    def _set(self, what: str, usage: Usage) -> None:
        self._spent[what] = usage
        self._state = self._state.replace(usage=sum(self._spent.values(), Usage()))
        self._budget.observe(self._state)
