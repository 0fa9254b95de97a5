"""Changes that were verified apart, and what happens when they meet."""

import pytest
from support.model import bash, held, submit
from support.repos import part, put, unit_test
from support.waiting import statuses, until

from fleet_rlm import Fleet, FleetError


@pytest.fixture
def race(begin, model):
    """Both features start on the base. The second submits once the first has landed."""

    def race_(first, second, later, **fields):
        one, two = held(), held()
        mission = begin(
            model.feature("first", one, bash(first), submit(salientSummary="The first one's doing.")),
            model.feature(
                "second", two, bash(f"{second}; git commit -qam Mine --allow-empty"), submit(), later=later, **fields
            ),
            attempts=1,
        )
        until(lambda: len(model.seen) == 2)
        one.hold.set()
        until(lambda: statuses()["first"] == "completed")
        two.hold.set()
        return mission.result(120)

    return race_


def again(model):
    return [request for request in model.asked("second") if "# The last attempt" in request.assignment]


def test_a_textual_conflict_goes_to_a_worker_with_the_markers_and_the_other_handoff(race, model, repo):
    repo.commit({"a name.txt": "old\n"})
    later = bash("cat 'a name.txt'; ls"), submit(), bash(put("a name.txt", "both")), submit()
    mission = race(put("a name.txt", "one"), f"{put('a name.txt', 'two')}; {part('more')}", later)
    opening, shown, refusal = again(model)[0].assignment, again(model)[1].last, again(model)[2].last
    assert "Merge conflict in a name.txt" in opening and "first: The first one's doing." in opening
    assert "one\n=======\ntwo" in shown and "more.py" in shown and "markers are left in a name.txt" in refusal
    assert (mission.status, repo.landed(), repo.git("show", "fleet/m:a name.txt")) == (
        "completed",
        ["first", "second"],
        "both",
    )
    assert repo.git("log", "-1", "--format=%s", "fleet/m") == "Mine" and not repo.git("for-each-ref", "refs/fleet")


def test_a_file_that_one_deletes_and_one_edits_is_a_conflict(race, model, repo):
    repo.commit({"notes": "old\n"})
    assert race("rm notes", put("notes", "new"), [submit()]).status == "completed"
    assert "modify/delete" in again(model)[0].assignment


def test_a_semantic_conflict_goes_to_a_worker_with_the_failing_test(race, model, repo):
    repo.commit({"rate.py": "RATE = 1\n"})
    expecting = [unit_test("cost", f"5 * __import__('rate').RATE == {cost}") for cost in (5, 10)]
    mission = race(put("rate.py", "RATE = 2"), expecting[0], [bash(expecting[1]), submit()])
    assert "test_cost" in again(model)[0].assignment and "The first one's doing" in again(model)[0].assignment
    assert mission.status == "completed" and repo.is_green_at_every_move()


def test_a_test_that_the_merge_hides_is_a_conflict(race, model, repo):
    case = "    def test_{}(self):\n        assert True\n"
    repo.commit({"test_a.py": "import unittest\nclass T(unittest.TestCase):\n" + "".join(map(case.format, "abc"))})
    insert = "sed -i '{}a\\    def test_same(self): assert {}' test_a.py".format
    mission = race(insert(2, 1), insert(8, 2), [bash("sed -i '$s/same/other/' test_a.py"), submit()])
    assert "test-lost-in-merge" in again(model)[0].assignment and mission.status == "completed"


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("by", ["lint", "acceptance"])
def test_the_other_gates_and_hidden_commands_run_on_the_merge(race, model, repo, by):
    check = "! ( test -e one && test -e two )"
    if by == "lint":
        repo.commit({".factory/services.yaml": f"commands:\n  test: python3 -m unittest\n  lint: '{check}'\n"})
    hidden = {"acceptance": [check]} if by == "acceptance" else {}
    mission = race("touch one", "touch two", [submit(successState="failure")], **hidden)
    assert repo.landed() == ["first"] and "two" in repo.changed(mission.features[1].unlanded)
    assert (check in again(model)[0].text) == (by == "lint")


def test_the_same_change_twice_lands_as_two_commits(race, repo):
    assert race("touch same", "touch same", None).status == "completed" and repo.landed() == ["first", "second"]


def test_a_failing_batch_is_bisected_and_the_rest_lands(run, model, repo):
    repo.commit({"rate.py": "RATE = 1\n"})
    changes = {name: part(name) for name in "abcde"}
    changes |= {"b": put("rate.py", "RATE = 2"), "d": unit_test("d", "__import__('rate').RATE == 1")}
    changes |= {"e": put("a.py", "VALUE = 1  # Another way.")}
    give_up, handoff = [submit(successState="failure")], submit(returnToOrchestrator=True)
    run(*(model.feature(name, bash(change), handoff, later=give_up) for name, change in changes.items()), attempts=1)
    for name in changes:  # All are then in the queue at once.
        Fleet().answer("m", "accept", question=name)
    assert Fleet().resume("m").status == "failed"
    merges = [event.data.command for event in Fleet().events("m") if getattr(event.data, "what", "") == "merging"]
    assert (repo.landed(), merges) == (["a", "b", "c"], ["b, c, d", "b", "b, c"])
    assert len(repo.git("log", "-g", "--format=%H", "fleet/m").split()) == 3 and repo.is_green_at_every_move()


@pytest.mark.thorough
def test_a_new_test_that_fails_only_after_the_other_changes_test_is_a_conflict(race, model, repo):
    repo.commit({"state.py": "SEEN = []\n"})
    first, second = (
        unit_test("a", "not __import__('state').SEEN.append(1)"),
        unit_test("b", "not __import__('state').SEEN"),
    )
    assert race(first, second, [submit(successState="failure")]).status == "failed"
    assert repo.landed() == ["first"] and "test_b" in again(model)[0].assignment


def test_a_merge_whose_tests_cannot_run_here_stops_the_mission(run, model, repo, tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("python3 -m unittest")
    repo.commit({".factory/services.yaml": f"commands:\n  test: sh {tool}\n"})
    features = [model.feature(name, bash(part(name)), submit(returnToOrchestrator=True)) for name in "ab"]
    run(*features, settings={"sandbox": "none"})
    tool.rename(tmp_path / "away")
    Fleet().gc(0)
    for name in "ab":
        Fleet().answer("m", "accept", question=name)
    with pytest.raises(FleetError, match="cannot run on this machine"):
        Fleet().resume("m")
    (tmp_path / "away").rename(tool)
    assert repo.landed() == ["a"] and Fleet().resume("m").status == "completed"
