"""The clients of the two APIs: paging, rate limits, scopes and who may write."""

import time

import pytest
from support.forges import LABEL, web_server
from support.github import ReplyError

from fleet_rlm import Fleet, FleetError
from fleet_rlm.integrations.forges.addresses import ForgeAccess, RepoAddress
from fleet_rlm.integrations.forges.connection import connect
from fleet_rlm.integrations.forges.models import User


def forge_of(site, token=None):
    return connect(RepoAddress.parse(site.url), ForgeAccess(site.forge, token or site.tokens["bot"]))


def writers(forge):
    return [name for name in ("owner", "writer", "stranger", "nobody", "") if forge.can_write(User(login=name))]


def test_every_page_of_every_list_is_read(site):
    numbers, commit = [site.labelled() for _ in range(7)], site.tip("main")
    site.issue()
    for position in range(6):
        site.comment(1, str(position))
        site.unlabel(1)
        site.label(1)
        site.check(commit, f"check {position}", "It failed.")
    site.check(commit, "check 0", "", passes=True)
    with forge_of(site) as forge:
        assert [issue.number for issue in forge.labelled_issues(LABEL)] == numbers
        assert forge.labelled_issues("unknown") == []
        assert [comment.body for comment in forge.comments(1)] == list("012345")
        kinds = [event.kind for event in forge.events(1) if event.label]
        assert kinds == ["labeled", *["unlabeled", "labeled"] * 6]
        assert sorted(check.name for check in forge.failed_checks(commit)) == [f"check {n}" for n in range(1, 6)]
        assert writers(forge) == ["owner", "writer"]
        assert not forge.can_write(User(login="writer", type="Bot"))


@pytest.mark.thorough
def test_in_a_gitea_organization_only_a_team_that_may_push_counts(gitea_server, tmp_path, monkeypatch):
    site = gitea_server.new_site(tmp_path, in_organization=True).signed_in(monkeypatch)
    site.revoke("writer")
    for person, code in {"writer": "write", "stranger": "read"}.items():
        units = {"repo.code": code, "repo.issues": "write", "repo.pulls": "write"}
        fields = {"name": person, "permission": "read", "units_map": units, "includes_all_repositories": True}
        team = gitea_server.api("owner", "POST", f"/orgs/{site.owner}/teams", **fields)
        gitea_server.api("owner", "PUT", f"/teams/{team['id']}/members/{person}")

    with pytest.raises(FleetError, match="Make its account an administrator"):
        Fleet().watch(site.url, LABEL, max_cost=1, once=True)
    with forge_of(site, site.tokens["owner"]) as forge:
        assert writers(forge) == ["owner", "writer"]


def test_a_token_that_lacks_a_scope_is_told_which(gitea, github):
    token = gitea.server.token("bot", "write:repository", "read:issue")
    with (
        forge_of(gitea, token) as forge,
        pytest.raises(FleetError, match=r"required=\[write:issue\].*needs the scopes"),
    ):
        forge.post(gitea.issue(), "Hello.")

    def refuse(name):
        raise ReplyError(403, f"Not for {github.tokens['bot']}", {"X-Accepted-GitHub-Permissions": "issues=write"})

    github.before = refuse
    with (
        forge_of(github) as forge,
        pytest.raises(FleetError, match=r"Not for \[token\]\. The token needs issues=write"),
    ):
        forge.post(github.issue(), "Hello.")


def test_a_short_rate_limit_is_waited_out_and_a_long_one_is_named(github):
    def limit(name):
        if limits:
            raise limits.pop()

    github.before, limits = limit, [ReplyError(403, "A secondary rate limit", {"Retry-After": 1})]
    with forge_of(github) as forge:
        forge.post(number := github.issue(), "Hello.")
        assert github.comments(number) == ["Hello."]
        limits.append(ReplyError(403, "", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 600}))
        with pytest.raises(FleetError, match=r"rate limit .* is reached. It takes requests again at") as raised:
            forge.issue(number)
        assert 300 < raised.value.seconds <= 601


def test_what_has_not_changed_costs_none_of_the_rate_limit(github):
    number = github.issue()
    for position in range(6):
        github.comment(number, str(position))
    with forge_of(github) as forge:
        assert forge.comments(number) == forge.comments(number)
        github.comment(number, "New.")
        assert len(forge.comments(number)) == 7
    assert [status for _, status in github.seen] == [200, 200, 304, 304, 304, 200]


def test_no_redirect_or_link_takes_the_token_to_another_server(github):
    def redirect(name):
        raise ReplyError(301, headers={"Location": f"{other.url}/issue"})

    number, commit = github.issue(), github.tip("main")
    for position in range(6):
        github.comment(number, str(position))
    log = b"2026-01-01T00:00:00.1Z assert 1 == 2\n2026-01-01T00:00:00.2Z ##[error]Exit 1.\n2026-01-01T00:00:00.3Z Tidying up."
    with web_server({"/log": (200, {}, log)}) as other, forge_of(github) as forge:
        github.logs[str(github.check(commit, "tests", "Failed."))] = f"{other.url}/log"
        assert forge.failed_checks(commit)[0].output == "Failed.\nassert 1 == 2\n##[error]Exit 1."
        github.link_host = other.url
        with pytest.raises(FleetError, match="points to another server"):
            forge.comments(number)
        github.before = redirect
        with pytest.raises(FleetError, match="points to another server"):
            forge.issue(number)
    assert [(path, "Authorization" in headers) for path, headers in other.seen] == [("/log", False)]
