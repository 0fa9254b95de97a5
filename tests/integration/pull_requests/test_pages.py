"""`--context URL`, and the hosts from which a server fetches."""

import os
from pathlib import Path

import pytest
from support.api import serving
from support.forges import web_server
from support.model import bash, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.sandbox import CONTEXT
from fleet_rlm.integrations import pages

PAGE = (200, {"Content-Type": "text/html; charset=utf-8"}, b"<p>The answer is 42.</p>")
FEATURES = [{"id": "f", "description": "Add a."}]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "root/project", LIGHT)


def test_a_worker_reads_a_page_that_the_host_has_fetched(repo, workers, model, cli, monkeypatch, tmp_path):
    workers["task"] = [bash(f"cat {CONTEXT}/*"), bash(part("a")), submit()]
    with web_server({"/old": (301, {"Location": "/docs/v1.2"}, b""), "/docs/v1.2": PAGE}) as web:
        monkeypatch.setenv("FLEET_RLM_FORGE_URL", web.url)
        monkeypatch.setenv("FLEET_RLM_FORGE_TOKEN", "a-token-of-this-host")
        mission = cli.json("run", "--task", "Add a.", "--repo", repo.path, "--context", f"{web.url}/old?key=hush")
    assert mission["status"] == "completed" and "The answer is 42." in model.seen[1].last
    assert "v1.2.html" in model.seen[0].assignment and "hush" not in str(mission)
    assert not any("Authorization" in headers for _, headers in web.seen)

    page = Path(mission["context_paths"][0])
    os.utime(page.parent, (0, 0))
    Fleet().gc(1)
    assert page.exists()
    Fleet().gc(0)
    assert not page.exists()


def test_a_page_that_cannot_be_had_is_refused_with_the_cause(repo, monkeypatch):
    monkeypatch.setattr(pages, "MAX_BYTES", 2**20)
    served = {
        "/loop": (302, {"Location": "/loop"}, b""),
        "/file": (302, {"Location": f"file://{repo.path}/test_base.py"}, b""),
        "/large": (200, {}, bytes(2**20 + 1)),
    }
    with web_server(served) as web:
        causes = {"/loop": "redirects more than 10", "/file": "Cannot fetch", "/large": "more than 1 MB", "/no": "404"}
        for path, cause in causes.items():
            with pytest.raises(FleetError, match=cause) as raised:
                Fleet().run(FEATURES, repo=repo.path, context_paths=[f"http://me:hush@{web.host}{path}?key=hush"])
            assert "hush" not in str(raised.value)
    for url in ("http://", "http://127.0.0.1:port/", "http://[::1"):
        with pytest.raises(FleetError, match="Cannot fetch"):
            Fleet().run(FEATURES, repo=repo.path, context_paths=[url])


def test_a_server_fetches_only_from_the_hosts_that_its_operator_allows(repo, workers):
    def start(url):
        return api.post(
            "/missions", json={"repo_url": "project", "features": FEATURES, "context_paths": [url], "id": "m"}
        )

    with web_server({"/page": PAGE}) as allowed, web_server({"/page": PAGE}) as other:
        allowed.pages["/away"] = (302, {"Location": f"{other.url}/page"}, b"")
        with serving(repo.path.parent, fetch_hosts=[allowed.host, "127.0.0.1"]) as api:
            for url in (f"{other.url}/page", f"{allowed.url}/away", f"http://{allowed.host}@{other.host}/page"):
                reply = start(url)
                assert reply.status_code == 403 and f"--allow-fetch {other.host}" in reply.json()["error"]
            assert api.post("/issue-missions", json={"issue_url": f"{other.url}/a/b/issues/1"}).status_code == 403
            for repo_url, status in {f"{other.url}/a/b": 403, "http://127.0.0.1:port/a/b": 400}.items():
                elsewhere = {"issue_url": f"{allowed.url}/a/b/issues/1", "repo_url": repo_url}
                assert api.post("/issue-missions", json=elsewhere).status_code == status
            assert other.seen == []

            assert [start(f"{allowed.url}/page").status_code for _ in range(2)] == [202, 202]
            api.events()
            assert api.post("/missions/m/resume").json()["status"] == "completed"


def test_a_client_goes_from_an_issue_to_a_pull_request(github, workers, tmp_path):
    with serving(tmp_path, fetch_hosts=[github.forge.removeprefix("http://")]) as api:
        reply = api.post("/issue-missions", json={"issue_url": github.issue_url(github.issue()), "id": "m"})
        assert reply.status_code == 202
        api.events()
        first, second = (api.post("/missions/m/pull-request").json() for _ in range(2))
        assert (first["created"], second["created"], first["commit"]) == (True, False, github.tip("fleet/m"))
        assert api.json("/missions/m")["pull_request"] == first["url"]
