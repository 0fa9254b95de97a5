"""The docs name what exists."""

import pkgutil
import re
import textwrap
import tomllib
from pathlib import Path

from fleet_rlm import Feature
from fleet_rlm.api.app import specification
from fleet_rlm.cli.chat.commands import NAMES
from fleet_rlm.cli.main import main
from fleet_rlm.domain.handoff import schema_text
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.verdict import AFFECTED_ONLY, CANNOT_RUN
from fleet_rlm.mcp.server import Tools
from fleet_rlm.runtime.settings import Settings
from fleet_rlm.runtime.tools import discover_tools
from fleet_rlm.runtime.tools._marker import is_tool
from fleet_rlm.serving.requests import FeatureSpec, LimitChanges

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src/fleet_rlm"
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / ".factory/library").glob("*.md")]
GUIDES = ("architecture.md", "extending.md")
"""The pages that describe the source."""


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
    assert set(rows) == (hyphenated | {CANNOT_RUN, AFFECTED_ONLY}) - {
        "not-run",
        "test-by-test",
        "exit-code",
        "pre-commit",
        "merge-base",
    }


def flags():
    subcommands = [command for name in ("refactor", "eval") for command in main.commands[name].commands.values()]
    parameters = [parameter for command in (*main.commands.values(), *subcommands) for parameter in command.params]
    return [flag for parameter in parameters for flag in parameter.opts if "--" in flag]


def test_every_command_flag_and_tool_is_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    names = [
        *(f"`{name}" for name in main.commands),
        *flags(),
        *(f"`{tool.__name__}`" for tool in discover_tools()),
        *(f"`/{name}" for name in NAMES),
        *(f"`{name}`" for name in vars(Tools) if not name.startswith("_")),
    ]
    assert [name for name in names if name not in docs] == []


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    """Returns the anchor that GitHub gives each heading of a page."""
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_exists():
    broken = []
    for path in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path)):
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\| \[.+?\]\(docs/(.+?)\)", (ROOT / "README.md").read_text())
    assert sorted(listed) == sorted(path.name for path in (ROOT / "docs").glob("*.md"))


def is_source_path(name):
    return any((root / name).exists() for root in (ROOT, PACKAGE))


def test_every_source_path_exists():
    """A path is ours if it starts with a folder of the repository or the package. Others name the user's files."""
    folders = {"src", "tests", "docs", "benchmarks", ".ci", *(path.name for path in PACKAGE.iterdir())}
    missing = [
        f"{path.name}: {name}"
        for path in PAGES
        for name in re.findall(r"`([\w.-]+/[\w./-]*)[` ]", prose(path))
        if name.partition("/")[0] in folders and not is_source_path(name)
    ]
    assert missing == []


def test_every_path_in_the_guides_exists():
    """Here a path is ours even if it starts with an unknown folder, which may be a package that was renamed."""
    guides = "".join(prose(ROOT / "docs" / name) for name in GUIDES)
    named = re.findall(r"`(\w+/[\w./-]*|\w+\.py)`", guides)
    assert [name for name in named if not is_source_path(name)] == []


def test_every_path_in_the_diagram_exists():
    diagram = re.search(r"```text\n(.*?)```", page("architecture.md"), re.DOTALL)[1]
    named = re.findall(r"(?:\w+/)+|\w+\.py", diagram)
    assert [name for name in named if not (is_source_path(name) or (PACKAGE / "orchestrator" / name).exists())] == []


def test_every_benchmark_script_exists():
    scripts = {path.name for path in (ROOT / "benchmarks").rglob("*.py")}
    assert set(re.findall(r"\w+\.py\b", page("benchmarks.md"))) - scripts == set()


def test_the_table_of_packages_has_the_layers_that_are_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = next(contract["layers"] for contract in contracts if contract["type"] == "layers")
    table = page("architecture.md").partition("## Packages")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.+?) \|", table, re.MULTILINE)
    assert [" | ".join(re.findall(r"`(\w+)", cell)) for cell in cells] == layers


def test_every_dotted_python_name_can_be_imported():
    for name in set(re.findall(r"\bfleet_rlm(?:\.\w+)+", "".join(path.read_text() for path in PAGES))):
        pkgutil.resolve_name(name)


def test_every_make_target_exists():
    targets = re.search(r"^\.PHONY: (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    commands = re.findall(r"(?:`|^    )make((?: [a-z-]+)+)", "".join(path.read_text() for path in PAGES), re.MULTILINE)
    assert set("".join(commands).split()) - set(targets) == set()


def test_every_flag_exists():
    others = {"--help", "--accept", "--no-skips", "--no-fail-fast"}  # Of click, `/land`, our tests and Cargo.
    named = re.findall(r"`(--[a-z][a-z-]*)", "".join(prose(path) for path in PAGES))
    assert set(named) - set(flags()) - others == set()


def test_the_tool_in_the_guide_is_a_tool():
    namespace = {}
    exec(textwrap.dedent(re.search(r"```python\n(.*?)```", page("extending.md"), re.DOTALL)[1]), namespace)
    assert is_tool(namespace["count_lines"])


def test_every_class_and_function_in_the_guides_is_defined():
    files = [*PACKAGE.rglob("*.py"), *(ROOT / "tests").rglob("test_conformance.py")]
    source = "".join(path.read_text() for path in files)
    defined = {*re.findall(r"\b(?:class|def) (\w+)", source), *re.findall(r"^(\w+)(?::.*)? = ", source, re.MULTILINE)}
    guides = "".join(prose(ROOT / "docs" / name) for name in GUIDES)
    named = set(re.findall(r"`(_?[A-Z]\w+|[a-z]+_\w+)`", guides))
    assert named - defined - {"BaseException"} == set()
