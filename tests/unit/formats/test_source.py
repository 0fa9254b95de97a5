import inspect
import json

import pytest
import yaml

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.source import MAX_JSON5_CHARACTERS, _Loader, checked_text, parse_data, parse_json, parse_yaml


def test_a_file_in_cp1252_is_read_with_one_warning(caplog):
    assert {checked_text('name = "Crème"\r\n'.encode("cp1252"), "menu.toml") for _ in range(2)} == {'name = "Crème"\n'}
    assert [message.partition(". ")[0] for message in caplog.messages] == [
        "menu.toml is not UTF-8, and was read as cp1252"
    ]


@pytest.mark.parametrize(
    "template", ["// From C:\\docs\n[{}]", "[{},]", "[/* first\n */ {} // last\n]", "```json\n[{},\n]\n```"]
)
def test_comments_and_trailing_commas_change_no_value(template):
    value = {"text": 'http://a/*b*/ ,] \\d "é" 🙂', "numbers": [1, -0.5, 1e20], "none": None}
    assert parse_data(template.format(json.dumps(value)), "a.json") == [value]
    with pytest.raises(FleetError, match=r"a\.json, line"):
        parse_json(template.format(json.dumps(value)), "a.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('// One\n[\n"a" "b"]', "line 3: Unexpected '\"'"),
        ('// One\n["\\d+"]', r"line 2: Invalid \\escape"),
        ("[1, /* open\n", "line 2: Unexpected end"),
        ('{\n"a": "x",\n"a": "y",\n}', "line 3: .* 'a' twice"),
        ('{ // One\n"a": "x",\n"a": "y"}', "line 3: .* 'a' twice"),
        ("// One\n" + "[" * 10_000, "nested"),
        ('[\n"' + "a" * MAX_JSON5_CHARACTERS + '",]', "line 2: .* no comments or trailing commas"),
        ("// One\n[0x" + "F" * 5000 + "]", "a number too long"),
    ],
    ids=["comma", "escape", "comment", "key", "key after a comment", "deep", "large", "number"],
)
def test_bad_json_with_comments_is_refused_with_its_cause(text, message):
    with pytest.raises(FleetError, match=rf"a\.json.*{message}"):
        parse_data(text, "a.json")


@pytest.mark.parametrize("method", [name for name, member in vars(_Loader).items() if inspect.isfunction(member)])
def test_pyyaml_still_has_each_method_that_we_override(method):
    assert getattr(yaml.SafeLoader, method).__code__.co_argcount == getattr(_Loader, method).__code__.co_argcount


def test_pyyaml_still_calls_our_overrides():
    assert parse_yaml("[true, 1.10, 010, 2024-01-01, ~]", "a.yaml") == ["true", "1.10", "010", "2024-01-01", None]
    with pytest.raises(FleetError, match="line 2: 'a' appears twice"):
        parse_yaml("a: 1\na: 2", "a.yaml")
    with pytest.raises(RecursionError):
        list(yaml.scan("[" * 100, _Loader))
