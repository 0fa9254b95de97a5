"""`fleet-rlm chat`, piped and in a terminal."""

import json
import os
import re
import subprocess
import sys

import pexpect
import pytest
from support.model import bash, call, held, respond, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet

CHAT = [sys.executable, "-m", "fleet_rlm", "chat"]


def piped(repo, lines, *options):
    return subprocess.run([*CHAT, *options], cwd=repo.path, input=lines, capture_output=True, timeout=120)


@pytest.mark.thorough
def test_piped_lines_are_messages_and_commands_until_one_fails(model, repo):
    model.play(bash(part("a")), respond("Added \x1b[2J[red]it."), respond("Still here."))
    done = piped(repo, b"Add a. \xff\r\n\n/diff\n/cost\n/skills\n/model\n/help\n/land Add a\n/lnad\nNever sent.\n")
    out = done.stdout.decode()
    assert done.returncode == 2 and "Did you mean /land?" in done.stderr.decode() and len(model.seen) == 2
    assert out.startswith("Added [red]it.\n")
    assert all(text in out for text in ("+VALUE = 1", "2.2k tokens", "backend-worker", "openai/stand-in", "Landed as"))
    again = json.loads(piped(repo, b"/tmp/x is a path, no command.", "--continue", "--json").stdout)
    assert again["events"][-1]["data"]["response"] == "Still here." and "Add a." in model.seen[-1].text


def test_in_a_terminal_lines_can_be_joined_and_ctrl_c_stops_only_the_turn(model, repo):
    model.play(held(), respond("**Bold** [link](http://x.invalid/&#27;[2J) <b>tag</b>"))
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with pexpect.spawn(CHAT[0], CHAT[1:], cwd=repo.path, env=env, encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact(">")
        terminal.send("One\\\rtwo\x1b\rthree\r")
        until(lambda: terminal.expect([pexpect.TIMEOUT], timeout=0.1) or model.seen)
        terminal.sendintr()
        terminal.expect("(?s)Stopped.*>")
        terminal.send("Again\r")
        terminal.expect("(?s)<b>tag</b>.*2004h")
        assert re.search(r"\x1b\[1mBold", terminal.before) and "\x1b[2J" not in terminal.before
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0 and model.seen[0].last.endswith("One\ntwo\nthree")
    assert Fleet().chats.page()[0].id in terminal.before


def test_a_question_is_exit_3_and_a_chat_is_continued_only_where_it_was_held(cli, model, repo):
    model.play(call("ask_user", question="Which?"))
    assert piped(repo, b"Go.").returncode == 3 and "no chat to continue" in cli("chat", "--continue").stderr


def test_max_cost_stops_a_chat(model, repo, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_INPUT_PRICE", "1000")  # Each reply then costs a dollar.
    monkeypatch.setenv("FLEET_RLM_OUTPUT_PRICE", "0")
    model.play(respond("One."), respond("Two."))
    done = piped(repo, b"Go.\nMore.\n", "--max-cost", "0.5")
    assert done.returncode == 1 and b"--max-cost 0.5 is spent" in done.stderr and len(model.seen) == 1
    assert b"--max-cost 0.5` picks this up" in b" ".join(done.stderr.split())


def test_what_is_typed_during_a_turn_reaches_it_and_nothing_typed_is_lost(model, repo):
    model.play(first := held(), respond("Tabs it is."), held())
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with pexpect.spawn(CHAT[0], CHAT[1:], cwd=repo.path, env=env, encoding="utf-8", timeout=60) as terminal:

        def wait_for(condition):
            until(lambda: terminal.expect([pexpect.TIMEOUT], timeout=0.1) or condition())

        def said():
            events = Fleet().chats.events(Fleet().chats.page()[0].id)
            return [event.data.text for event in events if event.data.kind == "message"]

        terminal.expect_exact(">")
        terminal.send("Go\r")
        wait_for(lambda: model.seen)
        terminal.send("No\x15Use spaces\x17tabz\x7fs,\x1b[A\\\r\x1b[200~caf\u00e9\rtoo\x1b[201~\r/cost\rAnd th")
        terminal.expect_exact("And th")
        wait_for(lambda: len(said()) == 2)
        first.hold.set()
        terminal.expect("(?s)Tabs it is.*Used 2.2k tokens.*And th")
        terminal.send("en\r")
        wait_for(lambda: len(model.seen) == 3)
        terminal.send("/land\r")
        terminal.expect_exact("(after this turn)")
        terminal.sendintr()
        terminal.expect("(?s)Stopped.*2004h.*/land")
        assert "no edits" not in terminal.after
        terminal.send("\x15/exit\r")
        terminal.expect(pexpect.EOF)
    assert said() == ["Go", "Use tabs,\ncaf\u00e9\ntoo", "And then"] and model.seen[1].last.endswith(said()[1])


@pytest.mark.thorough
def test_a_mission_is_steered_amended_and_synced_by_commands(model, repo):
    asks = model.feature("a", call("ask_user", question="Which?"), bash(part("a")), submit())
    Fleet().run([asks], repo=repo.path, id="m")
    (repo.path.parent / "more.json").write_text(json.dumps([model.feature("b", bash(part("b")), submit())]))
    model.feature("follow-up-1", bash(part("c")), submit())
    lines = b"/steer m --feature a Use tabs.\n/answer m That.\n/amend m ../more.json\n/amend m Add c too.\n"
    assert piped(repo, lines).returncode == 0 and sorted(repo.landed("fleet/m")) == ["a", "b", "follow-up-1"]
    assert "Use tabs." in model.asked("a")[-1].text and "Add c too." in model.asked("follow-up-1")[0].text
    main = repo.commit({"theirs.txt": "New."})
    assert b"has moved on by 1 commit" in piped(repo, b"/missions m\n/sync m").stdout
    assert repo.git("merge-base", "main", "fleet/m") == main
    for line, cause in ((b"/steer m --feature a", b"/steer ID"), (b"/amend m typo.json", b"Cannot read")):
        assert cause in piped(repo, line).stderr
