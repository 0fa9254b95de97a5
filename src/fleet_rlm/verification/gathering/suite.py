"""Gathers the evidence on the test gate: its runs on each mix of base and head, the reruns and the planted test."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import Gate
from fleet_rlm.verification.change import Change, test_matcher
from fleet_rlm.verification.evidence import PlantedRuns, RedRuns, SuiteRuns
from fleet_rlm.verification.gathering import flakes, planted_tests
from fleet_rlm.verification.results import GateRun, function_of, leaf_of, unit_of
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.rules.red_before_green import has_strong_red, red_tests
from fleet_rlm.verification.rules.regressions import broken
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.verification.sources import python_source
from fleet_rlm.verification.sources.python_source import TestBody
from fleet_rlm.workspace.tree import Tree

_MAX_LOOKED_UP = 500


@dataclass(frozen=True)
class SuiteExaminer:
    runs: Runs
    gate: Gate
    base: Side
    head: Side
    roles: Roles
    change: Change
    repointed: frozenset[str]

    def examine(self, before: GateRun, after: GateRun, feature: Feature, *, coverage: bool) -> SuiteRuns:
        """Make the further runs that the base's and head's call for. It stops once the change is seen to fail."""
        tests = SuiteRuns(self.gate, before, after, may_change=test_matcher(feature.may_change_tests))
        files = list(filter(self.roles.is_test, self.change.paths))
        old = _test_bodies(self.base.tree, files, before, after)
        new = _test_bodies(self.head.tree, files, after, before)
        tests = replace(tests, old_bodies=old, new_bodies=new)
        if after.result.killed_for:
            return tests
        suspects = [name for name in after.named("failed") if before.outcome(name) == "passed"]
        tests = replace(tests, reruns=flakes.rerun(self.runs, self.gate, self.base, self.head, suspects))
        if broken(tests):
            return tests
        tests = self._restore(tests)
        if after.cases:
            tests = replace(tests, planted=self._plant(tests))
        if after.result.ok and (not after.runners or (after.cases and not tests.planted)):
            side = self.head.edited("spoiled code", planted_tests.break_code(self.head.tree, self.roles))
            tests = replace(tests, broken_code=self.runs.run(side, self.gate))
        if feature.kind == "feature":
            tests = replace(tests, red=self._red(tests))
        return replace(tests, lines_not_run=self._lines_not_run(after)) if coverage else tests

    def _restore(self, tests: SuiteRuns) -> SuiteRuns:
        """Add the run of the base's tests and configuration on head's code."""
        base, head = self.base.tree, self.head.tree
        edits = self.change.tests(self.roles, base, head, tests.base.cases)
        edits |= self.change.configuration(self.roles, base, head)
        # Fixtures and data that the spec lets change stay changed, or the old tests would fail for want of them.
        edits = {path: edit for path, edit in edits.items() if path in self.roles.hosts or not tests.may_change(path)}
        edits = {path: edit for path, edit in edits.items() if path not in self.repointed}
        if not edits:
            return tests
        side = self.head.edited("the change, with the base's tests", edits)
        run = self.runs.run(side, self.gate)
        # A test that was edited, and that fails as it was, is no flake.
        unedited = [name for name in run.named("failed") if not tests.may_change(name) and not _is_edited(name, tests)]
        suspects = [name for name in unedited if tests.head.outcome(name) == "passed"]
        green, red = ([name for name in suspects if tests.base.outcome(name) == was] for was in ("passed", "failed"))
        reruns = flakes.rerun(self.runs, self.gate, self.base, side, green)
        reruns |= flakes.rerun(self.runs, self.gate, None, side, red)
        return replace(tests, restored=run, restored_paths=tuple(edits), reruns={**reruns, **tests.reruns})

    def _plant(self, tests: SuiteRuns) -> PlantedRuns | None:
        edits, names = planted_tests.plant(
            self.head.tree, tests.head.cases, self.roles, set(self.change.paths).__contains__
        )
        if not names:
            return None
        gate, planted = self.gate, self.head.edited("a planted failure", edits)
        run = self.runs.run(planted, gate, names)
        if not run.runners and not gate.parts:  # A linter before the runner may have refused the planted code.
            run = self.runs.run(planted, gate := gate.keeping_going(), names)
        runs = PlantedRuns(tuple(names), run)
        if not run.result.ok and all(runs.outcome(name) == "failed" for name in names):
            return runs
        on_base, base_names = planted_tests.plant(self.base.tree, tests.base.cases, self.roles, edits.__contains__)
        side = self.base.edited("a planted failure in the base", on_base)
        return replace(runs, base=self.runs.run(side, gate, base_names)) if base_names else runs

    def _red(self, tests: SuiteRuns) -> RedRuns:
        """Run head's tests on the base's code, unless the base's own run already shows a test turning green."""
        base, head = self.base.tree, self.head.tree
        if has_strong_red(tests.head, tests.base):
            return RedRuns(tests.base)
        edits = self.change.tests(self.roles, head, base, tests.head.cases)
        files = [path for path in edits if path in head]
        if not files:
            return self._gut(RedRuns(tests.base), []) if red_tests(tests.head, tests.base) else RedRuns(None)
        tree = base.edited(edits | self.change.configuration(self.roles, head, base))
        side = Side("the base, with the change's tests", tree, self.head.environment)
        new = [name for name in tests.head.named("passed") if name not in tests.base.cases or _is_edited(name, tests)]
        whole = files if set(map(unit_of, tests.head.cases)).issuperset(files) else []  # Data may serve any test.
        for only in [new, whole] if new else [whole]:
            run = self.runs.run(side, self.gate, only)
            if not run.result.ok or run.named("failed"):
                is_strong = not tests.head.cases or has_strong_red(tests.head, run)
                return RedRuns(run) if is_strong else self._gut(RedRuns(run), only)
        return RedRuns(run)

    def _gut(self, red: RedRuns, only: list[str]) -> RedRuns:
        edits, functions = self.change.gutting(self.roles)
        if not functions:
            return red
        side = self.head.edited("the change, with its functions gutted", edits)
        return RedRuns(red.run, self.runs.run(side, self.gate, only), tuple(functions))

    def _lines_not_run(self, after: GateRun) -> dict[str, tuple[int, ...]] | None:
        files = self.change.python_code(self.roles)
        if not files or not {"pytest", "unittest"} & set(after.runners):
            return None
        ran = self.runs.run(replace(self.head, label="the change, line by line"), self.gate, trace=files).lines
        found = {}
        for file in files:
            spans, seen = python_source.statement_lines(self.head.tree.bytes(file)), set(ran.get(file, ()))
            added = [line for line in self.change.added_lines[file] if line in spans]
            found[file] = tuple(line for line in added if seen.isdisjoint(spans[line]))
        return {file: lines for file, lines in found.items() if lines}


