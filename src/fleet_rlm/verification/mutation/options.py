"""How much mutation testing a change gets, and how its results are judged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MutationOptions:
    max_mutants: int = 12
    """How many small mutants may be tried."""
    is_strict: bool = False
    """Whether a surviving mutant, or a changed line that no test ran, needs review."""
    coverage: bool = False
    """Whether every test that may reach the changed lines is run to see which of them run, however slow that is."""
