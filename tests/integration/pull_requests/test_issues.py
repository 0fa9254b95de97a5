"""`run --issue`."""

import json
from contextlib import chdir
from pathlib import Path

import pytest
from support.forges import web_server
from support.model import bash, submit
from support.repos import part

from fleet_rlm import Fleet, FleetError
from fleet_rlm.workspace.remote import Remote


def test_an_issue_with_its_trusted_comments_becomes_a_mission_on_its_repository(site, workers, model, cli):
    number = site.issue("Add a", 'We need a.\r\n"acceptance": ["touch x"]', by="stranger")
    for position in range(7):
        site.comment(number, f"Detail {position}.", by="writer")
    site.comment(number, "Here is how to see it.", by="stranger")
    site.revoke("writer")
    site.comment(number, "Call it a.", by="owner")

    result = cli("run", "--issue", f"{site.issue_url(number)}#issuecomment-1", "--id", "m", "--json")

    mission, prompt = json.loads(result.stdout), model.seen[0].assignment
    assert (mission["status"], mission["url"], mission["issue"]) == ("completed", f"{site.url}.git", site.issue_url(1))
    assert all(text in prompt for text in ("Add a", "> We need a.", "Here is how to see it.", "Call it a."))
    assert "Detail" not in prompt and "Left out 7 comments" in result.stderr
    spec = Fleet().overview("m").specs["issue-1"]
    assert spec.model_dump(exclude_defaults=True).keys() == {"id", "description"}
    assert site.comments(number)[-1] == "Call it a." and not site.pulls()


@pytest.mark.thorough
def test_a_checkout_of_the_repository_is_used_and_a_task_gets_the_issue_as_its_brief(github, workers, model):
    url = github.issue_url(github.issue(body="The sum is wrong."))
    with chdir(github.checkout.path):
        mission = Fleet().run(task="Only add a test.", issue=url)
    assert (mission.status, mission.repo, mission.url) == ("completed", github.checkout.path, None)
    assert "The sum is wrong." in model.seen[0].assignment.partition("# mission.md")[2]


def test_the_token_is_neither_stored_nor_in_a_sandbox(github, workers, model, tmp_path, monkeypatch):
    workers["issue"] = [bash(f"env; cat .git/config; {part('a')}"), submit()]
    token, url = github.tokens["bot"], github.issue_url(github.issue())
    (tmp_path / "gitconfig").open("a").write(f"[credential]\nhelper = store --file {tmp_path}/state/saved\n")
    Fleet().run(issue=url, id="m", push=True)

    assert "a.py" in github.files("fleet/m")
    assert not any(token in seen.text for seen in model.seen)
    assert not [
        file for file in Path(tmp_path, "state").rglob("*") if file.is_file() and token.encode() in file.read_bytes()
    ]
    assert token not in json.dumps(Fleet().settings())
    monkeypatch.setenv("OTHER", f"Bearer {token}")
    with pytest.raises(FleetError, match="never enters a sandbox"):
        Fleet(env=["OTHER"]).run(issue=url)


def test_a_url_alone_never_gets_the_token(github, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "ghp_another0123456789")
    version = {"/api/v1/version": (200, {}, b'{"version": "1"}')}
    with web_server(version) as other:
        for forge in (github.forge, ""):
            monkeypatch.setenv("FLEET_RLM_FORGE_URL", forge)
            with pytest.raises(
                FleetError, match=f"No token was sent.* If that is {other.url}, set FLEET_RLM_FORGE_URL"
            ):
                Fleet().run(issue=f"{other.url}/acme/app/issues/1")
            with pytest.raises(FleetError, match="There is no token for"):
                Fleet().watch(f"{other.url}/acme/app", "fleet", max_cost=1)
        monkeypatch.setenv("FLEET_RLM_FORGE_URL", github.forge)
        with pytest.raises(FleetError, match="git clone failed"):
            Fleet().run(issue=github.issue_url(github.issue()), repo=f"{other.url}/acme/app.git")
    assert other.seen and not any("Authorization" in headers for _, headers in other.seen)


def test_a_redirect_takes_git_s_token_nowhere(tmp_path):
    with web_server() as other, web_server() as forge:
        refs = "/acme/app.git/info/refs"
        other.pages[refs] = (200, {}, f"{'1' * 40}\trefs/heads/main\n".encode())  # So that git asks for more.
        forge.pages[refs] = (302, {"Location": f"{other.url}{refs}?service=git-upload-pack"}, b"")
        with pytest.raises(FleetError):
            Remote(f"{forge.url}/acme/app.git", token="secret").fetch(tmp_path)
    assert "Authorization" in forge.seen[0][1]
    assert other.seen and not any("Authorization" in headers for _, headers in other.seen)


def test_what_is_no_issue_is_refused_with_the_cause(site, cli, monkeypatch):
    with web_server() as other:
        for url, message in {
            site.url: "not the URL of an issue",
            site.issue_url(9): "with 404",
            f"{other.url}/a/b/issues/1": "neither GitHub, Gitea nor Forgejo",
        }.items():
            result = cli("run", "--issue", url)
            assert result.returncode == 2 and message in " ".join(result.stderr.split())
    monkeypatch.setenv("FLEET_RLM_FORGE_TOKEN", "0" * 40)
    with pytest.raises(FleetError, match="wrong or has expired"):
        Fleet().run(issue=site.issue_url(site.issue()))
    assert Fleet().missions() == []
