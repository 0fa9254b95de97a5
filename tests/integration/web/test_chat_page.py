"""A chat's page. The replies are model-written."""

import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.model import KEY, Fail, ModelServer, Say, bash, call, respond, submit
from support.repos import part, put, unit_test
from support.waiting import processes_with, until

from fleet_rlm import Fleet


def begin(person, text):
    person.open()
    person.page.get_by_label("Chat", exact=True).check()
    person.type("Your first message", text)
    person.press("Start the chat")


def say(person, text):
    person.page.locator("#message textarea").fill(text)
    person.press("Send")


def test_a_chat_follows_the_settings_and_each_key_goes_only_to_its_own_server(saved_model, server, person):
    first, second, page = saved_model, ModelServer(), person.page
    first.mind = lambda seen: respond("From the first.") if seen.model == "stand-in" else Fail(404, "No such model")
    second.mind = lambda seen: respond(f"From {seen.model}.")
    server.post("/do/settings", json={"model": "openai/stand-on"}).raise_for_status()
    begin(person, "Hello.")
    person.sees("Check “Model” in Settings", "#log")
    chat = page.url
    person.follow("Open Settings")
    page.get_by_role("textbox", name="Model", exact=True).fill("openai/stand-in")
    person.press("Save model")
    person.sees("Saved.", "#model")
    page.goto(chat)
    person.sees("the next message goes to openai/stand-in")
    say(person, "Again.")
    person.sees("From the first.", "#log")
    with closing(second.socket):
        for name, key in (("openai/two", "key-of-the-second"), ("anthropic/claude-x", "key-of-the-third")):
            server.post("/do/settings", json={"model": name, "api_base": second.url, "api_key": key}).raise_for_status()
            page.reload()
            say(person, "And now?")
            person.sees(f"From {name.partition('/')[2]}.", "#log")
        second.shutdown()
    server.post("/do/settings", json={"model": None, "api_base": None, "api_key": "key-for-nobody"}).raise_for_status()
    say(person, "And with no model?")
    person.sees("No model is set. Set “Model” in Settings", "#message")
    assert {seen.headers["authorization"] for seen in first.seen} == {f"Bearer {KEY}"} and len(first.seen) == 2
    keys = [(seen.model, seen.headers.get("x-api-key") or seen.headers["authorization"]) for seen in second.seen]
    assert keys == [("two", "Bearer key-of-the-second"), ("claude-x", "key-of-the-third")] and not second.faults
    person.follow("Workbench")
    person.press("Delete Hello.")
    person.press("Yes")
    person.sees("No chats yet")


def test_a_reload_or_a_stop_loses_nothing(model, person, token):
    page, answer = person.page, Say(respond("It is half written. " * 20).calls, stall=threading.Event())
    slow = unit_test("slow", f"__import__('os').system('sleep 600; : {token}') == 0")
    model.play(bash(f"echo kept > /tmp/mark; {slow}"), answer, bash("cat /tmp/mark"), respond("Read."))
    begin(person, "Add a slow test.")
    person.sees("It is half written.", "#draft")
    person.press("Stop")
    person.sees("The edits so far are kept")
    person.follow("Workbench")
    person.follow("Add a slow test.")
    person.sees("It is half written.", "#log")
    say(person, "Is the mark there?")
    person.sees("Read.", "#log")
    assert model.seen[-1].last.startswith("kept")
    expect(page.get_by_label("Commit message")).to_have_value("Add a slow test.")

    person.press("Only verify")
    until(lambda: processes_with(token))
    page.reload()
    person.press("Stop")
    expect(page.locator("#stop")).to_be_hidden()
    assert not processes_with(token)


def test_edits_land_with_the_message_and_on_the_verdict_that_the_page_shows(model, server, person, repo):
    page, long = person.page, "\n\n".join(["It is a long story."] * 40)
    model.play(bash(f"{part('a')}; rm test_base.py"), respond("Replace the base test.\n\nMore."), respond(long))
    begin(person, "Replace it.")
    person.sees("Replace the base test.", "#log")
    say(person, "An unrelated question?")
    person.sees("It is a long story.", "#log")
    expect(page.get_by_label("Commit message")).to_have_value("Replace the base test.")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.get_by_role("button", name="Verify and land")).to_be_in_viewport()
    person.press("Verify and land")
    person.sees("test_base", "#land .findings")
    person.looks_over("chat-review")

    page.route(page.url, lambda route: route.abort())  # The page stays as it is, while another client goes on.
    model.play(bash(put("b.txt", "b")), respond("Add b too."))
    with server.chat(chat_id=(chat := Fleet().chats.page()[0]).id, after=chat.last_event) as other:
        assert other.send("message", text="Add b.").until()["response"] == "Add b too."
    person.press("Accept the findings and land")
    person.sees("has worked on since that verdict", "#land")
    assert not repo.git("branch", "--list", "fleet/*")
    page.unroute(page.url)
    person.type("Commit message", "Swap the tests")
    person.press("Only verify")
    expect(page.locator("#log .on-verdict")).to_have_count(1)
    person.press("Accept the findings and land")
    person.sees("accepted by you", "#log")
    person.sees(f"git merge {chat.branch}", "#take")
    assert repo.git("log", "-1", "--format=%s", chat.branch) == "Swap the tests"


@pytest.mark.thorough
def test_a_chats_mission_is_shown_and_answered_in_the_chat(model, person, repo):
    feature = model.feature("a", call("ask_user", question="Tabs or spaces?"), bash(part("a")), submit())

    def chat_reply(seen):
        if "# Conversation" not in seen.assignment:
            return None
        follow = call("follow_mission", id=seen.results and seen.results[0].split()[1], wait=60)
        return [call("start_mission", features=[feature]), follow, respond("It asks you something.")][seen.step]

    model.refuse = chat_reply
    begin(person, "Have a built.")
    person.sees("It asks you something.", "#log")
    person.sees("Tabs or spaces?", ".needs-input")
    told, (mission,) = model.seen[-1].text, Fleet().missions()
    assert "Tabs or spaces?" in told and "/answer" not in told and "/land" not in told
    calls = len(model.seen)
    say(person, f"/answer {mission.id} Spaces.")
    person.sees("it was not sent", "#message")
    assert len(model.seen) == calls
    person.looks_over("chat-mission")
    person.type("Your answer", "Spaces.", ".needs-input")
    person.press("Answer")
    person.sees("completed 1 of 1 feature done")
    person.follow(mission.id)
    person.sees(f"git merge {mission.branch}")
    assert repo.landed(mission.branch) == ["a"]


def test_a_commit_message_that_was_typed_goes_with_its_edits(model, server, person):
    page = person.page
    model.play(bash(part("a")), respond("Add a."), bash(part("b")), respond("Add b."))
    begin(person, "First a.")
    person.sees("Add a.", "#log")
    person.type("Commit message", "My words on a")
    page.reload()
    expect(page.get_by_label("Commit message")).to_have_value("My words on a")
    # As after a reload while it verifies, this page is not the one that waits for the landing.
    with server.chat(chat_id=(chat := Fleet().chats.page()[0]).id, after=chat.last_event) as other:
        other.send("land", message="My words on a")
        person.sees("Landed on", "#log")
    say(person, "Now b.")
    person.sees("Add b.", "#log")
    expect(page.get_by_label("Commit message")).to_have_value("Add b.")
