"""Missions on a repository that is given by its URL."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.model import bash

from fleet_rlm import Fleet, FleetError

TOKEN = "s3cret-t0ken"


@pytest.fixture(autouse=True)
def identity(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "The User")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "user@example.invalid")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def host(repo):
    """git's own HTTP server, behind a password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers["Authorization"] != f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}":
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.removeprefix("/app.git").partition("?")
            env = {"GIT_PROJECT_ROOT": str(repo.path), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
            env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": os.defpath}
            env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
            answer = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        def do_POST(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}/app.git"
        server.shutdown()


def test_the_branch_is_pushed_and_the_password_stays_nowhere(run, simple, model, repo, host, tmp_path):
    mission = run(simple("a", bash("env; git config -l")), repo=f"http://me:{TOKEN}@{host}", push=True)
    assert (mission.url, repo.landed()) == (f"http://{host}", ["a"])
    assert not any(TOKEN.encode() in path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file())
    assert not any(TOKEN in request.text for request in model.seen)


def test_a_refused_password_is_not_shown(run, simple, host):
    with pytest.raises(FleetError, match="credential helper") as caught:
        run(simple("a"), repo=f"http://me:wrong-{TOKEN}@{host}")
    assert TOKEN not in str(caught.value)


def test_each_mission_fetches_and_only_a_push_changes_the_remote(run, simple, repo):
    url = f"file://{repo.path}"
    run(simple("a"), repo=url)
    assert not repo.git("branch", "--list", "fleet/*")
    newer = repo.commit()
    assert run(simple("b"), repo=url, id="n", ref="main").base == newer
    repo.git("branch", "fleet/m")
    with pytest.raises(FleetError, match="resume m --push"):
        Fleet().resume("m", push=True)
    assert repo.git("rev-parse", "fleet/m") == newer
    repo.git("branch", "-D", "fleet/m")
    assert Fleet().resume("m", push=True).status == "completed" and repo.landed() == ["a"]


@pytest.mark.parametrize("url", ["http://me:a/{0}@{1}", "http://{1}?token={0}", "ssh://me:{0}@{1}"])
def test_a_secret_in_any_other_form_is_refused_and_not_shown(run, simple, host, url):
    with pytest.raises(FleetError, match="percent-encoded") as caught:
        run(simple("a"), repo=url.format(TOKEN, host))
    assert TOKEN not in str(caught.value)
