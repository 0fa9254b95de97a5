"""`init --claude`: what it writes is true of the product, and it overwrites nothing."""

import inspect
import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from support.repos import Repo

import fleet_rlm
from fleet_rlm import Fleet, FleetError
from fleet_rlm.cli.main import main
from fleet_rlm.mcp.server import Tools
from fleet_rlm.runtime.settings import Settings

FILES = sorted((Path(fleet_rlm.__file__).parent / "scaffold/claude").rglob("*.md"))


def parse(arguments):
    main.commands[arguments[0]].make_context(arguments[0], arguments[1:])


@pytest.mark.parametrize("file", FILES, ids=lambda it: f"{it.parent.name}/{it.name}")
def test_every_command_tool_and_setting_that_it_names_exists(file):
    text = file.read_text()
    front = yaml.safe_load(text.split("---")[1])
    assert front["name"] in (file.stem, file.parent.name) and front["description"]
    for command in re.findall(r"(?m)(?:`|^ {4})fleet-rlm ([^`\n]+)", text):
        parse(shlex.split(command))
    for tool, arguments in re.findall(r"mcp__fleet-rlm__(\w+)(?:\(([^)]*)\))?", text):
        assert set(re.findall(r"\w+", arguments)) <= inspect.signature(getattr(Tools, tool)).parameters.keys()
    assert {name.lower() for name in re.findall(r"FLEET_RLM_([A-Z_]+)", text)} <= Settings.model_fields.keys()


def test_it_installs_everything_once_and_keeps_what_the_user_wrote(tmp_path):
    theirs = {"mcpServers": {"other": {"command": "é"}}, "more": 1}
    repo = Repo(
        tmp_path / "repo",
        {".mcp.json": "\ufeff" + json.dumps(theirs, indent="\t"), ".claude/agents/rlm-subcall.md": "Mine."},
    )
    written = Fleet().init(repo.path, claude=True)
    skills, agents = ("rlm", "daytona-runtime", "rlm-debug"), ("rlm-orchestrator", "rlm-specialist")
    assert all(written[f".claude/skills/{skill}/SKILL.md"] for skill in skills)
    assert all(written[f".claude/agents/{agent}.md"] for agent in agents)
    config = json.loads(text := (repo.path / ".mcp.json").read_text())
    parse(config["mcpServers"].pop("fleet-rlm")["args"])
    assert config == theirs and "\n\t" in text and (repo.path / ".claude/agents/rlm-subcall.md").read_text() == "Mine."
    repo.commit({".claude/skills/rlm/SKILL.md": "Edited.", ".mcp.json": text.replace("stdio", "http")})
    assert not any(Fleet().init(repo.path, claude=True).values()) and not repo.git("status", "--porcelain")


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": []}'])
def test_a_broken_mcp_file_is_named_and_nothing_is_written(tmp_path, text):
    repo = Repo(tmp_path / "repo", {".mcp.json": text})
    with pytest.raises(FleetError, match=r"\.mcp\.json"):
        Fleet().init(repo.path, claude=True)
    assert not repo.git("status", "--porcelain")


def test_no_link_leads_a_file_out_of_the_repository(tmp_path):
    (Repo(tmp_path / "repo", {}).path / ".claude").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(FleetError, match="out of the repository"):
        Fleet().init(tmp_path / "repo", claude=True)
    assert not (tmp_path / "elsewhere").exists()
