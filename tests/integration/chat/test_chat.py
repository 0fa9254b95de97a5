"""Chat from a program."""

import threading

import pytest
from support.model import Fail, ModelServer, Say, bash, call, held, respond, submit
from support.repos import part, put, unit_test
from support.waiting import processes_with, until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.threads import in_background

PICK = {"name": "pick", "parameters": {"properties": {"of": {"type": "string"}}, "required": ["of"]}}


def test_history_and_files_outlive_the_process_and_only_one_holds_them(either_database, model, repo):
    model.play(bash(part("a")), respond("Added."), bash("cat a.py"), Say(text="It is there."))
    with Fleet().chat(repo.path) as chat:
        assert chat.send("Add a.\0").response == "Added."
        with pytest.raises(FleetError, match="open in another process"):
            Fleet().chat(id=chat.id)
    with Fleet().chat(id=chat.id) as again:
        turn = again.send("Is it there?")
    assert (turn.response, turn.usage.tokens) == ("It is there.", 4400) and "VALUE = 1" in model.seen[-1].last
    earlier = model.seen[1].body["messages"]
    assert model.seen[2].body["messages"][: len(earlier)] == earlier
    assert "+VALUE = 1" in Fleet().chats.diff(chat.id).patch and not repo.git("status", "--porcelain")
    assert Fleet().gc(0).chats == (chat.id,) and not Fleet().chats.page()


def test_only_verified_edits_land_and_the_next_start_from_them(model, repo):
    model.play(bash(unit_test("bad", "False")), respond("A"), bash(f"rm test_bad.py; {part('a')}"), respond("B"))
    with Fleet().chat(repo.path) as chat:
        with pytest.raises(FleetError, match="no edits"):
            chat.land()
        chat.send("Break it.")
        assert chat.land(accept=True).commit is None and not repo.git("branch", "--list", "fleet/*")
        chat.send("Mend it.")
        assert "test_bad" in model.seen[2].last and chat.land("Add a").commit
        model.play(bash("git rm -q test_a.py && git commit -qm 'Drop the test'"), respond("C"))
        chat.send("Drop its test.")
        assert chat.land().verdict.verdict == "needs-review" and chat.land(accept=True).commit
    assert repo.git("log", "--format=%s by %an", f"main..{chat.chat.branch}").splitlines() == [
        "Drop the test by The User",
        "Add a by The User",
    ]
    assert repo.changed(chat.chat.branch) == ["a.py"] and not Fleet().chats.diff(chat.id).patch


def test_a_clients_tool_pauses_a_step_whose_other_calls_are_made_once(model, repo):
    count = ("bash", {"command": "echo x >> n; wc -l < n"})
    model.play(
        Say([count, ("nothing", {}), ("pick", {}), ("pick", {"of": "a"}), ("pick", {"of": "b"}), count]),
        respond("Done."),
    )
    with Fleet().chat(repo.path, client_tools=[PICK]) as chat:
        first = chat.send("Go.")
    assert (first.status, first.pending_tool_call_id, first.pending_tool_call.args) == (
        "waiting",
        "id_1_3",
        {"of": "a"},
    )
    with Fleet().chat(id=chat.id) as chat:
        with pytest.raises(FleetError, match="waits for 'id_1_3'"):
            chat.tool_result("id_1_4", "early")
        assert chat.tool_result("id_1_3", {"chosen": 1}).pending_tool_call_id == "id_1_4"
        chat.configure(client_tools=[])
        assert chat.tool_result("id_1_4", "No.", is_error=True).response == "Done."
    one, unknown, bad, *picked, two = model.seen[1].results
    assert (one[0], two[0], picked, len(model.seen)) == ("1", "2", ['{"chosen": 1}', "Error: No."], 2)
    assert "Unknown tool" in unknown and "of must be given" in bad and "restarted" in model.seen[1].last


def test_the_next_message_answers_a_question_and_drops_a_clients_call(model):
    model.play(call("ask_user", question="Which?"), call("pick", of="a"), respond("Fine."))
    with Fleet().chat(None, client_tools=[PICK]) as chat:
        assert [chat.send(text).status for text in ("Go.", "The first.", "Never mind.")] == [
            "waiting",
            "waiting",
            "completed",
        ]
    assert model.seen[2].results[0] == "The first." and "No result" in model.seen[2].results[1]
    assert model.seen[2].last == "Never mind."


