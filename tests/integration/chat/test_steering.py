"""A message in the middle of a turn, and the agent's tools for steering its missions."""

import threading

import pytest
from support.model import Fail, Say, bash, call, held, respond, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet, FleetError
from fleet_rlm.domain.threads import in_background


def steered(chat, model, first, *rest):
    """Take a turn, and send two messages while the model writes its first reply."""
    model.play(first := Say(first.calls, first.text, hold=threading.Event()), *rest)
    turn = in_background(lambda: chat.send("Go."))
    until(lambda: model.seen)
    assert chat.steer("Use tabs.") and chat.steer("And no colour.")
    first.hold.set()
    return turn.result(120)


def times_shown(model):
    return [model.seen[-1].text.count(text) for text in ("Use tabs.", "And no colour.")]


@pytest.mark.parametrize(
    "first", [bash("true"), respond("Too early."), Say(text="Too early."), call("ask_user", question="Tabs?")]
)
def test_a_message_is_read_once_at_the_next_step_and_before_the_turn_can_end(model, repo, first):
    events = []
    with Fleet().chat(repo.path, on_event=events.append) as chat:
        assert not chat.steer("Nobody listens.")
        assert steered(chat, model, first, respond("Tabs."), respond("Bye.")).response == "Tabs."
        assert model.seen[1].last.endswith("Use tabs.\n\nAnd no colour.") and not chat.steer("Nobody listens.")
        chat.send("Thanks.")
    assert times_shown(model) == [1, 1] and "Nobody" not in model.seen[-1].text
    earlier = model.seen[1].body["messages"]
    assert model.seen[2].body["messages"][: len(earlier)] == earlier
    assert [event.data.kind for event in events if "Use tabs." in str(event)] == ["message"]
    assert sum(event.data.kind == "turn_ended" for event in events) == 2


def test_a_message_waits_for_a_clients_tool_and_outlives_the_process(model, repo):
    with Fleet().chat(repo.path, client_tools=[{"name": "pick"}]) as chat:
        turn = steered(chat, model, call("pick"), respond("Done."))
    with Fleet().chat(id=chat.id) as again:
        again.tool_result(turn.pending_tool_call_id, "b")
    assert model.seen[-1].results == ["b"] and times_shown(model) == [1, 1]


@pytest.mark.parametrize("is_read", [False, True])
def test_a_message_to_a_turn_that_is_stopped_or_fails_goes_with_the_next(model, repo, is_read):
    with Fleet().chat(repo.path) as chat:
        if is_read:
            assert steered(chat, model, bash("true"), Fail(401)).status == "failed"
        else:
            model.play(held())
            turn = in_background(lambda: chat.send("Go."))
            until(lambda: model.seen)
            assert chat.steer("Use tabs.") and chat.steer("And no colour.")
            with pytest.raises(FleetError, match="Wait for the next step"):
                chat.steer("x" * 100_000)
            chat.stop()
            assert turn.result(120).status == "interrupted"
    model.play(respond("Done."))
    with Fleet().chat(id=chat.id) as again:
        again.send("Go on.")
    assert times_shown(model) == [1, 1] and model.seen[-1].last.endswith("Go on.")


def test_a_message_at_any_event_is_either_read_in_that_turn_or_refused(model, repo):
    taken, kinds = [], set()

    def on_event(event):
        if (kind := event.data.kind) not in kinds:
            kinds.add(kind)
            taken.extend([kind] if chat.steer(f"After the first {kind}.") else [])

    model.mind = lambda seen: respond("Done.") if seen.step else bash("true")
    with Fleet().chat(repo.path, on_event=on_event) as chat:
        assert chat.send("Go.").status == "completed"
    assert set(taken) == kinds - {"turn_ended"} >= {"message", "reply", "tool_call", "tool_result"}
    assert all(model.seen[-1].text.count(f"After the first {kind}.") == 1 for kind in taken)


def test_the_agent_steers_and_amends_only_the_missions_that_it_started(model, repo):
    gate = held(part("a"))
    first, second = model.feature("a", gate, submit()), model.feature("b", bash(part("b")), submit())
    Fleet().run([model.feature("c", call("ask_user", question="Which?"))], repo=repo.path, id="other")

    def chat_reply(seen):
        if "# Conversation" not in seen.assignment:
            return None
        mission = seen.results and seen.results[0].split()[1]
        if seen.step == 2:
            gate.hold.set()
        return [
            call("start_mission", features=[first]),
            call("steer_mission", id=mission, text="Use tabs."),
            call("follow_mission", id=mission, wait=100),
            call("amend_mission", id=mission, features=[second]),
            call("follow_mission", id=mission, wait=100),
            call("steer_mission", id="other", text="Stop."),
            call("amend_mission", id="other", features=[second]),
            respond("Built."),
        ][seen.step]

    model.refuse = chat_reply
    with Fleet() as fleet, fleet.chat(repo.path) as chat:
        assert chat.send("Have a built.").response == "Built."
    assert repo.landed(fleet.missions()[0].branch) == ["a", "b"] and len(fleet.mission("other").features) == 1
    assert any("user's chat.) Use tabs." in seen.text for seen in model.seen)
    assert all("did not start that mission" in result for result in model.seen[-1].results[-2:])


def test_the_agent_rewords_a_feature_and_cannot_drop_its_guards(model, repo):
    feature = model.feature("a", call("ask_user", question="Which?"), offLimits=["docs/"], acceptance=["false"])

    def chat_reply(seen):
        if "# Conversation" not in seen.assignment:
            return None
        mission = seen.results and seen.results[0].split()[1]
        reworded = {"id": "a", "description": "Reworded.", "offLimits": []}
        replies = call("start_mission", features=[feature]), call("amend_mission", id=mission, features=[reworded])
        return [*replies, respond("Done.")][seen.step]

    model.refuse = chat_reply
    with Fleet() as fleet, fleet.chat(repo.path) as chat:
        chat.send("Have a built.")
    spec = fleet.overview(fleet.missions()[0].id).specs["a"]
    assert (spec.description, spec.off_limits, spec.acceptance) == ("Reworded.", ("docs/",), ("false",))
