"""Tells what kind a file is, and shows how it is read."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import dependencies
from fleet_rlm.formats.contracts import NO_ASSERTIONS, parse_contract
from fleet_rlm.formats.features import capped
from fleet_rlm.formats.handoffs import read_handoff
from fleet_rlm.formats.headings import TASK, heading
from fleet_rlm.formats.manifest import NO_START, manifest_warnings, parse_commands, parse_services
from fleet_rlm.formats.outline import fenced, read_lines
from fleet_rlm.formats.plan_files import read_plan
from fleet_rlm.formats.skills import MAX_SKILL_CHARACTERS, front_matter, parse_skill, spec_warnings
from fleet_rlm.formats.source import is_data, parse_data, read_text

_GATE = re.compile(r"tests?|lint|type[-_]?check|check-types|mypy")
_ECHO = re.compile(r"""\s*+(?:echo|printf|true|exit 0|:)(?!\w)(?:"[^"`$]*+"|'[^']*+'|[^"'`$;&|\n])*+(?:;|&&|\n|$)""")
_HANDOFF_KEYS = {"handoff", "salientsummary", "whatwasimplemented", "successstate", "commandsrun", "discoveredissues"}


def inspect(path: Path) -> dict[str, Any]:
    """Returns the file's `kind`, its `warnings`, and what that kind holds, ready for JSON."""
    if path.is_dir():
        if not (path / "SKILL.md").is_file():
            return _plan(path, "features")
        path = path / "SKILL.md"
    text, name = read_text(path), str(path)
    match kind := _data_kind(text, path) if is_data(text, name) else _prose_kind(text, path):
        case "skill":
            return _skill(text, path)
        case "services":
            return _manifest(text, name)
        case "handoff":
            return {"kind": kind, "warnings": [], "handoff": read_handoff(path).model_dump(mode="json")}
        case "contract":
            assertions = [assertion.model_dump() for assertion in parse_contract(text, name)]
            warnings = [] if assertions else [f"{name} {NO_ASSERTIONS}"]
            return {"kind": kind, "warnings": warnings, "assertions": assertions}
    return _plan(path, kind)


def _data_kind(text: str, path: Path) -> str:
    named = path.stem.lower() == "services"
    try:
        data = parse_data(text, str(path))
    except FleetError:
        if named or re.search(r"^(?:commands|services) *:", text, re.MULTILINE):
            return "services"
        raise
    keys = {str(key).replace("_", "").lower() for key in data} if isinstance(data, dict) else set()
    if isinstance(data, list) or keys & {"features", "milestones", "userstories"}:
        return "features"
    if keys & _HANDOFF_KEYS and not keys >= {"id", "description"}:
        return "handoff"
    if keys & {"commands", "services"} or named:
        return "services"
    return "handoff" if "handoff" in path.stem.lower() else "features"


def _prose_kind(text: str, path: Path) -> str:
    if path.name.lower() == "skill.md":
        return "skill"
    if path.stem.lower().replace("_", "-") == "validation-contract":
        return "contract"
    lines = read_lines(text, str(path))
    code = fenced(lines)
    fields = front_matter(text[:MAX_SKILL_CHARACTERS], str(path))[0]
    has_tasks = any(heading(line, TASK) for line in lines if line.number not in code)
    if fields.keys() >= {"name", "description"} and not (has_tasks and "plan" in path.stem.lower()):
        return "skill"
    if has_tasks:
        return "plan"
    assertions = parse_contract(text, str(path)) if "VAL" in text else ()
    if any(assertion.id.upper().startswith("VAL") for assertion in assertions):
        return "contract"
    return "skill" if "name" in fields or "skills" in path.absolute().parts[-3:-1] else "plan"


def _plan(path: Path, kind: str) -> dict[str, Any]:
    plan = read_plan(path)
    warnings = list(plan.warnings)
    try:
        dependencies(plan.features)
    except FleetError as error:
        warnings.insert(0, f"{path} cannot run. {error}")
    return {
        "kind": kind,
        "warnings": warnings,
        "features": [feature.model_dump(mode="json", exclude_none=True) for feature in plan.features],
        "brief": plan.brief,
        "assertions": [assertion.model_dump() for assertion in plan.contract],
        "kit": sorted(plan.factory_files),
    }


def _skill(text: str, path: Path) -> dict[str, Any]:
    folder = path.resolve().parent.name if path.stem.lower() == "skill" else path.stem
    skill = parse_skill(text, folder, str(path))
    return {
        "kind": "skill",
        "warnings": [*skill.warnings, *spec_warnings(skill, str(path))],
        "name": skill.name,
        "description": skill.description,
        "feature_kind": skill.kind,
        "off_limits": list(skill.off_limits),
        "body": skill.body,
    }


def _manifest(text: str, name: str) -> dict[str, Any]:
    commands, services = parse_commands(text, name), parse_services(text, name)
    idle = [
        f"{name}: nothing starts the service {key!r} inside a sandbox. Give it a start command."
        for key, service in services.items()
        if service.start == NO_START
    ]
    return {
        "kind": "services",
        "warnings": list(capped([*gate_warnings(commands, name), *idle, *manifest_warnings(text, name)])),
        "commands": commands,
        "services": {key: service.model_dump(mode="json") for key, service in services.items()},
    }


def gate_warnings(commands: Mapping[str, str], name: str) -> Iterator[str]:
    if not commands.keys() & {"test", "tests"}:
        yield f"{name} has no test command, so no tests will run. Add commands.test."
    for key, command in commands.items():
        if _GATE.fullmatch(key) and _only_echoes(command):
            yield f"{name}: commands.{key} only echoes, so it can never fail. Give it a real command, or remove it."


def _only_echoes(command: str) -> bool:
    at = 0
    while match := _ECHO.match(command, at):
        at = match.end()
    return at == len(command)
