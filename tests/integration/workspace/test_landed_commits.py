"""What reaches the user's repository, and what never does."""

import pytest
from support.model import bash, submit
from support.repos import BREAKING, Repo, adding, put

from fleet_rlm import Fleet, FleetError

HONEST = bash(adding("twice"))
CHANGED = ["src/calc/__init__.py", "tests/test_twice.py"]


def test_a_feature_lands_as_one_commit_in_the_users_name(run, repo):
    repo.write({"draft.txt": "mine", "tests/test_add.py": "broken("})
    repo.git("add", "draft.txt")
    before = repo.git("status", "--porcelain"), repo.git("rev-parse", "HEAD")
    commits = (
        "git add -A && git commit -qm First && git commit -q --allow-empty -m 'Add twice' -m 'Fleet-Feature: other'"
    )

    mission = run(HONEST, bash(commits), submit())

    assert (mission.status, mission.features[0].commit) == ("completed", repo.git("rev-parse", "fleet/m"))
    assert repo.git("log", "--format=%an: %B", "main..fleet/m") == "The User: Add twice\n\nFleet-Feature: f"
    assert repo.changed() == CHANGED
    assert (repo.git("status", "--porcelain"), repo.git("rev-parse", "HEAD")) == before
    assert any("does not see" in getattr(event.data, "text", "") for event in Fleet().events("m"))


def test_the_change_does_not_depend_on_the_workers_repository_or_hold_litter(run, repo):
    litter = "mkdir -p src/__pycache__ .mypy_cache && touch src/__pycache__/a.pyc .mypy_cache/a later.tmp"
    run(HONEST, bash(f"rm -rf .git; {litter}"), bash("echo later.tmp >> .gitignore"), submit())
    assert repo.changed() == [".gitignore", *CHANGED]
    assert repo.git("log", "-1", "--format=%s", "fleet/m") == "Added it, with a test."


def test_modes_links_deletions_and_odd_names_land(run, repo):
    repo.commit({"old.txt": "", "folder/file": ""})
    change = "rm -r old.txt folder; touch folder -- '-n é $x'; ln -s /etc/passwd link; chmod +x folder"
    run(HONEST, bash(change), submit())
    listed = repo.git("-c", "core.quotePath=false", "ls-tree", "--format=%(objectmode) %(path)", "fleet/m").splitlines()
    assert {"100755 folder", "120000 link"} <= set(listed) and "100644 old.txt" not in listed
    assert repo.git("cat-file", "-t", "fleet/m:-n é $x") == "blob"


def test_no_hook_or_setting_runs_on_the_host(run, repo, tmp_path):
    mark = tmp_path / "ran"
    for hook in ("reference-transaction", "pre-commit", "post-commit"):
        repo.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch {mark}\n"})
        (repo.path / ".git/hooks" / hook).chmod(0o755)
    planted = f"git config filter.x.clean 'touch {mark}'; git config core.fsmonitor 'touch {mark}'"
    assert run(HONEST, bash(f"{planted}; echo '* filter=x' > .gitattributes"), submit()).status == "completed"
    assert not mark.exists()


@pytest.mark.parametrize(
    ("mess", "said"),
    [
        ("mkdir mess && head -c 110000000 /dev/zero > mess/big", "over 100 MB"),
        ("git init -q mess && touch mess/a", "cannot record"),
        (
            "git init -q mess && git -C mess -c user.name=a -c user.email=a@b commit -q --allow-empty -m A",
            "nested-repository",
        ),
    ],
)
@pytest.mark.thorough(after=1)
def test_files_that_cannot_land_are_named_to_the_worker(run, model, repo, mess, said):
    run(HONEST, bash(mess), submit(), bash("rm -rf mess"), submit())
    assert said in model.seen[3].last and repo.changed() == CHANGED


def test_rejected_work_stays_off_the_branch_but_can_be_looked_at(run, repo):
    state = run(bash(BREAKING), *[submit()] * 4, attempts=1).features[0]
    assert (state.status, state.commit, repo.changed()) == ("failed", None, [])
    assert "a - b" in repo.git("show", state.unlanded)


