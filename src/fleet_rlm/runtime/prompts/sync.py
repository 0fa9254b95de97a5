"""What a worker is told when landed work conflicts with the branch's new base."""

from collections.abc import Sequence

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.text import clip

MAX_LISTED = 50


def carry_over(base: str, features: Sequence[Feature]) -> str:
    share = max(300, 16_000 // max(1, len(features)))
    specs = "\n".join(f"- {feature.id}: {clip(feature.description, share)}" for feature in features[-MAX_LISTED:])
    return (
        f"The work below was built and verified on an older {base}, and does not fit today's. HEAD has today's {base}, "
        f"and the work is in your files, uncommitted. Make it fit, keep its tests, and undo nothing that {base} has "
        f"done: `git log` shows that. If {base} already does all of it, restore the files to HEAD and submit.\n{specs}"
    )
