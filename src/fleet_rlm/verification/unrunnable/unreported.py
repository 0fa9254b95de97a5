"""Finds the commands inside a test gate whose tests no runner reported on."""

import re
from dataclasses import dataclass

from fleet_rlm.domain.gate import Gate
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.sources.languages import RUNNER_LANGUAGES
from fleet_rlm.workspace.inference.folder import Folder, is_within
from fleet_rlm.workspace.inference.steps import follow
from fleet_rlm.workspace.tree import Tree

_WORD = r"(?:^|[\s/])(?:{})(?:\.[cm]?js)?(?:\s|$)"
_HEARD_RUNNERS = {
    "pytest": _WORD.format(r"py\.?test"),
    "unittest": r"^unittest\b",
    "jest": _WORD.format("jest"),
    "vitest": _WORD.format("vitest"),
    "mocha": _WORD.format("_?mocha"),
    "ava": _WORD.format("ava"),
    "node": r"\b(node|tsx)\b.* --test(\s|$)",
    "bun": r"\bbun test\b",
    "go": r"\bgo test\b",
    "cargo": r"\bcargo test\b",
}
_OTHER_RUNNERS = {
    "javascript": _WORD.format("playwright test|cypress run|tap|tape|uvu|karma|jasmine|qunit|lab|deno test|ng test"),
    "python": _WORD.format(r"tox|nox|behave|robot|trial|nose2|nosetests|doctest"),
    "": _WORD.format(r"bats|rspec|phpunit|ctest|prove|mvnw?|gradlew?|nextest"),
}
_NAMED_FOR_TESTS = re.compile(r"(?<![a-z])((run|unit)?tests?|specs?|e2e)(?![a-z])", re.IGNORECASE)
_NO_TESTS = re.compile(
    r"(echo|printf|set|exit|true|false|:|\[+|test|mkdir|rm|rimraf|del|cp|mv|ln|touch|cat|sleep|find|git|trap|grep|sed"
    r"|tee|chmod|which|command|pip|coverage|(nyc|c8) (report|check\S*)|ruff|flake8|pylint|black|isort|mypy|pyright|ty"
    r"|bandit|codespell|pre-commit|alembic|eslint|xo|standard|prettier|biome|oxlint|stylelint|jshint|tsc|vue-tsc|tsd"
    r"|tstyche|attw|publint|size-limit|rollup|esbuild|tsup|babel|webpack|go (vet|build|generate)"
    r"|cargo (fmt|clippy|build|check)|(npm|pnpm|yarn|bun|uv|poetry|pdm) (ci|install|sync|pip)"
    r"|python \S*manage.py (?!test)\S+)(\s|$)"
)
_LANGUAGES = {"python": r"python|\.py\b", "javascript": r"\b(node|npm|npx|pnpm|yarn|bun|tsx)\b|\.[cm]?[jt]s\b"}


@dataclass(frozen=True)
class UnreportedCommand:
    text: str
    folder: str
    language: str
    """It is empty where we cannot tell."""


def unreported(gate: Gate, run: GateRun, tree: Tree) -> list[UnreportedCommand]:
    """Return the unreported commands of a gate that joins no others, and on which some runner has reported."""
    results = {(case.runner, case.file) for case in run.cases.values()}
    unclaimed, found, others = set(results), [], []
    # A failing test keeps later commands from starting, and a gate that keeps going drops their exit codes.
    masks_later_commands, have_tests_begun, masked = gate.keeps_going or bool(run.named("failed")), False, set()
    for step in follow(gate.command, Folder(tree)):
        folder, text, call = step.folder.path, step.text, " ".join(step.call)
        if step.is_followed or _NO_TESTS.match(call):
            continue
        runner = next((name for name, sign in _HEARD_RUNNERS.items() if re.search(sign, call)), None)
        if masks_later_commands and have_tests_begun:
            masked.add(text)
        have_tests_begun |= bool(runner or _NAMED_FOR_TESTS.search(text))
        if runner is None:
            others.append(UnreportedCommand(text, folder, _language(text)))
            continue
        own = {(name, file) for name, file in results if name in (runner, "junit") and _may_be_under(file, folder)}
        unclaimed -= own
        if not own and (run.cases or runner not in run.runners):
            found.append(UnreportedCommand(text, folder, RUNNER_LANGUAGES[runner]))

    is_unexplained = not run.result.ok and not run.named("failed")
    for command in others:
        is_heard = any(
            _may_be_under(file, command.folder)
            and command.language in ("", RUNNER_LANGUAGES.get(name, command.language))
            for name, file in unclaimed
        )
        is_foreign = any(re.search(sign, command.text) for sign in _OTHER_RUNNERS.values())
        is_heard &= not is_foreign or len(others) == 1 or "junit" in run.runners
        runs_tests = is_foreign or bool(_NAMED_FOR_TESTS.search(command.text))
        if (not is_heard and (runs_tests or is_unexplained)) or (not runs_tests and command.text in masked):
            found.append(command)
    return list(dict.fromkeys(found))


def has_several_commands(gate: Gate, tree: Tree) -> bool:
    """Return whether the failure of one command could have kept another, which may run tests, from starting."""
    steps = [step for step in follow(gate.command, Folder(tree)) if not step.is_followed]
    return sum(not _NO_TESTS.match(" ".join(step.call)) for step in steps) != 1


def _language(text: str) -> str:
    signs = [*_OTHER_RUNNERS.items(), *_LANGUAGES.items()]
    return next((language for language, sign in signs if re.search(sign, text)), "")


def _may_be_under(file: str, folder: str) -> bool:
    """Return whether a result may belong to a folder. Some reports name no file."""
    return not file or is_within(file, folder)
