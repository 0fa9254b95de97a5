"""The checkouts that a form offers."""

import os
from itertools import islice
from pathlib import Path


def under(root: Path) -> list[str]:
    """The root itself, or else those right below it."""
    try:
        places = [root] if (root / ".git").exists() else sorted(islice(root.iterdir(), 1000))
    except OSError:
        return []
    return [os.path.relpath(it, root) for it in places if os.path.exists(it / ".git")]  # noqa: PTH110  It never raises.