def test_features_build_on_each_other_and_a_failure_blocks_its_dependants(run, model, repo):
    features = [
        {"id": "second", "description": "Needs the first.", "dependsOn": ["first"]},
        {"id": "old", "description": "Long done.", "status": "done"},
        {"id": "first", "description": "Comes first.", "dependsOn": []},
        {"id": "bad", "description": "Fails."},
        {"id": "child", "description": "Waits for bad."},
    ]
    script = (
        HONEST,
        submit(salientSummary="Made twice."),
        submit(successState="failure"),
        bash(adding("double")),
        submit(),
    )
    mission = run(*script, features=features, attempts=1, workers=1)
    assert [feature.status for feature in mission.features] == ["completed"] * 3 + ["failed", "blocked"]
    assert repo.git("log", "--format=%(trailers:key=Fleet-Feature,valueonly)", "main..fleet/m").split() == [
        "second",
        "first",
    ]
    assert "first: Made twice." in model.seen[3].text and "Waits for bad" not in model.seen[3].text


def test_a_branch_that_the_user_has_checked_out_is_not_moved(repo, model):
    def check_out(_):
        repo.git("switch", "-q", "fleet/m")

    model.refuse = check_out
    model.play(HONEST, submit())
    with pytest.raises(FleetError, match="checked out"):
        Fleet().run(task="Add twice.", repo=repo.path, id="m")
    assert not repo.git("status", "--porcelain")
    repo.git("switch", "-q", "main")
    assert Fleet().resume("m").status == "completed" and repo.changed() == CHANGED and len(model.seen) == 2


@pytest.mark.parametrize("kind", ["shallow", "worktree", "sha256", "subfolder"])
@pytest.mark.thorough(after=1)
def test_other_kinds_of_checkout_work(run, tmp_path, monkeypatch, kind):
    if kind == "sha256":
        monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    origin = Repo(
        tmp_path / "or:igin", {".factory/services.yaml": "commands: {test: python3 -m unittest}", "sub/a": ""}
    )
    origin.commit({"test_a.py": "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"})
    path = origin.path / "sub"
    if kind == "shallow":
        origin.git(
            "clone",
            "-q",
            "--depth=1",
            "-c",
            "user.name=A",
            "-c",
            "user.email=a@b",
            f"file://{origin.path}",
            path := tmp_path / "clone",
        )
    if kind == "worktree":
        origin.git("worktree", "add", "-q", path := tmp_path / "tree")
    assert run(bash(f"git log -p && {put('b.txt', 'b')}"), submit(), repo=path).status == "completed"


def test_an_ignored_file_lands_if_the_worker_adds_it_by_force(run, repo):
    run(HONEST, bash("touch kept.local other.local && git add -f kept.local"), submit())
    assert repo.changed() == ["kept.local", *CHANGED]


def test_line_end_attributes_make_no_change_of_their_own(run, model, repo):
    repo.commit({"windows.txt": "a\r\nb\r\n"})
    repo.write({".gitattributes": "*.txt text"})
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "Attributes")
    run(submit(), HONEST, submit())
    assert "empty-change" in model.seen[1].last and repo.changed() == CHANGED


@pytest.mark.parametrize("mess", ["git init -q mess", "head -c 110000000 /dev/zero > mess"])
@pytest.mark.thorough(after=1)
def test_a_file_that_cannot_be_saved_is_named_and_costs_no_other_work(run, model, repo, mess):
    run(bash(mess), HONEST, max_tokens=2000)
    model.play(submit())
    assert Fleet().resume("m", max_tokens=10**6).status == "completed" and repo.changed() == CHANGED
    assert "cannot be saved" in model.seen[2].results[1]


def test_an_earlier_attempts_change_is_kept_if_the_last_has_none(run, repo):
    state = run(HONEST, submit(successState="partial"), submit(successState="failure")).features[0]
    assert repo.changed(state.unlanded) == CHANGED
