"""The manifest's services: a real web server on a real database."""

import shutil
import threading
from pathlib import Path

import pytest
import yaml
from support.model import bash, call, submit
from support.repos import part, unit_test
from support.waiting import processes_with

APP = """\
import http.server, subprocess
WORD = "old"
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        count = subprocess.check_output(["redis-cli", "-p", "7311", "incr", "hits"])
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + WORD.encode() + count)
subprocess.check_call(["redis-cli", "-p", "7311", "ping"])
http.server.HTTPServer(("127.0.0.1", 7312), Handler).serve_forever()
"""
FETCH = "__import__('urllib.request').request.urlopen('http://127.0.0.1:7312').read().decode()"
GET = f'python3 -c "print({FETCH}.strip())"'


def manifest(**services):
    return {
        ".factory/services.yaml": yaml.safe_dump(
            {"commands": {"test": "python3 -m unittest"}, "services": services}, sort_keys=False
        )
    }


@pytest.mark.skipif(not shutil.which("redis-server"), reason="Redis is not installed")
def test_workers_and_the_verifier_each_have_their_own_on_the_same_ports(run, model, repo):
    database = {
        "start": "redis-server --port 7311 --dir $TMPDIR --daemonize yes",
        "healthcheck": "redis-cli -p 7311 ping",
        "stop": "redis-cli -p 7311 shutdown nosave",
    }
    repo.commit(
        {"app.py": APP} | manifest(web={"start": "python3 app.py", "port": 7312, "depends_on": ["db"]}, db=database)
    )
    both = threading.Barrier(2, timeout=60)
    model.refuse = lambda seen: both.wait() * 0 if seen.step == 1 else None
    change = bash("sed -i s/old/new/ app.py; " + unit_test("web", f"{FETCH}.startswith('new')"))
    a = model.feature(
        "a", bash(GET), change, call("restart_services"), bash(GET), submit(), kind="feature", acceptance=[GET]
    )
    mission = run(a, model.feature("b", bash(GET), bash(part("b")), submit()))
    assert mission.status == "completed" and "web (port 7312): running" in model.seen[0].assignment
    assert [result.split()[0] for result in (*model.asked("a")[-1].results[::3], model.asked("b")[-1].results[0])] == [
        "old1",
        "new1",
        "old1",
    ]
    assert not processes_with("redis-server *:7311")


def test_a_service_that_fails_is_named_and_keeps_back_only_its_dependants(run, simple, model, repo):
    broken = {"start": "echo No such image; exit 3", "port": 1}
    slow = {"start": "sleep 600", "healthcheck": "false", "timeout": 0.3}
    repo.commit(manifest(db=broken, web={"start": "touch started", "depends_on": ["db"]}, slow=slow))
    assert run(simple("a")).status == "completed" and repo.changed() == ["a.py", "test_a.py"]
    assert all(
        words in model.seen[0].assignment for words in ("exited 3", "No such image", "It needs db", "within 0.3 s")
    )


def test_none_is_started_where_it_would_share_the_hosts_ports(run, simple, repo, tmp_path):
    repo.commit(manifest(db={"start": f"touch {tmp_path}/started"}))
    heard = []
    assert run(simple("a"), settings={"sandbox": "none", "on_event": heard.append}).status == "completed"
    assert not Path(tmp_path, "started").exists() and "services are not started" in str(heard)
