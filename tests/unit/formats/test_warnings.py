"""Files that could be misread in silence."""

import json

import pytest

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion
from fleet_rlm.formats.contracts import contract_text, parse_contract
from fleet_rlm.formats.inspection import inspect

TASK = "## Task 1: One\n\nDo it.\n\n"
A = {"id": "a", "description": "A."}


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return inspect(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("services.yaml", "commands: {test: {command: pytest, cwd: web}}", "commands.test.cwd has no effect"),
        ("services.yaml", "commands: {test: x}\nservices: {db: {start: x, helthcheck: y}}", "db.helthcheck has no"),
        ("services.yaml", "commands: {test: x, lint: [ruff, check, .]}", "runs as `ruff && check && .`"),
        ("f.yaml", "- id: a\n  description: Fix #12 today", "line 2: YAML takes '#12 today' for a comment"),
        ("f.yaml", "- {id: a, description: A., offLimits: 'docs/, ci/'}", "'docs/, ci/' as one path"),
        ("plan.md", f"{TASK}<!--\n## Task 2: Two\n\nNot now.\n-->\n", "line 6: this task is inside a comment"),
        ("plan.md", f"{TASK}## Final Task: Ship\n\nShip it.\n", "line 5: this is not read as a task"),
    ],
)
def test_a_doubtful_reading_gets_one_warning(read, name, text, warning):
    found = read(name, text)
    assert len(found["warnings"]) == 1 and warning in found["warnings"][0] and len(found.get("features", [1])) == 1


def test_real_comments_and_quoted_marks_get_none(read):
    assert not read("f.yaml", "- id: a  # First\n  description: |\n    Fix #12\n  milestone: 'v #1'")["warnings"]


def test_all_commands_before_an_expectation_are_kept(read):
    [task] = read("plan.md", f"{TASK}Run: `make`\nRun: `make test`\nExpected: PASS\n")["features"]
    assert task["verificationSteps"] == ["Run: make\nRun: make test\nExpected: PASS"]


def test_milestones_beside_the_features_may_name_them_but_hold_no_others(read):
    named = read("f.json", {"features": [A], "milestones": [{"id": "one", "features": ["a"]}]})
    assert named["features"][0]["milestone"] == "one"
    assert read("f.json", {"features": [], "milestones": [{"id": "one", "features": [A]}]}) == named
    with pytest.raises(FleetError, match="both at the top and inside milestones"):
        read("f.json", {"features": [A], "milestones": [{"id": "one", "features": [A | {"id": "b"}]}]})


def test_an_assertion_may_have_its_id_last_or_in_lower_case():
    found = parse_contract("## Log in (VAL-AUTH)\n### It works (VAL-A-004)\nTry.\n### val-a-005: Too\n", "c")
    assert [(warning.id, warning.title, warning.body) for warning in found] == [
        ("VAL-A-004", "It works", "Try."),
        ("val-a-005", "Too", ""),
    ]


def test_an_assertion_with_a_bad_id_is_written_for_the_user_to_mend():
    assert "### first one: Works" in contract_text([Assertion(id="first\none", title="Works")])
