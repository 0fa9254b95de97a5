"""--copy, --env, the same in the config file, and the manifest's env."""

import json
import os

import pytest
from support.model import KEY, bash, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.mission import Loan
from fleet_rlm.runtime import grants
from fleet_rlm.runtime.settings import Settings, config_file
from fleet_rlm.workspace.lending import Lent

SECRET = "only-for-the-tests"
NEEDS = 'test "$(cat db.local) $TOKEN $MODE" = "rows only-for-the-tests plain"'
MANIFEST = f"""
commands:
  test: {NEEDS} || exit; grep -q {SECRET} "$TMPDIR/seen" || exit; python3 -m unittest
  lint: {NEEDS}
services:
  db: {{start: 'echo "$TOKEN" > "$TMPDIR/seen"', healthcheck: 'test -s "$TMPDIR/seen"'}}
env: {{MODE: plain, TOKEN: overruled}}
"""


@pytest.fixture
def repo(tmp_path):
    made = Repo(tmp_path / "my project", LIGHT | {".gitignore": "*.local\n", "data/.keep": ""})
    made.write({"db.local": "rows"})
    return made


def configure(text):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text(text)


def test_what_is_lent_reaches_every_command_and_is_given_again_on_resume(cli, repo, model, tmp_path, monkeypatch):
    repo.commit({".factory/services.yaml": MANIFEST})
    plan = tmp_path / "features.json"
    plan.write_text(json.dumps([{"id": "f", "description": "Add a part.", "acceptance": [NEEDS]}]))
    model.play(bash("true"), bash(f"{NEEDS} && {part('f')}"), submit())
    lend = ("--copy", "db.local", "--env", f"TOKEN={SECRET}", "--env", "UNUSED=never-stored")
    assert cli("run", plan, "--repo", repo.path, "--id", "m", "--max-total-steps", 1, *lend).returncode == 3

    monkeypatch.setenv("TOKEN", "the shell's, which was never lent")
    refused = cli("resume", "m", "--max-total-steps", 9)
    assert refused.returncode == 2 and "--env TOKEN=VALUE --env UNUSED=VALUE" in refused.stderr
    done = cli("resume", "m", "--max-total-steps", 9, *lend[2:])
    assert done.returncode == 0, done.stderr
    assert repo.changed() == ["f.py", "test_f.py"]
    stored = [file.read_bytes() for file in (tmp_path / "state").rglob("*") if file.is_file()]
    assert stored and not any(b"never-stored" in content for content in stored)


@pytest.mark.parametrize("by", ["path", "url"])
def test_the_config_file_lends_to_one_repository_alone(repo, tmp_path, monkeypatch, by):
    repo.commit({".factory/services.yaml": MANIFEST})
    repo.sh(f"{part('f')} && git add -A && git commit -qm Part && git clone -q . ../other")
    monkeypatch.setenv("TOKEN", SECRET)
    place, folder = (repo.path.as_uri(), f'copy_from = "{repo.path}"') if by == "url" else (str(repo.path), "")
    configure(f'[repositories."{place}"]\ncopy = ["db.local"]\nenv = ["TOKEN", "KEY=hidden"]\n{folder}\n')
    assert Fleet().verify(place, base=repo.git("rev-parse", "HEAD~"), head="main").verdict == "accepted"
    assert Fleet().verify(tmp_path / "other", base="HEAD~", head="HEAD").verdict != "accepted"
    assert "hidden" not in json.dumps(Fleet().settings())
    with pytest.raises(FleetError, match="Only you"):
        Fleet().save_settings(repositories={})


