"""The results of trying a set-up: the lines of `doctor`, and the proof of a manifest that `init --explore` wrote."""

from pathlib import Path
from typing import Literal

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.step import Usage


class Check(Frozen):
    name: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """What was found and, unless all is well, the fix."""


class Proof(Frozen):
    checks: tuple[Check, ...]
    """One for the install, for each service and gate, and for each cause that keeps tests from running."""
    tests_passed: int = 0
    tests_heard: int = 0
    """The tests that a runner reported on, whatever their result."""
    test_files: int = 0
    unheard_files: tuple[str, ...] = ()
    """The test files of which no runner reported a test."""

    @property
    def ok(self) -> bool:
        return all(check.status != "failed" for check in self.checks)


class Exploration(Frozen):
    manifest: str
    draft: Path
    """The file that holds the manifest. It has no effect until it is adopted."""
    proof: Proof
    summary: str = ""
    """The worker's own words, which nothing has checked."""
    left_undone: str = ""
    """What the worker left out, and what it asks the user to lend or install."""
    usage: Usage = Usage()
