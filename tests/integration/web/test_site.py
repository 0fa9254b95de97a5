"""Who is let in, and what the pages' routes refuse."""

import base64
import re

import httpx
import pytest
from support.api import TOKEN, port_of
from support.browser import site
from support.model import KEY, Fail, respond, submit
from support.waiting import until
from websockets.exceptions import InvalidStatus

from fleet_rlm import Fleet, FleetError
from fleet_rlm.runtime.settings import config_file
from fleet_rlm.web.rendering import static_url


def stranger(port):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)


def test_the_token_becomes_a_cookie_that_only_our_own_pages_write_with(server):
    with stranger(server.port) as browser:
        assert [
            browser.get(path).status_code for path in ("/", "/api/v1/missions", "/?token=x", f"{static_url()}/main.js")
        ] == [
            401,
            401,
            401,
            200,
        ]
        assert browser.get(f"{static_url()}/%2e%2e/app.py").status_code == 404
        assert browser.get(f"/api/v1/missions?token={TOKEN}").status_code == 401
        away = browser.get(f"{browser.base_url}//elsewhere.invalid/%5Ca?token={TOKEN}&b=%26")
        assert away.headers["location"] == "/elsewhere.invalid/%5Ca?b=%26"
        cookie = away.headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite" in cookie and TOKEN not in cookie
        assert "default-src 'none'" in browser.get("/").headers["content-security-policy"]
        assert browser.get("/").headers["cache-control"] == "no-store"
        ours = str(browser.base_url).rstrip("/")
        for origin, status in [(None, 403), ("null", 403), ("http://127.0.0.1:1", 403), (ours, 200)]:
            sent = browser.post("/do/settings", json={}, headers={"Origin": origin} if origin else {})
            assert sent.status_code == status
        with pytest.raises(InvalidStatus):
            server.connect({"Cookie": cookie.partition(";")[0]}, origin="http://127.0.0.1:1")
        assert browser.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 403
        name, value = cookie.partition(";")[0].split("=")
    with stranger(server.port) as forger:
        assert forger.get("/", headers={"Cookie": f"{name}=9{value}"}).status_code == 401


def test_a_new_given_token_signs_browsers_out(repo):
    with site(repo.path.parent, given=True) as api, stranger(api.port) as browser:
        cookie = {"Cookie": browser.get(f"/?token={TOKEN}").headers["set-cookie"].partition(";")[0]}
    for token, status in ((TOKEN, 200), ("another", 401)):
        with site(repo.path.parent, token, given=True, port=api.port), stranger(api.port) as browser:
            assert browser.get("/", headers=cookie).status_code == status


def test_the_command_opens_a_browser_with_a_token_that_works_once(cli, tmp_path):
    (opener := tmp_path / "opener").write_text('#!/bin/sh\necho "$1" > "$0.tmp" && mv "$0.tmp" "$0.url"\n')
    opener.chmod(0o755)
    port = port_of(child := cli.start("web", "--port", "0", BROWSER=str(opener)))
    printed = re.search(r"http\S+", child.stderr.readline())[0]
    until((file := tmp_path / "opener.url").exists)
    for link, status in ((file.read_text().strip(), 303), (file.read_text().strip(), 401), (printed, 303)):
        with stranger(port) as browser:
            assert browser.get(link).status_code == status


def test_a_key_is_never_sent_to_a_server_that_was_chosen_without_it(monkeypatch):
    fleet, base = Fleet(), "http://127.0.0.1:1/v1"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    fleet.save_settings(model="openai/a")
    with pytest.raises(FleetError, match="would send OPENAI_API_KEY"):
        fleet.save_settings(api_base=base)
    fleet.save_settings(api_base=base, api_key="mine")
    fleet.save_settings(model="openai/b")
    before = config_file().read_text()
    for change in ({"api_key": None}, {"api_base": f"{base}2"}, {"api_base": None}, {"model": "anthropic/a"}):
        with pytest.raises(FleetError, match="would send"):
            fleet.save_settings(**change)
    assert config_file().read_text() == before
    fleet.save_settings(api_base=None, api_key=None)
    assert config_file().read_text() == 'model = "openai/b"\n'
    monkeypatch.delenv("OPENAI_API_KEY")
    config_file().write_text('api_key = "by-hand"\n')
    for change, said in (({"api_base": base}, "would send"), ({"api_base": "http://**********@h"}, "asterisks")):
        with pytest.raises(FleetError, match=said):
            fleet.save_settings(**change)


