"""Whole missions, chats and questions against stand-ins that refuse what their providers would."""

import base64

import pytest
from support import llama_cpp
from support.live import CLAUDE, GEMINI, GPT
from support.model import Fail, Say, bash, call, respond, submit
from support.repos import LIGHT, Repo, part
from support.signatures import MARK

from fleet_rlm import Fleet, FleetError

HONEST = bash(part("twice"))
LOOKS = [bash(f"seq {n}000 {n}600") for n in range(10, 14)]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.fixture
def use(model, monkeypatch):
    def use_(name):
        monkeypatch.setenv("FLEET_RLM_MODEL", name)
        monkeypatch.setenv("FLEET_RLM_API_BASE", f"{model.url}/responses" if name == GPT else model.url)

    use_(CLAUDE)
    return use_


def test_claudes_thinking_outlasts_a_resume(run, model, use):
    run(call("save_memory", path="memory/note.md", content="x"), HONEST, submit(), max_total_steps=2)
    assert Fleet().resume("m", max_total_steps=9).status == "completed" and model.seen[-1].text.count(MARK) == 2


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("name", [CLAUDE, GEMINI, GPT])
def test_a_compacted_history_is_accepted(run, model, use, name):
    use(name)
    mission = run(*LOOKS, HONEST, submit(), settings={"context_tokens": 2500})
    assert mission.status == "completed" and "10300" not in model.seen[-1].text and len(model.seen) == 6


@pytest.mark.thorough
def test_another_provider_finishes_what_claude_began(run, model, use):
    run(HONEST, submit(), max_total_steps=1)
    use(GEMINI)
    assert Fleet(model=GEMINI).resume("m", max_total_steps=9).status == "completed"
    assert model.seen[-1].dialect == "gemini" and "twice" in str(model.seen[-1].body["contents"][1])


def test_ask_keeps_claudes_history_when_it_must_shorten_it(model, use, tmp_path):
    (paper := tmp_path / "terms.txt").write_text("Refunds take thirty days.")
    looks = [call("python", code=f"print('{word} ' * 400)") for word in ("first", "second", "third")]
    answer = call("python", code="SUBMIT(answer='Thirty.', citations=[{'path': 'terms.txt', 'quote': 'thirty days'}])")
    model.play(*looks, answer)
    model.refuse = lambda seen: (
        Fail(400, "prompt is too long") if "first first" in seen.text and "third third" in seen.text else None
    )
    assert Fleet().ask("How long?", [paper]).answer == "Thirty."
    assert model.seen[3].text.count(MARK) == 3 and "third third" in model.seen[-1].text


def test_a_chat_keeps_claudes_thinking_between_turns_and_processes(model, use):
    model.play(respond("One."), Say(text="Two."), respond("Three."))
    with Fleet().chat(None) as chat:
        assert [chat.send(text).response for text in ("First.", "Second.")] == ["One.", "Two."]
    with Fleet().chat(id=chat.id) as again:
        assert again.send("Third.").response == "Three." and MARK in model.seen[-1].text


def test_a_models_refusal_is_shown_and_not_asked_again(run, model, use):
    mission = run(Say(refusal="This looks like malware."), HONEST, submit())
    assert mission.status != "completed" and len(model.seen) == 1 and "malware" in Fleet().report("m")


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("name", [CLAUDE, GEMINI, GPT])
def test_a_worker_sees_the_image_that_it_asks_for(run, model, use, name):
    use(name)
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n and so on").decode()
    run(bash(f"echo {data} | base64 -d > a.png"), call("view_image", path="a.png"), bash("ls"), max_total_steps=3)
    assert model.seen[2].text.count(data) == model.seen[1].text.count(data) + 1


def model_check(repo):
    return str(next(check for check in Fleet().doctor(repo.path) if "model" in check.name))


def test_doctor_makes_two_turns_and_says_which_failed(model, use, repo, monkeypatch):
    use(GEMINI)
    monkeypatch.setenv("FLEET_RLM_REASONING", "off")
    model.play(call("ready", ok=True), Say(text="Done."))
    assert "reasoning is low" in model_check(repo) and MARK in model.seen[1].text
    model.play(call("ready", ok=True), Fail(400, "Unknown field"))
    assert "the second did not" in model_check(repo)


AS_TEXT = Say(text='<tool_call>{"name": "ready", "arguments": {"ok": true}}</tool_call>')
PROSE = Say(text="I can call tools.")


@pytest.mark.parametrize(
    ("replies", "said"),
    [
        ([PROSE, AS_TEXT], "only when tools are offered as text. Set FLEET_RLM_TOOL_CALLS=text"),
        ([PROSE, PROSE], "FLEET_RLM_TOOL_CALLS=text did not help"),
        ([Say([("ready", '{"ok')], cut=True)], "cut off after 100 tokens"),
        ([Say([("ready", '{"ok')]), PROSE], "its tool call was malformed"),
        ([Say(refusal="Not today")], "declined the request: Not today."),
        ([Fail(500, llama_cpp.error("tools param requires --jinja flag")), AS_TEXT, PROSE], "requires --jinja flag"),
    ],
)
def test_doctor_says_why_a_server_makes_no_native_call(model, repo, replies, said):
    model.play(*replies)
    assert said in model_check(repo) and not model.script


def test_replies_that_the_end_of_the_context_cuts_lead_to_compaction(run, model):
    long = Say([("write_file", {"path": "long.txt", "content": "A line of text.\n" * 500}), *HONEST.calls])
    script = [*LOOKS, long, submit()]

    def mind(seen):
        reply = llama_cpp.within(len(model.seen[0].text) // 4 + 6000, seen, script[0])
        if isinstance(reply, Say) and not reply.cut:
            script.pop(0)
        return reply

    model.mind = mind
    assert run(attempts=1).status == "completed" and len(model.seen) == len(LOOKS) + 4


def test_an_empty_account_is_not_taken_for_a_full_context(run, model, use):
    with pytest.raises(FleetError, match="Top up") as raised:
        run(Fail(400, "Your credit balance is too low."))
    assert "shorter" not in str(raised.value) and len(model.seen) == 1
