"""Gathers the evidence on the test gate: its runs on each mix of base and head, the reruns and the planted test."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.test_files import is_documentation
from fleet_rlm.verification.affected import AffectedTests, cost_of, spare_seconds
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Mutations, PlantedRuns, RedRuns, SuiteRuns
from fleet_rlm.verification.gathering import flakes, planted_tests
from fleet_rlm.verification.gathering.mutation import MutationTester
from fleet_rlm.verification.mutation.changed_code import changed_files
from fleet_rlm.verification.mutation.options import MutationOptions
from fleet_rlm.verification.patterns import test_matcher
from fleet_rlm.verification.results import GateRun, function_of, leaf_of, unit_of
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.rules.moves import successors
from fleet_rlm.verification.rules.red_before_green import has_strong_red, red_tests
from fleet_rlm.verification.rules.regressions import broken
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.verification.sources import javascript_source, python_source, syntax
from fleet_rlm.verification.sources.python_source import TestBody
from fleet_rlm.verification.sources.syntax import SourceFile
from fleet_rlm.workspace.tree import Edits, Tree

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
    affected: AffectedTests
    only: Sequence[str] = ()
    """The test files that head's run was limited to, if it was."""

    def compare(self, before: GateRun, after: GateRun, feature: Feature) -> SuiteRuns:
        """Set the base's run beside head's, and rerun the tests that newly fail."""
        files = list(filter(self.roles.is_test, self.change.paths))
        old = _test_bodies(self.base.tree, files, before, after)
        new = _test_bodies(self.head.tree, files, after, before)
        may_change = test_matcher(feature.may_change_tests)
        tests = SuiteRuns(self.gate, before, after, may_change=may_change, old_bodies=old, new_bodies=new)
        suspects = [name for name in after.named("failed") if before.outcome(name) == "passed"]
        if after.result.killed_for or not suspects:
            return tests
        is_plausible = flakes.is_plausible((after.cases[name] for name in suspects), self.affected.by_code)
        reruns = flakes.rerun(self.runs, self.gate, self.base, self.head, suspects, is_plausible=is_plausible)
        return replace(tests, reruns=reruns)

    def examine(self, tests: SuiteRuns, feature: Feature, options: MutationOptions) -> SuiteRuns:
        """Make the further runs that the comparison calls for. There are none once the change is seen to fail."""
        after = tests.head
        if after.result.killed_for or broken(tests):
            return tests
        tests = self._restore(tests)
        if after.cases:
            tests = replace(tests, planted=self._plant(tests))
        if after.result.ok and (not after.runners or (after.cases and not tests.planted)):
            side = self.head.edited("spoiled code", planted_tests.break_code(self.head.tree, self.roles))
            tests = replace(tests, broken_code=self.runs.run(side, self.gate, self.only))
        if feature.kind == "feature":
            tests = replace(tests, red=self._red(tests))
        tests_nothing = tests.broken_code and tests.broken_code.result.ok
        is_working = after.finished and (after.result.ok or after.named("passed")) and not tests_nothing
        return replace(tests, mutations=self._mutate(tests, feature, options)) if is_working else tests

    def _restore(self, tests: SuiteRuns) -> SuiteRuns:
        """Add the run of the base's tests and configuration on head's code."""
        base, head = self.base.tree, self.head.tree
        edits = self.change.tests(self.roles, base, head, tests.base.cases)
        edits |= self.change.configuration(self.roles, base, head)
        # Fixtures and data that the spec lets change stay changed, or the old tests would fail for want of them.
        edits = {path: edit for path, edit in edits.items() if path in self.roles.hosts or not tests.may_change(path)}
        edits = {path: edit for path, edit in edits.items() if path not in self.repointed}
        if not edits or (only := self._to_restore(edits)) is None:
            return tests
        side = self.head.edited("the change, with the base's tests", edits)
        run = self.runs.run(side, self.gate, only)
        if only and not run.result.ok and not run.named("failed"):  # As when a part falls short of a coverage limit.
            run = self.runs.run(side, self.gate)
        # A test that was edited, and that fails as it was, is no flake.
        unedited = [name for name in run.named("failed") if not tests.may_change(name) and not _is_edited(name, tests)]
        suspects = [name for name in unedited if tests.head.outcome(name) == "passed"]
        green, red = ([name for name in suspects if tests.base.outcome(name) == was] for was in ("passed", "failed"))
        reruns = flakes.rerun(self.runs, self.gate, self.base, side, green)
        reruns |= flakes.rerun(self.runs, self.gate, None, side, red)
        return replace(tests, restored=run, restored_paths=tuple(edits), reruns={**reruns, **tests.reruns})

    def _to_restore(self, edits: Edits) -> list[str] | None:
        """Return the files whose old tests must run: an empty list for all, and None if that run can show nothing.

        A new test can hide a regression in a way that its source does not show, so where tests were only added, those
        that reach the edited code still run if they are quick.
        """
        affected, whole = self.affected, self.affected.base
        if all(map(self.roles.is_test, edits)) and affected.are_tests_only_added:
            files = affected.by_code
            cost = whole.result.seconds if files is None else cost_of(whole, files)
            return sorted(files or ()) if files != frozenset() and cost <= spare_seconds(whole) else None
        return [file for file in self.only if file in self.base.tree]

    def _mutate(self, tests: SuiteRuns, feature: Feature, options: MutationOptions) -> Mutations | None:
        is_feature, paths = feature.kind == "feature", self.change.paths
        files = [file for file in changed_files(self.change, self.roles) if file.nodes or file.unreadable_line]
        if not files:
            others = [path for path in paths if not self.roles.is_test(path) and not is_documentation(path)]
            is_idle = others and all(syntax.can_parse(path) and self._means_the_same(path) for path in others)
            return Mutations(has_no_code=True) if is_feature and is_idle else None
        old = {*tests.base.cases, *successors(tests).values()}
        added = [name for name in tests.head.cases if name not in old and "::" in name]
        if not tests.head.runners:
            added = list(filter(self.roles.is_test, paths))
        changed = [name for name in tests.head.cases if _is_edited(name, tests) or tests.base.outcome(name) == "failed"]
        red = red_tests(tests.head, tests.red.run) if tests.red and tests.red.run else {}
        new = {*added, *changed, *red}
        tester = MutationTester(self.runs, self.head, tests, files, self.affected, new)
        must_notice = bool(added or (is_feature and new))
        found = tester.examine(
            is_feature=is_feature, must_notice=must_notice, coverage=options.coverage, max_mutants=options.max_mutants
        )
        return replace(found, is_strict=options.is_strict)

    def _means_the_same(self, path: str) -> bool:
        file = self.change.compare(path)
        before, after = (syntax.tokens(side.root, syntax.is_remark) for side in (file.old, file.new))
        return file.is_readable and before == after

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
            return RedRuns(tests.base if red_tests(tests.head, tests.base) else None)
        tree = base.edited(edits | self.change.configuration(self.roles, head, base))
        side = Side("the base, with the change's tests", tree, self.head.environment)
        new = [name for name in tests.head.named("passed") if name not in tests.base.cases or _is_edited(name, tests)]
        whole = files if set(map(unit_of, tests.head.cases)).issuperset(files) else []  # Data may serve any test.
        for only in [new, whole] if new else [whole]:
            run = self.runs.run(side, self.gate, only)
            if not run.result.ok or run.named("failed"):
                break
        return RedRuns(run)


