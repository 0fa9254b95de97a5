"""`pr`."""

import pytest
from support.github import ReplyError
from support.model import bash, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet, FleetError


def built(site, **options):
    options = {"repo": site.checkout.path, "id": "m"} | options
    return Fleet().run(None if "issue" in options else [{"id": "a", "description": "Add a."}], **options)


def add(feature):
    Fleet().amend("m", [{"id": feature, "description": "Add it."}])
    assert Fleet().resume("m").status == "completed"


def test_a_checkout_s_mission_gets_one_pull_request_that_keeps_what_people_add(site, workers, cli):
    built(site)
    first = cli.json("pr", "m")
    (pull,) = site.pulls()
    assert (first["created"], first["commit"]) == (True, site.tip("fleet/m"))
    assert (pull["base"], pull["title"]) == ("main", "Added it, with a test.")
    assert Fleet().report("m").strip() in pull["body"]

    site.edit(pull["number"], "owner", body=f"Before.\r\n{pull['body']}\r\nAfter.")
    add("b")
    assert cli("pr", "m").stdout.strip() == f"Updated {first['url']}"
    (pull,) = site.pulls()
    assert pull["body"].startswith("Before.") and pull["body"].endswith("After.") and "2 of 2" in pull["body"]
    assert "b.py" in site.files("fleet/m") and Fleet().mission("m").pull_request == first["url"]


@pytest.mark.thorough
def test_someone_else_s_push_is_never_overwritten(site, workers):
    built(site)
    Fleet().pull_request("m")
    theirs = site.commit_on("fleet/m", {"theirs.txt": "x"})
    assert not Fleet().pull_request("m").created
    add("b")
    with pytest.raises(FleetError, match=f"nothing is ever forced.*sync m --onto {theirs[:12]}"):
        Fleet().pull_request("m")
    assert site.tip("fleet/m") == theirs

    assert Fleet().sync("m", onto=theirs[:12]).status == "completed"
    Fleet().pull_request("m")
    assert {"theirs.txt", "a.py", "b.py"} <= site.files("fleet/m")


@pytest.mark.thorough
@pytest.mark.parametrize("ending", ["closed", "merged"])
def test_nothing_is_pushed_to_a_pull_request_that_has_ended(site, workers, ending):
    built(site)
    pull = Fleet().pull_request("m")
    site.merge(pull.number) if ending == "merged" else site.edit(pull.number, "owner", state="closed")
    add("b")
    with pytest.raises(FleetError, match=f"has been {ending}, so nothing was pushed"):
        Fleet().pull_request("m")
    assert site.tip("fleet/m") == pull.commit and len(site.pulls()) == 1


def test_it_publishes_nothing_but_the_mission_s_own_commits(github, workers):
    checkout = github.checkout
    checkout.commit({"private.txt": "x"})
    built(github)
    with pytest.raises(FleetError, match="would publish them"):
        Fleet().pull_request("m")
    github.push("main")
    with pytest.raises(FleetError, match="no branch 'nope'"):
        Fleet().pull_request("m", base="nope")
    with pytest.raises(FleetError, match=r"no remote 'nope'. Choose one of origin"):
        Fleet().pull_request("m", remote="nope")
    checkout.sh("git switch -q fleet/m && git commit -q --allow-empty -m Mine && git switch -q main")
    with pytest.raises(FleetError, match="commits that the mission did not make"):
        Fleet().pull_request("m")
    assert github.tip("fleet/m") is None and not github.pulls()


@pytest.mark.thorough
def test_the_advice_on_unpushed_commits_can_be_followed(github, workers):
    github.checkout.commit({"private.txt": "x"})
    built(github)
    with pytest.raises(FleetError, match=f"sync m --onto {(onto := github.tip('main')[:12])}"):
        Fleet().pull_request("m")
    assert Fleet().sync("m", onto=onto).status == "completed" and Fleet().pull_request("m").created
    assert "a.py" in github.files("fleet/m") and "private.txt" not in github.files("fleet/m")


@pytest.mark.thorough
def test_a_feature_that_the_plan_had_cancelled_does_not_keep_the_issue_open(github, workers):
    plan = [{"id": "a", "description": "Add a."}, {"id": "b", "description": "Add b.", "status": "cancelled"}]
    Fleet().run(plan, repo=github.checkout.path, id="m", issue=github.issue_url(number := github.issue()))
    Fleet().pull_request("m")
    assert f"Closes #{number}" in github.pulls()[0]["body"]


def test_a_mission_with_nothing_landed_has_no_pull_request(github, workers):
    workers["a"] = [submit(successState="failure")]
    built(github, attempts=1)
    with pytest.raises(FleetError, match="Nothing of mission m has landed"):
        Fleet().pull_request("m")


@pytest.mark.thorough
def test_a_lost_reply_opens_no_second_pull_request_and_a_fork_s_is_not_ours(github, workers):
    def lose(name):
        if name == "pulls.create":
            raise ReplyError(502, "Bad gateway")

    github.issue("Mine", "Theirs.", "stranger", head="fleet/m", base="main", sha="0" * 40, repo=2)
    built(github)
    github.after = lose
    with pytest.raises(FleetError, match=r"502.*Try again"):
        Fleet().pull_request("m")
    assert Fleet().pull_request("m").number == 2
    assert [pull["body"][:7] for pull in github.pulls()] == ["Theirs.", "<!-- fl"]


@pytest.mark.thorough
def test_what_a_model_or_a_stranger_wrote_mentions_nobody_and_closes_nothing(gitea, workers):
    bystander = gitea.issue("Another matter")
    said = f"Done. Closes #{bystander}, cc @writer. `` ``` \n\nFixes {gitea.issue_url(bystander)} @writer"
    workers["issue"] = [bash(f"{part('a')} && git add -A && git commit -qm 'Add a'"), submit(salientSummary=said)]
    number = gitea.issue(f"Add a, fixes #{bystander} @writer", by="stranger")
    built(gitea, issue=gitea.issue_url(number))
    gitea.merge(Fleet().pull_request("m").number)

    until(lambda: gitea.api("owner", "GET", f"/issues/{number}")["state"] == "closed")
    assert gitea.api("owner", "GET", f"/issues/{bystander}")["state"] == "open"
    assert gitea.api("owner", "GET", "/issues?state=all&type=pulls&mentioned_by=writer") == []
    gitea.comment(gitea.pulls()[0]["number"], "cc @writer")
    assert gitea.api("owner", "GET", "/issues?state=all&type=pulls&mentioned_by=writer")
