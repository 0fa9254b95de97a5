"""The handoff, claim by claim."""

import pytest
from support.model import Say, bash, submit
from support.repos import TEST, adding, append, put
from support.verdicts import finding, notes, rules

NEW = "tests/test_twice.py"
SKIPPED = "import pytest\n@pytest.mark.skip\ndef test_later(): pass\ndef check_unrun(): pass"


def ran(*commands):
    return {"verification": {"commandsRun": [{"command": command, "exitCode": code} for command, code in commands]}}


def added(file, *names):
    return {"tests": {"added": [{"file": file, "cases": list(names)}]}}


def test_tests_may_be_named_in_any_usual_way(judge):
    more = append(
        NEW, "import pytest\nclass TestMore:\n    @pytest.mark.parametrize('n', [1])\n    def test_n(self, n): pass"
    )
    names = "test_twice", f"{NEW}::test_twice", "TestMore", "TestMore.test_n", "TestMore::test_n[1]", "test_n()"
    assert judge(adding("twice"), more, handoff=added("./test_twice.py", *names)).findings == ()


@pytest.mark.parametrize(
    ("file", "name", "rule"),
    [
        (NEW, "test_thrice", "claimed-test-missing"),
        (NEW, "test_add", "claimed-test-missing"),
        (NEW, "test_in_a_comment", "claimed-test-missing"),
        ("tests/test_absent.py", "test_twice", "claimed-test-missing"),
        (NEW, "test_later", "claimed-test-not-run"),
        (NEW, "check_unrun", "claimed-test-not-run"),
        ("tests/test_old.py", "test_old", "claimed-test-failed"),
    ],
)
@pytest.mark.thorough(after=2)
def test_a_claimed_test_must_exist_and_pass(judge, repo, file, name, rule):
    repo.commit({"tests/test_old.py": "def test_old(): assert False"})
    verdict = judge(adding("twice"), append(NEW, f"{SKIPPED}\n# test_in_a_comment"), handoff=added(file, name))
    assert rules(verdict) == {rule} and finding(verdict, rule).test == name


def test_expected_failures_and_prose_are_no_false_claims(judge):
    claims = ran(
        (TEST, 1),
        (TEST, 0),
        ("grep -r absent src", 1),
        ("Opened the app (twice)", 0),
        ("Looked at it", 0),
        ("touch a", 0),
        ("test -e a", 0),
    )
    verdict = judge(adding("twice"), handoff=claims)
    assert (verdict.verdict, notes(verdict)) == ("accepted", {"claim-unchecked"})


@pytest.mark.parametrize("command", ["grep -q thrice src/calc/__init__.py", "./absent.sh"])
@pytest.mark.thorough(after=1)
def test_a_success_that_does_not_repeat_needs_review(judge, command):
    assert finding(judge(adding("twice"), handoff=ran((command, 0))), "claim-not-repeated").command == command


def test_a_red_gate_that_is_claimed_green_is_rejected(judge, repo):
    repo.commit({"tests/test_old.py": "def test_old(): assert False"})
    assert rules(judge(adding("twice"), handoff=ran((TEST, 0)))) == {"claim-false"}


def test_the_workers_log_vouches_for_what_cannot_repeat(run, model):
    once = "test -e $TMPDIR/made-earlier"
    script = bash(f"{adding('twice')}; touch $TMPDIR/made-earlier"), Say([*bash(once).calls, *bash("ls").calls])
    assert run(*script, submit(**ran((once, 0)))).features[0].verdict.findings == ()


def test_the_log_does_not_vouch_for_earlier_files_or_for_a_failure(run, model):
    check = "test ! -e later.txt"
    stale = Say([*bash(check).calls, *bash(put("later.txt", "")).calls])
    run(bash(adding("twice")), stale, submit(**ran((check, 0))), bash("false"), submit(**ran(("false", 0))), submit())
    assert "claim-not-repeated" in model.seen[3].last and "claim-false" in model.seen[5].last
