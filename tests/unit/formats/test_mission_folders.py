import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet_rlm.cli.handlers import inspect as inspect_command
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion, Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.views import HandoffRecord
from fleet_rlm.formats import folders
from fleet_rlm.formats.handoffs import parse_handoff, read_handoff
from fleet_rlm.formats.inspection import inspect
from fleet_rlm.formats.manifest import parse_commands, parse_services
from fleet_rlm.formats.plan_files import read_plan
from fleet_rlm.formats.skills import parse_skill
from fleet_rlm.formats.writing import write_mission

ONE = '[{"id": "a", "description": "d"}]'
RUN = {"command": "make", "exitCode": 0}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("factory_files", ["", ".factory/"])
@pytest.mark.parametrize("named", [".", "features.json", "mission.md"])
def test_a_mission_folder_in_either_layout(tmp_path, factory_files, named):
    put(tmp_path, {"features.json": ONE, "mission.md": "Goal\n", "AGENTS.md": "Rules\n", "state.json": "{}"})
    plan = read_plan(put(tmp_path, {f"{factory_files}init.sh": "x", f"{factory_files}skills/s/SKILL.md": "y"}) / named)
    assert (plan.brief, plan.factory_files) == (
        "Goal\n\nRules",
        {".factory/init.sh": b"x", ".factory/skills/s/SKILL.md": b"y"},
    )


def test_a_repository_is_no_mission_folder_but_may_hold_one(tmp_path):
    put(
        tmp_path,
        {".git/HEAD": "", "library/code.py": "", "AGENTS.md": "Rules", ".factory/missions/a/features.json": ONE},
    )
    assert read_plan(tmp_path).features[0].id == "a"
    with pytest.raises(FleetError, match="holds both"):
        read_plan(put(tmp_path, {".factory/missions/b/features.json": ONE}))
    plan = read_plan(put(tmp_path, {"features.json": ONE, "mission.md": "Goal"}))
    assert (plan.brief, plan.factory_files) == ("Goal", {})


def test_no_link_leads_out_and_the_skills_have_a_limit(tmp_path, monkeypatch):
    folder = put(tmp_path, {"secret": "s", "m/features.json": ONE, "m/library/a.md": "abc"}) / "m"
    for link, target in {
        "mission.md": "../secret",
        "skills": "..",
        "library/b": "../../secret",
        "library/c": ".",
    }.items():
        (folder / link).symlink_to(target)
    plan = read_plan(folder)
    assert (plan.brief, list(plan.factory_files), len(plan.warnings)) == ("", [".factory/library/a.md"], 4)
    monkeypatch.setattr(folders, "MAX_BYTES", 2)
    with pytest.raises(FleetError, match=r"a\.md.*limit"):
        read_plan(folder)


def test_each_assertion_should_be_claimed_once(tmp_path):
    features = [{"id": letter, "description": "d", "fulfills": ["VAL-A-1", f"VAL-{letter}-3"]} for letter in "AB"]
    contract = "".join(f"## VAL-A-{number}: t\n" for number in (1, 2, 3))
    put(tmp_path, {"features.json": json.dumps(features), "validation-contract.md": contract})
    unknown, twice, never = read_plan(tmp_path).warnings
    assert "VAL-B-3, which is not" in unknown and "VAL-A-1 is claimed by more" in twice and "VAL-A-2" in never


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.json", '```json\n// note\n[{"id": "a", /* x */ "description": "d // ,]",},]\n```\n'),
        ("f.json", '{"features": {"a": {"title": "d // ,]", "skillName": "", "kind": "", "dependsOn": ""}}}'),
        ("f.json", '{"milestones": [{"features": [{"ID": "a", "Description": "d // ,]"}]}]}'),
        ("f.txt", "# note\nfeatures:\n\t- id:\xa0a\n\t\tdescription: d // ,]"),
    ],
)
def test_features_as_people_save_them(tmp_path, name, text):
    (feature,) = read_plan(put(tmp_path, {name: text}) / name).features
    assert (feature.id, feature.description, feature.skill_name, feature.depends_on) == ("a", "d // ,]", None, None)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ('"kind": 3', "line 3.*kind"),
        ('"id": "b"', "line 3.*twice"),
        ('"dependsOn": [], "depends_on": ["x"]', "line 2.*twice"),
    ],
)
def test_a_fault_in_a_feature_has_its_line(tmp_path, fault, said):
    with pytest.raises(FleetError, match=said):
        read_plan(put(tmp_path, {"features.json": f'[\n{{"id": "a", "description": "d",\n{fault}}}]'}))


