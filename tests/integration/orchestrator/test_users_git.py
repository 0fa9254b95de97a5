"""Signatures, LFS objects and refs in the user's repository."""

import subprocess

import pytest
from support.model import bash, respond, submit
from support.repos import part

from fleet_rlm import Fleet, FleetError
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.workspace import signing
from fleet_rlm.workspace.repository import Repository

LFS = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


@pytest.fixture
def key(repo, tmp_path):
    """The user signs with this SSH key, which has a passphrase until it is unlocked."""
    path = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "passphrase", "-f", path], check=True)
    (tmp_path / "signers").write_text(f"user@example.invalid {path.with_suffix('.pub').read_text()}")
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "gpg.ssh.allowedSignersFile", str(tmp_path / "signers"))
    repo.git("config", "user.signingKey", str(path))
    return path


def unlock(key):
    subprocess.run(["ssh-keygen", "-q", "-p", "-P", "passphrase", "-N", "", "-f", key], check=True, capture_output=True)


def use_lfs_and_sign(repo):
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.commit(LFS)
    repo.git("config", "commit.gpgSign", "true")


def test_a_locked_key_costs_no_work_and_lfs_objects_outlast_the_wait(run, simple, model, repo, key):
    use_lfs_and_sign(repo)
    assert "ssh-add" in signing.problem(Repository(repo.path))
    mission = run(simple("a", bash("printf weights > a.bin")))
    assert mission.status == "waiting" and "signing failed" in mission.reason and not repo.landed()

    unlock(key)
    calls = len(model.seen)
    assert signing.problem(Repository(repo.path)) is None
    assert Fleet().resume("m").features[0].commit == repo.git("rev-parse", "fleet/m") and len(model.seen) == calls
    assert repo.git("log", "--format=%G? %an %s", "main..fleet/m") == "G The User Made a."
    repo.git("merge", "-q", "fleet/m")
    assert (repo.path / "a.bin").read_text() == "weights" and repo.git("show", "HEAD:a.bin").startswith("version ")
    assert not repo.git("status", "--porcelain") and "OK" in repo.git("lfs", "fsck")


def test_every_commit_of_a_merge_is_signed(run, simple, repo, key):
    unlock(key)
    repo.git("config", "commit.gpgSign", "true")
    mission = run(*(simple(name, dependsOn=[]) for name in "abc"), workers=3)
    assert set(repo.git("log", "--format=%G? %H", "main..fleet/m").splitlines()) == {
        f"G {feature.commit}" for feature in mission.features
    }


def test_a_prompt_that_nobody_answers_ends(repo, tmp_path, monkeypatch):
    (program := tmp_path / "gpg").write_text("#!/bin/sh\nsleep 600\n")
    program.chmod(0o755)
    repo.git("config", "gpg.program", str(program))
    repo.git("config", "commit.gpgSign", "true")
    monkeypatch.setattr(signing, "TIMEOUT", 0.2)
    assert "no answer within 0.2 s" in signing.problem(Repository(repo.path))


def test_a_chat_lands_signed_and_with_pointers(model, repo, key):
    use_lfs_and_sign(repo)
    model.play(bash(f"printf weights > a.bin; {part('a')}"), respond("Done."))
    with Fleet().chat(repo.path) as chat:
        chat.send("Add a.")
        with pytest.raises(FleetError, match="signing failed"):
            chat.land()
        unlock(key)
        commit = chat.land().commit
    assert repo.git("log", "-1", "--format=%G?", commit) == "G"
    assert repo.git("cat-file", "--filters", f"{commit}:a.bin") == "weights" != repo.git("show", f"{commit}:a.bin")
    assert repo.git("rev-parse", landing.backup_ref(chat.id)) == commit


def test_a_change_that_does_not_land_is_kept_with_pointers_too(run, model, repo):
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.commit(LFS)
    feature = model.feature("a", bash("printf weights > a.bin"), submit(successState="failure"))
    file = f"{run(feature, attempts=1).features[0].unlanded}:a.bin"
    assert repo.git("cat-file", "--filters", file) == "weights" != repo.git("show", file)


def test_a_push_uploads_lfs_objects(run, simple, repo, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "The User")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "user@example.invalid")
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.commit(LFS | {"old.bin": "old"})
    run(simple("a", bash("printf weights > a.bin")), repo=repo.path.as_uri(), push=True)
    assert repo.git("cat-file", "--filters", "fleet/m:a.bin") == "weights"


def test_landed_commits_outlive_their_branch_until_the_mission_goes(run, simple, repo):
    run(simple("a"), simple("b", dependsOn=["a"]), max_total_steps=2)
    lose_branch = "git branch -qD fleet/m; git reflog expire --expire=now --all; git gc -q --prune=now"
    tip = repo.git("rev-parse", "fleet/m")
    repo.sh(lose_branch)
    assert "+VALUE = 1" in Fleet().diff("m").patch
    assert f"git branch fleet/m {tip[:12]}" in landing.deleted_branch_note(Repository(repo.path), "m", tip)
    assert Fleet().resume("m", max_total_steps=9).status == "completed" and repo.landed() == ["a", "b"]

    repo.sh(lose_branch)
    assert Fleet().resume("m").status == "completed" and repo.landed() == ["a", "b"]
    Fleet().gc(0)
    assert repo.git("for-each-ref", "--format=%(refname:short)").split() == ["fleet/m", "main"]


@pytest.mark.parametrize(
    ("command", "is_kept"),
    [
        ("true", False),
        ("git switch -q fleet/m", True),
        ("git switch -q fleet/m; git commit -q --allow-empty -m Mine; git switch -q main", True),
    ],
)
def test_a_failed_start_removes_only_a_branch_that_the_user_has_not_used(
    run, simple, repo, monkeypatch, command, is_kept
):
    def fail(*_):
        repo.sh(command)
        raise OSError("The disk is full.")

    monkeypatch.setattr("fleet_rlm.workspace.mirror.Mirror.create", fail)
    with pytest.raises(FleetError, match="disk is full"):
        run(simple("a"))
    assert bool(repo.git("for-each-ref", "refs/heads/fleet", "refs/fleet-landed")) == is_kept
    assert bool(repo.git("branch", "--list", "fleet/m")) == bool(Fleet().missions()) == is_kept
