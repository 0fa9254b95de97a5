"""The arithmetic of an evaluation, and the spellings of tasks and tests."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.evaluation import Task
from fleet_rlm.evaluation.grading import Names
from fleet_rlm.evaluation.scores import sign_test, wilson
from fleet_rlm.formats.skills import parse_skill, skill_text
from fleet_rlm.formats.swe_bench import read_tasks, task_line

OURS = ["t/test_a.py::A::test_x", "t/test_a.py::BA::test_x", "t/test_b.py::test_y[a b]", "t/test_b.py::test_y[ab]"]


def test_known_intervals_and_chances():
    assert [wilson(0, 10), wilson(5, 10), wilson(10, 10)] == [(0, 0.2775), (0.2366, 0.7634), (0.7225, 1)]
    assert [sign_test(0, 0), sign_test(2, 0), sign_test(9, 1)] == [1, 0.5, 22 / 1024]


@pytest.mark.parametrize(
    ("theirs", "found"),
    [
        (OURS[0], [0]),
        ("test_x (t.test_a.A)", [0]),
        ("test_x (test_a.BA.test_x)", [1]),
        ("test_x", [0, 1]),
        ("test_y", [2, 3]),
        ("t/test_b.py::test_y", [2, 3]),
        ("t/test_b.py::test_y[a", [2]),
        ("t/test_c.py::test_y", []),
        ("A docstring, as Django prints one.", []),
    ],
)
def test_a_test_is_found_by_each_of_its_spellings(theirs, found):
    assert Names(OURS).find(theirs) == [OURS[index] for index in found]


@given(st.text(), st.lists(st.text()), st.sampled_from(["lines", "list", "indented"]))
def test_a_task_comes_back_as_it_was_written(tmp_path_factory, text, names, form):
    task = Task(
        instance_id="a__b-1", base_commit="a" * 40, problem_statement=f"x{text}", patch=text, fail_to_pass=names
    )
    data = json.loads(task_line(task))
    forms = {
        "lines": json.dumps(data, ensure_ascii=False),
        "list": json.dumps([data]),
        "indented": json.dumps(data, indent=1),
    }
    (file := tmp_path_factory.getbasetemp() / "tasks.jsonl").write_text(forms[form])
    assert read_tasks(file) == [task]


@pytest.mark.parametrize(
    "head", ["", "---\nname: a\nkind: feature\n---\n", "| name | description |\n|-|-|\n| a | b |\n\n"]
)
def test_a_skill_is_renamed_whatever_its_front_matter(head):
    old = parse_skill(f"{head}# Work\nThen say\n\nname: this", "a", "a")
    new = parse_skill(skill_text(old, "b"), "other", "b") if head else parse_skill(skill_text(old, "b"), "b", "b")
    assert (new.name, new.body, new.kind, new.description) == ("b", old.body, old.kind, old.description)