def test_a_corrected_key_reaches_an_open_chat(model, monkeypatch):
    monkeypatch.delenv("FLEET_RLM_API_KEY")
    model.mind = lambda seen: respond("Hello.") if KEY in seen.headers["authorization"] else Fail(401)
    (fleet := Fleet()).save_settings(api_key="wrong-key")
    with fleet.chat(None) as chat:
        assert "api_key of your settings" in chat.send("Hello.").reason
        fleet.save_settings(api_key=KEY)
        assert chat.send("Hello.").response and model.seen[-1].headers["authorization"] == f"Bearer {KEY}"


def test_bad_settings_change_nothing_and_limits_reach_new_missions(model, server, repo):
    for change in ({"sandbox": "none"}, {"home": "/"}, {"model": "openai/b"}, {"workers": 0}, {"review_model": "x"}):
        assert 400 <= server.post("/do/settings", json=change).status_code < 500
    assert not config_file().exists()
    server.post("/do/settings", json={"attempts": 1, "max_tokens": 50_000}).raise_for_status()
    body = {"repo_url": repo.path.name, "features": [model.feature("a", submit(successState="failure"))]}
    limits = server.post("/api/v1/missions", json=body | {"limits": {"attempts": 3}}).json()["limits"]
    assert (limits["attempts"], limits["max_tokens"]) == (3, 50_000)


def test_bad_plans_and_paths_are_refused_with_their_cause(server, repo, tmp_path):
    def file(name, data):
        return {"mode": "file", "upload": {"name": name, "data": base64.b64encode(data).decode()}}

    for body, said in [
        (file("../plan.json", b"[{"), "plan.json, line 1"),
        (file("a.json", b'[{"id": "a", "description": "A", "dependsOn": ["a"]}]'), "wait for each other"),
        (file("a.md", b""), "is empty"),
        ({"mode": "file", "path": "../state"}, "not under this server's root"),
        ({"mode": "file", "path": "mistyped.json"}, "There is no file or folder 'mistyped.json'"),
        ({"mode": "goal", "text": "A", "repo_url": "https://me:secret@127.0.0.1:1/r"}, "no password"),
        ({"mode": "goal", "text": " "}, "Say what"),
    ]:
        error = server.post("/do/plans", json={"repo_url": repo.path.name} | body).json()["error"]
        assert said in error and "/tmp/tmp" not in error
    assert "Plans to look over" not in server.get("/").text
    (volume := tmp_path / "state/volumes/v").mkdir(parents=True)
    (volume / "out").symlink_to("/usr")
    for method, path in [("PUT", "../x"), ("PUT", "out/x"), ("PUT", "memory"), ("DELETE", "memory"), ("DELETE", "\0")]:
        sent = server.request(method, "/do/volumes/v", params={"path": path, "replace": True}, content=b"x")
        assert sent.status_code in (400, 404), sent.text
    assert server.put("/do/volumes/v?path=big", content=b"x" * 9 * 2**20).status_code == 200
    assert "path=meta" in server.get("/volumes/v").text and "Nothing is at" in server.get("/volumes/v?path=no").text
    assert "larger than 4 MB" in server.get("/volumes/v?path=big").text
    for path in (
        "/missions/%00",
        "/plans/a%20b",
        "/chats/c",
        "/projects/p",
        "/volumes/w",
        "/?after=x",
        "/missions/m?page=0",
    ):
        shown = server.get(path)
        assert 400 <= shown.status_code < 500 and "Go to the start" in shown.text