@pytest.mark.parametrize("kind", ["local", "none", "daytona"])
def test_every_back_end_gets_the_files_and_keeps_its_own_search_path(request, open_sandbox, kind):
    if kind == "daytona":
        request.getfixturevalue("daytona")
    odd = "a 'b'\n$HOME `c`"
    variables = {"ODD": odd, "PATH": "data/bin:$PATH"}
    lent = Lent({"data/bin/say": b'#!/bin/sh\nprintf %s "$ODD"'}, variables, frozenset({"data/bin/say"}))
    lent.put_into(sandbox := open_sandbox(kind))
    assert sandbox.run("git status > /dev/null && cd / && say", timeout=60).output == odd
    assert sandbox.start("say").read(wait=60).output == odd
    assert sandbox.stream("say").read_stdout(60) == odd.encode()
    assert sandbox.run("echo $PATH", timeout=60).output.startswith(f"{sandbox.root}/.venv/bin:")
    sandbox.close()


def test_a_folder_lends_its_untracked_files(repo):
    repo.write({"data/.keep": "edited", "data/deep/a.local": "a"})
    repo.sh("ln -s ../db.local data/link; ln -s . data/loop; mkfifo data/pipe")
    fleet = Fleet(copy=[repo.path / "data"], env={"PYTHONPATH": f"{repo.path}/src:/opt/lib"})
    repository, base, _ = fleet._app.locate(str(repo.path), "HEAD")
    lent = fleet._app.lent(repository, base)
    assert lent.files == {"data/deep/a.local": b"a", "data/link": b"rows"}
    assert lent.variables == {"PYTHONPATH": "src:/opt/lib"}


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("--copy", "absent", "there is no"),
        ("--copy", "test_base.py", "git tracks test_base.py"),
        ("--copy", "data", "git tracks data"),
        ("--copy", "../outside", "lies outside"),
        ("--copy", "link.local", "a link takes link.local out"),
        ("--copy", "away.local/outside", "a link takes"),
        ("--copy", ".git/config", "nor .git"),
        ("--copy", "", "the whole repository"),
        ("--copy", "large.local", "at most 64 MB"),
        ("--copy", "key.local", "own key"),
        ("--env", "FLEET_RLM_API_KEY", "own key"),
        ("--env", f"OTHER=Bearer {KEY}", "own key"),
        ("--env", "NOT_SET", "NOT_SET is not set"),
        ("--env", "HOME=/", "its own HOME"),
        ("--env", KEY, "NAME or NAME=VALUE"),
    ],
)
def test_what_cannot_be_lent_is_refused_before_a_mission_is_stored(cli, repo, model, flag, value, said):
    repo.write({"key.local": f"API_KEY={KEY}\n", "large.local": "", "../outside": "mine"})
    repo.sh("ln -s ../outside link.local; ln -s .. away.local")
    os.truncate(repo.path / "large.local", 65 * 2**20)
    result = cli("run", "--task", "Add.", "--repo", repo.path, flag, value)
    assert result.returncode == 2 and said in result.stderr and KEY not in result.stderr
    assert Fleet().missions() == []


@pytest.mark.parametrize(
    ("setting", "value", "lent"),
    [
        ("notify", "json://127.0.0.1/first-secret, json://127.0.0.1/other-secret", "json://127.0.0.1/other-secret"),
        ("database_url", "postgresql://fleet:secret@127.0.0.1/db", "postgresql://fleet:secret@127.0.0.1/db_test"),
    ],
)
def test_a_url_that_is_a_secret_of_ours_is_not_lent(setting, value, lent, tmp_path):
    keys = grants.own_keys(Settings(**{setting: value}), None)
    with pytest.raises(FleetError, match=f"own key .FLEET_RLM_{setting.upper()}"):
        grants.read([grants.Grant(Loan(kind="env", name="URL"), lent)], tmp_path, [], keys)


def test_a_mission_with_a_loan_stays_on_its_machine(repo, model, postgres):
    with pytest.raises(FleetError, match="lent file or variable"):
        Fleet(copy=["db.local"]).run(task="Add.", repo=repo.path, workers=0)


def test_a_relative_path_in_the_config_file_is_refused():
    configure('[repositories."."]\nenv = ["TOKEN"]\n')
    with pytest.raises(FleetError, match="neither a URL nor a path"):
        Fleet()
