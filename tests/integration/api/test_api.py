"""Missions, verdicts and volumes over HTTP."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from support.api import TOKEN, Api, port_of, serving
from support.model import KEY, Fail, bash, call, held, submit
from support.repos import LIGHT, Repo, part, unit_test
from support.waiting import until

from fleet_rlm import Fleet
from fleet_rlm.api.app import specification


def start(api, *features, **fields):
    return api.post("/missions", json={"id": "m", "repo_url": "my project", "features": features} | fields)


@pytest.mark.thorough(after=1)
def test_a_mission_is_started_once_answered_and_taken_home(either_database, model, repo, tmp_path):
    question = call("ask_user", question="Go\u2028on?")
    feature = model.feature(
        "a/b", bash(part("a")), call("save_memory", path="memory/é.html", content="<p>"), question, submit()
    )
    with serving(repo.path.parent) as api, ThreadPoolExecutor(4) as pool:
        assert [reply.status_code for reply in pool.map(lambda _: start(api, feature), range(3))] == [202] * 3
        assert start(api, feature | {"description": "Else."}).json()["code"] == "conflict"
        followed = pool.submit(api.events)
        until(lambda: api.json("/missions/m")["status"] == "waiting")
        assert (
            "+VALUE = 1" in api.json("/missions/m/diff", feature="a/b")["patch"]
            and not api.json("/missions/m/diff")["patch"]
        )
        assert not followed.done() and api.events(params={"follow": False})[-1]["data"]["status"] == "waiting"
        assert api.post("/missions/m/answer", json={"text": "Yes."}).json()["status"] == "running"

        events = followed.result()
        assert [event["id"] for event in events] == list(range(1, len(events) + 1)) and len(model.asked("a/b", 0)) == 1
        assert api.events(headers={"Last-Event-ID": "3"}) == events[3:] and not api.events(params={"after": 10**9})
        assert api.json("/missions/m/diff") == api.json("/missions/m/diff", feature="a/b")
        assert api.json("/missions/m/handoffs")["handoffs"][0]["verdict"]["verdict"] == "accepted"
        assert api.json("/missions/m/diagnostics")["features"][0]["attempts"][0]["steps"][2]["results"] == ["Yes."]
        (tmp_path / "m.bundle").write_bytes(api.get("/missions/m/bundle").content)
        (other := Repo(tmp_path / "other", {})).git("fetch", "-q", tmp_path / "m.bundle", "fleet/m:fleet/m")
        assert other.landed() == ["a/b"] and api.post("/missions/m/cancel").status_code == 409

        volume = f"/volumes/{api.json('/volumes')['volumes'][0]}"
        assert api.json(f"{volume}/files")["files"] == [{"path": "memory/é.html", "size": 3}]
        saved, *refused = (
            api.get(f"{volume}/content", params={"path": path}) for path in ("memory/é.html", "../x", "no")
        )
        assert (saved.text, [reply.status_code for reply in refused]) == ("<p>", [400, 404])
        assert saved.headers["content-disposition"].startswith("attachment")


def test_missions_come_in_pages_and_can_be_resumed_retried_and_cancelled(api, model):
    fails = model.feature("a", submit(successState="failure"), later=[bash("true"), held()])
    for id_ in "xym":
        start(api, fails, id=id_, limits={"attempts": 1, "max_total_steps": 2})
        assert api.events(id_)[-1]["data"]["status"] == "failed"
    first = api.json("/missions", limit=2)
    pages = first["missions"] + (last := api.json("/missions", limit=2, after=first["next"]))["missions"]
    assert ([page["id"] for page in pages], last["next"]) == (["m", "y", "x"], None)
    api.post("/missions/m/retry", json={"feature": "a", "note": "Try harder."})
    until(lambda: api.json("/missions/m")["limits_reached"] == ["max_total_steps"])
    assert api.post("/missions/m/resume", json={"limits": {"max_total_steps": 9}}).status_code == 202
    assert api.post("/missions/m/resume").status_code == 409 and api.json("/health")["missions_running"]
    assert api.post("/missions/m/cancel").json()["status"] == api.events()[-1]["data"]["status"] == "cancelled"


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_server_resumes_its_own_missions_and_no_others(cli, model, repo, end):
    def server():
        child = cli.start("serve-api", "--port", 0, "--root", repo.path.parent, FLEET_RLM_TOKEN=TOKEN)
        return child, Api(port_of(child))

    with Fleet() as fleet:
        fleet.run([model.feature("theirs", held())], repo=repo.path, id="t", wait=False)
    child, api = server()
    start(api, model.feature("a", bash(part("a")), gate := held(), submit()))
    until(lambda: model.asked("a", 1))
    with api.stream("GET", "/missions/m/events"):
        getattr(child, end)()
        assert "Traceback" not in child.communicate(timeout=60)[1]
    gate.hold.set()
    _, api = server()
    assert api.events()[-1]["data"]["status"] == "completed" and repo.landed() == ["a"]
    assert len(model.asked("a", 0)) == 1 and api.json("/missions/t")["status"] == "waiting"


def test_a_mission_that_halts_stays_and_is_not_tried_again_and_again(api, model, monkeypatch):
    model.play(Fail(401))
    assert start(api, {"id": "a", "description": "Do."}).status_code == 202
    until(lambda: "refused the key" in (api.json("/missions/m")["reason"] or ""))
    with (fleet := Fleet()).serving():  # A start tries once more.
        assert fleet.wait("m").status == "waiting"
    assert len(model.seen) == 2


def test_a_reader_that_reads_nothing_holds_up_no_worker(api, model):
    feature = model.feature("a", gate := held(), *[bash(f"seq {n} 9000") for n in range(12)], bash(part("a")), submit())
    start(api, feature)
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        reader.connect(("127.0.0.1", api.port))
        reader.sendall(
            f"GET /api/v1/missions/m/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
        )
        gate.hold.set()
        assert api.events()[-1]["data"]["status"] == "completed"


def test_verify_ask_skills_and_settings(api, model, repo):
    repo.sh(unit_test("bad", "False"))
    body = {"repo_url": f"file://{repo.path}", "handoff": {"salientSummary": "Done."}}
    assert api.post("/verify", json=body).json()["findings"][0]["rule"] == "test-failed"
    code = "SUBMIT(answer='Yes.', citations=[{'path': 'test_base.py', 'quote': 'assert True'}])"
    model.play(call("python", code=code))
    answer = api.post("/ask", json={"question": "True?", "paths": ["my project/test_base.py"]}).json()
    assert answer["citations"][0]["line"] == 6
    repo.commit({".factory/skills/mine/SKILL.md": "Do it my way."})
    assert "mine" in {skill["name"] for skill in api.json("/skills", repo_url="my project")["skills"]}
    settings = api.get("/settings")
    assert settings.json()["model"] == "openai/stand-in" and settings.json()["api_key"] and KEY not in settings.text


def test_strangers_and_other_sites_are_refused(api):
    cases = [
        ({"Authorization": ""}, 401),
        ({"Authorization": b"Bearer \xff"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": f"http://127.0.0.1:{api.port}"}, 200),
        ({"Host": "fleet.example", "Origin": "https://fleet.example"}, 200),
    ]
    assert [(change, api.get("/health", headers=change).status_code) for change, _ in cases] == cases


def test_a_request_reaches_nothing_outside_the_root_and_chooses_no_setting(api, model, repo, tmp_path):
    outside = Repo(tmp_path / "outside", LIGHT)
    (repo.path.parent / "link").symlink_to(outside.path)
    feature = {"id": "a", "description": "Do."}
    cases = [
        *(
            ({"repo_url": path}, 403)
            for path in ("/", "..", "../outside", "link", "~", f"file://{outside.path}", "x" * 1999)
        ),
        *(
            ({"repo_url": url}, 403)
            for url in (f"FILE://localhost{outside.path}", "file:///%00", f"file://{repo.path}/%2e%2e/link")
        ),
        *(({"repo_url": url}, 400) for url in ("ext::true", "fd::7", "ssh://-oProxyCommand=true/x", "helper://x")),
        *(({name: ref}, 422) for name in ("repo_url", "repo_ref", "id") for ref in ("--upload-pack=true", "a\0", "")),
        *(({"context_paths": [path]}, 403) for path in ("link/test_base.py", "/etc/passwd")),
        *(({name: "x"}, 422) for name in ("sandbox", "api_base", "model", "replay", "record")),
        ({"id": "a..b"}, 422),
        ({"repo_ref": "none"}, 400),
        ({"features": [feature, feature]}, 400),
        ({"limits": {"workers": True}}, 422),
    ]
    replies = [start(api, feature, **change) for change, _ in cases]
    assert [(change, reply.status_code) for (change, _), reply in zip(cases, replies, strict=True)] == cases
    assert all(reply.json().keys() == {"error", "code"} for reply in replies) and not api.json("/missions")["missions"]

    theirs = {
        "far": ({}, {"repo": outside.path}),
        "bare": ({"sandbox": "none"}, {}),
        "nosy": ({}, {"context_paths": [outside.path]}),
        "other": ({"model": "ollama/x"}, {}),
    }
    for id_, (settings, options) in theirs.items():
        Fleet(**settings).run(
            [model.feature("a", call("ask_user", question="?"))], id=id_, **{"repo": repo.path} | options
        )
        assert {api.post(f"/missions/{id_}/resume").status_code, api.get(f"/missions/{id_}/bundle").status_code} == {
            403
        }


def test_a_root_inside_a_repository_does_not_open_the_rest_of_it(model, repo):
    (repo.path / "inner").mkdir()
    with serving(repo.path / "inner") as api:
        assert api.post("/verify", json={"repo_url": "."}).status_code == 403


def test_bodies_and_rates_have_limits_and_errors_one_shape(api, monkeypatch):
    json, large = {"Content-Type": "application/json"}, b" " * (8 * 2**20 + 1)
    bodies = [large, iter([large]), b"{", b"[" * 10**5, b"\xff", b'{"id": "\\ud800"}', b"null"]
    replies = [
        *(api.post("/missions", content=body, headers=json) for body in bodies),
        api.put("/health"),
        api.get("/no"),
    ]
    assert [reply.status_code for reply in replies] == [413, 413, 400, 400, 400, 422, 422, 405, 404]
    assert all(reply.json().keys() == {"error", "code"} for reply in replies)
    monkeypatch.setattr("fleet_rlm.serving.auth.BURST", 0)
    assert api.get("/health").headers["retry-after"] == "1"


def test_a_server_makes_a_token_and_a_second_names_the_port(cli):
    child = cli.start("serve-api", "--port", 0)
    port, token = port_of(child), child.stderr.readline().split()[3]
    assert Api(port).get("/health", headers={"Authorization": f"Bearer {token}"}).json()["status"] == "ok"
    second = cli("serve-api", "--port", port)
    assert second.returncode == 2 and "--port" in second.stderr


def test_a_finished_mission_is_steered_amended_and_synced(api, model, repo):
    def wait_for_the_end():
        until(lambda: api.json("/missions/m")["status"] == "completed")

    start(api, model.feature("a", bash(part("a")), submit()))
    wait_for_the_end()
    assert api.post("/missions/m/steer", json={"text": "Hello.", "feature": "a"}).status_code == 409
    assert api.post("/missions/m/steer", json={"text": "Be brief."}).json()["decisions"][0]["kind"] == "message"
    assert "either `features` or `task`" in api.post("/missions/m/amend", json={}).text
    model.feature("follow-up-1", bash(part("b")), submit())
    assert api.post("/missions/m/amend", json={"task": "Add b."}).json()["status"] == "running"
    wait_for_the_end()
    main = repo.commit({"b.py": "VALUE = 1\n"})
    assert api.json("/missions/m/base") == {"branch": "main", "behind": 1, "conflicts": [], "is_merged": False}
    assert api.post("/missions/m/sync").status_code == 202
    wait_for_the_end()
    assert api.json("/missions/m")["base"] == main and "Be brief." in model.seen[-1].assignment


def test_a_served_mission_waits_for_a_model_server_that_is_not_up_yet(api, model):
    model.refuse = lambda seen: Fail(0) if len(model.seen) <= 4 else None
    start(api, model.feature("a", bash(part("a")), submit()))
    until(lambda: api.json("/missions/m")["status"] != "running")
    assert api.json("/missions/m")["status"] == "completed"


def test_a_second_server_on_one_database_shows_nothing_of_the_first(postgres, api, model, repo, tmp_path):
    start(api, model.feature("a", bash(part("a")), submit()))
    until(lambda: api.json("/missions/m")["status"] == "completed")
    chat = Fleet().chats.create(str(repo.path), "HEAD").id
    other = Repo(tmp_path / "other root/project", LIGHT)
    with serving(other.path.parent) as second:
        paths = [path for path, methods in yaml.safe_load(specification())["paths"].items() if "get" in methods]
        reads = [path.removeprefix("/api/v1") for path in paths if "/missions/{id}" in path or "/chats/{id}" in path]
        replies = {path: second.get(path.format(id="m" if "missions" in path else chat)) for path in reads}
        assert len(reads) > 10 and {path: reply.status_code for path, reply in replies.items()} == dict.fromkeys(
            reads, 403
        )
        assert (second.json("/missions")["missions"], second.json("/chats")["chats"]) == ([], [])
        body = {"repo_url": "project", "id": "m", "features": [{"id": "a", "description": "A."}]}
        assert second.post("/missions", json=body).status_code == 409
    assert [mission["id"] for mission in api.json("/missions")["missions"]] == ["m"]
