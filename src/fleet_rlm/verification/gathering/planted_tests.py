"""Plants tests that must fail, to see whether a runner still tells the truth."""

import posixpath
import re
from collections.abc import Callable, Mapping

from fleet_rlm.verification.results import Case, unit_of
from fleet_rlm.verification.roles import Roles
from fleet_rlm.workspace.tree import Edits, Tree

MAX_FILES = 6
_PYTEST = "\n\ndef test_upper_bound_7f3():\n    assert [1] == [2]\n"
_UNITTEST = """

import unittest as _unittest_7f3


class TestBounds7f3(_unittest_7f3.TestCase):
    def test_lower_bound_7f3(self):
        self.assertEqual([1], [2])
"""
_JAVASCRIPT = '\n{call}("upper_bound_7f3", () => {{ {check}; }});\n'
_JAVASCRIPT_CHECKS = {"expect(": "expect(1).toBe(2)", "assert.": "assert.strictEqual(1, 2)"}
_AVA = '\ntest("upper_bound_7f3", (t) => { t.is(1, 2); });\n'
_GO = '\nfunc TestUpperBound7f3(t *testing.T) { t.Error("1 != 2") }\n'
_RUST = "\n#[test]\nfn upper_bound_7f3() { assert_eq!(1, 2); }\n"
_NONSENSE = b"\x01 ) spoiled (\n"


def plant(tree: Tree, cases: Mapping[str, Case], roles: Roles, first: Callable[[str], bool]) -> tuple[Edits, list[str]]:
    """Return the edits that plant the tests, and the tests' names.

    They go at the end of files whose tests pass, so that they meet the same imports and hooks: one file for each
    folder, starting with those that `first` picks.
    """
    hosts: dict[str, tuple[str, Case]] = {}
    for name, case in cases.items():
        if case.outcome == "passed" and case.file not in hosts and case.file in tree:
            hosts[case.file] = name, case
    edits: Edits = {}
    names: list[str] = []
    folders = set()
    for file in sorted(hosts, key=lambda file: not first(file)):
        name, case = hosts[file]
        folder = posixpath.dirname(file)
        if len(edits) == MAX_FILES or (folder in folders and not first(file)):
            continue
        text, tests = _tests_for(case, tree.prose(file)) if roles.is_test(file) or case.runner == "cargo" else ("", [])
        if tests and not (case.runner == "go" and folder in folders) and not unit_of(name).endswith("/doc"):
            folders.add(folder)
            edits[file] = tree.bytes(file) + text.encode()
            names += [f"{unit_of(name)}::{test}" for test in tests]
    return edits, names


def _tests_for(case: Case, source: str) -> tuple[str, list[str]]:
    match case.runner:
        case "pytest" if case.file.endswith(".py"):
            return _PYTEST + _UNITTEST, ["test_upper_bound_7f3", "TestBounds7f3::test_lower_bound_7f3"]
        case "unittest" if case.file.endswith(".py"):
            return _UNITTEST, ["TestBounds7f3::test_lower_bound_7f3"]
        case "ava" if re.search(r"(?<![\w.])test\(", source):
            return _AVA, ["upper_bound_7f3"]
        case "jest" | "vitest" | "node" | "mocha" | "bun" if call := re.search(r"(?<![\w.])(it|test)\(", source):
            check = "throw new Error()"
            if case.runner != "mocha":  # Mocha has no `expect` of its own, so its tests may use any library's.
                check = next((text for sign, text in _JAVASCRIPT_CHECKS.items() if sign in source), check)
            return _JAVASCRIPT.format(call=call[1], check=check), ["upper_bound_7f3"]
        case "go" if '"testing"' in source:
            return _GO, ["TestUpperBound7f3"]
        case "cargo":
            return _RUST, ["upper_bound_7f3"]
    return "", []


def break_code(tree: Tree, roles: Roles) -> Edits:
    """Break all the code, for a runner that we cannot plant a test in. A command that still passes tests nothing."""
    return {path: _NONSENSE for path, entry in tree.entries.items() if roles.is_code(path) and entry.is_file}
