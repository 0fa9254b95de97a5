"""Reviews, and what becomes of what handoffs leave open. The replies are model-written."""

import json
import re
import threading

import pytest
from markdown_it import MarkdownIt
from support.model import Say, bash, call, submit
from support.repos import part, put, unit_test
from support.waiting import statuses, until

from fleet_rlm import Fleet, FleetError

TRY = "python3 -c 'import a; print(a.VALUE)'"


def items(seen):
    return re.findall(r"(?m)^- `(.+?)` \(", seen.assignment.partition("# Items")[2])


def say(**fields):
    return call("submit", summary="Looked.", **fields)


def untested(seen):
    return say(trials=[{"item": item, "result": "untested", "observed": "Not tried."} for item in items(seen)])


@pytest.fixture
def roles(model, monkeypatch):
    """Map each role to a function from a request to its reply."""
    monkeypatch.setenv("FLEET_RLM_REVIEW", "on")
    replies = {"reviewer": lambda _: say(faults=[]), "tester": untested}
    model.refuse = lambda seen: replies[seen.role](seen) if seen.role else None
    return replies


@pytest.mark.thorough(after=1)
def test_a_fault_becomes_one_fix_which_is_itself_reviewed(either_database, roles, simple, model, repo, tmp_path):
    def tester(seen):
        result = "passed" if seen.feature == "fix-a" else "failed"
        trials = [{"item": item, "result": result, "command": TRY, "observed": "<img> @all"} for item in items(seen)]
        steps = [
            say(trials=trials),
            bash(f"{put('a.py', 'VALUE = 2')}"),
            say(trials=trials),
            bash("git checkout a.py"),
            bash(TRY),
        ]
        return [*steps, say(trials=trials)][seen.step]

    stub = {"feature": "a", "problem": "It is a stub.", "evidence": "a.py:1"}
    roles |= {"tester": tester, "reviewer": lambda seen: say(faults=[stub] * (seen.feature == "a"))}
    (folder := tmp_path / "mission").mkdir()
    spec = simple("a", fulfills=["VAL-A-001"], acceptance=["test -e a.py # hidden"], offLimits=["docs/"], agent="react")
    (folder / "features.json").write_text(json.dumps([spec]))
    (folder / "validation-contract.md").write_text("### VAL-A-001: It is two\nImport it.\n\n### VAL-A-002: Nobody's\n")
    model.feature("fix-a", bash(f"{put('a.py', 'VALUE = 2')}; sed -i s/1$/2/ test_a.py"), submit())
    model.feature("fix-contract", bash(part("b")), submit())
    roles["tester"] = lambda seen: untested(seen) if seen.feature == "fix-contract" else tester(seen)

    mission = Fleet(review_model="openai/judge").run(folder, repo=repo.path, id="m")

    assert mission.status == "completed" and sorted(repo.landed()) == ["a", "fix-a", "fix-contract"]
    assert [(review.role, review.added) for review in mission.reviews[:2]] == [
        ("reviewer", ("fix-a",)),
        ("tester", ("fix-a", "fix-contract")),
    ]
    assert mission.reviews[1].opinion.trials[0].output == "1\n[exit 0]" and len(mission.reviews) == 4
    theirs, fixer = [request for request in model.seen if request.role], model.asked("fix-a", 0)[0].assignment
    assert {request.body["model"] for request in theirs} == {"judge"} and not any(
        "hidden" in request.text for request in model.seen
    )
    assert (
        "+VALUE = 1" in next(request for request in theirs if request.role == "reviewer").assignment
        and "write_file" not in theirs[0].text
    )
    refusals = [request for request in theirs if request.role == "tester"][5].results
    assert "no such bash command" in refusals[0] and "you changed a.py" in refusals[2]
    assert all(words in fixer for words in ("It is a stub.", "It is two", "docs/"))
    assert Fleet().dossier("m", "fix-a").spec.agent == "react"
    page = MarkdownIt().render(Fleet().report("m"))
    assert "It is a stub." in page and "import a; print" in page and "<img>" not in page


