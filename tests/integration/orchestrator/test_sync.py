"""A branch catches up with its base, and is green at every move. The replies are model-written."""

import signal

import pytest
from support.model import bash, call, held, submit
from support.repos import part, put, unit_test
from support.waiting import until

from fleet_rlm import Fleet, FleetError

RESOLVE = bash(put("shared.txt", "both"))
USES_RATE = unit_test("rate", "__import__('lib').RATE == 1")


def on_main(repo, command):
    repo.sh(command)
    return repo.commit()


def has_main(repo):
    return repo.git("merge-base", "main", "fleet/m") == repo.git("rev-parse", "main")


@pytest.fixture
def clash(run, simple, repo):
    """Land a, b and c, and then commit on main what conflicts with the text of b. Returns the branch's commit."""
    writes = bash(put("shared.txt", "ours"))
    run(simple("a"), simple("b", writes, dependsOn=["a"], acceptance=["test -e b.py"]), simple("c", dependsOn=["b"]))
    on_main(repo, put("shared.txt", "theirs"))
    return repo.git("rev-parse", "fleet/m")


def publish(repo):
    repo.git("update-ref", "refs/remotes/origin/other-name", "fleet/m")


def test_a_rebase_keeps_each_commit_and_calls_no_model(either_database, run, simple, model, repo):
    run(simple("a"), simple("b", bash(f"{put('x', '1')}; git add x; git commit -qm 'Say it my way'"), dependsOn=["a"]))
    old, calls, main = repo.git("rev-parse", "fleet/m"), len(model.seen), on_main(repo, part("theirs"))
    assert Fleet().base_status("m").model_dump() == {"branch": "main", "behind": 1, "conflicts": (), "is_merged": False}

    mission = Fleet().sync("m")

    assert (mission.status, mission.base, len(model.seen)) == ("completed", main, calls)
    assert [state.commit for state in mission.features] == repo.git("rev-list", "--reverse", "main..fleet/m").split()
    assert repo.git("log", "-1", "--format=%B", "fleet/m") == "Say it my way\n\nFleet-Feature: b"
    assert repo.git("rev-parse", "refs/fleet/m/before-sync-1") == old and repo.is_green_at_every_move()
    assert "theirs" not in Fleet().diff("m").patch and "Rebased on main" in Fleet().report("m")
    assert Fleet().base_status("m").behind == 0 and Fleet().sync("m") == mission


def test_a_conflict_goes_to_a_worker_and_stays_in_its_own_commit(clash, model, repo, cli):
    assert "main has moved on by 1 commit. A merge would conflict in shared.txt" in cli("status", "m").stdout
    model.feature("sync-1", later=[bash("cat shared.txt; ls"), submit(), RESOLVE, submit()])

    assert cli("sync", "m").returncode == 0

    assert "b has a conflict with main" in model.asked("sync-1", 0)[0].assignment
    assert "<<<<<<<" in (shown := model.asked("sync-1", 1)[0].last) and "a.py" in shown and "c.py" not in shown
    assert "conflict markers are left in shared.txt" in model.asked("sync-1", 2)[0].last
    assert repo.landed() == ["a", "b", "c"] and has_main(repo) and repo.git("show", "fleet/m~:shared.txt") == "both"
    assert repo.git("log", "-g", "--format=%H", "fleet/m").split()[1] == clash and repo.is_green_at_every_move()
    assert [state.id for state in Fleet().mission("m").features] == ["a", "b", "c"]


def test_a_published_branch_is_merged_and_never_rewritten(clash, model, repo):
    publish(repo)
    model.feature("sync-1", later=[RESOLVE, submit()])
    mission = Fleet().sync("m")
    assert mission.status == "completed" and repo.git("show", "fleet/m:shared.txt") == "both"
    assert repo.git("log", "-1", "--format=%P %s", "fleet/m") == f"{clash} {mission.base} Merge main into fleet/m"

    merged = repo.git("rev-parse", "fleet/m")
    repo.git("update-ref", "-d", "refs/remotes/origin/other-name")
    main = on_main(repo, part("more"))
    assert Fleet().sync("m").status == "completed"
    assert repo.git("log", "-1", "--format=%P", "fleet/m") == f"{merged} {main}" and repo.is_green_at_every_move()