def test_services_come_in_dependency_order():
    services = parse_services(
        "services:\n  web: {start: w, port: '80', dependsOn: db, timeout: 2m, health_check: {command: h}}\n"
        "  db: {start: d, port: null, depends_on: }\n  unused:"
    )
    web = services["web"]
    assert (list(services), web.port, web.timeout, web.healthcheck) == (["db", "web"], 80, 120, "h")
    assert parse_services("services:") == parse_services("") == {}


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{start: s, depends_on: [a]}", "cycle"),
        ("{start: s, depends_on: [b]}", "'b', which is no service"),
        ("{start: s, depends_on: [[b]]}", "not a service"),
        ("{start: s, port: 99999}", "not a port"),
        ("{start: s, timeout: soon}", "not a time"),
        ("{start: [npm, --yes]}", "list of words"),
        ("{stop: s}", "no start"),
        ("start: s", "not allowed"),
        ("echo 'a: b", "not allowed"),
    ],
)
def test_a_bad_service_is_refused_with_its_line(entry, said):
    with pytest.raises(FleetError, match=rf"services\.yaml, line 2: .*{said}"):
        parse_services(f"services:\n  a: {entry}")


@pytest.mark.parametrize(
    "command", ['curl -H "Accept: x" y', '"$PY" -m pytest', "! grep x y", "[ -f x ]", "[ -f x ] && y"]
)
def test_a_command_without_its_quotes_is_read_as_typed(command):
    text = f"commands:\n  test:e2e: {command}\n  lint: |\n    key: {command}\n"
    assert parse_commands(text) == {"test:e2e": command, "lint": f"key: {command}"}


@pytest.mark.parametrize(
    "head",
    [
        "| name | description |\n| --- | --- |\n| own | Does: it |",
        "| name | own |\n|---|---|\n| description | Does: it |",
        "name: own\ndescription: Does: it",
        "own\n\nname\town\ndescription\tDoes: it",
        "own\n\nname\n\nown\n\ndescription\n\nDoes: it",
        "---\n  Name : own\n  description: Does: it\n---",
    ],
)
def test_front_matter_in_any_form(head):
    skill = parse_skill(f"{head}\n\nBody", "folder", "SKILL.md")
    assert (skill.name, skill.description, skill.body) == ("own", "Does: it", "Body")


@pytest.mark.parametrize("value", [" [*.lock, a/*.{x,y}]", "\n  - *.lock\n  - a/*.{x,y}", " '*.lock, a/*.{x,y}'"])
def test_globs_that_are_not_yaml_still_guard(value):
    assert parse_skill(f"---\noffLimits:{value}\n---\nBody", "f", "f").off_limits == ("*.lock", "a/*.{x,y}")


@pytest.mark.parametrize(
    "data",
    [
        {"successState": "Partial", "handoff": {"salientSummary": "s", "verification": {"commandsRun": [RUN]}}},
        {
            "success_state": "partial",
            "whatWasImplemented": "s",
            "commandsRun": [RUN],
            "tests": "",
            "discoveredIssues": "x",
        },
        {"successState": "partial", "summary": "s", "verification": [RUN], "tests": {"added": ["t.py"]}},
    ],
)
def test_a_handoff_in_any_form(data):
    handoff = parse_handoff(data, "h.json")
    assert (handoff.success_state, handoff.salient_summary, handoff.verification.commands_run[0].command) == (
        "partial",
        "s",
        "make",
    )


