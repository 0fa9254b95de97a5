"""Runs the tests that reach the changed code on mutants of that code, to see whether they notice."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Literal

from tree_sitter import Node

from fleet_rlm.verification.affected import AffectedTests, cost_of, spare_seconds
from fleet_rlm.verification.evidence import Location, Mutations, SuiteRuns, UntestedFunction
from fleet_rlm.verification.mutation import markers, mutants
from fleet_rlm.verification.mutation.changed_code import ChangedFile
from fleet_rlm.verification.mutation.functions import Function
from fleet_rlm.verification.mutation.mutants import Mutant
from fleet_rlm.verification.results import GateRun, function_of
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.languages import PROBED_RUNNERS
from fleet_rlm.verification.sources.syntax import SourceFile

MIN_MUTANTS = 3
"""This many small mutants are tried, even if that takes more than the spare time."""
MAX_UNNOTICED = 20
"""New tests that miss this many mutants are taken to notice nothing."""
MIN_SECONDS = 600
"""The mutants that decide a verdict get this long, or the time for three runs of the suite if that is more."""
_CRASH = re.compile(r"(Key|Index|Type|Attribute)Error\b")
_WHOLE_GATE = ""
"""Stands for all the tests of a runner that gives only an exit code."""


class MutationTester:
    def __init__(
        self,
        runs: Runs,
        head: Side,
        tests: SuiteRuns,
        files: Sequence[ChangedFile],
        affected: AffectedTests,
        new_tests: Collection[str],
    ) -> None:
        """`new_tests` are those that the change adds or edits."""
        self._runs = replace(runs, doubtful={})  # Or the mutants' failing runs would push the base's run out.
        self._head, self._gate, self._suite, self._files, self._affected = head, tests.gate, tests, files, affected
        self._by_exit_code = not tests.head.runners
        self._new = {_WHOLE_GATE} if self._by_exit_code else set(new_tests)
        self._whole = affected.base
        self._deadline = monotonic() + max(MIN_SECONDS, 3 * self._whole.result.seconds)
        self._passing: set[str] = set()
        self._reaching: dict[str, set[str]] = {}
        self._marked_run: GateRun | None = None
        self._has_tried_old_tests = self._by_exit_code
        self._noticed_by: dict[Mutant, set[str]] = {}

    def examine(self, *, is_feature: bool, must_notice: bool, coverage: bool, max_mutants: int) -> Mutations:
        """Gut the new functions of a feature, look for a mutant that the new tests notice, and then try small ones."""
        old_files = self._affected.by_code
        cost = self._whole.result.seconds if old_files is None else cost_of(self._whole, old_files)
        if coverage or cost <= spare_seconds(self._whole) or (is_feature and not self._new):
            self._observe_with_old_tests()
        elif self._new and (must_notice or not self._by_exit_code):
            self._observe(self._new)
        new_functions = [function for file in self._files for function in file.new_functions] if is_feature else []
        stubs = tuple(_untested(function, "stub") for function in new_functions if function.is_stub)
        if problem := self._problem():
            return Mutations(untested=stubs, problem=problem if must_notice else "")

        weak = [found for function in new_functions if not function.is_stub and (found := self._check(function))]
        gutted = [mutant for file in self._files for one in file.functions for mutant in self._gutted(one)]
        small = mutants.small_mutants(self._files)
        is_noticed = self._is_any_noticed([*gutted, *small]) if must_notice else None
        if monotonic() > self._deadline:
            return Mutations(untested=stubs, problem="The mutants did not all run in the time that they are given.")
        untested = (*stubs, *weak)
        if not untested and is_noticed is not False:  # Or there is more to mend than these would show.
            self._try_in_spare_time(small, max_mutants)
        survivors = [mutant for mutant in small if self._noticed_by.get(mutant) == set()]
        return Mutations(
            untested=untested,
            is_noticed=is_noticed,
            survivors=tuple((_location(mutant.file, mutant.node), mutant.what) for mutant in survivors),
            lines_not_run=self._lines_not_run(),
            has_tried_old_tests=self._has_tried_old_tests,
        )

    def _problem(self) -> str:
        """Say why no mutant can be judged, if that is so."""
        for file in self._files:
            if line := file.unreadable_line:
                return f"{file.file.path} cannot be parsed at line {line}."
        expected = self._new if self._by_exit_code else self._new.intersection(self._suite.head.named("passed"))
        if expected and self._marked_run and self._passing.isdisjoint(expected):
            self._observe(self._files_of(expected))  # They may need the tests before them.
            if self._passing.isdisjoint(expected):
                return "The tests fail once markers are added to the changed functions, so they would fail any mutant."
        return ""

    def _observe_with_old_tests(self) -> None:
        if self._has_tried_old_tests and self._marked_run:
            return
        old_files, self._has_tried_old_tests = self._affected.by_code, True
        if old_files is None or self._by_exit_code:
            self._observe(())
        elif old_files or (self._new and not self._marked_run):
            self._observe({*old_files, *self._new})

    def _observe(self, only: Collection[str]) -> None:
        """Run tests on the code with markers. Only a test that passes there can be said to notice a mutant."""
        edits = {file.file.path: markers.with_markers(file) for file in self._files if file.functions}
        side = self._head.edited("the change, with markers", {**edits})
        names = sorted(set(only) - {_WHOLE_GATE})
        run = self._runs.run(side, self._gate, names)
        if not run.result.ok and not run.cases:  # A linter before the runner may refuse them.
            self._gate = self._gate.keeping_going()
            run = self._runs.run(side, self._gate, names)
        passing = {_WHOLE_GATE} if self._by_exit_code and run.result.ok else set(run.named("passed"))
        self._marked_run, self._passing = run, self._passing | passing
        for marker, tests in run.marks.items():
            self._reaching.setdefault(marker, set()).update(passing if "" in tests else passing.intersection(tests))

    def _files_of(self, tests: Iterable[str]) -> set[str]:
        cases = self._marked_run.cases if self._marked_run else {}
        return {case.file for test in tests if (case := cases.get(test) or self._suite.head.cases.get(test))}

    @property
    def _sees_markers(self) -> bool:
        return not self._by_exit_code and set(self._suite.head.runners) <= PROBED_RUNNERS

    def _tests_reaching(self, file: SourceFile, node: Node) -> set[str]:
        """Return the tests that run a function or a part of one. Any test may depend on what is outside them."""
        place = node if node.type in syntax.FUNCTIONS else markers.marked_statement(node)
        if place is None or not self._sees_markers:
            return self._passing
        return self._reaching.get(markers.marker(file, place), set())

    def _returned_kinds(self, function: Function) -> set[str]:
        prefix = f"{markers.marker(function.file, function.node)} "
        return {marker.removeprefix(prefix) for marker in self._reaching if marker.startswith(prefix)}

    def _never_returns(self, function: Function) -> bool:
        """Return whether the tests run a function that is meant to give a result, and never get one."""
        return self._sees_markers and function.is_meant_to_return and not self._returned_kinds(function)

    def _gutted(self, function: Function) -> list[Mutant]:
        kinds = self._returned_kinds(function)
        return mutants.gutted(function, kinds if self._sees_markers or kinds else {"int"})

    def _check(self, function: Function) -> UntestedFunction | None:
        """Gut a new function. The new tests are tried first, and then all that may have a use for it."""
        reaching = self._tests_reaching(function.file, function.node) & self._new
        is_run = reaching and not self._never_returns(function)
        if is_run and all(self._noticing(mutant, reaching) for mutant in self._gutted(function)):
            return None
        self._observe_with_old_tests()
        reaching = self._tests_reaching(function.file, function.node)
        if reaching and self._never_returns(function):
            return _untested(function, "unnoticed", "it never gets as far as returning its result")
        # A result may be cached by one test and checked by another, and a process without the probe sets no marker.
        files = self._files_of(reaching)
        wider = {test for test in self._passing if test in self._new or self._files_of([test]) & files}
        for mutant in self._gutted(function):
            if not (self._noticed_by.get(mutant) or self._noticing(mutant, wider)):
                return _untested(function, "unnoticed", mutant.what) if reaching else _untested(function, "not-run")
        return None

    def _is_any_noticed(self, candidates: Sequence[Mutant]) -> bool | None:
        """Return whether a new test notices any mutant, or None if the change has nothing that can be mutated."""
        if any(tests & self._new for tests in self._noticed_by.values()):
            return True
        if not candidates:
            return False if any(file.adds_an_empty_class for file in self._files) else None
        new = self._new & self._passing
        ordered = sorted(candidates, key=lambda mutant: new.isdisjoint(self._tests_reaching(mutant.file, mutant.node)))
        return any(self._noticing(mutant, new) for mutant in ordered[:MAX_UNNOTICED])

    def _try_in_spare_time(self, candidates: Sequence[Mutant], limit: int) -> None:
        end, tried = monotonic() + spare_seconds(self._whole), 0
        for mutant in candidates:
            if tried >= limit or (monotonic() > end and (tried >= MIN_MUTANTS or self._is_slow_to_start)):
                return
            reaching = self._tests_reaching(mutant.file, mutant.node)
            is_affordable = self._cost(reaching) <= spare_seconds(self._whole)
            if tests := reaching if is_affordable else reaching & self._new - {_WHOLE_GATE}:
                tried += 1
                self._noticing(mutant, tests)

    @property
    def _is_slow_to_start(self) -> bool:
        return bool(self._marked_run and self._marked_run.result.seconds > spare_seconds(self._whole))

    def _cost(self, tests: Collection[str]) -> float:
        return self._whole.result.seconds if self._by_exit_code else cost_of(self._whole, tests)

    def _noticing(self, mutant: Mutant, tests: Collection[str]) -> set[str]:
        """Return those of the tests that fail on a mutant. All do if the run crashes or has to be killed."""
        if not tests or monotonic() > self._deadline:
            return set()
        assert self._marked_run
        label = f"a mutant of {mutant.file.path}, line {syntax.line_of(mutant.node)}"
        side = self._head.edited(label, {mutant.file.path: mutant.content})
        timeout = min(self._runs.timeout, 20 + 3 * (self._marked_run.result.seconds + self._cost(tests)))
        runs, only = replace(self._runs, timeout=timeout), sorted(set(tests) - {_WHOLE_GATE})
        run = runs.run(side, self._gate, only)
        if not (run.runners or run.result.killed_for or self._by_exit_code or self._gate.keeps_going):
            run = runs.run(side, self._gate.keeping_going(), only)  # A linter before the runner may have refused it.
        if not (run.runners and run.finished) or run.result.killed_for:
            failing = set() if run.result.ok else set(tests)
        else:
            failing = {test for test in tests if run.outcome(test) == "failed"}
            failing -= {test for test in failing if self._only_crashed(test, run, mutant)}
        self._noticed_by.setdefault(mutant, set()).update(failing)
        return failing

    def _only_crashed(self, test: str, run: GateRun, mutant: Mutant) -> bool:
        """Return whether a test that checks nothing has merely tripped over the result of a new function's mutant."""
        body, case = self._suite.new_bodies.get(function_of(test)), run.case(test)
        is_gutted = any(function.node == mutant.node for file in self._files for function in file.new_functions)
        return bool(is_gutted and body and not body.checks and case and _CRASH.match(case.error))

    def _lines_not_run(self) -> tuple[Location, ...]:
        if not (self._marked_run and self._sees_markers):
            return ()
        return tuple(
            Location(file.file.path, line, file.file.quote(line))
            for file in self._files
            for statement, lines in markers.statements_of(file).items()
            if markers.marker(file.file, statement) not in self._reaching
            for line in sorted(lines)
        )


def _location(file: SourceFile, node: Node) -> Location:
    return Location(file.path, syntax.line_of(node), file.quote(syntax.line_of(node)))


def _untested(function: Function, why: Literal["stub", "not-run", "unnoticed"], what: str = "") -> UntestedFunction:
    return UntestedFunction(_location(function.file, function.node), function.name, why, what)