@pytest.mark.parametrize("is_published", [False, True])
def test_a_sync_that_fails_leaves_the_branch_and_can_be_retried(is_published, run, model, repo):
    repo.commit({"lib.py": "RATE = 1\n"})
    run(model.feature("a", bash(USES_RATE), submit()), attempts=1)
    old = repo.git("rev-parse", "fleet/m")
    on_main(repo, put("lib.py", "FACTOR = 1"))
    if is_published:
        publish(repo)
    model.feature("sync-1", later=[submit(successState="failure")])

    mission = Fleet().sync("m")

    assert (mission.status, repo.git("rev-parse", "fleet/m")) == ("failed", old)
    assert [(state.id, state.status) for state in mission.features] == [("a", "completed"), ("sync-1", "failed")]
    assert "test_rate" in model.asked("sync-1")[0].assignment
    model.feature("sync-1", later=[bash("sed -i s/RATE/FACTOR/ test_rate.py"), submit()])
    Fleet().retry("m", "sync-1", note="It has a new name.")
    assert Fleet().resume("m").status == "completed" and "It has a new name." in model.seen[-1].assignment
    assert has_main(repo) and repo.is_green_at_every_move()


def test_a_worker_that_drops_a_test_of_the_branch_needs_review(clash, model, repo):
    publish(repo)
    model.feature("sync-1", later=[bash("rm test_c.py"), RESOLVE, submit()])
    (question,) = Fleet().sync("m").questions
    assert [finding.test for finding in question.findings] == ["test_c"]
    assert repo.git("rev-parse", "fleet/m") == clash


@pytest.mark.thorough
def test_the_acceptance_of_a_landed_feature_holds_through_a_sync_and_after_it(clash, model, repo):
    spoil = bash("git mv b.py d.py || mv b.py d.py; sed -i \"s/('b')/('d')/\" test_b.py")
    model.feature("sync-1", later=[RESOLVE, spoil, submit(), bash(f"rm d.py; {part('b')}"), submit()])
    assert Fleet().sync("m").status == "completed" and "acceptance-failed" in model.asked("sync-1", 3)[0].last
    Fleet().amend("m", [model.feature("d", spoil, submit(), submit(successState="failure"), mayChangeTests=["*"])])
    assert Fleet().resume("m").status == "failed" and "acceptance-broken" in model.asked("d", 2)[0].last


def test_a_red_base_is_not_taken_until_its_failure_is_known(run, simple, model, repo):
    run(simple("a"))
    old, calls = repo.git("rev-parse", "fleet/m"), len(model.seen)
    on_main(repo, unit_test("red", "False"))
    mission = Fleet().sync("m")
    assert (mission.status, repo.git("rev-parse", "fleet/m"), len(model.seen)) == ("failed", old, calls)
    assert "main brings failures of its own" in mission.features[1].reason
    assert "test_red" in mission.features[1].verdict.findings[0].message

    repo.commit({".factory/services.yaml": "commands:\n  test: python3 -m unittest\nknownFailures: [test_red.py]\n"})
    assert Fleet().sync("m").status == "completed" and has_main(repo)


def test_the_gates_are_those_of_the_new_base(run, simple, model, repo):
    run(simple("a"))
    repo.commit({".factory/services.yaml": "commands:\n  test: python3 -m unittest\n  lint: test ! -e forbidden\n"})
    Fleet().amend("m", [model.feature("b", bash(f"ls .factory; touch forbidden; {part('b')}"), submit())])
    mission = Fleet().sync("m", attempts=1)
    assert [state.status for state in mission.features] == ["completed", "failed"]
    assert "test ! -e forbidden" in model.asked("b", 0)[0].assignment


def test_what_the_base_has_already_gets_no_commit(run, simple, repo):
    run(simple("a"), simple("b", dependsOn=["a"]))
    on_main(repo, part("a"))
    assert Fleet().sync("m").status == "completed" and repo.landed("main..fleet/m") == ["b"]
    repo.git("merge", "-q", "fleet/m")
    assert Fleet().base_status("m").is_merged
    main = on_main(repo, part("theirs"))
    assert Fleet().sync("m").status == "completed" and repo.git("rev-parse", "fleet/m") == main