@pytest.mark.parametrize(
    ("text", "kind", "shown", "warning"),
    [
        ("---\nname: My_Skill\ndescription: d\n---\n## Step 1: x", "skill", "the skill My_Skill", "forbids the name"),
        ("commands:\n  lint: a", "services", "lint: a", "no test command"),
        ("commands:\n  test: echo 'a; b: c' && exit 0", "services", "1 command", "only echoes"),
        ("commands:\n  test: echo a && make\nservices:\n  a: b", "services", "service a: b", None),
        ('{"salientSummary": "\\u001b[2J[bold]s"}', "handoff", "summary: [bold]s", None),
        ("commands: {test: a}\nservices:\n  db: {healthcheck: b}", "services", "service db", "nothing starts"),
        ("## VAL-A-1: Works", "contract", "VAL-A-1: Works", None),
        ("Task 1: Build", "plan", "task-1: Build", None),
        ('[{"id": "a", "description": "d", "dependsOn": ["b"]}]', "features", "a (after b): d", "cannot run"),
        ('[{"id": "a", "description": "d", "status": "shipped"}]', "features", "1 feature", "unknown status"),
    ],
)
def test_inspect_tells_the_kind_by_content(tmp_path, capsys, text, kind, shown, warning):
    path = put(tmp_path, {"file.txt": text}) / "file.txt"
    document = inspect(path)
    assert document["kind"] == kind
    assert [warning in message for message in document["warnings"]] == ([True] if warning else [])
    inspect_command.inspect(path, True)
    assert json.loads(capsys.readouterr().out) == document
    inspect_command.inspect(path, False)
    assert shown in capsys.readouterr().out


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["../../x", "/etc/x", "é", "."]), st.text().filter(str.strip), st.sampled_from([None, ()]))
def test_a_mission_is_read_as_it_was_written(tmp_path_factory, id_, description, depends_on):
    folder = tmp_path_factory.mktemp("export") / "new"
    fields = {"skillName": "s", "status": "completed", "fulfills": ["VAL-A-1"], "own": [1], "unset": []}
    features = (Feature(id=id_, description=description, depends_on=depends_on, **fields),)
    contract, factory_files = (Assertion(id="VAL-A-1", title="t", body="b"),), {".factory/skills/s/SKILL.md": b"x"}
    handoff = Handoff(salient_summary="s", success_state="partial")
    records = [
        HandoffRecord(feature=id_, attempt=number, result="accepted", handoff=handoff, verdict=None)
        for number in (1, 2)
    ]
    files = write_mission(
        folder,
        features,
        brief="B\n",
        contract=contract,
        handoffs=records,
        commits={id_: "c"},
        factory_files=factory_files,
    )
    plan = read_plan(folder)
    assert (plan.features, plan.brief, plan.contract, plan.factory_files, plan.warnings) == (
        features,
        "B\n",
        contract,
        factory_files,
        (),
    )
    assert sorted(files) == sorted(path for path in folder.parent.rglob("*") if path.is_file())
    written = sorted((folder / "handoffs").iterdir())
    assert [json.loads(path.read_text()).get("commitId") for path in written] == [None, "c"]
    assert read_handoff(written[0]).success_state == "partial"


def test_nothing_is_overwritten_or_written_outside(tmp_path):
    with pytest.raises(FleetError, match="cannot be part"):
        write_mission(tmp_path, [], factory_files={".factory/skills/../../x": b""})
    with pytest.raises(FleetError, match="not empty"):
        write_mission(put(tmp_path, {"notes": ""}), [])


@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "café"), ("koi8-r", "Привет")])
def test_a_features_file_may_declare_its_encoding(tmp_path, encoding, word):
    (tmp_path / "features.yaml").write_text(f"# coding: {encoding}\n- id: a\n  description: Say {word}.\n", encoding)
    assert read_plan(tmp_path).features[0].description == f"Say {word}."


def test_the_rules_import_documents_of_the_folder_each_once(tmp_path):
    rules = "Ask @someone. See @docs/style.md, and @mission.md. Not `@docs/unused.md`."
    files = {
        "docs/style.md": "Birds. @more.txt @../AGENTS.md",
        "docs/more.txt": "Wrens. @style.md",
        "docs/unused.md": "No.",
    }
    plan = read_plan(put(tmp_path, {"features.json": ONE, "mission.md": "Goal", "AGENTS.md": rules, **files}))
    imported = [f'<imported path="{name}">\n{files[name]}\n</imported>' for name in ("docs/style.md", "docs/more.txt")]
    assert plan.brief.split("\n\n") == ["Goal", rules, *imported] and not plan.warnings


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("../outside.md", "not in the mission folder"),
        ("link-out.md", "not in the mission folder"),
        ("absent.md", "not in the mission folder"),
        (f"{'long' * 100}.md", "not in the mission folder"),
        ("features.json", "only Markdown and text"),
        ("link-in.md", "only Markdown and text"),
        ("1.md", "5 deep"),
    ],
)
def test_an_import_that_is_left_out_gets_a_warning(tmp_path, name, why):
    features = '[{"id": "a", "description": "Add a.", "acceptance": ["hidden"]}]'
    chain = {f"m/{number}.md": f"@{number + 1}.md" for number in range(1, 6)} | {"m/6.md": "hidden"}
    put(tmp_path, {"outside.md": "hidden", "m/features.json": features, "m/AGENTS.md": f"@{name}", **chain})
    (tmp_path / "m/link-out.md").symlink_to("../outside.md")
    (tmp_path / "m/link-in.md").symlink_to("features.json")
    plan = read_plan(tmp_path / "m")
    assert "hidden" not in plan.brief and len(plan.warnings) == 1 and why in plan.warnings[0]
