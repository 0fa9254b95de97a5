"""What inference finds: projects, each with its install and its gates."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from fleet_rlm.domain.gate import LINT, TEST, TYPECHECK, Gate, find_test_gate
from fleet_rlm.workspace.inference.steps import ShellStep

PYTHON, JAVASCRIPT, GO, RUST = "python", "javascript", "go", "rust"
SPELLINGS = {
    TEST: ("test", "tests"),
    LINT: ("lint",),
    TYPECHECK: ("typecheck", "type-check", "type_check", "check-types", "mypy"),
}
NOT_A_PROJECT = re.compile(
    r"(^|/)(\.[^/]*|_*(examples?|samples?|demos?|docs?(_src)?|documentation|website|tutorials?|templates?|playgrounds?"
    r"|fixtures?|test[-_]?data|bench|benches|benchmarks?|fuzz|vendor|vendored|third[-_]?party|external|node_modules"
    r"|site-packages|venv|dist)_*|[^/]*\{\{[^/]*)/",
    re.IGNORECASE,
)
"""Matches a path inside a folder whose projects and tests are not the repository's own."""
_REWRITING_OPTION = re.compile(r"--(fix|write|apply|in-place)(-unsafe)?(=.*)?")
_FORMATTERS = ("black", "isort", "ruff format", "cargo fmt", "go fmt", "gofmt -w", "prettier -w", "dprint fmt")


@dataclass(frozen=True)
class Project:
    folder: str
    language: str
    installs: tuple[str, ...]
    """Commands that start at the repository's root. Each is tried only if those before it fail."""
    gates: tuple[Gate, ...]
    build: str = ""
    """What its tests need to have run on each tree. Its test gate includes this."""
    obstacle: str = ""
    """Why it is not installed, and what the user can do."""
    has_dependencies: bool = True

    @property
    def has_tests(self) -> bool:
        return find_test_gate(self.gates) is not None


def named_gates(keys: Container[str]) -> Iterator[tuple[str, str]]:
    """Yield each kind of gate, with the first of its usual names among the keys."""
    for name, spellings in SPELLINGS.items():
        if key := next((spelling for spelling in spellings if spelling in keys), None):
            yield name, key


def rewrites_files(steps: Iterable[ShellStep]) -> bool:
    calls = [step.call for step in steps]
    formatters = [call for call in calls if any(f"{' '.join(call)} ".startswith(f"{name} ") for name in _FORMATTERS)]
    has_option = any(_REWRITING_OPTION.fullmatch(word) for call in calls for word in call)
    return has_option or any({"--check", "--check-only", "--diff", "-c"}.isdisjoint(call) for call in formatters)
