"""Chat over the WebSocket."""

import threading

import jsonschema
import pytest
from support.api import AUTHORIZED, TOKEN, Api, Socket, port_of, serving
from support.forges import web_server
from support.model import Say, bash, call, held, respond
from support.repos import part
from support.waiting import until
from websockets.exceptions import InvalidStatus

PICK = {"name": "pick", "description": "Let the user pick."}


def test_a_turn_streams_in_frames_that_fit_the_schema_and_its_edits_land(api, model, repo):
    (repo.path.parent / "spec.txt").write_text("Geese honk.")
    answer = Say(respond("It is added, with a test. " * 3).calls, stall=threading.Event())
    model.play(bash(f"cat /home/daytona/context/spec.txt && {part('a')}"), answer)
    with api.chat(repo_url="my project", repo_ref="main", batch_concurrency=2) as chat:
        chat.send("message", text="Add a.", context_paths=["spec.txt"])
        assert "honk" in chat.until("tool_result")["output"] and chat.until("delta")["restart"]
        answer.stall.set()
        assert chat.until()["response"].startswith(
            "".join(frame["text"] for frame in chat.frames if frame["type"] == "delta")
        )
        id_ = chat.ready["chat"]["id"]
        assert "a.py" in api.json(f"/chats/{id_}/diff")["patch"] and api.delete(f"/chats/{id_}").status_code == 409
        assert chat.send("land", message="Add a").until("landing")["commit"] == repo.git("rev-parse", f"fleet/{id_}")
    document = api.json("/openapi.json")
    schema = jsonschema.Draft202012Validator(document | document["x-websockets"]["/api/v1/ws/chat"]["receive"])
    assert [error for frame in chat.frames for error in schema.iter_errors(frame)] == []
    first, second = api.json(f"/chats/{id_}/diagnostics")["exchanges"]
    assert first["sent"][-1]["content"].endswith("Add a.") and first["reply"]["calls"][0]["name"] == "bash"
    assert [message["role"] for message in second["sent"]] == ["tool"]
    assert "rlm_query" in {tool["name"] for tool in first["tools"]}
    until(lambda: api.delete(f"/chats/{id_}").status_code == 204)


def test_a_clients_tool_gets_its_result_after_the_server_was_killed(cli, model):
    model.play(call("pick", of=["a", "b"]), respond("You chose b."))
    child = cli.start("serve-api", "--port", 0, FLEET_RLM_TOKEN=TOKEN)
    with Api(port_of(child)).chat(tools=[PICK]) as chat:
        pending = chat.send("message", text="Let me pick.").until()["pending_tool_call_id"]
        child.kill()
        child.wait()
    api = Api(port_of(cli.start("serve-api", "--port", 0, FLEET_RLM_TOKEN=TOKEN)))
    with api.chat(chat_id=chat.ready["chat"]["id"], after=chat.frames[-1]["event"]["id"]) as again:
        assert again.ready["chat"]["pending_tool_call_id"] == pending == "id_1_0"
        assert again.send("tool_result", tool_call_id=pending, result="b").until()["response"] == "You chose b."
        assert again.send("tool_result", tool_call_id=pending, result="a").until()["code"] == "conflict"
    assert model.seen[1].results == ["b"] and "Let the user pick." in model.seen[1].text


def test_a_turn_outlives_its_socket_and_can_be_cancelled_from_another(api, model):
    model.play(first := held(), respond("Done."), call("pick"), held())
    with api.chat() as chat:
        chat.send("message", text="Go.").until("message")
    with api.chat(chat_id=(id_ := chat.ready["chat"]["id"])) as again, api.chat(chat_id=id_, tools=[PICK]) as other:
        assert again.ready["chat"]["status"] == "running" and again.send("verify").until()["code"] == "conflict"
        first.hold.set()
        assert again.until()["response"] == other.until()["response"] == "Done."
        assert again.send("message", text="Pick.").until()["status"] == other.until()["status"] == "waiting"
        assert again.send("cancel").until()["status"] == other.until()["status"] == "interrupted"
        again.send("message", text="More.").until("message")
        assert other.send("cancel").until()["status"] == again.until()["status"] == "interrupted"
    ids = [frame["event"]["id"] for frame in again.frames if frame["type"] == "event"]
    assert ids == list(range(1, len(ids) + 1)) and api.json("/chats")["chats"][0]["status"] == "idle"


def test_bad_handshakes_and_frames_are_refused_and_the_socket_stays(api):
    for headers, status in (({}, 401), (AUTHORIZED | {"Origin": "http://evil.example"}, 403)):
        with pytest.raises(InvalidStatus, match=str(status)):
            api.connect(headers)
    with api.connect() as connection:
        chat = Socket(connection)
        for raw in ("{", b"\xff", "[]", '{"type": "x"}'):
            connection.send(raw)
        assert [chat.next()["code"] for _ in range(4)] == ["bad_request", "bad_request", "invalid", "invalid"]
        cases = [
            ("message", {"text": "Early."}, "conflict"),
            ("start", {"repo_url": "/"}, "forbidden"),
            ("start", {"context_paths": ["/etc/passwd"]}, "forbidden"),
            ("start", {"sandbox": "none"}, "invalid"),
            ("start", {"chat_id": "none"}, "not_found"),
            ("start", {"tools": [{"name": "submit"}]}, "bad_request"),
            ("start", {}, None),
            ("start", {}, "conflict"),
            ("land", {}, "conflict"),
            ("cancel", {"id": "7"}, "conflict"),
        ]
        assert [(type_, fields, chat.send(type_, **fields).next().get("code")) for type_, fields, _ in cases] == cases
        assert chat.frames[-1]["frame_id"] == "7"


def test_a_message_joins_the_turn_even_if_it_comes_right_behind_the_first(api, model):
    model.play(first := held(), respond("Done."), call("pick"))
    with api.chat() as chat:
        chat.send("message", text="Go.").send("message", text="Use tabs.", tools=[PICK])
        assert [chat.until("message")["text"] for _ in range(2)] == ["Go.", "Use tabs."]
        first.hold.set()
        assert chat.until()["response"] == "Done." and model.seen[1].last.endswith("Use tabs.")
        assert chat.send("message", text="Pick.").until()["pending_tool_call"]["name"] == "pick"


class SlowPages:
    """Pages for `web_server`, which come only once `release` is set."""

    def __init__(self):
        self.release = threading.Event()

    def get(self, *_):
        self.release.wait(60)
        return 200, {"Content-Type": "text/plain"}, b"Geese honk."


@pytest.mark.parametrize("kind", ["message", "start"])
def test_the_server_answers_while_it_fetches_a_page_for_a_busy_chat(tmp_path, model, kind):
    model.play(held())
    with web_server(SlowPages()) as web, serving(tmp_path, fetch_hosts=[web.host]) as api:
        with api.chat() as chat, api.connect() as second:
            chat.send("message", text="Go.").until("message")
            if kind == "message":
                sender = chat.send("message", text="Read this.", context_paths=[web.url])
            else:
                sender = Socket(second).send("start", chat_id=chat.ready["chat"]["id"], context_paths=[web.url])
            until(lambda: web.seen)
            try:
                assert api.get("/health", timeout=10).is_success
            finally:
                web.pages.release.set()
            assert "error" not in sender.until("message")
        assert len(web.seen) == 1
