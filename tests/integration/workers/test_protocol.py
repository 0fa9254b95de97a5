"""A worker that is no agent gets the same checks, questions and merge queue as the default one."""

import pytest
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError, backends


class ShellWorker:
    """Runs a feature's description as a command, once a person has agreed."""

    def check(self, feature, repository):
        if feature.description.startswith("Please"):
            raise FleetError(f"{feature.id} is no command.")

    def run(self, context):
        with context.open_task() as (task, session):
            summary = f"Ran it. The person said: {task.ask('May I?')}"
            session.copy.sandbox.run(context.feature.description, timeout=60)
            outcome = task.check({"handoff": task.outputs["handoff"](salient_summary=summary)}, 0)
            return outcome, session.copy.latest


@pytest.fixture
def repo(tmp_path, model, monkeypatch):
    monkeypatch.setattr(backends, "_worker", lambda *_: ShellWorker())
    return Repo(tmp_path / "my project", LIGHT)


def test_another_worker_asks_a_person_and_lands_a_verified_change(model, repo):
    waiting = Fleet().run(task=part("a"), repo=repo.path, id="m")
    assert [question.text for question in waiting.questions] == ["May I?"]
    Fleet().answer("m", "Go ahead.")
    (feature,) = Fleet().resume("m").features
    assert feature.verdict.verdict == "accepted" and "Go ahead." in feature.handoff.salient_summary
    assert repo.changed() == ["a.py", "test_a.py"] and not model.seen


def test_a_worker_refuses_a_feature_before_the_mission_is_stored(repo):
    with pytest.raises(FleetError, match="task is no command"):
        Fleet().run(task="Please add a.", repo=repo.path)
    assert not Fleet().missions()
