"""Hard stops on steps, tokens, money and time."""

import threading

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import BudgetSpent, Interrupted
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import Standing
from fleet_rlm.domain.step import Usage


def flag(limit: str) -> str:
    return f"--{limit.replace('_', '-')}"


def reached(limits: Limits, standing: Standing) -> list[str]:
    used = {
        "max_total_steps": standing.steps,
        "max_tokens": standing.usage.tokens,
        "max_cost": standing.usage.cost or 0,
        "max_minutes": standing.seconds / 60,
    }
    return [limit for limit, amount in used.items() if (most := getattr(limits, limit)) and amount >= most]


def spent(limits: Limits, standing: Standing) -> str | None:
    """Why the mission may make no further model call."""
    if limits.max_cost and standing.usage.tokens and standing.usage.cost is None:
        return "The cost so far is unknown, so --max-cost cannot be kept. Limit tokens in a new mission."
    for limit in reached(limits, standing):
        return f"The budget of {flag(limit)} {getattr(limits, limit):.12g} is spent. Resume with a higher one."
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
        self._limits, self._standing = limits, standing
        self._changed = threading.Condition()
        self._flying: set[object] = set()

    def observe(self, standing: Standing) -> None:
        with self._changed:
            if standing.steps >= self._standing.steps:
                self._standing = standing

    def reserve(self, call: object, stop: threading.Event) -> None:
        with self._changed:
            while not self._has_room():
                if stop.is_set():
                    raise Interrupted
                if reason := spent(self._limits, self._standing):
                    raise BudgetSpent(reason)
                self._changed.wait(0.1)
            self._flying.add(call)

    def release(self, call: object) -> None:
        """After the standing that counts the call has been observed."""
        with self._changed:
            self._flying.discard(call)
            self._changed.notify_all()

    def _has_room(self) -> bool:
        standing, each, calls = self._standing, self._standing.largest, len(self._flying)
        if calls and not standing.steps and (self._limits.max_cost or self._limits.max_tokens):
            return False  # The first call shows how large they are.
        more = Usage(input_tokens=each.tokens * calls, cost=(each.cost or 0) * calls)
        return not spent(self._limits, standing.but(usage=standing.usage + more, steps=standing.steps + calls))


def with_call(standing: Standing, used: Usage) -> Standing:
    largest = max(standing.largest, used, key=lambda usage: usage.tokens)
    return standing.but(usage=standing.usage + used, steps=standing.steps + 1, largest=largest)
