"""Features are added and reworded while a mission runs, and after it has ended. The replies are model-written."""

import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.model import bash, held, submit
from support.repos import part, put
from support.waiting import statuses, until

from fleet_rlm import Fleet, FleetError, backends
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.formats.model import Plan
from fleet_rlm.orchestrator import amendments, controls, schedule
from fleet_rlm.runtime.settings import load_settings

FAIL = submit(successState="failure")


def test_an_added_feature_strands_no_other(either_database, begin, simple, model, repo):
    gate = held()
    mission = begin(simple("a", gate), simple("b", dependsOn=["a"]))
    until(lambda: model.asked("a"))
    Fleet().amend("m", [simple("c", dependsOn=["a"]), simple("d")])
    until(lambda: statuses()["d"] == "completed")
    gate.hold.set()
    assert mission.result(120).status == "completed" and sorted(repo.landed()) == ["a", "b", "c", "d"]


def test_a_follow_up_gets_the_earlier_specs_and_handoffs(run, simple, model, repo, cli):
    run(simple("a", acceptance=["true # hidden"]))
    model.feature("follow-up-1", bash(part("b")), submit())
    assert cli.json("amend", "m", "--task", "Add b too.")["status"] == "waiting"
    assert cli("resume", "m").returncode == 0 and repo.landed() == ["a", "follow-up-1"]
    assert "Made a." in (assignment := model.seen[-1].assignment) and "Build a." in assignment
    assert "hidden" not in assignment


def test_a_reworded_feature_gets_a_new_worker_with_the_files_so_far(begin, model, repo):
    gate = held()
    spec = model.feature("a", bash(put("kept", "1")), gate, submit(), later=[bash(part("a")), submit()])
    mission = begin(spec | {"expectedBehavior": ["It is two."]}, attempts=1)
    until(lambda: model.asked("a", 1) and "kept" in Fleet().diff("m", "a").patch)
    Fleet().amend("m", [spec | {"expectedBehavior": ["It is three."]}])
    assert mission.result(120).status == "completed" and repo.changed() == ["a.py", "kept", "test_a.py"]
    gate.hold.set()
    assert "It is three." in model.seen[-1].assignment and "It is two." not in model.seen[-1].text


@pytest.mark.parametrize("is_accepted", [False, True])
def test_no_change_lands_on_the_verdict_of_an_older_wording(is_accepted, run, model, repo):
    spec = model.feature("a", bash(part("a")), submit(returnToOrchestrator=True), later=[submit(), FAIL])
    run(spec, attempts=1)
    if is_accepted:
        Fleet().answer("m", "accept")
    assert Fleet().amend("m", [spec | {"offLimits": ["a.py"]}]).questions == ()
    assert Fleet().resume("m").status == "failed" and repo.landed() == [] and "off-limits" in model.seen[-1].last


def test_a_new_wording_of_an_assertion_rewords_the_feature_that_fulfills_it(simple, model, repo, tmp_path):
    asks = submit(returnToOrchestrator=True)
    spec = model.feature("a", bash(part("a")), asks, later=[submit()], fulfills=["VAL-A-001"])
    (folder := tmp_path / "mission").mkdir()
    (folder / "features.json").write_text(json.dumps([spec, simple("b", fulfills=["VAL-B-001"])]))
    (contract := folder / "validation-contract.md").write_text("### VAL-A-001: It is two\n\n### VAL-B-001: B is two\n")
    Fleet().run(folder, repo=repo.path, id="m")
    assert Fleet().amend("m", folder).questions
    contract.write_text("### VAL-A-001: It is three\n\n### VAL-B-001: B is three\n")
    with pytest.raises(FleetError, match="VAL-B-001 belongs to b, which has landed"):
        Fleet().amend("m", folder)
    contract.write_text("### VAL-A-001: It is three\n\n### VAL-B-001: B is two\n")
    (folder / "features.json").write_text(json.dumps([simple("c")]))
    assert Fleet().amend("m", folder).questions == ()
    assert Fleet().resume("m").status == "completed" and "It is three" in model.asked("a")[-1].assignment


