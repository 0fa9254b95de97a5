"""Limits stop the work, and raising them takes it up where it stopped."""

import pytest
from support.model import bash, held, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet

ECHOES = [bash(f"echo {n}") for n in range(4)]


@pytest.fixture(autouse=True)
def prices(monkeypatch):
    """Each reply has 1,100 tokens, and so costs $0.0045."""
    monkeypatch.setenv("FLEET_RLM_INPUT_PRICE", "3")
    monkeypatch.setenv("FLEET_RLM_OUTPUT_PRICE", "15")


@pytest.mark.thorough
@pytest.mark.parametrize(("limit", "low"), [("max_total_steps", 7), ("max_tokens", 7000), ("max_cost", 0.03)])
def test_many_workers_overshoot_a_missions_budget_no_more_than_one(run, simple, model, limit, low):
    mission = run(*(simple(name, *ECHOES) for name in "abc"), **{limit: low})
    assert (mission.status, len(model.seen), mission.usage.cost) == ("waiting", 7, pytest.approx(0.0315))
    assert limit.replace("_", "-") in mission.reason and Fleet().resume("m").status == "waiting"
    assert Fleet().resume("m", **{limit: low * 100}).status == "completed" and len(model.seen) == 18


@pytest.mark.parametrize(("limit", "low"), [("max_steps", 2), ("attempt_tokens", 2000), ("attempt_cost", 0.005)])
@pytest.mark.thorough(after=1)
def test_an_attempt_fails_at_its_limit_and_goes_on_once_that_is_raised(run, simple, model, repo, limit, low):
    mission = run(simple("a", bash("touch kept"), *ECHOES), simple("b", dependsOn=["a"]), attempts=1, **{limit: low})
    assert (mission.status, len(model.seen)) == ("failed", 2) and limit.replace("_", "-") in mission.features[0].reason
    mission = Fleet().resume("m", **{limit: low * 100})
    assert (mission.status, mission.features[0].attempts, len(model.seen)) == ("completed", 1, 9)
    assert "kept" in repo.changed()


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(("limit", "status"), [("attempt_minutes", "failed"), ("max_minutes", "waiting")])
def test_a_time_limit_interrupts_what_is_running(run, simple, limit, status):
    gate = held()
    mission = run(simple("a", gate), attempts=1, **{limit: 0.02})
    assert mission.status == status and limit.replace("_", "-") in (mission.reason or mission.features[0].reason)
    gate.hold.set()
    assert Fleet().resume("m").status == status and Fleet().resume("m", **{limit: 10}).status == "completed"


def test_more_attempts_reopen_a_feature_that_ran_out(run, model):
    run(model.feature("a", submit(successState="failure"), later=[bash(part("a")), submit()]), attempts=1)
    assert Fleet().resume("m", attempts=2).status == "completed"


def test_verified_work_still_lands_once_the_budget_is_spent(begin, simple, model, repo):
    gate = held()
    mission = begin(simple("a", gate), simple("b", gate), simple("c", dependsOn=["a"]), max_total_steps=6)
    until(lambda: len(model.seen) == 2)
    model.refuse = lambda seen: until(lambda: len(model.seen) >= 6) if seen.step == 2 else None
    gate.hold.set()
    assert mission.result(120).status == "waiting" and sorted(repo.landed()) == ["a", "b"]


def test_a_first_round_of_calls_does_not_overshoot_a_limit_on_cost(run, simple, model):
    mission = run(*map(simple, "abcdef"), workers=6, max_cost=0.006)
    assert (len(model.seen), mission.limits_reached) == (2, ("max_cost",))
