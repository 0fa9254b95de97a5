"""In a mission with a slow suite, a submit runs the affected tests, and the merge queue runs them all."""

import pytest
from support.model import bash, held, submit
from support.repos import TEST, Repo, put
from support.waiting import statuses, until

from fleet_rlm import Fleet
from fleet_rlm.domain.events import Checking, Judged
from fleet_rlm.verification.checks_under_way import ChecksUnderWay

FILES = {
    ".gitignore": ".venv/\n",
    ".factory/services.yaml": f"commands:\n  test: {TEST}\n",
    "src/calc.py": "def add(a, b):\n    return a + b\n\n\ndef neg(a):\n    return -a\n",
    "tests/test_add.py": "import calc\ndef test_add(): assert calc.add(1, 2) == 3\n",
    "tests/test_neg.py": "import calc\ndef test_neg(): assert calc.neg(1) == -1\n",
    "tests/test_program.py": "import subprocess, sys\n"
    "def test_program(): subprocess.run([sys.executable, '-c', 'import calc; assert calc.add(0, 0) == 0'], check=True)\n",
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setattr("fleet_rlm.verification.gathering.stages.SLOW_SUITE", 0)
    return Repo(tmp_path / "my project", FILES).with_venv()


def adding(name):
    test = f"import {name}\ndef test_it(): assert {name}.twice(2) == 4"
    return f"{put(f'src/{name}.py', 'def twice(a): return 2 * a')} && {put(f'tests/test_{name}.py', test)}"


def editing(expression):
    return f"sed -i '2s/return .*/return {expression}/' src/calc.py"


def logged(kind):
    return [event.data for event in Fleet().events("m") if isinstance(event.data, kind)]


def test_a_submit_runs_the_affected_tests_and_the_queue_runs_them_all(run, model, repo):
    mission = run(model.feature("f", bash(f"{editing('b + a')} && {adding('one')}"), submit(), kind="feature"))
    (verdict,) = (judged.verdict for judged in logged(Judged))
    assert (verdict.is_partial, verdict.tests_passed, verdict.tests_total) == (True, 2, 4)
    assert "test on the merge" in [check.what for check in logged(Checking)]
    landed = mission.features[0].verdict
    assert (repo.landed(), landed.is_partial, landed.tests_passed) == (["f"], False, 4)


def test_a_regression_in_an_affected_test_goes_back_at_once(run, model, repo):
    mission = run(model.feature("f", bash(editing("a - b")), submit(), bash(editing("b + a")), submit()))
    assert "tests/test_add.py::test_add fails" in model.asked("f")[2].last
    assert (mission.features[0].attempts, repo.landed()) == (1, ["f"])
    assert [check.what for check in logged(Checking)].count("test on the change, again") == 1


@pytest.mark.thorough
def test_a_batch_waits_for_a_change_that_is_being_verified(begin, model, repo, monkeypatch):
    monkeypatch.setattr(ChecksUnderWay, "seconds_worth_waiting", lambda _: 600)
    one, two = held(), held()
    first = model.feature("first", one, bash(adding("one")), submit())
    mission = begin(first, model.feature("second", two, bash(adding("two")), submit()))
    until(lambda: len(model.seen) == 2)
    one.hold.set()
    until(lambda: logged(Judged))
    two.hold.set()
    assert mission.result(120).status == "completed" and repo.landed() == ["first", "second"]
    assert [check.what for check in logged(Checking)].count("test on the merge") == 1


def test_only_a_check_under_way_is_worth_waiting_for(monkeypatch):
    monkeypatch.setattr("fleet_rlm.verification.checks_under_way._SECONDS_TO_QUEUE", -60)
    checks = ChecksUnderWay()
    with checks.note(suite_seconds=30):
        assert checks.seconds_worth_waiting() == 30
    assert checks.seconds_worth_waiting() == 0


def test_a_failure_that_the_affected_tests_miss_does_not_land(run, model, repo):
    later = submit(), bash(editing("b + a")), submit()
    mission = run(model.feature("f", bash(editing("a + b or 1")), submit(), later=later), attempts=1)
    second = [request for request in model.asked("f") if "# The last attempt" in request.assignment]
    assert "test_program fails" in second[0].assignment and "test_program fails" in second[1].last
    assert mission.status == "completed" and "b + a" in repo.git("show", "fleet/m:src/calc.py")
    assert len(repo.git("log", "-g", "--format=%H", "fleet/m").split()) == 2


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(
    ("test", "rule"),
    [
        ("@pytest.mark.parametrize('n', printed())\ndef test_it(n): assert n", "test-vanished"),
        ("def test_it(): assert len(printed()) == 2 or pytest.skip('Too short')", "test-skipped"),
    ],
)
def test_a_test_that_is_lost_outside_the_affected_ones_reaches_a_person(run, model, repo, test, rule):
    printed = "subprocess.check_output([sys.executable, '-c', 'import calc; print(calc.add(5, 5))'], text=True).strip()"
    repo.commit({"tests/test_lost.py": f"import pytest, subprocess, sys\ndef printed(): return {printed}\n{test}\n"})
    mission = run(model.feature("f", bash(editing("min(a + b, 9)")), submit(), later=[submit()]))
    (feature,) = mission.features
    assert logged(Judged)[0].verdict.is_partial and "Do not build the feature again" in model.seen[-1].assignment
    assert (mission.status, feature.attempts, repo.landed()) == ("waiting", 2, [])
    assert {finding.rule for finding in feature.verdict.objections} == {rule}


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(
    "change",
    [
        put("src/data.txt", "1"),
        put("conftest.py", "X = 1"),
        put("tests/test_new.py", "import calc\ncalc.FLAG = 1\ndef test_new(): assert calc.add(1, 1) == 2"),
    ],
    ids=["data", "configuration", "a test with a lasting effect"],
)
def test_everything_runs_where_the_affected_tests_cannot_be_told(run, model, repo, change):
    run(model.feature("f", bash(f"{editing('b + a')} && {change}"), submit()))
    assert not logged(Judged)[0].verdict.is_partial and repo.landed() == ["f"]
    assert "test on the merge" not in [check.what for check in logged(Checking)]


def test_a_test_that_cannot_run_still_needs_review_if_it_is_not_among_the_affected(run, model, repo):
    repo.commit({"tests/test_db.py": "import calc, absent\ndef test_db(): pass\n"})
    mission = run(model.feature("f", bash(editing("b + a")), submit()))
    assert mission.status == "waiting" and mission.features[0].verdict.unrunnable == ("tests/test_db.py",)


def test_the_acceptance_commands_of_a_landed_feature_hold_for_later_ones(run, model, repo):
    first = model.feature("first", bash(put("flag", "on")), submit(), acceptance=["grep -q on flag # hidden"])
    steps = bash(put("flag", "off")), submit(), bash(put("flag", "on too")), submit()
    assert run(first, model.feature("second", *steps, dependsOn=["first"])).status == "completed"
    refusal = model.asked("second")[2].last
    assert "acceptance-broken: An acceptance command of first" in refusal and "hidden" not in refusal


@pytest.mark.thorough
def test_they_hold_in_the_queue_for_a_feature_that_began_before(begin, model, repo):
    one, two = held(), held()
    first = model.feature("first", one, bash(adding("one")), submit(), acceptance=["test ! -e litter"])
    later = bash("rm litter"), submit()
    mission = begin(first, model.feature("second", two, bash(f"touch litter; {adding('two')}"), submit(), later=later))
    until(lambda: len(model.seen) == 2)
    one.hold.set()
    until(lambda: statuses()["first"] == "completed")
    two.hold.set()
    assert mission.result(120).status == "completed" and "litter" not in repo.changed()
    assert "acceptance-broken" in model.asked("second")[-1].assignment
