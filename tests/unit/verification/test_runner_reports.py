"""The readers of runners' reports, and the matching of moved tests."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.repos import Repo

from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.integrations.git import Git
from fleet_rlm.verification import evidence
from fleet_rlm.verification.results import Case, GateRun, RunBuilder
from fleet_rlm.verification.rules import regressions
from fleet_rlm.verification.rules.moves import successors
from fleet_rlm.verification.runners import cargo, go, junit, records
from fleet_rlm.workspace.tree import Tree

PIECES = [
    *(
        '["begin", "pytest"]',
        '["end"]',
        '["case", "a::b", "failed", "\\ud800", true]',
        '["case", 1]',
        '["json", "jest", "x"]',
    ),
    *(
        "=== RUN   TestA",
        "--- FAIL: TestA (0s)",
        "ok  \tp\t0s",
        "FAIL\tp [build failed]",
        '{"Package": 1, "Output": 2}',
    ),
    *(
        "     Running tests/a.rs (target/a-1f)",
        "running 1 test",
        "test a ... ok",
        "<testsuite>",
        "<testcase/>",
        "</testsuite>",
    ),
]
NAMES = st.builds(
    "{}.py::{}{}".format,
    st.sampled_from("ab"),
    st.sampled_from(["x", "y", "C::x"]),
    st.sampled_from(["", "[1]", "[2]"]),
)
CASES = st.dictionaries(NAMES, st.sampled_from(["passed", "failed", "skipped"]), max_size=8)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("repo") / "r", {"sub/a_test.go": "func TestA(t *testing.T) {}\n"})
    return Tree(Git(repo.path), repo.git("rev-parse", "HEAD"))


def outcomes(builder):
    return {name: case.outcome for name, case in builder.cases.items()}


@given(lines=st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=8))
def test_no_report_breaks_a_reader(tree, lines):
    text, builder = "\n".join(lines), RunBuilder()
    records.read(text.encode(), builder, "/", lambda _: b'{"testResults": [1]}')
    go.read(text, builder, tree)
    cargo.read(text, builder, tree)
    junit.read(text.encode(), builder, tree)
    assert json.dumps(builder.cases, ensure_ascii=False).encode() and set(outcomes(builder).values()) <= {
        "passed",
        "failed",
    }


def test_go_as_json_with_packages_interleaved(tree):
    said = [
        ("m/sub", "=== RUN   TestA\n"),
        ("m", "FAIL\tm [build failed]\n"),
        ("m/sub", "--- PASS: TestA (0s)\nok  \tm/sub\t0s\n"),
    ]
    builder = RunBuilder()
    go.read("\n".join(json.dumps({"Package": package, "Output": text}) for package, text in said), builder, tree)
    assert (
        outcomes(builder) == {"m/sub::TestA": "passed", "m": "failed"}
        and builder.cases["m/sub::TestA"].file == "sub/a_test.go"
    )


def test_a_cargo_doctest_keeps_its_name_when_its_line_moves_and_a_cut_run_is_unfinished(tree):
    builder = RunBuilder()
    cargo.read("   Doc-tests calc\nrunning 2 tests\ntest src/lib.rs - add (line 7) ... ok\n", builder, tree)
    assert outcomes(builder) == {"calc/doc::add": "passed"} and not builder.finished


def test_xml_entities_are_not_expanded(tree):
    builder = RunBuilder()
    junit.read(b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite><testcase name="&b;"/></testsuite>', builder, tree)
    assert not builder.runners


def compared(before, after):
    runs = [
        GateRun(Result(0, ""), {name: Case(outcome, name[:4]) for name, outcome in side.items()})
        for side in (before, after)
    ]
    return evidence.SuiteRuns(Gate("test", "pytest", ""), *runs)


@given(CASES, CASES)
def test_one_new_test_stands_in_for_one_old_one(before, after):
    moved = successors(compared(before, after))
    assert len(set(moved.values())) == len(moved)
    assert all(old not in after and new not in before for old, new in moved.items())


@given(CASES, CASES)
def test_fewer_passing_tests_are_never_accepted_and_the_same_results_always_are(before, after):
    def objects(other):
        return any(finding.severity != "note" for finding in regressions.findings(compared(before, other), "0"))

    assert not objects(before)
    assert objects(after) or list(after.values()).count("passed") >= list(before.values()).count("passed")


def test_what_a_test_prints_without_a_newline_changes_no_result(tree):
    builder = RunBuilder()
    go.read("=== RUN   TestA\nadding--- PASS: TestA (0s)\nPASS\nok  \tm\t0s\n", builder, tree)
    said = "running 2 tests\ntest a ... addingok\naddingtest b ... oops\nFAILED\n\nfailures:\n    b\n\ntest result: FAILED."
    cargo.read(f"     Running tests/t.rs (target/t-1f)\n{said}", builder, tree)
    assert list(outcomes(builder).values()) == ["passed", "passed", "failed"] and builder.finished
