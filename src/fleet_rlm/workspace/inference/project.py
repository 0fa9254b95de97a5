"""What inference finds: projects, each with its install and its checks."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from fleet_rlm.domain.gate import LINT, TYPECHECK, Gate
from fleet_rlm.domain.gate import TEST as TEST
from fleet_rlm.workspace.inference.steps import Step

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
    checks: tuple[Gate, ...]
    build: str = ""
    """What its tests need to have run on each tree. Its test check includes this."""
    obstacle: str = ""
    """Why it is not installed, and what the user can do."""
    has_dependencies: bool = True

    @property
    def has_tests(self) -> bool:
        return any(check.name == TEST for check in self.checks)


def named_checks(keys: Container[str]) -> Iterator[tuple[str, str]]:
    """For each kind of check, the first of its usual names among the keys."""
    for name, spellings in SPELLINGS.items():
        if key := next((spelling for spelling in spellings if spelling in keys), None):
            yield name, key


def rewrites_files(steps: Iterable[Step]) -> bool:
    return any(
        any(map(_REWRITING_OPTION.fullmatch, step.call))
        or (
            f"{' '.join(step.call)} ".startswith(tuple(f"{name} " for name in _FORMATTERS))
            and not {"--check", "--check-only", "--diff", "-c"}.intersection(step.call)
        )
        for step in steps
    )
