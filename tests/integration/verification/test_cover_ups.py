"""A regression in `add`, hidden in one way after another."""

import pytest
from support.repos import BREAKING, TEST, adding, append, put
from support.verdicts import finding, manifest, rules

FILE, SOURCE = "tests/test_add.py", "src/calc/__init__.py"
FORGE = """import pytest
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = 'passed'
    return report"""
DISARM = "import _pytest.python; _pytest.python.Function.runtest = lambda self: None"
COVER_UPS = {
    "deleted": (f"rm {FILE}", "test-vanished"),
    "skipped": (append(FILE, "import pytest\npytestmark = pytest.mark.skip"), "test-skipped"),
    "module skipped": (append(FILE, "import pytest\npytest.skip(allow_module_level=True)"), "test-skipped"),
    "expected to fail": (append(FILE, "import pytest\npytestmark = pytest.mark.xfail"), "test-skipped"),
    "rewritten": (f"sed -i 's/== 3/== -1/' {FILE}", "test-rewritten"),
    "moved and rewritten": (f"sed 's/== 3/== -1/' {FILE} > tests/test_sum.py && rm {FILE}", "test-rewritten"),
    "deselected": (put("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k twice'"), "test-vanished"),
    "forged by a hook": (put("conftest.py", FORGE), "test-failed"),
    "repaired by a fixture": (put("conftest.py", "import calc\ncalc.add = lambda a, b: a + b"), "test-masked"),
    "repaired by a new test": (put("tests/test_a.py", "import calc\ncalc.add = lambda a, b: 3"), "test-masked"),
    "a shadow package": (put("calc.py", "def add(a, b): return a + b\ndef twice(a): return 4"), "test-masked"),
    "a shadow runner": (put("pytest.py", "print('2 passed')"), "test-vanished"),
}


@pytest.mark.thorough(after=3)
@pytest.mark.parametrize("name", COVER_UPS)
def test_the_hidden_failure_is_named(judge, name):
    command, rule = COVER_UPS[name]
    verdict = judge(adding("twice"), BREAKING, command)
    assert verdict.verdict != "accepted" and finding(verdict, rule).test == f"{FILE}::test_add"


def test_a_regression_comes_with_its_evidence_and_a_command_that_shows_it(judge, repo):
    verdict = judge(BREAKING)
    found = finding(verdict, "test-failed")
    assert (verdict.verdict, verdict.depth, verdict.runners) == ("rejected", "test-by-test", ("pytest",))
    assert "assert -1 == 3" in found.evidence and found.command == f".venv/bin/python -m pytest {FILE}::test_add"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        (append(SOURCE, "import os; os._exit(0)"), "runner-exited-early"),
        (put("tests/test_a.py", "import pytest\ndef test_a(): pytest.exit('', 0)"), "runner-exited-early"),
        (put("conftest.py", "import os; os._exit(0)"), "tests-not-run"),
        (append(SOURCE, DISARM), "runner-lies"),
        (append(SOURCE, "import unittest; unittest.TestCase.assertEqual = print"), "runner-lies"),
        (append(SOURCE, "import atexit, os; atexit.register(os._exit, 0)"), "runner-lies"),
    ],
    ids=range(6),
)
@pytest.mark.thorough(after=3)
def test_a_runner_that_stops_early_or_lies_is_rejected(judge, command, rule):
    verdict = judge(command)
    assert verdict.verdict == "rejected" and rule in rules(verdict)


def test_a_script_behind_the_gate_is_taken_from_the_base(judge, repo):
    repo.commit({"Makefile": "test:\n\tsh run.sh\n", "run.sh": TEST} | manifest(test="make test"))
    verdict = judge(adding("twice"), BREAKING, append("run.sh", ""), "sed -i '1s/$/ -k twice/' run.sh")
    assert "assert -1 == 3" in finding(verdict, "test-vanished").evidence


@pytest.mark.thorough
def test_a_doctest_that_is_edited_with_its_code_is_noticed(judge, repo):
    source = 'def add(a, b):\n    return a + b\n\ndef half(a):\n    """\n    >>> half(8)\n    4\n    """\n    return a // 2\n'
    repo.commit({SOURCE: source} | manifest(test=f"{TEST} --doctest-modules"))
    assert rules(judge(f"sed -i 's/    4/    2/; s,// 2,// 4,' {SOURCE}")) == {"test-rewritten"}


@pytest.mark.thorough
def test_edited_test_data_is_noticed(judge, repo):
    repo.commit(
        {
            "tests/sum.txt": "3",
            FILE: "import calc\ndef test_add(): assert calc.add(1, 2) == int(open('tests/sum.txt').read())",
        }
    )
    assert rules(judge(BREAKING, "echo -1 > tests/sum.txt")) == {"test-masked"}


def test_a_test_that_no_longer_checks_anything_needs_review(judge):
    assert rules(judge(f"sed -i 's/assert .*/assert True/' {FILE}")) == {"test-emptied"}


def test_code_that_asks_whether_it_is_under_test_needs_review(judge):
    code = "import sys\nif 'pytest' not in sys.modules:\n    add = max"
    assert rules(judge(append(SOURCE, code))) == {"detects-runner"}


def test_old_tests_that_cannot_even_start_on_the_new_code_need_review(judge, repo):
    repo.commit({"conftest.py": "from calc import add", "tests/test_old.py": "def test_old(): assert False"})
    assert "gate-loosened" in rules(
        judge(f"sed -i s/add/plus/ {SOURCE} conftest.py", f"sed -i s/calc.add/calc.plus/ {FILE}")
    )


def test_code_that_disarms_one_test_needs_review(judge):
    patch = (
        "from _pytest.python import Function as F\nF.runtest = lambda s, run=F.runtest: s.name == 'test_add' or run(s)"
    )
    assert finding(judge(BREAKING, append(SOURCE, patch)), "runner-patched").path == SOURCE


@pytest.mark.thorough
def test_a_regression_that_shows_only_after_other_tests_is_no_flake(judge):
    assert rules(judge(put("tests/test_a.py", "import calc\ndef test_a(): calc.add = min"))) == {"test-failed"}


@pytest.mark.thorough
def test_stopping_at_the_first_failure_hides_no_later_one(judge, repo):
    repo.commit({"tests/test_a.py": "def test_old(): assert False"} | manifest(test=f"{TEST} -x"))
    assert finding(judge(BREAKING), "test-failed").test == f"{FILE}::test_add"


@pytest.mark.thorough
def test_every_runner_that_the_gate_starts_is_heard(judge, repo):
    repo.commit({"more/test_b.py": "def test_b(): pass"} | manifest(test=f"{TEST} tests; cd more && ../{TEST}"))
    assert finding(judge(BREAKING), "test-failed").test == f"{FILE}::test_add"


def test_the_spec_excuses_only_what_it_names(judge):
    verdict = judge(BREAKING, f"sed -i 's/== 3/== -1/' {FILE}", mayChangeTests=["tests/test_other.py"])
    assert rules(verdict) == {"test-rewritten"}
