"""FLEET_RLM_NOTIFY, through the real Apprise to a webhook on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.model import Fail, bash, call, held, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.orchestrator import notifications

SECRET = "s3cr3t-t0ken"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "hangs" in self.path:
            self.server.closing.wait(120)
        elif "fails" not in self.path:
            self.server.messages.append(message)
        self.send_response(500 if "fails" in self.path else 200)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def hook(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.messages, server.closing = [], threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        server.titles = lambda: [message["title"] for message in server.messages]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("FLEET_RLM_NOTIFY", server.url)
        yield server
        server.closing.set()
        server.shutdown()


def test_a_question_is_sent_once_and_then_the_end(hook, run, model):
    run(call("ask_user", question="Tabs <b>or</b> spaces?" + " x" * 1200), bash(part("a")), submit())
    (asked,) = hook.messages
    assert asked["message"].startswith("f: Tabs <b>or</b> spaces?") and len(asked["message"]) < 2000
    assert asked["message"].endswith("fleet-rlm answer m TEXT --question 1")
    Fleet().resume("m")
    Fleet().answer("m", "Tabs.")
    Fleet().resume("m")
    Fleet().resume("m")
    assert hook.titles() == ["Mission m has a question", "Mission m has completed"]
    assert "fleet/m has 1 of 1 feature." in hook.messages[1]["message"] and hook.messages[1]["type"] == "success"


def test_a_question_is_sent_while_the_terminal_waits_for_its_answer(hook, run):
    def ask(question, is_open):
        until(lambda: hook.messages)
        return "Tabs."

    replies = call("ask_user", question="Which?"), bash(part("a")), submit()
    assert run(*replies, settings={"on_question": ask}).status == "completed" and len(hook.messages) == 2


def test_a_mission_in_the_background_tells_of_a_question_while_others_work_and_of_its_cancelling(hook, model, repo):
    gate = held()
    features = [model.feature("asks", call("ask_user", question="Which?")), model.feature("slow", gate)]
    with Fleet() as fleet:
        fleet.run(features, repo=repo.path, id="m", wait=False)
        until(lambda: hook.messages)
        assert fleet.mission("m").status == "running"
        fleet.cancel("m")
        gate.hold.set()
        fleet.wait("m")
    assert hook.titles() == ["Mission m has a question", "Mission m was cancelled"]


def test_a_spent_budget_a_refused_key_and_a_failure_are_sent(hook, run, model):
    run(bash("ls"), Fail(401, "Bad key"), max_total_steps=1)
    with pytest.raises(FleetError):
        Fleet().resume("m", max_total_steps=9)
    model.play(bash("pwd"))
    Fleet().resume("m", max_steps=2, attempts=1)
    assert hook.titles() == ["Mission m has stopped", "Mission m has stopped", "Mission m has failed"]
    for message, cause in zip(hook.messages, ("--max-total-steps", "Bad key", "Failed: f."), strict=True):
        assert cause in message["message"]


def test_a_feature_that_ran_out_of_steps_is_no_stop_of_a_mission_that_awaits_an_answer(hook, model, repo):
    features = [model.feature("long", bash("ls"), bash("pwd")), model.feature("asks", call("ask_user", question="?"))]
    assert Fleet().run(features, repo=repo.path, id="m", max_steps=2, attempts=1).limits_reached == ("max_steps",)
    assert hook.titles() == ["Mission m has a question"]


def test_nothing_is_sent_when_the_user_stops_the_run(hook, model, repo):
    model.play(gate := held())
    with Fleet() as fleet:
        fleet.run(task="Add a.", repo=repo.path, wait=False)
        until(lambda: model.seen)
    gate.hold.set()
    assert not hook.messages


def test_services_that_fail_hang_or_do_not_exist_stop_nothing_and_no_url_is_shown(hook, run, monkeypatch, capfd):
    monkeypatch.setattr(notifications, "LAST_WAIT_SECONDS", 5)
    urls, events = [f"{hook.url}/hangs?rto=100", f"{hook.url}/fails", f"nothing://{SECRET}", hook.url], []
    settings = {"notify": urls, "on_event": events.append}
    assert run(bash(part("a")), submit(), settings=settings).status == "completed"
    assert hook.titles() == ["Mission m has completed"]
    assert all(text in str(events) for text in ("not an Apprise URL", "did not reach the JSON", "got no answer"))
    stored = b"".join(file.read_bytes() for file in Path(os.environ["FLEET_RLM_HOME"]).glob("fleet.db*"))
    assert SECRET not in f"{events}{capfd.readouterr()}{Fleet().settings()}{stored}"


@pytest.mark.thorough
def test_the_command_line_sends_before_it_exits_and_does_not_wait_for_a_service_that_hangs(hook, cli, model, repo):
    model.play(call("ask_user", question="Which?"))
    urls = f"{hook.url}/hangs?rto=1000 {hook.url}"
    result = cli.finish(cli.start("run", "--task", "Add a.", "--repo", repo.path, FLEET_RLM_NOTIFY=urls))
    assert result.returncode == 3 and "Which?" in hook.messages[0]["message"]
    assert "got no answer" in result.stderr and "\a" not in result.stdout + result.stderr
