"""A fix that a review adds needs a test that fails without it, where there can be one."""

import pytest
from support.model import bash, call, submit
from support.repos import part, put

from fleet_rlm import Feature, Fleet
from fleet_rlm.orchestrator.review.fix_kind import kind_of_fix

FILES = ("a.py", "test_a.py", "README.md")


@pytest.mark.parametrize(
    ("kind", "skill", "changed", "evidence", "expected"),
    [
        (None, "backend-worker", FILES, ["a.py:1"], "feature"),
        (None, "backend-worker", FILES, ["README.md:3", "It printed 1."], "feature"),
        (None, "backend-worker", FILES, ["README.md says 2, and a.py:1 has 1."], "feature"),
        (None, "backend-worker", (), [""], "feature"),
        ("feature", "backend-worker", FILES, ["README.md:3", "`test_a.py`, line 5, asserts nothing."], None),
        (None, "backend-worker", ("README.md",), [""], None),
        ("refactor", "backend-worker", FILES, ["a.py:1"], None),
        (None, "refactor-run", FILES, ["a.py:1"], None),
    ],
)
def test_only_a_fix_of_behaviour_is_a_feature(kind, skill, changed, evidence, expected):
    assert kind_of_fix(Feature(id="a", description="A.", kind=kind), skill, changed, evidence, FILES) == expected


def test_a_fix_with_no_test_goes_back_to_its_worker(model, repo):
    fault = {"feature": "a", "problem": "It lacks a name.", "evidence": "a.py:1"}
    steps = {
        "a": [bash(part("a")), submit()],
        "fix-a": [bash(put("b.py", "VALUE = 1")), submit(), bash(part("b")), submit()],
    }

    def mind(seen):
        if seen.role == "tester":
            trial = {"item": f"{seen.feature}/1", "result": "untested", "observed": "No."}
            return call("submit", summary="Looked.", trials=[trial])
        if seen.role:
            return call("submit", summary="Read it.", faults=[fault] * (seen.feature == "a"))
        return steps[seen.feature][seen.step]

    model.mind = mind
    Fleet(review="on").run([{"id": "a", "description": "Add a."}], repo=repo.path, id="m")
    assert "no-red-test" in model.asked("fix-a", 2)[0].last and repo.landed() == ["a", "fix-a"]
