"""Hard stops on steps, tokens, money and time."""

import threading

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import BudgetSpent, Interrupted
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.step import Usage


def flag(limit: str) -> str:
    return f"--{limit.replace('_', '-')}"


def reached(limits: Limits, mission_state: MissionState) -> list[str]:
    used = {
        "max_total_steps": mission_state.steps,
        "max_tokens": mission_state.usage.tokens,
        "max_cost": mission_state.usage.cost or 0,
        "max_minutes": mission_state.seconds / 60,
    }
    return [limit for limit, amount in used.items() if (most := getattr(limits, limit)) and amount >= most]


def spent(limits: Limits, mission_state: MissionState) -> str | None:
    """Why the mission may make no further model call."""
    if limits.max_cost and mission_state.usage.tokens and mission_state.usage.cost is None:
        return "The cost so far is unknown, so --max-cost cannot be kept. Limit tokens in a new mission."
    for limit in reached(limits, mission_state):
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

    def __init__(self, limits: Limits, mission_state: MissionState) -> None:
        self._limits, self._state = limits, mission_state
        self._changed = threading.Condition()
        self._flying: set[object] = set()

    def observe(self, mission_state: MissionState) -> None:
        with self._changed:
            if mission_state.steps >= self._state.steps:
                self._state = mission_state

    def reserve(self, call: object, stop: threading.Event) -> None:
        with self._changed:
            while not self._has_room():
                if stop.is_set():
                    raise Interrupted
                if reason := spent(self._limits, self._state):
                    raise BudgetSpent(reason)
                self._changed.wait(0.1)
            self._flying.add(call)

    def release(self, call: object) -> None:
        """After the standing that counts the call has been observed."""
        with self._changed:
            self._flying.discard(call)
            self._changed.notify_all()

    def _has_room(self) -> bool:
        mission_state, each, calls = self._state, self._state.largest, len(self._flying)
        if calls and not mission_state.steps and (self._limits.max_cost or self._limits.max_tokens):
            return False  # The first call shows how large they are.
        more = Usage(input_tokens=each.tokens * calls, cost=(each.cost or 0) * calls)
        return not spent(
            self._limits, mission_state.replace(usage=mission_state.usage + more, steps=mission_state.steps + calls)
        )


def with_call(mission_state: MissionState, used: Usage) -> MissionState:
    largest = max(mission_state.largest, used, key=lambda usage: usage.tokens)
    return mission_state.replace(usage=mission_state.usage + used, steps=mission_state.steps + 1, largest=largest)