def test_faults_that_outlast_the_rounds_fail_the_mission_until_it_gets_more(roles, run, simple, model):
    roles["reviewer"] = lambda seen: say(faults=[{"feature": seen.feature, "problem": "Wrong.", "evidence": "x"}])
    mission = run(simple("a"), review_rounds=0)
    assert (mission.status, mission.limits_reached) == ("failed", ("review_rounds",)) and "stays open" in mission.reason
    assert "A fault in" in Fleet().report("m").partition("## Landed")[0]
    model.feature("fix-a", bash(part("b")), submit())
    again = Fleet().resume("m", review_rounds=1)
    assert [state.status for state in again.features] == ["completed"] * 2 and again.status == "failed"
    Fleet().skip("m", again.reviews[2].id)
    assert Fleet().resume("m").status == "completed" and "A fault in" in Fleet().report("m")


@pytest.mark.thorough
def test_each_milestone_is_reviewed_and_a_budget_pauses_reviews_too(roles, run, simple):
    mission = run(simple("a", milestone="one"), simple("b", milestone="two", dependsOn=["a"]), max_total_steps=3)
    assert mission.status == "waiting"
    reviews = Fleet().resume("m", max_total_steps=99).reviews
    assert [(review.milestone, review.subjects, review.status) for review in reviews[::2]] == [
        ("one", ("a",), "completed"),
        ("two", ("b",), "completed"),
    ]


def test_every_open_item_is_built_asked_about_or_dismissed(roles, run, model, repo, cli, tmp_path):
    def steward(seen):
        new = [{"id": "a", "description": "The rest."}]
        decisions = [
            {"item": "a/issue-1", "action": "dismiss", "reason": "Untrue."},
            {"item": "a/issue-2", "action": "leave", "reason": "Another day."},
            {"item": "a/undone", "action": "build", "reason": "Needed.", "features": new},
        ]
        too_many = [*decisions[:2], decisions[2] | {"features": new * 2}]
        return [
            say(decisions=decisions[:1]),
            say(decisions=too_many),
            call("ask_user", question="The rest too?"),
            say(decisions=decisions),
        ][seen.step]

    roles["steward"] = steward
    model.feature("a-2", bash(part("b")), submit())
    handoff = submit(discoveredIssues=["One.", "Two."], whatWasLeftUndone="The rest.")
    assert (
        run(model.feature("a", bash(part("a")), handoff, extra=1), max_added_features=1).questions[0].feature
        == "steward-1"
    )
    assert "exactly once" in model.seen[-1].results[0] and "add 1 feature" in model.seen[-1].results[1]
    Fleet().answer("m", "Yes.")
    assert Fleet().resume("m").status == "completed" and repo.landed() == ["a", "a-2"]
    open_, _, rest = cli("report", "m").stdout.partition("## Landed")
    assert "Another day." in open_ and "Untrue." not in open_ and "Untrue." in rest
    assert cli("export", "m").returncode == 0 and cli("export", "m").returncode == 2
    exported = cli.json("inspect", "m-export")["features"]
    assert [(feature["id"], feature["status"], feature.get("extra")) for feature in exported] == [
        ("a", "completed", 1),
        ("a-2", "completed", None),
    ]


@pytest.mark.thorough
def test_a_failed_feature_is_replanned_and_its_dependants_wait_for_what_replaces_it(roles, run, simple, model, repo):
    parts = [{"id": name, "description": "A part."} for name in ("x", "y")]
    roles["steward"] = lambda _: say(
        decisions=[{"item": "a/failure", "action": "build", "reason": "Too big.", "features": parts}]
    )
    simple("x"), model.feature("y", bash(part("y")), submit(), bash(part("z")), submit())
    big = model.feature("a", submit(successState="partial"), acceptance=["test -e z.py"])
    mission = run(big, simple("b", dependsOn=["a"]), attempts=1)
    assert (mission.status, repo.landed()) == ("completed", ["x", "y", "b"]) and "z.py" in repo.changed()
    assert mission.features[0].reason == "Replanned as x, y: Too big."
    assert "3 of 3 features" in Fleet().report("m") and "Replanned" not in open_part()
    Fleet().export("m", out := repo.path.parent / "out")
    assert json.loads((out / "features.json").read_text())["features"][1]["dependsOn"] == ["y"]


