import contextlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.formats.features import parse_features
from fleet_rlm.formats.manifest import parse_commands
from fleet_rlm.formats.plan_files import read_plan
from fleet_rlm.formats.skills import parse_skill
from fleet_rlm.formats.source import parse_json, parse_yaml

FEATURE = {"id": "café", "description": "Crème", "expectedBehavior": ["Works"]}
KEYS = st.sampled_from(
    ["features", "id", "description", "dependsOn", "commands", "command", "test", "offLimits", "kind"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


def read(tmp_path, content, name="features.json"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_plan(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("shape", [{"features": [FEATURE]}, [FEATURE], FEATURE])
def test_a_plan_is_read_however_it_was_saved(tmp_path, encoding, shape):
    text = json.dumps(shape, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (feature,) = read(tmp_path, text.encode(encoding)).features
    assert (feature.id, feature.description, feature.expected_behavior) == ("café", "Crème", ("Works",))


def test_other_spellings_and_unknown_fields(tmp_path):
    plan = read(
        tmp_path,
        '[{"id": 2, "description": "d", "depends_on": [1], "preconditions": "One", "skillName": null, "offLimit": 1}]',
    )
    feature = plan.features[0]
    assert (feature.id, feature.depends_on, feature.preconditions) == ("2", ("1",), ("One",))
    assert feature.model_dump()["offLimit"] == 1 and "Did you mean 'offLimits'" in plan.warnings[0]


def test_yaml_scalars_stay_as_they_were_typed(tmp_path):
    assert read(tmp_path, "- id: 1.10\n  description: no\n", "plan.yaml").features[0].id == "1.10"
    assert parse_commands("commands: {test: true, lint: {command: a}, b: [c, d], e: }") == {
        "test": "true",
        "lint": "a",
        "b": "c && d",
    }


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('[\n\n{"id": "a" "description": "b"}]', "line 3"),
        ('[{"id": "a"}]', r"feature 1 \('a'\): description"),
        ('[{"id": "a\\nb", "description": "d"}]', "one line"),
        ('[{"id": "a", "id": "b"}]', "twice"),
        ('["Добавить вход"]'.encode("cp1251"), "not UTF-8"),
        ('{"tasks": []}', "no list of features"),
        ("", "not a features file"),
        ("[" * 100_000, "nested"),
    ],
    ids=range(8),
)
def test_a_bad_plan_is_refused_with_its_place(tmp_path, content, said):
    with pytest.raises(FleetError, match=rf"features\.json.*{said}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
        "a: &a [*a]",
        "commands: {test: a, test: b}",
        "commands:\n  test: command: b",
        "commands: [a]",
        "commands:\n  test: " + "[" * 60_000,
        "commands:\n  test: !!binary YQ==",
        'commands:\n  test: "\\U99999999"',
    ],
    ids=["aliases", "cycle", "twice", "colon", "list", "deep", "tag", "escape"],
)
def test_bad_yaml_is_refused(text):
    with pytest.raises(FleetError, match=r"services\.yaml"):
        parse_commands(text)


@pytest.mark.parametrize(
    ("text", "name", "description"),
    [
        ("---\nname: own\ndescription: Use when: needed\n---\nBody", "own", "Use when: needed"),
        ("# Title\n\n---\nname: own\ndescription: >\n  Two\n  lines\n---\nBody", "own", "Two lines"),
        ("Body", "folder", ""),
    ],
)
def test_a_skill_is_read_leniently(text, name, description):
    skill = parse_skill(text, "folder", "SKILL.md")
    assert (skill.name, skill.description, skill.body) == (name, description, "Body")


def test_a_handoff_takes_plain_strings_and_keeps_camel_case():
    handoff = Handoff.model_validate({"salientSummary": ["a", "b"], "discoveredIssues": ["Slow"], "tests": None})
    written = handoff.model_dump(mode="json")
    assert (written["salientSummary"], written["discoveredIssues"][0]["description"]) == ("a\nb", "Slow")


@given(VALUES)
def test_any_data_is_read_or_refused(value):
    assert parse_json(json.dumps(value), "f") == value
    with contextlib.suppress(FleetError):
        assert all(feature.id for feature in parse_features(value, "f"))
    with contextlib.suppress(FleetError):
        assert all(isinstance(command, str) for command in parse_commands(yaml.safe_dump(value)).values())
    assert parse_skill(f"---\n{yaml.safe_dump(value)}---\nBody", "folder", "f").body.endswith("Body")


@given(st.text("-:[]{}&*!|>'\"#%a1 \n\t", max_size=30))
def test_any_text_is_yaml_or_names_its_file(text):
    try:
        json.dumps(parse_yaml(text, "some.yaml"))
    except FleetError as error:
        assert "some.yaml" in str(error)
