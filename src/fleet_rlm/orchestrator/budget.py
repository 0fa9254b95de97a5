"""Hard stops on steps, tokens, money and time."""

import threading

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import BudgetSpent, Interrupted
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import Standing
from fleet_rlm.domain.step import Usage

_FIRST_GUESS = Usage(input_tokens=4000, cost=0)


def flag(limit: str) -> str:
    return f"--{limit.replace('_', '-')}"


def spent(limits: Limits, standing: Standing) -> str | None:
    """Why the mission may make no further model call."""
    usage = standing.usage
    if limits.max_cost and usage.tokens and usage.cost is None:
        return "The cost so far is unknown, so --max-cost cannot be kept. Limit tokens in a new mission."
    for limit, used, what in (
        ("max_total_steps", standing.steps, "{:,} steps"),
        ("max_tokens", usage.tokens, "{:,} tokens"),
        ("max_cost", usage.cost or 0, "${:g}"),
        ("max_minutes", standing.seconds / 60, "{:g} minutes"),
    ):
        if (most := getattr(limits, limit)) and used >= most:
            return f"The budget of {what.format(most)} is spent. Resume with a higher {flag(limit)}."
    return None


def spent_by(limits: Limits, attempt: Attempt) -> tuple[str, str] | None:
    """Why the attempt must end, and the limit's name."""
    for limit, used, what in (
        ("attempt_tokens", attempt.usage.tokens, "{:,} tokens"),
        ("attempt_cost", attempt.usage.cost or 0, "${:g}"),
        ("attempt_minutes", attempt.seconds / 60, "{:g} minutes"),
    ):
        if (most := getattr(limits, limit)) and used >= most:
            return f"The worker used its {what.format(most)} without finishing. See {flag(limit)}.", limit
    return None


class Budget:
    """Counts the calls in flight, so that many workers overshoot a limit by no more than one would."""

    def __init__(self, limits: Limits, standing: Standing) -> None:
        self._limits, self._standing, self._largest = limits, standing, Usage()
        self._changed = threading.Condition()
        self._flying: set[str] = set()

    def observe(self, standing: Standing) -> None:
        with self._changed:
            if standing.steps >= self._standing.steps:
                self._standing = standing

    def reserve(self, feature: str, stop: threading.Event) -> None:
        with self._changed:
            while spent(self._limits, self._expected()):
                if stop.is_set():
                    raise Interrupted
                if reason := spent(self._limits, self._standing):
                    raise BudgetSpent(reason)
                self._changed.wait(0.1)
            self._flying.add(feature)

    def release(self, feature: str, used: Usage | None = None) -> None:
        """After the standing that counts the call has been observed."""
        with self._changed:
            self._flying.discard(feature)
            self._largest = max(self._largest, used or Usage(), key=lambda usage: usage.tokens)
            self._changed.notify_all()

    def _expected(self) -> Standing:
        each, calls = self._largest if self._largest.tokens else _FIRST_GUESS, len(self._flying)
        more = Usage(input_tokens=each.tokens * calls, cost=(each.cost or 0) * calls)
        return self._standing.but(usage=self._standing.usage + more, steps=self._standing.steps + calls)