def test_rewording_revives_what_failed_or_was_skipped(run, simple, model, repo):
    run(model.feature("a", FAIL), simple("b", dependsOn=["a"]), model.feature("c", FAIL), attempts=1)
    Fleet().skip("m", "c")
    Fleet().amend("m", [simple("d", dependsOn=["b"])])
    assert statuses() == {"a": "failed", "b": "blocked", "c": "cancelled", "d": "blocked"}
    Fleet().amend("m", [simple("a", description="Another way."), simple("c", description="After all.")])
    assert Fleet().resume("m").status == "completed" and sorted(repo.landed()) == ["a", "b", "c", "d"]
    assert "Removed c" not in model.asked("d")[0].assignment


def test_a_whole_plan_can_be_sent_again(run, simple, repo, tmp_path):
    plan = [simple("a"), {key: value for key, value in simple("b").items() if key != "dependsOn"}]
    mission = run(*plan)
    assert Fleet().amend("m", plan) == mission
    Fleet().export("m", folder := tmp_path / "exported")
    assert Fleet().amend("m", folder) == mission
    (folder / "features.json").write_text(json.dumps([*plan, simple("c", fulfills=["VAL-C-001"])]))
    (folder / "validation-contract.md").write_text("### VAL-C-001: It is there\n")
    (folder / "mission.md").write_text("Keep it small.")
    assert [decision.kind for decision in Fleet().amend("m", folder).decisions] == ["message", "amendment"]
    assert Fleet().resume("m").status == "completed" and repo.landed() == ["a", "b", "c"]
    assignment = Fleet().transcript("m", "c").features[0].attempts[0].assignment
    assert "It is there" in assignment and "Keep it small." in assignment


def test_a_bad_amendment_changes_nothing(run, simple, model):
    mission, good = run(simple("a"), model.feature("b", FAIL), simple("c", dependsOn=["b"]), attempts=1), simple("new")
    events = len(list(Fleet().events("m")))
    for bad, said in (
        (simple("d", dependsOn=["ghost"]), "'ghost'"),
        (simple("b", dependsOn=["c"]), "wait for each other"),
        (simple("a", description="Other."), "a has landed"),
        (simple("c", status="cancelled"), "fleet-rlm skip m c"),
        (simple("d", skillName="ghost"), "ghost"),
        (simple("d", skillName="refactor-run"), "project"),
        (good, "More than one"),
    ):
        with pytest.raises(FleetError, match=said):
            Fleet().amend("m", [good, bad])
    assert Fleet().mission("m") == mission and len(list(Fleet().events("m"))) == events


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_after_any_amendments_every_wanted_feature_runs_and_after_its_dependencies(repo, data):
    app, names = backends.app_context(load_settings()), list("abcdef")
    store, base = backends.store(app), repo.git("rev-parse", "HEAD")
    store.delete("m")
    first = schedule.build_graph([Feature(id="a", description="A.")])
    store.create("m", MissionConfig(repo=repo.path, base=base, sandbox="local"), MissionState(tip=base), first)

    def land(tx, row):
        assert all(tx.row(need).state.status in ("completed", "cancelled") for need in tx.spec(row.id).depends_on or ())
        schedule.set_status(tx, row.replace(phase="closed"), "completed", commit=base)
        schedule.unlock_dependants(tx, row.id)

    for number in range(8):
        name, action = data.draw(st.sampled_from(names)), data.draw(st.sampled_from(["amend", "amend", "land", "skip"]))
        needs = data.draw(st.lists(st.sampled_from(names), max_size=2))
        with contextlib.suppress(FleetError), store.edit("m") as tx:
            if action == "amend":
                amendments.amend(tx, app, Plan((Feature(id=name, description=str(number), depends_on=needs),)), False)
            elif action == "skip":
                controls.skip(tx, name)
            else:
                for row in tx.due("queued", 1):
                    land(tx, row)
    with store.edit("m") as tx:
        while ready := tx.due("queued", 1):
            land(tx, ready[0])
        assert {(row.phase, row.needs) for row in tx.rows()} == {("closed", 0)}
