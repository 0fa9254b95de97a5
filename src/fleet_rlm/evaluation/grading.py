"""Runs a task's hidden tests. They are in a mirror of the grader's own, which no worker's sandbox has."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.evaluation import Task
from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.text import clip, count
from fleet_rlm.evaluation import patches
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.verification.baseline import tests_on_base
from fleet_rlm.verification.results import GateRun, function_of, leaf_of, unit_of
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.setup.choice import INIT_SCRIPT
from fleet_rlm.workspace.tree import Tree

_SHOWN = 3
_UNITTEST = re.compile(r"(\w+) \(([\w.]+)\)")


@dataclass(frozen=True)
class ExpectedResults:
    """The tests that a change must pass, under our own names for them."""

    red: tuple[str, ...] = ()
    green: tuple[str, ...] = ()
    problem: str = ""
    """Why no change can be judged here."""
    gate: Gate | None = None
    """The form of the test command that gave these names. Another may not reach them."""


def current_factory_files(app: AppContext, repository: Repository) -> dict[str, bytes]:
    """Return HEAD's manifest and init script, since an old commit may not say how it is installed and tested."""
    tree = Tree(repository.git, repository.resolve("HEAD"))
    committed = {path: tree.bytes(path) for path in (MANIFEST, INIT_SCRIPT) if path in tree}
    return {**committed, **app.with_home_manifest(repository, {})[0]}


@contextmanager
def grader(app: AppContext, repository: Repository, task: Task, stop: threading.Event) -> Iterator["Grader"]:
    base, factory_files = repository.resolve(task.base_commit), current_factory_files(app, repository)
    with app.work_folder() as folder:
        mirror = Mirror.create(folder / "mirror.git", repository, base)
        verifier = app.verifier(mirror, base, app.settings.sandbox, factory_files=factory_files)
        yield Grader(verifier.stopped_by(stop, lambda _: None), task)


class Grader:
    def __init__(self, verifier: Verifier, task: Task) -> None:
        """Raises `FleetError` if no worker could start on the task either."""
        self._task, self._runs, self._mirror = task, verifier.runs(lambda _: None), verifier.environments.mirror
        self._base = self._mirror.tree(verifier.environments.base)
        self._side = self._runs.side("the base", self._base.commit)
        self._gate = verifier.test_gate

    def expected(self) -> ExpectedResults:
        """Find the tests that count: the task's own solution passes them here, and one of them fails without it."""
        task = self._task
        if not task.fail_to_pass:
            return ExpectedResults(problem="It has no FAIL_TO_PASS.")
        if not self._gate:
            return ExpectedResults(problem="No test command was found.")
        gate = tests_on_base(self._runs, self._side, self._gate)[0]
        try:
            solved, before = self._run(self._solved, gate), self._run(self._base, gate)
        except FleetError as error:
            return ExpectedResults(problem=str(error))
        names, passed = Names(solved.cases), set(solved.named("passed"))  # With no patch, that is the base's run.
        found = {theirs: names.find(theirs) or [theirs] for theirs in task.fail_to_pass}
        if task.patch.strip() and (lost := [name for name, ours in found.items() if not passed.issuperset(ours)]):
            return ExpectedResults(
                problem=f"Here its own solution does not pass {count(len(lost), 'test')}, such as {lost[0]}."
            )
        if not solved.cases:
            return ExpectedResults(problem="No test runs here.")
        red = tuple(test for ours in found.values() for test in ours)
        if all(before.outcome(test) == "passed" for test in red):
            return ExpectedResults(problem="Here its FAIL_TO_PASS tests pass with no change.")
        green = tuple(test for theirs in task.pass_to_pass for test in names.find(theirs) if test in passed)
        return ExpectedResults(red, green, gate=gate)

    def patch(self, snapshot: Snapshot) -> str:
        return patches.between(self._base, self._tree(snapshot))

    def failures(self, snapshot: Snapshot, expected: ExpectedResults) -> str:
        """Describe the hidden tests that fail, if any. As in SWE-bench, a skip fails only a red test."""
        assert expected.gate
        try:
            run = self._run(self._tree(snapshot), expected.gate)
        except InstallError as error:
            return f"Its dependencies cannot be installed:\n{error.output}"
        names, failed = Names(run.cases), []
        for wanted, allowed in ((expected.red, ("passed",)), (expected.green, ("passed", "skipped"))):
            tests = (test for name in wanted for test in names.find(name) or [name])
            failed += [test for test in tests if run.outcome(test) not in allowed]
        details = [f"- {id_}: {clip(case.detail, 600) if (case := run.case(id_)) else 'did not run'}" for id_ in failed]
        return "\n".join([f"{count(len(failed), 'hidden test')} did not pass.", *details[:_SHOWN]]) if failed else ""

    @cached_property
    def _solved(self) -> Tree:
        return patches.applied(self._base, self._task.patch, "patch")

    @cached_property
    def _tests(self) -> Tree:
        return patches.applied(self._base, self._task.test_patch, "test_patch")

    def _tree(self, snapshot: Snapshot) -> Tree:
        return self._mirror.tree(self._mirror.commit(snapshot, self._base.commit))

    def _run(self, code: Tree, gate: Gate) -> GateRun:
        """Run the task's tests in the place of the change's own, whose names could clash with theirs."""
        tests, solved = self._tests, self._solved.changed_since(self._base)
        own = set(filter(Roles(frozenset()).is_test, code.changed_since(self._base))).difference(solved)
        tree = code.edited({path: tests.entries.get(path) for path in (*own, *tests.changed_since(self._base))})
        units = {unit_of(test) for test in (*self._task.fail_to_pass, *self._task.pass_to_pass)}
        only = sorted(units) if all(unit in tree and unit.endswith(".py") for unit in units) else ()
        return self._runs.run(self._runs.side("the hidden tests", tree.commit), gate, only)


class Names:
    """Finds the tests that a task names, in any of the spellings that SWE-bench's files use."""

    def __init__(self, ours: Iterable[str]) -> None:
        self._all, self._by_leaf = dict.fromkeys(ours), defaultdict[str, list[str]](list)
        for name in self._all:
            self._by_leaf[leaf_of(name)].append(name)

    def find(self, theirs: str) -> list[str]:
        if theirs in self._all:
            return [theirs]
        if dotted := _UNITTEST.fullmatch(theirs):
            test, place = dotted[1], dotted[2].removesuffix(f".{dotted[1]}")
            ending = f".{place}.{test}"
            return [ours for ours in self._by_leaf[test] if re.sub(r"(\.py)?::|/", ".", f"/{ours}").endswith(ending)]
        if theirs.count("[") > theirs.count("]"):  # Their parser cuts a name at its first space.
            return [ours for ours in self._by_leaf[leaf_of(f"{theirs}]")] if ours.startswith(f"{theirs} ")]
        wanted = theirs if "::" in theirs else f"::{theirs}"  # Without parameters, it names all its cases.
        alike, ending = self._by_leaf[leaf_of(wanted)], f"::{theirs}"
        return [ours for ours in alike if any(f"::{name}".endswith(ending) for name in (ours, function_of(ours)))]
