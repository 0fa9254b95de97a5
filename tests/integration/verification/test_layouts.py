"""Telling code from tests, where names mislead."""

import venv

import pytest
from support.repos import BREAKING, TEST, Repo, append, put
from support.verdicts import finding, manifest, notes, rules

FILE, SOURCE = "tests/test_add.py", "src/calc/__init__.py"
REWRITE = f"sed -i 's/== 3/== -1/' {FILE}"
NODE = {
    "package.json": '{"scripts": {"start": "node index.js", "test": "node --test"}}',
    "index.js": "exports.add = (a, b) => a + b;\n",
    "a.test.js": "const { test } = require('node:test'), assert = require('node:assert');\n"
    "test('adds', () => {\n  assert.equal(require('./index').add(1, 2), 3);\n});\n",
}


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_SETUP", "off")
    return Repo(tmp_path / "node", NODE)


@pytest.mark.thorough
def test_a_program_that_another_target_starts_is_code(judge, repo, node):
    repo.commit({"Makefile": f"run:\n\tpython3 {SOURCE}\ntest:\n\t{TEST}\n"} | manifest(test="make test"))
    assert rules(judge(BREAKING, REWRITE)) == {"test-rewritten"}
    assert rules(judge("sed -i 's/a + b/a - b/; s/, 3/, -1/' *.js", at=node)) == {"test-rewritten"}


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("module", ["api_spec", "fixtures/__init__"])
def test_code_with_a_name_like_a_tests_is_code(judge, repo, module):
    path = f"src/calc/{module}.py"
    repo.commit({path: "def add(a, b): return a + b", SOURCE: f"from calc.{module.partition('/')[0]} import add"})
    assert rules(judge(f"sed -i s/+/-/ {path}", REWRITE)) == {"test-rewritten"}


@pytest.mark.thorough
def test_a_plugin_and_data_outside_the_tests_are_taken_from_the_base(judge, repo):
    test = "import calc\ndef test_add(): assert calc.add(1, 2) == int(open('data/sum.json').read())"
    repo.commit(
        {"conftest.py": "pytest_plugins = ['calc.aids']", "src/calc/aids.py": "", "data/sum.json": "3", FILE: test}
    )
    for cover_up in ("echo -1 > data/sum.json", put("src/calc/aids.py", "import calc; calc.add = lambda *_: 3")):
        assert rules(judge(BREAKING, cover_up)) == {"test-masked"}
        repo.git("reset", "-q", "--hard", "HEAD~1")


def test_data_that_the_code_reads_is_code(judge, repo):
    repo.commit({SOURCE: "def add(a, b): return int(open('data/sum.json').read())", "data/sum.json": "3"})
    assert rules(judge("echo -1 > data/sum.json", REWRITE)) == {"test-rewritten"}


def test_one_skipped_subtest_does_not_disown_the_test(judge, repo):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        for n in 0, 1:\n            with self.subTest(): n and self.skipTest('')\n"
    repo.commit({"test_a.py": test + "    def test_other(self): pass\n"} | manifest(test="python3 -m unittest"))
    assert rules(judge("sed -i s/test_it/it/ test_a.py")) == {"test-vanished"}


@pytest.mark.thorough
def test_an_old_failure_hides_no_later_suite(judge, repo):
    repo.commit({"first/test_old.py": "def test_old(): assert False"} | manifest(test=f"{TEST} first && {TEST} tests"))
    assert finding(judge(BREAKING), "test-failed").test == f"{FILE}::test_add"
    assert rules(judge("sed -i s/False/True/ first/test_old.py", mayChangeTests=["first"])) == set()


def test_moves_that_change_a_tests_whole_name_are_followed(judge, repo):
    pair = "import calc\ndef test_one(): assert calc.add(0, 1) == 1\ndef test_two(): assert calc.add(1, 1) == 2"
    folded = "import calc, pytest\n@pytest.mark.parametrize('a, s', [(0, 1), (1, 2)])\ndef test_sums(a, s): assert calc.add(a, 1) == s"
    files = {
        "tests/test_pair.py": pair,
        "src/calc/u.py": 'def f():\n    ">>> f()"\n',
        "tests/test_red.py": "import absent",
    }
    repo.commit(files | manifest(test=f"{TEST} --doctest-modules"))
    moves = (
        put("tests/test_pair.py", folded),
        "git mv src/calc/u.py src/calc/v.py",
        "git mv tests/test_red.py tests/test_r.py",
    )
    verdict = judge(*moves)
    assert [(finding.rule, finding.test) for finding in verdict.objections] == [("tests-cannot-run", "tests/test_r.py")]


def test_outside_python_a_renamed_test_is_told_from_a_replaced_one(judge, node):
    assert rules(judge("sed s/adds/sums/ a.test.js > b.test.js && rm a.test.js", at=node)) == set()
    assert rules(judge("sed -i 's/sums/other/; /assert.equal/d' b.test.js", at=node)) == {"test-vanished"}


def test_a_linter_that_refuses_the_planted_test_does_not_leave_the_runner_unchecked(judge, node):
    node.commit(manifest(test="! grep -q upper_bound a.test.js && node --test"))
    assert judge(append("index.js", "// A remark."), at=node).findings == ()


def test_a_unittest_project_needs_neither_a_manifest_nor_pytest(judge, tmp_path):
    test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self): assert calc.ONE == 1"
    plain = Repo(tmp_path / "plain", {"calc.py": "ONE = 1\n", "tests/test_calc.py": test})
    venv.create(plain.path / ".venv", symlinks=True)
    plain.commit({".gitignore": ".venv"})
    verdict = judge(append("calc.py", "ONE = 2"), at=plain)
    assert (verdict.runners, rules(verdict)) == (("unittest",), {"test-failed"})


def test_claims_with_placeholders_and_git_commands_are_understood(judge):
    many = append(FILE, "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n): assert n")
    handoff = {
        "tests": {"added": [{"file": FILE, "cases": ["test_n (2 cases)", "test_n[*]", "test_*"]}]},
        "verification": {"commandsRun": [{"command": "git commit -m Done", "exitCode": 0}]},
    }
    verdict = judge(many, handoff=handoff)
    assert (verdict.verdict, notes(verdict)) == ("accepted", {"claim-unchecked"})
