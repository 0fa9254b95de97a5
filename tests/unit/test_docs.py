"""The docs name what exists."""

import re
from pathlib import Path

from fleet_rlm import Feature
from fleet_rlm.api.app import specification
from fleet_rlm.cli.chat.commands import NAMES
from fleet_rlm.cli.main import main
from fleet_rlm.domain.handoff import schema_text
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.verdict import CANNOT_RUN
from fleet_rlm.mcp.server import Tools
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.tools import discover_tools
from fleet_rlm.serving.requests import FeatureSpec, LimitChanges

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_published_schema_is_current():
    assert page("handoff.schema.json") == schema_text() + "\n", "run `make schema`"


def test_the_published_api_is_current_and_takes_every_field_and_limit():
    assert (ROOT / "openapi.yaml").read_text() == specification(), "run `make openapi`"
    assert FeatureSpec.model_fields.keys() == Feature.model_fields.keys()
    assert LimitChanges.model_fields.keys() == Limits.model_fields.keys()


def test_every_setting_is_documented_and_no_other():
    named = set(re.findall(r"FLEET_RLM_([A-Z_]+)", page("settings.md")))
    assert named == {name.upper() for name in Settings.model_fields}


def test_every_rule_has_a_row_and_no_other():
    files = [*(ROOT / "src/fleet_rlm/verification/rules").glob("*.py"), ROOT / "src/fleet_rlm/commands/verify.py"]
    hyphenated = set(re.findall(r'"([a-z]+(?:-[a-z]+)+|secret|flaky)"', "".join(path.read_text() for path in files)))
    rows = re.findall(r"^\| `([a-z-]+)` \| (?:reject|review|note|error) ", page("verifier.md"), re.MULTILINE)
    assert set(rows) == (hyphenated | {CANNOT_RUN}) - {"test-by-test", "exit-code", "pre-commit", "merge-base"}


def test_every_command_flag_and_tool_is_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    commands = [
        *main.commands.values(),
        *(it for name in ("refactor", "eval") for it in main.commands[name].commands.values()),
    ]
    flags = {flag for command in commands for it in command.params for flag in it.opts if "--" in flag}
    names = [*(f"`{name}" for name in main.commands), *flags, *(f"`{tool.__name__}`" for tool in discover_tools())]
    names += [*(f"`/{it}" for it in NAMES), *(f"`{it}`" for it in vars(Tools) if not it.startswith("_"))]
    assert [name for name in names if name not in docs] == []


def test_links_lead_somewhere():
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name}: {target}"
