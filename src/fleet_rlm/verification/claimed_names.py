"""Matches the names that a handoff gives to files and tests with the real ones."""

import glob
import re
from fnmatch import fnmatchcase

from fleet_rlm.verification.results import function_of

SEPARATOR = re.compile(r"::| > | › |[./ ]")  # noqa: RUF001  Jest prints this one.
_PLACEHOLDER = re.compile(r"\*+|%[a-z#]|\$\{[^}]*\}|\$\w+")


def is_same_file(path: str, claimed: str) -> bool:
    """Return whether a handoff's path may name this file. It may be absolute, or start below the root."""
    claimed = f"/{claimed.removeprefix('./')}"
    return f"/{path}".endswith(claimed) or claimed.endswith(f"/{path}")


def is_named(test: str, claimed: str) -> bool:
    """Return whether a claim names a test: alone, with its class, suite or file in any usual notation, or by suite."""

    def words(text: str) -> str:
        return f"\0{chr(0).join(filter(None, SEPARATOR.split(text.strip().removesuffix('()'))))}\0"

    if not claimed or test.endswith((f"::{claimed}", f"::{claimed.replace(' ', '_')}")):  # As Go spells a subtest.
        return True
    claimed = re.sub(r" \(.*\)$|\[(\*|\.\.\.|…)\]$", "", claimed)
    if len(fixed := _PLACEHOLDER.split(claimed)) > 1:
        return fnmatchcase(test, f"*::{'*'.join(map(glob.escape, fixed))}")
    full = function_of(test) if "[" not in claimed else test
    parts = full.replace(".py::", "::").split("::")
    wanted = words(claimed.replace(".py::", "::"))
    return any(words(" ".join(parts[:end])).endswith(wanted) for end in range(len(parts), 1, -1))