@pytest.mark.parametrize("failed_kind", [None, "feature"])
def test_a_steward_can_ask_for_proof_of_what_it_adds_but_can_give_no_weaker_kind(roles, run, model, failed_kind):
    parts = [{"id": "x", "description": "X.", "needs_test": True}, {"id": "y", "description": "Y.", "kind": "refactor"}]
    replan = {"item": "a/failure", "action": "build", "reason": "Too big.", "features": parts}
    roles["steward"] = lambda _: say(decisions=[replan])
    model.feature("x", call("ask_user", question="Go on?"))
    run(model.feature("a", submit(successState="partial"), kind=failed_kind), attempts=1)
    assert [Fleet().dossier("m", name).spec.kind for name in ("x", "y")] == ["feature", failed_kind]


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(("ruling", "status"), [("accept", "completed"), ("defer", "waiting"), ("reject", "failed")])
def test_an_unattended_run_lets_a_reviewer_settle_a_verdict(roles, run, model, monkeypatch, ruling, status):
    monkeypatch.setenv("FLEET_RLM_REVIEW", "unattended")
    roles["arbiter"] = lambda seen: [bash("ls"), call("submit", summary="The spec says so.", ruling=ruling)][seen.step]
    mission = run(
        model.feature("a", bash(f"git rm -q test_base.py; {unit_test('new', '1 < 2')}"), submit()), attempts=1
    )
    seen = [request for request in model.seen if request.role == "arbiter"][1]
    assert mission.status == status and len(mission.questions) == (ruling == "defer") and "test_base" in seen.assignment
    assert seen.last.startswith("test_new.py") and "The spec says so." in Fleet().report("m")


