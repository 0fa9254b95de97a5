"""What a dispatcher promises, seen through a running mission."""

import json
import threading
import time
from dataclasses import asdict

from support.model import bash, held
from support.waiting import until

from fleet_rlm import Fleet, backends
from fleet_rlm.domain.feature import DEFAULT_SKILL
from fleet_rlm.domain.mission import Limits
from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.orchestrator.attempt.runner import run_attempt
from fleet_rlm.orchestrator.dispatch.threads import ThreadDispatcher
from fleet_rlm.orchestrator.runner import MissionRunner
from fleet_rlm.orchestrator.start.request import MissionRequest, plan_of
from fleet_rlm.runtime.settings import load_settings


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


def test_a_worker_whose_lease_has_ended_makes_no_further_call_even_if_it_is_not_told(begin, simple, model, monkeypatch):
    gate, edit = held(), AttemptRef.edit
    monkeypatch.setattr(ThreadDispatcher, "cancel", lambda *_: None)
    mission = begin(simple("a", gate))
    until(lambda: model.seen)
    Fleet().skip("m", "a")
    # The step's later writes would also find that the lease has ended, but the next call does not wait for them.
    monkeypatch.setattr(AttemptRef, "edit", lambda *args: time.sleep(1) or edit(*args))
    gate.hold.set()
    mission.result(120)
    assert len(model.seen) == 1


class QueueDispatcher:
    """Passes each attempt through a queue as JSON, as a broker would, and runs it when it is polled."""

    def __init__(self, context, wake):
        self.context, self.messages = context, []

    def start(self, attempt):
        self.messages.append(json.dumps(asdict(attempt)))

    def poll(self):
        while self.messages:
            run_attempt(self.context, AttemptRef(**json.loads(self.messages.pop(0))), threading.Event())
        return []

    def cancel(self, attempt):
        pass

    def close(self):
        pass


def test_another_dispatcher_needs_only_run_attempt(simple, repo, monkeypatch):
    monkeypatch.delattr(ThreadDispatcher, "start")
    app, plan = backends.app_context(load_settings()), plan_of([simple("a"), simple("b", dependsOn=["a"])], None)
    runner = MissionRunner(app, backends.store(app), "m", None, None, make_dispatcher=QueueDispatcher)
    runner.start(*MissionRequest(plan, repo.path, "HEAD", DEFAULT_SKILL, Limits()).resolve(app))
    assert Fleet().mission("m").status == "completed" and sorted(repo.landed("fleet/m")) == ["a", "b"]