@pytest.mark.parametrize("during", ["a command", "a model call"])
def test_a_stopped_turn_keeps_its_edits_and_the_chat_goes_on(model, repo, token, during):
    edit = bash(put("kept", "1"))
    stuck = (
        [Say(edit.calls + bash(f"sleep 600; : {token}", timeout=600).calls)]
        if during == "a command"
        else [edit, held()]
    )
    model.play(*stuck, bash("cat kept"), respond("Back."))
    with Fleet().chat(repo.path) as chat:
        turn = in_background(lambda: chat.send("Go."))
        until(lambda: processes_with(token) if during == "a command" else len(model.seen) == 2)
        with pytest.raises(FleetError, match="busy"):
            chat.send("More.")
        chat.stop()
        assert turn.result().status == "interrupted" and not processes_with(token)
        assert chat.send("Go on.").response == "Back." and model.seen[-1].last.startswith("1\n")


def test_an_answer_is_shown_as_it_is_written(model):
    model.play(Say(respond('A "long" answer é. ' * 9).calls, "So:", stall=(rest := threading.Event())))
    drafts = []
    with Fleet().chat(None, on_draft=drafts.append) as chat:
        turn = in_background(lambda: chat.send("Go."))
        until(lambda: drafts and drafts[-1].startswith('So:\n\nA "long" answer é.'))
        assert not turn.done()
        rest.set()
        assert f"So:\n\n{turn.result().response}" == drafts[-1]


@pytest.mark.parametrize("name", ["anthropic/claude-x", "gemini/gemini-x", "openai/x"])
def test_a_stream_keeps_signed_reasoning_and_a_cut_call_is_not_run(model, repo, name):
    model.play(Say(bash("touch cut").calls, cut=True), bash("ls"), respond("Done."), respond("Again."))
    with Fleet(model=name).chat(repo.path) as chat:
        assert chat.send("Go.").usage.tokens == 3300 and len(model.seen) == 3
        assert "cut off" in model.seen[1].text and not Fleet().chats.diff(chat.id).patch
        assert ("signed-by-provider" in model.seen[2].text) == (name != "openai/x")
        chat.configure(model=f"{name}2")
        assert chat.send("More.").response == "Again." and "signed-by-provider" not in model.seen[3].text


def test_a_server_that_ignores_stream_is_understood_and_a_refused_key_ends_only_the_turn(model):
    model.can_stream = False
    model.play(respond("Plain."), Fail(401), respond("Back."))
    with Fleet().chat(None) as chat:
        turns = [chat.send(text) for text in ("One.", "Two.", "Three.")]
    assert [turn.response for turn in turns] == ["Plain.", "", "Back."] and "refused the key" in turns[1].reason
    assert model.seen[-1].last == "Two.\n\nThree."
    assert [bool(exchange.error) for exchange in Fleet().chats.diagnostics(chat.id)] == [False, True, False]


def test_steps_are_counted_by_turn_and_compaction_keeps_what_the_user_asked(model, repo):
    model.play(
        *[bash(f"seq {n} 4000") for n in range(4)],
        Fail(400, "context too long"),
        Fail(400, "context too long"),
        respond("Done."),
    )
    with Fleet().chat(repo.path, max_steps=3) as chat:
        assert "used its steps" in chat.send("Count the geese.").reason
        assert chat.send("Go on.").response == "Done."
    assert "Count the geese." in model.seen[-1].text and len(model.seen[-1].text) < len(model.seen[-2].text)


def test_a_limit_on_cost_covers_the_whole_chat_until_it_is_raised(model, monkeypatch):
    with pytest.raises(FleetError, match=r"price of .* is unknown"), Fleet(max_cost=1).chat(None) as chat:
        chat.send("Go.")
    monkeypatch.setenv("FLEET_RLM_INPUT_PRICE", "1000")  # Each reply then costs a dollar.
    monkeypatch.setenv("FLEET_RLM_OUTPUT_PRICE", "0")
    model.play(respond("One."), bash("echo geese"), respond("Two."))
    with Fleet(max_cost=1.5).chat(None) as chat:
        turns = [chat.send(text) for text in ("Go.", "More.", "Please.")]
    assert [(turn.status, turn.usage.cost) for turn in turns] == [("completed", 1), ("failed", 2), ("failed", 2)]
    assert "--max-cost 1.5 is spent" in turns[1].reason and len(model.seen) == 2
    with Fleet(max_cost=3).chat(id=chat.id) as chat:
        assert chat.send("Go on.").response == "Two." and "geese" in model.seen[2].text


