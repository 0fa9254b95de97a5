"""How a list of MCP servers is read, and how their tools are named and described."""

import json
import re
import sys

import pytest

from fleet_rlm import FleetError
from fleet_rlm.runtime.mcp import choice
from fleet_rlm.runtime.mcp.names import tool_name
from fleet_rlm.runtime.model.tool_schema import foreign_parameters
from fleet_rlm.runtime.settings import load_settings

SECRET = "a-secret-of-some-length"


@pytest.fixture
def read(tmp_path):
    def read_(content, **settings):
        data = content if isinstance(content, bytes) else json.dumps({"mcpServers": {"s": content}}).encode()
        (file := tmp_path / ".mcp.json").write_bytes(data)
        return choice.configured(load_settings(mcp_config=file, **settings))

    return read_


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editors_file_is_read(read, encoding, monkeypatch):
    monkeypatch.setenv("PLACE", "café")
    text = (
        '{\r\n// Mine\r\n"servers": {"s": {"type": "stdio", "command": "sh", "args": ["${env:PLACE}", 8, "$HOME"],},},}'
    )
    (server,) = read(text.encode(encoding))
    assert server.transport.args == ("café", "8", "$HOME") and not server.warnings


def test_a_command_counts_from_the_files_folder(read, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/serve").symlink_to(sys.executable)
    (server,) = read({"command": "./serve", "cwd": "tools"})
    assert (server.transport.command, server.transport.folder) == (str(tmp_path / "tools/serve"), tmp_path / "tools")


@pytest.mark.parametrize("off", [{"enabled": "false"}, {"enabled": 0}, {"disabled": "true"}, {"disabled": True}])
def test_a_server_that_is_turned_off_is_left_out_whatever_else_it_says(read, off):
    assert read({"command": "sh"} | off) == read({"command": ["sh", "-c"], "args": 3} | off) == []


@pytest.mark.parametrize(
    ("allow", "deny"),
    [("includeTools", "excludeTools"), ("enabled_tools", "disabled_tools"), ("allowed_tools", "disabledTools")],
)
def test_other_programs_names_for_the_lists_of_tools_hold(read, allow, deny):
    (server,) = read({"command": "sh", allow: ["a*"], deny: ["ab"]})
    assert (server.tools, server.excluded, server.warnings) == (("a*",), ("ab",), ())


def test_the_file_overrules_the_config_by_name(read):
    config = {"s": {"command": "sh"}, "other": {"command": "sh", "includeTools": ["a"]}}
    assert [(server.name, server.tools) for server in read({"enabled": False}, mcp_servers=config)] == [
        ("other", ("a",))
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"[]", "lists no MCP servers"),
        (b'{"s": {"command": "sh"}}', "lists no MCP servers"),
        (b'{"mcpServers": {\n"s": {"command" "sh"}}}', "line 2"),
        ("sh", "line 1, the server s: it must be an object"),
        ({}, "either a `command` or a `url`"),
        ({"command": "sh", "args": SECRET}, "args: Input should be"),
        ({"command": "sh", "args": ["\0"]}, "zero byte"),
        ({"command": "sh", "enabled": "never"}, "`enabled` must be true or false"),
        ({"command": "sh", "tools": ["a"], "allowedTools": ["*"]}, "`tools` and `allowedTools` mean the same"),
        ({"command": f"sh --token {SECRET}"}, "the rest in `args`"),
        ({"command": "sh", "cwd": "nowhere"}, "no folder"),
        ({"command": "sh", "env": {"A": "${NOT_SET}"}}, "needs the variable NOT_SET"),
        ({"command": "sh", "env": {"A": "${input:token}"}}, "names no variable"),
        ({"command": "sh", "env": {"A": "${OPENAI_API_KEY}"}}, "own OPENAI_API_KEY"),
        ({"command": "sh", "args": ["--key=${COPY}"]}, "own OPENAI_API_KEY"),
        ({"command": "sh", "args": ["${FLEET_RLM_DATABASE_URL}"]}, "own FLEET_RLM_DATABASE_URL"),
        ({"type": "sse", "url": "http://localhost/sse"}, "the type is 'sse'"),
        ({"url": f"localhost?{SECRET}"}, "no HTTP address"),
        ({"url": "http://localhost", "headers": {"A": f"{SECRET}\nB: c"}}, "no header can hold"),
    ],
)
def test_a_fault_is_named_without_a_secret(read, content, message, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("COPY", SECRET)
    with pytest.raises(FleetError) as refusal:
        read(content, model="openai/any" if "own" in message else "ollama/any")
    assert message in str(refusal.value) and ".mcp.json" in str(refusal.value) and SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "sh", "args": ["--api-key", SECRET, "--root", "/srv/projects"]},
        {"command": "sh", "args": [f"--token={SECRET}"], "env": {"PATH_TO": "/srv/projects"}},
        {"command": "sh", "env": {"DATABASE": f"postgres://me:{SECRET}@localhost/srv/projects"}},
        {"command": "sh", "args": ["${GITHUB_PAT}"]},
        {"url": f"http://localhost/mcp?root=/srv/projects&api_key={SECRET}"},
        {"url": "http://localhost/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
    ],
)
def test_secrets_are_masked_and_other_values_are_not(read, entry, monkeypatch):
    monkeypatch.setenv("GITHUB_PAT", SECRET)
    (server,) = read(entry)
    assert server.masked(f"{SECRET} /srv/projects") == "[secret] /srv/projects" and SECRET not in repr(server)


def test_every_tool_gets_a_name_of_its_own_that_providers_take():
    pairs = [("git", "log"), ("a.b", "c"), ("a_b", "c"), ("1password", "é/x"), ("s" * 70, "read"), ("s" * 71, "read")]
    names = []
    for server, tool in [*pairs, ("s", "t" * 70), ("9" * 70, "t" * 70)]:
        names.append(tool_name(server, tool, names))
    assert names[:2] == ["git__log", "a_b__c"] and "__read_" in names[4] and len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)


def test_a_foreign_schema_is_made_plain():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/definitions/Node"}}}},
        "properties": {"a": {"$ref": "#/definitions/Node"}, "b": True, "c": {"type": "array"}, "d": {"$ref": "#/x"}},
        "required": ["a", "gone"],
        "oneOf": [{"required": ["b"]}, {"required": ["c"]}],
    }
    node = {"type": "object", "properties": {"next": {"type": "object"}}}
    properties = {"a": node, "b": {}, "c": {"type": "array", "items": {}}, "d": {}}
    assert foreign_parameters(schema) == {"type": "object", "properties": properties, "required": ["a"]}
    assert foreign_parameters({"properties": 3}) == {"type": "object", "properties": {}, "required": []}