@pytest.mark.thorough
def test_a_ruling_on_a_skipped_change_does_not_settle_its_rewording(roles, begin, model, repo, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_REVIEW", "unattended")
    late = Say(say(ruling="accept").calls, hold=threading.Event())
    roles["arbiter"] = lambda seen: say(ruling="defer") if "Keep every test." in seen.assignment else late
    spec = model.feature("a", bash(f"rm test_base.py; {unit_test('new', '1 < 2')}"), submit(), later=[submit()])
    mission = begin(spec, attempts=1)
    until(lambda: any(seen.role for seen in model.seen))
    Fleet().skip("m", "a")
    assert [review.status for review in Fleet().mission("m").reviews] == ["cancelled"]
    late.hold.set()
    mission.result(120)
    Fleet().amend("m", [spec | {"description": "Keep every test."}])
    assert len(Fleet().resume("m").questions) == 1 and repo.landed() == []


@pytest.mark.thorough
def test_a_replan_of_an_older_wording_is_not_built(roles, begin, simple, model, repo):
    replan = {"item": "a/failure", "action": "build", "reason": "Big.", "features": [{"id": "x", "description": "X."}]}
    late = Say(say(decisions=[replan]).calls, hold=threading.Event())
    leave = say(decisions=[{"item": "a/failure", "action": "leave", "reason": "Unclear."}])
    roles["steward"] = lambda seen: leave if "Another thing." in seen.assignment else late
    simple("x")
    mission = begin(spec := model.feature("a", submit(successState="partial")), attempts=1)
    until(lambda: any(seen.role for seen in model.seen))
    Fleet().amend("m", [spec | {"description": "Another thing."}])
    until(lambda: statuses()["a"] == "failed")
    late.hold.set()
    assert mission.result(120).status == "failed" and repo.landed() == []


@pytest.mark.thorough
def test_whoever_tries_or_mends_the_whole_product_knows_what_was_said_of_its_parts(
    roles, simple, model, tmp_path, repo
):
    def tester(seen):
        if "VAL-A-001" not in items(seen) or seen.feature != "b":
            return untested(seen)
        results = {item: "failed" if item == "VAL-A-001" else "passed" for item in items(seen)}
        trials = [{"item": item, "result": result, "command": TRY, "observed": "1"} for item, result in results.items()]
        return [bash(TRY), say(trials=trials)][seen.step]

    roles["tester"] = tester
    (folder := tmp_path / "mission").mkdir()
    plan = [simple("a", milestone="one"), simple("b", milestone="two", dependsOn=["a"])]
    (folder / "features.json").write_text(json.dumps(plan))
    (folder / "validation-contract.md").write_text("### VAL-A-001: The value is two\n")
    model.feature("fix-contract", bash(part("c")), submit())
    Fleet().run(folder, repo=repo.path, id="m", max_total_steps=1)
    Fleet().steer("m", "Make it one.", feature="a")
    assert Fleet().resume("m", max_total_steps=99).status == "completed"
    readers = [seen for seen in model.seen if "VAL-A-001" in seen.assignment]
    assert {"b", "fix-contract"} <= {seen.feature for seen in readers}
    assert all("Make it one." in seen.assignment for seen in readers)


@pytest.mark.thorough
def test_review_can_be_turned_off_on_resume_and_a_recording_replays_it(roles, run, simple, repo, tmp_path):
    assert run(simple("a"), max_total_steps=2).status == "waiting"
    with pytest.raises(FleetError, match="which is a review"):
        Fleet().amend("m", [simple("b", dependsOn=["reviewer-1"])])
    assert Fleet(review="off").resume("m").status == "completed" and "has not looked at" in Fleet().report("m")
    run(simple("a"), id="n", record=tmp_path / "replies")
    replayed = Fleet(review="off").run([simple("a")], repo=repo.path, replay=tmp_path / "replies")
    assert [review.status for review in replayed.reviews] == ["completed"] * 2


def decide_all(action):
    return lambda seen: say(decisions=[{"item": item, "action": action, "reason": "So be it."} for item in items(seen)])


def open_part():
    return Fleet().report("m").partition("## Open")[2].partition("\n## ")[0]


@pytest.mark.thorough
def test_what_an_earlier_attempt_noticed_reaches_the_steward_once(roles, run, model):
    roles["steward"] = decide_all("leave")
    gives_up = submit(successState="failure", discoveredIssues=["Early.", "Twice."])
    later = [bash(part("a")), submit(discoveredIssues=["Twice.", "Late."])]
    assert run(model.feature("a", gives_up, later=later), attempts=1).status == "failed"
    assert "a/failure" in open_part()
    Fleet().retry("m", "a")
    assert Fleet().resume("m").status == "completed" and "a/failure" not in open_part()
    assert [open_part().count(words) for words in ("Early.", "Twice.", "Late.")] == [1, 1, 1]


@pytest.mark.thorough
def test_a_steward_can_dismiss_the_fix_for_a_false_alarm_but_no_planned_feature(roles, run, simple, model):
    roles["reviewer"] = lambda _: say(faults=[{"feature": "a", "problem": "Wrong.", "evidence": "x"}])
    roles["steward"] = decide_all("dismiss")
    model.feature("fix-a", submit(successState="failure"))
    assert run(simple("a"), attempts=1).status == "completed" and "dismissed it: So be it." in open_part()
    assert run(model.feature("b", submit(successState="failure")), attempts=1, id="n").status == "failed"


def test_a_cancelled_mission_reports_untried_assertions_and_exports_what_is_left(roles, model, repo, cli, tmp_path):
    (folder := tmp_path / "mission").mkdir()
    spec = model.feature("a", call("ask_user", question="Go on?"), fulfills=["VAL-A-001"])
    (folder / "features.json").write_text(json.dumps([spec, {"id": "b", "description": "B.", "status": "cancelled"}]))
    (folder / "validation-contract.md").write_text("### VAL-A-001: It is two\n")
    Fleet().run(folder, repo=repo.path, id="m")
    Fleet().cancel("m")
    assert "tried 1 assertion: ` VAL-A-001 `" in open_part() and "` a ` is cancelled" in open_part()
    assert "0 of 1 feature landed" in (report := Fleet().report("m")) and "marks 1 more as done or cancelled" in report
    assert "--ref fleet/m" in cli("export", "m").stderr
    assert [feature["status"] for feature in cli.json("inspect", "m-export")["features"]] == ["pending", "cancelled"]