def test_a_chat_whose_earlier_cost_is_unknown_cannot_be_held_to_a_limit(model):
    model.play(respond("One."))
    with Fleet().chat(None) as chat:
        chat.send("Go.")
    with Fleet(max_cost=9, input_price=1, output_price=1).chat(id=chat.id) as chat:
        assert "cost so far is unknown" in chat.send("More.").reason and len(model.seen) == 1


def test_it_starts_and_follows_a_mission(model, repo):
    feature = model.feature("a", bash(part("a")), submit())

    def chat_reply(seen):
        if "# Conversation" not in seen.assignment:
            return None
        mission = seen.results and seen.results[0].split()[1]
        return [
            call("start_mission", features=[feature]),
            call("follow_mission", id=mission, wait=60),
            respond("Built."),
        ][seen.step]

    model.refuse = chat_reply
    with Fleet() as fleet, fleet.chat(repo.path) as chat:
        assert chat.send("Have a built.").response == "Built."
    assert "is completed" in model.seen[-1].last and repo.landed(fleet.missions()[0].branch) == ["a"]


def test_context_files_and_a_skill_reach_the_model(model, repo, tmp_path):
    (tmp_path / "spec.txt").write_text("Geese honk.")
    model.play(call("read_file_slice", path="/home/daytona/context/spec.txt"), respond("Read."))
    with Fleet().chat(repo.path, context_paths=[tmp_path / "spec.txt"]) as chat:
        chat.use_skill("backend-worker")
        chat.send("Read it.")
    assert "spec.txt" in model.seen[0].last and "<procedure" in model.seen[0].last and "honk" in model.seen[1].last


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"client_tools": [{"name": "bash"}]}, "already a tool named bash"),
        ({"client_tools": [{"name": "a b"}]}, "Bad tool: name"),
        ({"client_tools": [{"name": "a", "parameters": {"type": "string"}}]}, "type object"),
        ({"client_tools": [{"name": "a", "parameters": {"maximum": float("inf")}}]}, "JSON cannot"),
        ({"context_paths": ["missing"]}, "no file or folder"),
        ({"batch_concurrency": 0}, "1 to 64"),
        ({"ref": "none"}, "no commit"),
    ],
)
def test_a_chat_that_cannot_begin_leaves_nothing(repo, options, said):
    with pytest.raises(FleetError, match=said):
        Fleet().chat(repo.path, **options)
    assert not Fleet().chats.page()


def test_a_stored_chat_never_mixes_its_old_server_or_model_with_new_settings(model, monkeypatch):
    for name in ("MODEL", "API_BASE", "API_KEY"):
        monkeypatch.delenv(f"FLEET_RLM_{name}")
    other, fleet = ModelServer(), Fleet()
    model.mind = other.mind = lambda seen: Fail(404) if seen.model == "typo" else respond("Yes.")
    id_ = fleet.chats.create(None, "HEAD").id
    for changes in (
        {"model": "openai/typo", "api_base": model.url, "api_key": "first"},
        {"model": "openai/a"},  # The model has never replied, so it is not kept.
        {"model": "openai/b"},  # Now it is.
        {"api_base": other.url, "api_key": "second"},
        {"model": "anthropic/c", "api_base": None, "api_key": "third"},
        {"model": None, "api_key": "fourth"},
    ):
        fleet.save_settings(**changes)
        with fleet.chat(id=id_) as chat:
            chat.send("Go.")
    other.shutdown()
    other.server_close()
    sent = [[(seen.model, seen.headers["authorization"][7:]) for seen in server.seen] for server in (model, other)]
    assert sent == [
        [("typo", "first"), ("a", "first"), ("a", "first")],
        [("b", "second"), ("b", "none"), ("b", "none")],
    ]


def test_to_accept_a_verdict_covers_no_other_findings(model, repo):
    model.play(bash(f"{part('a')}; {part('b')}"), respond("A"), bash("rm test_a.py"), respond("B"))
    model.script += [bash("rm test_b.py"), respond("C")]
    with Fleet().chat(repo.path) as chat:
        chat.send("Add a.")
        chat.land()
        chat.send("Drop its test.")
        shown = chat.verify()
        chat.send("Drop the other.")
        landing = chat.land(accept=shown)
        assert (shown.verdict, landing.verdict.verdict, landing.commit) == ("needs-review", "needs-review", None)
        assert chat.land(accept=landing.verdict).commit
