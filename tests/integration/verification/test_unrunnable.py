"""A test that cannot run guards nothing, so a change that it may bear on is never accepted."""

import json

import pytest
from support.repos import TEST, Repo, adding, append, put
from support.verdicts import finding, manifest, notes, rules

from fleet_rlm import Fleet

SOURCE, RULE = "src/calc/__init__.py", "tests-cannot-run"
NEEDS_A_FILE = {"tests/test_db.py": "import calc\ndef test_db(): assert calc.add(1, 1) == int(open('.env').read())"}
LACKING = """import os, socket, subprocess, unittest, pytest, calc
@pytest.fixture
def db(): raise RuntimeError('boom')
def test_file(): open('.env')
def test_server(): socket.create_connection(('127.0.0.1', 9))
def test_variable(): os.environ['DATABASE_URL']
def test_module(): import absent
def test_optional(): pytest.importorskip('absent')
def test_program(): subprocess.run('no-such-program', shell=True, check=True)
def test_set_up(db): pass
def test_library(): __import__("string").Template("$a").substitute()
def test_red(): assert calc.add(1, 1) == 3
def test_wrong(): calc.add(1, '')
def test_no_raise():
    with pytest.raises(FileNotFoundError): pass
@pytest.mark.skip(reason='Windows only')
def test_skipped(): pass
"""
WEB = {
    "web/package.json": json.dumps({"scripts": {"test": "node check-test.js"}}),
    "web/check-test.js": "require('./calc');\n",
    "web/calc.js": "exports.one = 1;\n",
}


def with_known_failures(*entries):
    return {".factory/services.yaml": json.dumps({"commands": {"test": TEST}, "knownFailures": entries})}


def test_each_cause_is_named_with_its_fix_and_an_honest_failure_stays_a_note(judge, repo):
    unloaded = "import calc\n1 / 0\ndef test_a(): pass\nclass TestB:\n    def test_b(self): pass\n"
    repo.commit({"tests/test_lacking.py": LACKING, "tests/test_unloaded.py": unloaded})
    verdict = judge(adding("twice"))
    said = {
        tuple(test.rpartition("::")[2] for test in finding.tests): finding.message for finding in verdict.objections
    }
    assert (verdict.verdict, rules(verdict), verdict.tally) == ("needs-review", {RULE}, "2 of 16 tests passed")
    assert "'.env'" in said["test_file",] and "--copy" in said["test_file",]
    assert "`services`" in said["test_server",] and "--env" in said["test_variable",]
    assert said["test_module", "test_optional"].startswith("2 tests in tests/test_lacking.py cannot run here")
    assert "set-up fails: RuntimeError: boom" in said["test_set_up",] and ("test_program",) in said
    assert said["tests/test_unloaded.py",].startswith("At least 2 tests in") and len(said) == 8
    assert "KeyError: 'a'" in said["test_library",]
    assert finding(verdict, "already-failing").message.startswith("3 tests")


def test_unittest_tells_a_failed_set_up_from_a_failed_assertion(judge, repo):
    tests = """import unittest
class Db(unittest.TestCase):
    @classmethod
    def setUpClass(cls): assert False
    def test_a(self): pass
class Red(unittest.TestCase):
    def test_b(self): self.fail()
    def test_c(self): pass
"""
    repo.commit({"test_db.py": tests} | manifest(test="python3 -m unittest"))
    verdict = judge(append("test_db.py", "# A remark."))
    assert (verdict.unrunnable, notes(verdict)) == (("test_db.py::Db::test_a",), {"already-failing"})


def test_a_change_that_they_cannot_bear_on_gets_a_note(judge, repo):
    repo.commit(NEEDS_A_FILE | WEB)
    verdict = judge(put("README.md", "Words."), append("web/calc.js", "exports.two = 2;"))
    assert (verdict.verdict, notes(verdict)) == ("accepted", {RULE})


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("entry", ["tests/test_db.py", "test_d*.py", "tests/test_db.py::test_db"])
def test_known_failures_are_a_note(judge, repo, entry):
    repo.commit(NEEDS_A_FILE | with_known_failures(entry))
    verdict = judge(adding("twice"))
    assert (verdict.verdict, notes(verdict)) == ("accepted", {RULE})


def test_a_change_cannot_add_a_known_failure_and_one_excuses_no_regression(judge, repo):
    repo.commit(NEEDS_A_FILE)
    repo.write(with_known_failures("tests/"))
    assert rules(judge(adding("twice"))) == {RULE, "known-failures-added"}
    assert rules(judge(f"sed -i 's/a + b/a - b/' {SOURCE}")) == {"test-failed"}


