"""Pending plans, across restarts and between two servers."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from support import stored
from support.browser import site
from support.model import bash, call, held, submit
from support.repos import part
from support.waiting import until

from fleet_rlm import Fleet
from fleet_rlm.domain.errors import UnavailableError
from fleet_rlm.integrations.database.plans import SqlPlanTransaction
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.web.plan_files import import_from_home
from fleet_rlm.web.plans import PendingPlans

SPEC = {"id": "a", "description": "Add a.", "skillName": "backend-worker", "milestone": "one", "dependsOn": []}
PLAN = call(
    "submit",
    mission="# Add a",
    contract=[{"id": "VAL-A-001", "title": "a imports"}],
    features=[SPEC | {"kind": "feature", "fulfills": ["VAL-A-001"], "acceptance": ["python3 -c 'import a'"]}],
)
RELEASED_ID = "1225-8a8e"


@contextmanager
def pages(repo, **settings):
    with site(repo.path.parent, **settings) as client:
        client.base_url = f"http://127.0.0.1:{client.port}"
        yield client


def add_goal(client, repo, **options):
    body = {"mode": "goal", "text": "Add a.", "repo_url": repo.path.name} | options
    return client.post("/do/plans", json=body).json()["go"]


def digest(client, page):
    return re.search(r'name="seen" value="(\w+)"', client.get(page).text)[1]


@pytest.fixture
def released(repo, tmp_path):
    """A plan in the home, as versions before the `plans` table wrote it. Returns its JSON file."""
    file = tmp_path / f"state/plans/{RELEASED_ID}.json"
    shutil.copytree(stored.FOLDER / "files-1/plan", file.with_suffix(""))
    file.write_text((stored.FOLDER / "files-1/plan.json").read_text().replace("/REPOSITORY", str(repo.path)))
    (repo.path / "notes").write_text("Notes.")
    return file


def test_a_plan_outlives_the_server_and_runs_only_as_it_was_seen(model, repo):
    model.play(gate := held(), gate)
    with pages(repo) as client:
        cut, ready = add_goal(client, repo), add_goal(client, repo, as_one=True)
        until(lambda: model.seen)
    gate.hold.set()
    with pages(repo) as client:
        assert "Add a." in client.get(cut).text and cut in client.get("/").text
        client.post(f"/do{cut}/discard").raise_for_status()
        assert client.get(cut).status_code == 404
        seen = digest(client, ready)
        edit = {"text": '[{"id": "..", "description": "Add b."}]', "brief": "An edited brief.", "seen": seen}
        client.post(f"/do{ready}/edit", json=edit).raise_for_status()
        assert client.post(f"/do{ready}/start", json={"seen": seen}).status_code == 409
        model.play(bash(part("b")), submit())
        mission = client.post(f"/do{ready}/start", json={"seen": digest(client, ready)}).json()["go"]
        assert client.get(ready).headers["location"] == mission and "An edited brief." in client.get(mission).text
        feature = re.search(r'href="([^"]*/features/[^"]*)"', client.get(mission).text)[1]
        assert "Add b." in client.get(feature).text


def test_the_planner_goes_on_after_a_restart(model, repo):
    model.play(bash("ls"), call("ask_user", question="Which name?"), PLAN)
    with pages(repo) as client:
        page = add_goal(client, repo)
        until(lambda: "Which name?" in client.get(page).text)
    with pages(repo) as client:
        until(lambda: "Your answer" in client.get(page).text)
        question = re.search(r'name="question" value="(\w+)"', client.get(page).text)[1]
        client.post(f"/do{page}/answer", json={"question": question, "text": "Call it a."}).raise_for_status()
        until(lambda: "Start the mission" in client.get(page).text)
    assert len(model.seen) == 3 and "Call it a." in model.seen[2].results[-1]


def test_a_second_server_sees_answers_and_starts_a_plan(either_database, model, repo, tmp_path):
    model.play(call("ask_user", question="Which name?"), PLAN, bash(part("a")), submit())
    other_home = {"home": tmp_path / "other"} if Fleet().settings()["database_url"] else {}
    with pages(repo) as first, pages(repo, **other_home) as second:
        page = add_goal(first, repo)
        until(lambda: "Which name?" in second.get(page).text)
        assert page in second.get("/").text and second.post(f"/do{page}/again").status_code == 409
        answer = {"question": "1", "text": "Call it a."}
        assert [client.post(f"/do{page}/answer", json=answer).status_code for client in (second, first)] == [200, 409]
        until(lambda: "a imports" in second.get(page).text and "Start the mission" in second.get(page).text)
        assert "Call it a." in model.seen[1].last
        start = {"seen": digest(first, page)}
        assert second.post(f"/do{page}/start", json=start).status_code == 200
        assert "has become the mission" in first.post(f"/do{page}/start", json=start | {"id": "twice"}).json()["error"]


def test_a_plan_that_a_second_server_discards_stops_its_planner(model, repo, tmp_path):
    model.play(call("ask_user", question="Which name?"), PLAN)
    first, second = (PendingPlans(ServerContext(Fleet(), repo.path.parent, print)) for _ in range(2))
    first.add(pending := first.new("Add a.", repo.path.name, "HEAD", [], None), None)
    until(lambda: second.get(pending.id)[0].question)
    assert list(tmp_path.glob("state/planning/*"))
    second.discard(pending.id)
    until(first.jobs[pending.id].future.done)
    assert len(model.seen) == 1 and first.waiting() == []
    assert not list(tmp_path.glob("state/planning/*"))


def test_a_planner_removes_its_checkpoint_when_its_plan_is_deleted_elsewhere(model, repo, tmp_path):
    model.play(call("ask_user", question="Which name?"), PLAN)
    plans = PendingPlans(server := ServerContext(Fleet(), repo.path.parent, print))
    plans.add(pending := plans.new("Add a.", repo.path.name, "HEAD", [], None), None)
    until(lambda: plans.get(pending.id)[0].question)
    assert list(tmp_path.glob("state/planning/*"))
    server.store.plans.delete(pending.id)  # All that a server with another home can do.
    until(plans.jobs[pending.id].future.done)
    assert not list(tmp_path.glob("state/planning/*"))


def test_a_released_plan_is_imported_whole_wherever_the_import_is_cut(either_database, released, repo, monkeypatch):
    def cut(*_):
        raise UnavailableError("The database failed.")

    text, folder, notes = released.read_text(), released.with_suffix(""), []
    server = ServerContext(Fleet(), repo.path.parent, notes.append)
    with monkeypatch.context() as patch:
        patch.setattr(SqlPlanTransaction, "set_files", cut)
        import_from_home(server)
    assert server.store.plans.all() == [] and released.exists() and "until the next start" in notes[0]
    import_from_home(server)
    released.write_text(text)  # As a kill after the commit leaves it.
    import_from_home(server)
    assert not released.exists() and [plan.id for plan in server.store.plans.all()] == [RELEASED_ID]
    plan, files = PendingPlans(server).get(RELEASED_ID)
    assert plan.model_dump(mode="json").items() >= json.loads(text).items()
    assert files == {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    released.write_text(text.replace("2026", "2025"))  # Another home's plan, with the same id.
    import_from_home(server)
    assert [plan.id for plan in PendingPlans(server).waiting()] == [RELEASED_ID, f"{RELEASED_ID}-2"]


def test_a_broken_plan_stays_in_the_home(released, repo):
    notes = []
    released.with_name("damaged.json").write_text("{")
    (released.with_suffix("") / "features.json").write_text("[{")
    import_from_home(server := ServerContext(Fleet(), repo.path.parent, notes.append))
    assert "features.json, line 1" in notes[0] and "damaged.json is damaged" in notes[1]
    assert len(list(released.parent.glob("*.json"))) == 2 and server.store.plans.all() == []


def test_a_released_plan_opens_and_starts(model, released, repo):
    model.play(held())
    with pages(repo) as client:
        page = f"/plans/{RELEASED_ID}"
        assert all(text in client.get(page).text for text in ("A problem.", "The brief.", "a imports", "Add a."))
        client.post(f"/do{page}/start", json={"seen": digest(client, page)}).raise_for_status()
        assert client.json(f"/api/v1/missions/{RELEASED_ID}")["context_paths"] == [str(repo.path / "notes")]


@pytest.mark.parametrize("revision", sorted(path.name for path in stored.FOLDER.glob("[0-9]*") if path.name >= "0003"))
def test_a_stored_plan_from_each_schema_opens(revision, tmp_path):
    with pages(stored.restore(revision, tmp_path)) as client:
        assert all(text in client.get("/plans/p").text for text in ("A problem.", "The brief.", "a imports", "Add a."))
