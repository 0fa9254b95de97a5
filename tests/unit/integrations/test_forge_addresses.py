import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm import Fleet, FleetError, backends
from fleet_rlm.integrations.forges.addresses import GITHUB, ForgeAccess, IssueAddress, RepoAddress
from fleet_rlm.runtime.settings import load_settings

OWN = "https://git.example.com:3000/code"


@pytest.mark.parametrize(
    ("url", "forge"),
    [
        ("https://github.com/acme/app", GITHUB),
        ("http://WWW.GitHub.com/acme/app.git", GITHUB),
        ("https://me:secret@github.com:443/acme/app.git/", GITHUB),
        ("git@github.com:acme/app.git", GITHUB),
        ("ssh://git@ssh.github.com:443/acme/app", GITHUB),
        ("ssh://git@git.example.com:2222/acme/app.git", OWN),
        (f"{OWN}/acme/app/", OWN),
        ("https://github.com@evil.example/acme/app", "https://evil.example"),
        ("https://github.com.evil.example/acme/app", "https://github.com.evil.example"),
    ],
)
def test_a_repository_is_read_from_any_usual_spelling(url, forge):
    assert RepoAddress.parse(url, OWN) == RepoAddress(forge, "acme", "app")


@pytest.mark.parametrize(
    "path", ["", "/app", "/a/../b/c", "/a/%2e%2e/c", "/a/b?c", "/a/...git", ":99999/a/b", "/a/b\n"]
)
def test_what_could_lead_elsewhere_is_no_repository(path):
    assert RepoAddress.parse(f"https://github.com{path}") is None
    with pytest.raises(FleetError, match="not the URL of an issue"):
        IssueAddress.parse(f"https://github.com{path}/issues/1")


@given(st.lists(st.sampled_from(["github.com", "evil.example", *"@:/\\#?.", "443", "a", "/a/b"]), max_size=7))
def test_a_url_that_is_taken_for_github_s_leads_there(parts):
    url = f"https://{''.join(parts)}/acme/app"
    if (address := RepoAddress.parse(url)) and address.forge == GITHUB:
        assert httpx.URL(url).host == "github.com"


def test_each_token_is_for_one_forge(monkeypatch, tmp_path):
    def tokens(access):
        return [access.token_for(forge) for forge in (GITHUB, OWN, OWN.replace("https", "http"), f"{OWN}/other")]

    monkeypatch.setenv("PATH", str(tmp_path))
    assert tokens(ForgeAccess(OWN, "own")) == ["", "own", "", ""]
    assert tokens(ForgeAccess(None, "ghp_1")) == ["ghp_1", "", "", ""]
    assert tokens(ForgeAccess(None, "a token of Gitea's")) == ["", "", "", ""]
    (tmp_path / "gh").write_text('#!/bin/sh\necho "$*"\n')
    (tmp_path / "gh").chmod(0o755)
    assert tokens(ForgeAccess()) == ["auth token --hostname github.com", "", "", ""]
    for name in ("GITHUB_TOKEN", "GH_TOKEN"):
        monkeypatch.setenv(name, name)
        assert tokens(ForgeAccess(OWN, "own")) == [name, "own", "", ""]


def test_git_gets_the_token_only_over_https_on_its_own_forge():
    app = backends.app_context(load_settings(forge_token="ghp_1"))
    starts = ("https://github.com/", "http://github.com/", "git@github.com:", "https://evil.example/")
    assert [app.remote(f"{start}acme/app", with_token=True).token for start in starts] == ["ghp_1", "", "", ""]
    assert not app.remote("https://github.com/acme/app").token


def test_the_forge_is_an_address_that_no_running_program_can_change():
    assert Fleet(forge_url="HTTPS://Git.Example.com:443/").settings()["forge_url"] == "https://git.example.com"
    with pytest.raises(FleetError, match="forge's front page"):
        Fleet(forge_url="git.example.com")
    with pytest.raises(FleetError, match="no setting that can change"):
        Fleet().save_settings(forge_url="https://evil.example")
