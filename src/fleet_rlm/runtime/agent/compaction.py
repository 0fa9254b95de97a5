"""Makes a history shorter with no model call: rarely and by a lot, so that the provider's cache goes on hitting."""

from collections.abc import Sequence

from fleet_rlm.domain.step import Step, Window
from fleet_rlm.domain.text import clip
from fleet_rlm.runtime.prompts import notes

_SHORT = 300
_LAST_RESORT = 2000


def shown(steps: Sequence[Step], window: Window) -> list[Step]:
    """Return the steps as the model sees them. If the window covers even the newest step, that is cut, not blanked."""
    return [
        step if number >= window.blanked else _shorten(step, newest=number == len(steps) - 1)
        for number, step in enumerate(steps[window.dropped :], window.dropped)
    ]


def _shorten(step: Step, *, newest: bool) -> Step:
    results = (
        text if len(text) <= _SHORT else clip(text, _LAST_RESORT) if newest else notes.BLANKED for text in step.results
    )
    return step.replace(results=tuple(results))


def size(steps: Sequence[Step]) -> int:
    return sum(
        len(str(step.reply.raw_message or (step.reply.text, step.reply.calls)))
        + sum(map(len, step.results))
        + len(step.message)
        for step in steps
    )


def compact(steps: Sequence[Step], window: Window) -> Window | None:
    """Return a window that shows about half as much, or None if no more can go. The newest step stays."""
    before, last = size(shown(steps, window)), len(steps) - 1
    current, total = window, before
    while total > before // 2 and current.blanked < last:
        step = steps[current.blanked]
        total -= size([step]) - size([_shorten(step, newest=False)])
        current = current.replace(blanked=current.blanked + 1)
    while total > before // 2 and current.dropped < last:
        total -= size([_shorten(steps[current.dropped], newest=False)])
        current = current.replace(dropped=current.dropped + 1)
    if current == window and steps and window.blanked <= last:
        return window.replace(blanked=last + 1)
    return None if current == window else current