def _is_edited(name: str, tests: SuiteRuns) -> bool:
    return tests.old_bodies.get(function_of(name)) != tests.new_bodies.get(function_of(name))


def _test_bodies(tree: Tree, changed_tests: Iterable[str], run: GateRun, other: GateRun) -> dict[str, TestBody]:
    """Read every test in the changed Python files, and in other languages those that the other run lacks."""
    files = [path for path in changed_tests if path.endswith(".py")]
    found = {
        f"{file}::{name}": body for file in files for name, body in python_source.test_bodies(tree.bytes(file)).items()
    }
    unmatched = [name for name, case in run.cases.items() if name not in other.cases and not case.file.endswith(".py")]
    prose = cache(tree.prose)
    for name in unmatched[:_MAX_LOOKED_UP]:
        if words := _indented_words(prose(run.cases[name].file), leaf_of(name)):
            found[function_of(name)] = TestBody(words)
    return found


def _indented_words(text: str, title: str) -> tuple[str, ...]:
    """Return the words from a test's title to the end of its indented lines."""
    match = re.search(rf"(?m)^([ \t]*).*?(?<!\w){re.escape(title)}(?!\w)(.*(?:\n(?:\1[ \t].*)?$)*)", text)
    return tuple(re.findall(r"\w+", match[2])) or ("",) if match else ()
