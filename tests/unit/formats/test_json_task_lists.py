"""The lists of Taskmaster, Ralph and beads."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.formats.inspection import inspect
from fleet_rlm.formats.plan_files import read_plan


@pytest.fixture
def read(tmp_path):
    def read_(data, name="tasks.json"):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(map(json.dumps, data)) if name.endswith(".jsonl") else json.dumps(data))
        return read_plan(file)

    return read_


def task(id_, *needs, **fields):
    return {"id": id_, "title": f"Title {id_}", "status": "pending", "dependencies": list(needs)} | fields


def issue(id_, *blockers, parent=None, **fields):
    links = [{"depends_on_id": other, "type": "blocks"} for other in blockers]
    links += [{"depends_on_id": parent, "type": "parent-child"}] if parent else []
    return {"id": id_, "title": f"Title {id_}", "status": "open", "issue_type": "task", "dependencies": links} | fields


def test_a_taskmaster_task_is_one_feature_with_its_subtasks(read):
    subtasks = [
        task(1, status="done", details="A long log."),
        task(2, 1, details="Halves go up.\nAlways.", testStrategy="Try 0.5."),
        task(3, status="cancelled"),
    ]
    whole = task(2, "1", description="By month.", details="Use Decimal.", testStrategy="Sum two.", subtasks=subtasks)
    plan = read({"tasks": [task(1), whole | {"offLimits": ["docs/"], "updatedAt": "x"}, task(3, "2.1", 2.2), task(4)]})
    assert dependencies(plan.features) == {"task-1": (), "task-2": ("task-1",), "task-3": ("task-2",), "task-4": ()}
    feature = plan.features[1]
    assert feature.description == (
        "Title 2\n\nBy month.\n\nUse Decimal.\n\nSubtasks:\n- [x] (already done) Title 1\n- [ ] Title 2\n\n"
        "  Halves go up.\n  Always.\n\n  To test it:\n  Try 0.5.\n- (cancelled, so leave it out) Title 3"
    )
    assert (feature.verification_steps, feature.off_limits) == (("Sum two.",), ("docs/",))
    assert (feature.model_extra, plan.warnings) == ({}, ())


def test_what_runs_of_a_taskmaster_list_and_why(read):
    tasks = [
        task(1, status="done", subtasks=[task(1, status="deferred")]),
        task(2, status="done", subtasks=[task(1, status="in-progress")]),
        task(3, status="deferred"),
        task(4, 3),
        task(5, 4),
        task(6, status="cancelled"),
        task(7, 6, 99, status="someday", acceptance=["It is fast"], kind="bug"),
    ]
    plan = read({"master": {"tasks": tasks}})
    assert dependencies(plan.features) == {"task-2": (), "task-7": ()}
    assert (plan.features[6].acceptance, plan.features[6].expected_behavior) == ((), ("It is fast",))
    said = ("so they run: task-2.", "depends on task-99", "'someday'", "is not run", "run: task-3, task-4, task-5.")
    assert all(text in warning for text, warning in zip(said, plan.warnings, strict=True))


def test_the_current_tag_is_read_then_master_then_the_only_one(read, tmp_path):
    def chosen(**tags):
        read({tag: {"tasks": tasks, "metadata": {}} for tag, tasks in tags.items()}, ".taskmaster/tasks/tasks.json")
        plan = read_plan(tmp_path)
        return plan.features[0].id, "".join(plan.warnings)

    assert chosen(master=[], web=[task(2)]) == ("task-2", "")
    id_, warning = chosen(web=[task(2)], master=[task(1)])
    assert id_ == "task-1" and "only the tag 'master' is read, and not web" in warning
    with pytest.raises(FleetError, match="several tags: web, api"):
        chosen(web=[task(2)], api=[task(3)])
    (tmp_path / ".taskmaster/state.json").write_text('{"currentTag": "web"}')
    assert chosen(master=[task(1)], web=[task(2)])[0] == "task-2"


def test_ralphs_stories_run_one_by_one_by_priority(read, tmp_path):
    stories = [
        {"id": "US-3", "title": "Print", "priority": 10, "passes": False, "testCommands": ["make"]},
        {"id": "US-1", "title": "Read", "priority": 1, "passes": True},
        {"id": "US-2", "title": "Sum", "priority": "P2", "acceptanceCriteria": ["Rounds"], "notes": "Mind zero."},
    ]
    plan = read({"project": "Ledger", "description": "Small.", "commands": {}, "userStories": stories}, "prd.json")
    assert dependencies(plan.features) == {"US-2": (), "US-3": ("US-2",)} and plan.brief == "Ledger\n\nSmall."
    _, second, third = plan.features
    assert (second.description, second.expected_behavior) == ("Sum\n\nNotes:\nMind zero.", ("Rounds",))
    assert third.model_extra == {"testCommands": ["make"]} and inspect(tmp_path / "prd.json")["kind"] == "features"


@pytest.mark.parametrize("flag", ["passes", "complete"])
@pytest.mark.parametrize("key", [None, "features", "stories", "tasks"])
@pytest.mark.parametrize("has_ids", [False, True])
def test_any_list_that_flags_what_is_done_runs_only_the_rest(read, flag, key, has_ids):
    items = [{"description": text, flag: text == "a"} | ({"id": text} if has_ids else {}) for text in "ab"]
    plan = read({key: items} if key else items)
    assert [(feature.description, feature.closed_as) for feature in plan.features] == [("a", "completed"), ("b", None)]


def test_only_the_work_items_of_beads_are_features(read):
    others = [
        *(issue(kind, issue_type=kind) for kind in ("message", "event", "molecule", "agent", "epic")),
        issue("step", parent="molecule"),
        issue("b-wisp-1"),
        issue("brief", ephemeral=True),
        issue("form", is_template=True),
        issue("home", labels=["gt:rig"]),
        issue("note", status="pinned"),
        issue("gone", status="tombstone"),
        {"_type": "memory", "key": "k"},
    ]
    work = issue("b-2", "gone", issue_type="docs", design="A table.", acceptance_criteria="Sums.", priority=3)
    work["dependencies"].append({"depends_on_id": "b-3", "type": "related"})
    lines = [issue("b-1"), work | {"comments": [{"text": "Mind zero."}]}, *others, issue("b-1", status="closed")]
    plan = read([*lines, issue("b-3", priority=0, labels=["agent"])], "issues.jsonl")
    assert list(dependencies(plan.features).items()) == [("b-3", ()), ("b-2", ())] and len(plan.features) == 3
    assert plan.features[2].description == "Title b-2\n\nDesign:\nA table.\n\nComments:\nMind zero."
    assert plan.features[2].expected_behavior == ("Sums.",)
    assert "several lines" in plan.warnings[0] and "message, event, molecule" in plan.warnings[1]


def test_an_epic_is_the_milestone_of_its_children_and_passes_its_blockers_on(read):
    issues = [
        issue("core", "a", "b", issue_type="epic", description="All of the core."),
        issue("a", "core", parent="core"),
        issue("b", parent="core"),
        issue("b.1", parent="b"),
        issue("web", "core", issue_type="epic"),
        issue("c", parent="web"),
        issue("sign-off", issue_type="gate"),
        issue("ship", "sign-off"),
        issue("later", defer_until="2999-01-01T00:00:00Z"),
        issue("due", defer_until="2001-01-01T00:00:00.123456789-08:00"),
    ]
    plan = read(issues, "issues.jsonl")
    assert dependencies(plan.features) == {"a": (), "b": ("b.1",), "b.1": (), "c": ("a", "b", "b.1"), "due": ()}
    assert [feature.milestone for feature in plan.features[:4]] == [*["Title core"] * 3, "Title web"]
    assert plan.features[0].description.endswith("All of the core.") and "run: ship, later." in plan.warnings[-1]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"id": "p", "description": "A plan.", "backlog": [{"title": "a"}]}, "the list 'backlog'"),
        ({"description": "A plan.", "todo": ["a", "b"]}, "the list 'todo'"),
        ({"id": "p", "description": "A plan.", "plan": {"items": [{"title": "a"}]}}, "the list 'plan.items'"),
        ({"version": "2.0.0", "tasks": [{"label": "build", "command": "make"}]}, "the list 'tasks'"),
        ({"tasks": [task(1), task(2, subtasks=3)]}, r"task 2 \('2'\): subtasks"),
        ({"userStories": [{"id": "US-1", "title": "a", "passes": "soon"}]}, r"task 1 \('US-1'\): passes"),
        ({"master": {"tasks": []}}, "no work"),
    ],
)
def test_an_unknown_or_faulty_list_is_refused_by_name(read, data, said):
    with pytest.raises(FleetError, match=rf"tasks\.json.*{said}"):
        read(data)


def test_one_feature_may_have_a_list_of_labels_and_a_bad_line_is_named(read, tmp_path):
    assert read({"id": "a", "description": "One.", "labels": ["x"]}).features[0].id == "a"
    (file := tmp_path / "issues.jsonl").write_text(f"{json.dumps(issue('a'))}\n\n<<<<<<< HEAD\n")
    with pytest.raises(FleetError, match="line 3: this is not JSON"):
        read_plan(file)


KEYS = st.sampled_from(
    [
        "id",
        "title",
        "status",
        "tasks",
        "master",
        "userStories",
        "passes",
        "priority",
        "subtasks",
        "dependencies",
        "depends_on_id",
        "type",
        "issue_type",
        "acceptance",
        "kind",
        "labels",
    ]
)
WORDS = st.sampled_from([None, True, 1, 2.5, "", "a", "1", "done", "epic", "parent-child", "deferred"])
VALUES = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))
ITEMS = st.lists(st.dictionaries(KEYS, VALUES, max_size=2).map(lambda more: task("a") | more), max_size=3)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=60)
@given(ITEMS)
def test_any_list_is_read_or_refused_with_a_message(read, items):
    for data in ({"tasks": items}, {"userStories": items}, [{"issue_type": "task"} | item for item in items]):
        try:
            features = read(data).features
        except FleetError as error:
            assert "tasks.json" in str(error)
        else:
            assert len(features) <= len(items)


def test_lists_that_another_program_has_rewritten_read_the_same(read, tmp_path):
    assert dependencies(read({"tasks": [task(1.0), task(2.0, 1.0)]}).features)["task-2"] == ("task-1",)
    (file := tmp_path / "issues.jsonl").write_text(json.dumps([issue("a"), issue("b", "a")], indent=2))
    assert dependencies(read_plan(file).features) == {"a": (), "b": ("a",)}


@pytest.mark.parametrize("key", ["userStories", "tasks"])
def test_a_task_may_need_a_later_one_that_names_no_needs(read, key):
    items = [{"id": "b", "title": "B", "dependsOn": ["a"]}, {"id": "a", "title": "A"}, {"id": "c", "title": "C"}]
    assert dependencies(read({key: items}).features) == {"a": (), "b": ("a",), "c": ("b",)}


def test_a_task_waits_for_what_its_subtasks_need_of_other_tasks(read):
    first = task(1, subtasks=[task(1, "3.1")])
    third = task(3, subtasks=[task(1, "1.1", "3.2"), task(2, 2), task(3, "2.1", status="done")])
    plan = read({"tasks": [first, task(2), third]})
    assert dependencies(plan.features) == {"task-1": (), "task-2": (), "task-3": ("task-1",)}
    assert len(plan.warnings) == 1 and "a subtask of task-1 needs the later task-3" in plan.warnings[0]


def test_a_number_with_a_dot_may_be_a_task_of_its_own(read):
    plan = read({"tasks": [task(3), task("3.1"), task("3.2", "3.1")]})
    assert dependencies(plan.features)["3.2"] == ("3.1",)


def test_an_open_subtask_keeps_its_task_open_at_any_depth(read):
    middle = task(1, status="done", subtasks=[task(7)])
    (feature,) = read({"tasks": [task(1, status="done", subtasks=[middle])]}).features
    assert not feature.closed_as and "[ ] Title 7" in feature.description and "already done" not in feature.description


def test_only_taskmasters_own_state_chooses_the_tag(read, tmp_path):
    (tmp_path / "state.json").write_text('{"currentTag": "web"}')
    plan = read({"master": {"tasks": [task(1)]}, "web": {"tasks": [task(2)]}}, "copy/tasks.json")
    assert plan.features[0].id == "task-1"
