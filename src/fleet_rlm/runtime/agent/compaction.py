"""Makes a history shorter with no model call: rarely and by a lot, so that the provider's cache goes on hitting."""

from collections.abc import Sequence

from fleet_rlm.domain.step import Step, Window
from fleet_rlm.domain.text import clip
from fleet_rlm.runtime.model.step_cache import once_per_step
from fleet_rlm.runtime.prompts import notes

_SHORT = 300
_LAST_RESORT = 2000
_IMAGE = 6000
"""About as many characters as cost the tokens of one image."""
MAX_BLANKED = 200
"""The most steps that a compaction leaves without their results. Each still costs tokens and CPU in every request."""


def shown(steps: Sequence[Step], window: Window) -> list[Step]:
    """Return the steps as the model sees them. If the window covers even the newest step, that is cut, not blanked."""
    older = map(_blanked, steps[window.dropped : min(window.blanked, len(steps) - 1)])
    whole = steps[max(window.dropped, window.blanked) :]
    is_newest_cut = window.dropped < len(steps) <= window.blanked
    return [*older, *whole, *([_cut(steps[-1])] if is_newest_cut else [])]


@once_per_step
def _blanked(step: Step) -> Step:
    results = (text if len(text) <= _SHORT else notes.BLANKED for text in step.results)
    return step.replace(results=tuple(results), images=())


def _cut(step: Step) -> Step:
    return step.replace(results=tuple(clip(text, _LAST_RESORT) for text in step.results), images=())


def size(steps: Sequence[Step]) -> int:
    return sum(
        len(str(step.reply.raw_message or (step.reply.text, step.reply.calls)))
        + sum(map(len, step.results))
        + len(step.message)
        + len(step.images) * _IMAGE
        for step in steps
    )


def compact(steps: Sequence[Step], window: Window) -> Window | None:
    """Return a window that shows about half as much, or None if no more can go. The newest step stays."""
    before, last = size(shown(steps, window)), len(steps) - 1
    current, total = window, before
    while total > before // 2 and current.blanked < last:
        step = steps[current.blanked]
        total -= size([step]) - size([_blanked(step)])
        current = current.replace(blanked=current.blanked + 1)
    while current.dropped < last and (total > before // 2 or _has_too_many_blanked(steps, current)):
        total -= size([_blanked(steps[current.dropped])])
        current = current.replace(dropped=current.dropped + 1)
    if current == window and steps and window.blanked <= last:
        return window.replace(blanked=last + 1)
    return None if current == window else current


def _has_too_many_blanked(steps: Sequence[Step], window: Window) -> bool:
    """Tell whether the oldest step is to go for their number alone. What a user said in a chat goes only for room."""
    return window.blanked - window.dropped > MAX_BLANKED and not steps[window.dropped].message


def replies_lack_room(steps: Sequence[Step]) -> bool:
    """Tell whether the end of the context cuts the replies, which llama.cpp reports as it does a limit on their length.

    Such a limit cuts each reply at the same length. A full context cuts a reply earlier when its prompt is longer.
    """
    cut = [step.reply.usage for step in steps[-2:] if step.reply.fault == "truncated"]
    return len(cut) == 2 and cut[0].input_tokens < cut[1].input_tokens and cut[0].output_tokens > cut[1].output_tokens