@pytest.mark.thorough
def test_an_attempt_from_before_a_rebase_lands_only_its_own_change(run, simple, model, repo):
    asks = simple("b", call("ask_user", question="Now?"), dependsOn=["a"])
    assert run(simple("a", bash(put("shared.txt", "ours"))), asks).status == "waiting"
    on_main(repo, put("shared.txt", "theirs"))
    model.feature("sync-1", later=[RESOLVE, submit()])
    assert Fleet().sync("m").status == "waiting"
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    Fleet().answer("m", "Now.")
    mission = Fleet().resume("m")
    assert [(state.status, state.attempts) for state in mission.features] == [("completed", 1)] * 2
    assert repo.git("show", "fleet/m:shared.txt") == "both" and repo.landed("main..fleet/m") == ["a", "b"]


@pytest.mark.thorough
def test_a_sync_outlives_its_process_and_turns_into_a_merge_once_pushed(clash, model, repo, cli):
    gate = held()
    model.feature("sync-1", later=[gate, RESOLVE, submit()])
    child = cli.start("sync", "m")
    until(lambda: model.asked("sync-1"))
    with pytest.raises(FleetError, match="Another process"):
        Fleet().sync("m")
    child.send_signal(signal.SIGKILL)
    child.wait()
    gate.hold.set()
    assert repo.git("rev-parse", "fleet/m") == clash
    publish(repo)
    assert Fleet().resume("m").status == "completed" and has_main(repo)
    assert repo.git("rev-parse", "fleet/m^") == clash


def test_a_url_is_fetched_and_its_pushed_branch_is_merged(run, simple, repo):
    run(simple("a"), repo=repo.path.as_uri(), push=True)
    old, main = repo.git("rev-parse", "fleet/m"), on_main(repo, part("theirs"))
    mission = Fleet().sync("m")
    assert (mission.status, mission.base_branch) == ("completed", "main")
    assert repo.git("log", "-1", "--format=%P", "fleet/m") == f"{old} {main}"


def test_a_base_that_cannot_be_found_is_refused(run, simple, repo):
    mission = run(simple("a"), ref=repo.git("rev-parse", "HEAD"))
    repo.git("branch", "alien", repo.git("commit-tree", "-m", "Alien", "HEAD^{tree}"))
    for onto, said in ((None, "Name one with --onto"), ("--all", "has no commit"), ("alien", "no history in common")):
        with pytest.raises(FleetError, match=said):
            Fleet().sync("m", onto=onto)
    assert Fleet().mission("m") == mission
    on_main(repo, part("theirs"))
    assert Fleet().sync("m", onto="main").status == "completed" and has_main(repo)


def test_a_rebase_that_is_decided_gives_way_to_a_push(run, simple, repo):
    run(simple("a"))
    old, main = repo.git("rev-parse", "fleet/m"), on_main(repo, part("theirs"))
    repo.git("switch", "-q", "fleet/m")
    with pytest.raises(FleetError, match="is checked out"):
        Fleet().sync("m")
    publish(repo)
    repo.git("switch", "-q", "main")
    assert Fleet().resume("m").status == "completed"
    assert repo.git("log", "-1", "--format=%P", "fleet/m") == f"{old} {main}"


@pytest.mark.parametrize("is_published", [False, True])
def test_a_named_commit_may_be_older_than_the_base_until_the_branch_is_pushed(is_published, run, simple, repo):
    older = repo.git("rev-parse", "main")
    on_main(repo, put("private.txt", "x"))
    base = run(simple("a")).base
    if is_published:
        publish(repo)
    repo.git("reset", "-q", "--hard", older)
    assert Fleet().sync("m").base == base

    assert Fleet().sync("m", onto=older).base == (base if is_published else older)

    assert repo.git("rev-parse", "fleet/m^") == Fleet().mission("m").base
    notes = [event.data.text for event in Fleet().events("m") if event.data.kind == "note"]
    assert any("leaves out 1 commit" in note for note in notes) != is_published
