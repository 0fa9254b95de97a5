"""Limits on steps, tokens, money and time, and the model wrapper that enforces them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar, cast

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import BudgetSpent, Interrupted
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.step import Reply, Usage
from fleet_rlm.domain.text import flag
from fleet_rlm.runtime.model.protocol import Model, Prompt

_RESUME = "Resume with a higher one."


class Spending(Frozen):
    """What has been spent outside a mission. A mission stores the same fields in its `MissionState`."""

    usage: Usage = Usage()
    largest: Usage = Usage()
    """The usage of the largest call so far."""
    steps: int = 0
    seconds: float = 0


Totals = Spending | MissionState
T = TypeVar("T", bound=Totals)


def reached(limits: Limits, totals: Totals) -> list[str]:
    """Return the names of the limits that have been reached."""
    used = {
        "max_total_steps": totals.steps,
        "max_tokens": totals.usage.tokens,
        "max_cost": totals.usage.cost or 0,
        "max_minutes": totals.seconds / 60,
    }
    return [limit for limit, amount in used.items() if (most := getattr(limits, limit)) and amount >= most]


def spent(limits: Limits, totals: Totals, advice: str = _RESUME) -> str | None:
    """Return the reason why no further model call may be made, if there is one."""
    if limits.max_cost and totals.usage.tokens and totals.usage.cost is None:
        return "The cost so far is unknown, so --max-cost cannot be kept. Limit tokens in a new mission."
    for limit in reached(limits, totals):
        return f"The budget of {flag(limit)} {getattr(limits, limit):.12g} is spent. {advice}"
    return None


def spent_by(limits: Limits, attempt: Attempt) -> tuple[str, str] | None:
    """Return the reason why the attempt must end and the limit's name, if it has reached one."""
    for limit, used, what in (
        ("attempt_tokens", attempt.usage.tokens, "{:,} tokens"),
        ("attempt_cost", attempt.usage.cost or 0, "${:g}"),
        ("attempt_minutes", attempt.seconds / 60, "{:g} minutes"),
    ):
        if (most := getattr(limits, limit)) and used >= most:
            return f"The worker used its {what.format(most)} without finishing. See {flag(limit)}.", limit
    return None


def with_call(totals: T, usage: Usage) -> T:
    """Return the totals with one more model call in them."""
    largest = max(totals.largest, usage, key=lambda call: call.tokens)
    return cast(T, totals.replace(usage=totals.usage + usage, steps=totals.steps + 1, largest=largest))


def has_room(limits: Limits, totals: Totals, in_flight: int) -> bool:
    """Tell whether one more call may be made, if each call in flight is as large as the largest so far."""
    if in_flight and not totals.largest.tokens and (limits.max_cost or limits.max_tokens):
        return False  # The first reply shows how large they are. A call that was lost is a step, and shows nothing.
    more = Usage(input_tokens=totals.largest.tokens * in_flight, cost=(totals.largest.cost or 0) * in_flight)
    return not spent(limits, totals.replace(usage=totals.usage + more, steps=totals.steps + in_flight))


class Budget:
    """Limits that many threads share. Calls in flight count, so many workers overshoot no more than one would."""

    def __init__(self, limits: Limits, totals: Totals | None = None, advice: str = _RESUME) -> None:
        """`totals` is what was spent earlier. `advice` ends the message that says a limit is reached."""
        self.limits, self.totals, self._advice = limits, totals or Spending(), advice
        self._changed = threading.Condition()
        self._in_flight = 0

    @property
    def usage(self) -> Usage:
        return self.totals.usage

    def refusal(self, more: Usage | None = None) -> str | None:
        """Return the reason why no call may be made, now or after `more` is used."""
        totals = self.totals
        expected = totals.replace(usage=totals.usage + (more or Usage()))
        return spent(self.limits, expected, self._advice)

    def observe(self, stored: MissionState) -> None:
        """Adopt a mission's stored totals, which include other processes' calls, unless ours are further on."""
        with self._changed:
            self.totals = stored if stored.steps >= self.totals.steps else self.totals.replace(seconds=stored.seconds)

    def count(self, usage: Usage) -> None:
        with self._changed:
            self.totals = with_call(self.totals, usage)

    @contextmanager
    def reserved(self, stop: threading.Event) -> Iterator[None]:
        """Wait until there is room for one call, and hold it. Raises `BudgetSpent` or `Interrupted`."""
        with self._changed:
            while not (stop.is_set() or has_room(self.limits, self.totals, self._in_flight)):
                if reason := self.refusal():
                    raise BudgetSpent(reason)
                self._changed.wait(0.1)
            if stop.is_set():
                raise Interrupted
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()


@dataclass
class BudgetedModel:
    """Wraps a model so that each call needs room in a budget and is counted there. Any thread may call it."""

    model: Model
    budget: Budget
    on_usage: Callable[[Usage], None] = lambda _: None
    """Gets the usage of each reply, one at a time, after the budget has counted it."""
    stop: threading.Event = field(default_factory=threading.Event)
    before_call: Callable[[], None] = lambda: None
    """May raise to refuse a call, as an attempt does at its own limits."""
    on_spent: Callable[[], None] = lambda: None
    """Runs when the budget refuses a call."""
    _counting: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def context_tokens(self) -> int | None:
        return self.model.context_tokens

    def complete(self, prompt: Prompt) -> Reply:
        self.before_call()
        try:
            with self.budget.reserved(self.stop):
                reply = self.model.complete(prompt)
                with self._counting:
                    self.budget.count(reply.usage)
                    self.on_usage(reply.usage)
                return reply
        except BudgetSpent:
            self.on_spent()
            raise