def _is_edited(name: str, tests: SuiteRuns) -> bool:
    return tests.old_bodies.get(function_of(name)) != tests.new_bodies.get(function_of(name))


def _test_bodies(tree: Tree, changed_tests: Iterable[str], run: GateRun, other: GateRun) -> dict[str, TestBody]:
    """Read every test in the changed files that we can parse, and elsewhere those that the other run lacks."""
    found: dict[str, TestBody] = {}
    for path in filter(syntax.can_parse, changed_tests):
        file = SourceFile(path, tree.bytes(path))
        bodies = python_source.test_bodies(file.content) if file.is_python else javascript_source.test_bodies(file)
        found |= {f"{path}::{name}": body for name, body in bodies.items()}
    unmatched = [name for name, case in run.cases.items() if name not in other.cases and not case.file.endswith(".py")]
    prose = cache(tree.prose)
    for name in unmatched[:_MAX_LOOKED_UP]:
        if function_of(name) not in found and (words := _indented_words(prose(run.cases[name].file), leaf_of(name))):
            found[function_of(name)] = TestBody(words)
    return found


def _indented_words(text: str, title: str) -> tuple[str, ...]:
    """Return the words from a test's title to the end of its indented lines."""
    match = re.search(rf"(?m)^([ \t]*).*?(?<!\w){re.escape(title)}(?!\w)(.*(?:\n(?:\1[ \t].*)?$)*)", text)
    return tuple(re.findall(r"\w+", match[2])) or ("",) if match else ()
