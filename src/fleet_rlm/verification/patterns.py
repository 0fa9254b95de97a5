"""Matches paths and tests against the patterns of a feature or a manifest, which are written as in .gitignore."""

import re
from collections.abc import Callable, Iterable, Sequence

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.verification.results import containers_of, function_of, unit_of


def literal_pattern(path: str) -> str:
    """Return the .gitignore pattern that matches this path alone."""
    return "/" + re.sub(r"([\[\]*?!#\\ ])", r"\\\1", path)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether a path matches, by the rules of .gitignore. A leading ./ is allowed."""
    lines = [re.sub(r"^\./", "/", pattern.strip()) for pattern in patterns]
    if not lines:
        return lambda _: False
    from pathspec import GitIgnoreSpec  # Most missions start faster without it.

    try:
        return GitIgnoreSpec.from_lines(lines).match_file
    except ValueError as error:
        raise FleetError(
            f"A pattern in offLimits, mayChangeTests or knownFailures is wrong: {error}. Write it as in .gitignore."
        ) from None


def test_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a test of whether a file or test matches a path, a glob, or a test or class given as `file::name`."""
    tests = {function_of(pattern.removeprefix("./")) for pattern in patterns if "::" in pattern}
    matches = matcher(pattern for pattern in patterns if "::" not in pattern)
    return lambda name: (
        bool(patterns) and (not tests.isdisjoint([function_of(name), *containers_of(name)]) or matches(unit_of(name)))
    )
