"""Who works when."""

import itertools
import threading
import time

import pytest
from support.model import Fail, bash, held, submit
from support.waiting import statuses, until

from fleet_rlm import Fleet


@pytest.mark.thorough
def test_no_more_run_at_once_than_there_are_workers(begin, simple, model, repo):
    gate = held()
    mission = begin(*(simple(name, gate) for name in "abcd"), workers=3)
    until(lambda: len(model.seen) == 3)
    assert statuses() == {"a": "running", "b": "running", "c": "running", "d": "pending"}
    gate.hold.set()
    assert mission.result(120).status == "completed"
    assert sorted(repo.landed()) == list("abcd") and repo.is_green_at_every_move()


def test_the_longest_chain_goes_first_and_one_worker_needs_no_merge(run, simple, model, repo):
    run(simple("alone"), simple("top", dependsOn=["root"]), simple("root"), workers=1)
    assert repo.landed() == ["root", "alone", "top"]
    assert (
        "root: Made root." in model.asked("top")[0].assignment
        and "root: Made" not in model.asked("alone")[0].assignment
    )
    assert not any(getattr(event.data, "what", "") == "merging" for event in Fleet().events("m"))


def test_a_failure_blocks_all_that_depends_on_it_and_nothing_else(run, simple, model):
    bad = model.feature("bad", submit(successState="failure"))
    later = simple("child", dependsOn=["bad", "other"]), simple("grandchild", dependsOn=["child"])
    mission = run(bad, *later, simple("other"), attempts=1)
    assert statuses() == {"bad": "failed", "child": "blocked", "grandchild": "blocked", "other": "completed"}
    assert (mission.status, mission.features[2].reason) == ("failed", "bad did not land.")


def test_when_one_worker_is_refused_all_hold_back(run, simple, model):
    refused, arrivals = threading.Event(), []

    def refuse(seen):
        arrivals.append((time.monotonic(), seen.feature, seen.step))
        if seen.feature == "a" and not refused.is_set():
            until(lambda: model.asked("b"))
            refused.set()
            arrivals.append((time.monotonic(), "refusal", 0))
            return Fail(429, "Slow down", {"Retry-After": "2"})
        if seen.feature == "b":
            until(lambda: any("tried again" in getattr(event.data, "text", "") for event in Fleet().events("m")))
        return None

    model.refuse = refuse
    assert run(simple("a"), simple("b")).status == "completed"
    times = {(feature, step): when for when, feature, step in arrivals}
    assert times["b", 1] - times["refusal", 0] >= 2


@pytest.mark.thorough
def test_the_verifier_keeps_to_its_limit(run, simple, repo, tmp_path):
    log = tmp_path / "runs"
    repo.commit(
        {
            ".factory/services.yaml": f"commands:\n  test: echo 1 >> {log}; sleep .1; echo -1 >> {log}; python3 -m unittest\n"
        }
    )
    assert run(*map(simple, "abc"), settings={"sandbox": "none", "verifiers": 1}).status == "completed"
    assert max(itertools.accumulate(map(int, log.read_text().split()))) == 1


def test_threads_can_run_two_missions_at_once(begin, simple, model, repo):
    gate = held()
    missions = [begin(simple(name, gate, bash("true")), id=name) for name in "ab"]
    until(lambda: len(model.seen) == 2)
    gate.hold.set()
    assert [mission.result(120).status for mission in missions] == ["completed"] * 2 and repo.landed("fleet/b") == ["b"]
