"""What the thread dispatcher promises, seen through a running mission."""

from support.model import bash, held
from support.waiting import until

from fleet_rlm.orchestrator.dispatch.threads import ThreadDispatcher


def test_start_and_cancel_may_be_repeated_and_a_cancelled_attempt_is_resumed(begin, simple, model, repo, monkeypatch):
    started, start, gate = [], ThreadDispatcher.start, held()

    def start_twice(dispatcher, attempt):
        start(dispatcher, attempt)
        start(dispatcher, attempt)
        started.append((dispatcher, attempt))

    monkeypatch.setattr(ThreadDispatcher, "start", start_twice)
    mission = begin(simple("a", bash("echo 1 >> n"), gate))
    until(lambda: started and model.asked("a", 1))
    dispatcher, first = started[0]
    dispatcher.cancel(first)
    until(lambda: len(model.asked("a", 1)) == 2)
    dispatcher.cancel(first)  # Its lease has ended, so this must not reach the attempt's next run.
    gate.hold.set()
    assert mission.result(120).status == "completed" and repo.git("show", "fleet/m:n") == "1"
    assert [(attempt.number, attempt.fencing_token) for _, attempt in started] == [(1, 1), (1, 2)]
    assert [seen.step for seen in model.seen] == [0, 1, 1, 2, 3]