def test_a_change_that_mends_what_did_not_load_is_accepted(judge, repo):
    broken = "import pytest\nclass TestA:\n    @pytest.mark.parametrize('m', [1])\n    def test_a(self, n): pass\n"
    files = {
        "tests/test_a.py": broken,
        "tests/sub/conftest.py": "import absent",
        "tests/sub/test_b.py": "def test_b(): pass",
    }
    repo.commit(files)
    verdict = judge("sed -i \"s/'m'/'n'/\" tests/test_a.py", "rm tests/sub/conftest.py")
    assert (verdict.verdict, verdict.tally) == ("accepted", "3 of 3 tests passed")


def test_a_unittest_method_named_test_case_is_heard_like_any_other(judge, repo):
    cases = """import unittest
class Test(unittest.TestCase):
    def test_case(self): pass
    def test_parts(self):
        with self.subTest(1): pass
"""
    repo.commit({"test_words.py": cases} | manifest(test="python3 -m unittest test_words"))
    verdict = judge(append(SOURCE, "# A comment."))
    assert (verdict.verdict, verdict.tally) == ("accepted", "2 of 2 tests passed")


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(("check", "said"), [("require('./calc');", "no results"), ("require('absent');", "absent")])
def test_a_part_of_the_gate_that_is_not_heard_needs_review(judge, repo, check, said):
    repo.commit(WEB | {"web/check-test.js": check} | manifest(test=f"{TEST} && (cd web && npm test)"))
    unheard = finding(judge(append("web/calc.js", "exports.two = 2;")), RULE)
    assert (unheard.severity, unheard.command) == ("review", "cd web && node check-test.js") and said in unheard.message


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("script", ["check.py", "api_tests.py"])
def test_a_script_behind_a_failing_test_needs_review_and_one_before_it_does_not(judge, repo, script):
    files = {"tests/test_red.py": "def test_red(): assert 1 == 2", "generate.py": "", script: ""}
    repo.commit(files | manifest(test=f"python3 generate.py && {TEST} && python3 {script}"))
    verdict = judge(append(SOURCE, "# A comment."))
    assert (verdict.verdict, verdict.unrunnable) == ("needs-review", (f"python3 {script}",))
    assert "hides that command's result" in finding(verdict, RULE).message


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(("imports", "expected"), [("absent, shop", "needs-review"), ("absent, json", "accepted")])
def test_an_import_that_is_no_folders_name_may_still_be_the_repositorys(judge, repo, imports, expected):
    repo.commit({"tests/test_shop.py": f"import {imports}\ndef test_shop(): pass"})
    assert judge(append(SOURCE, "# A comment.")).verdict == expected


def test_browser_tests_that_an_inferred_gate_leaves_out_need_review(judge, tmp_path):
    scripts = {"test": "npm run test:unit && playwright test", "test:unit": "node --test"}
    files = {"package.json": json.dumps({"scripts": scripts}), "a.test.js": "require('node:test')('a', () => {});"}
    verdict = judge(put("a.js", ""), at=Repo(tmp_path / "web", files))
    assert (verdict.tests_passed, verdict.unrunnable) == (1, ("playwright test",))


def test_a_run_that_the_machine_spoiled_is_not_cached(judge, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_SANDBOX", "none")
    (full := tmp_path / "full").touch()
    test = f"import os, calc\ndef test_disk():\n    if os.path.exists({str(full)!r}): open('/dev/full', 'wb', 0).write(b'x')"
    repo.commit({"tests/test_disk.py": test})
    spoiled = judge(adding("twice"))
    assert (
        "ran out of disk" in finding(spoiled, RULE).message
        and spoiled.excusing(["tests/test_disk.py::test_disk"]) == spoiled
    )
    full.unlink()
    assert Fleet().verify(repo.path, base="HEAD~1", head="HEAD").findings == ()


def test_doctor_fails_where_tests_cannot_run_until_they_are_known(repo, model):
    def check():
        return next(check for check in Fleet().doctor(repo.path) if check.name == "test")

    repo.commit(NEEDS_A_FILE)
    failed = check()
    assert failed.status == "failed" and all(words in failed.message for words in ("1 of 2 tests", "'.env'", "--copy"))
    repo.commit(with_known_failures("tests/test_db.py"))
    assert check().status == "warning"
