"""Reads a plan from whatever holds one: features in JSON or YAML, tasks in Markdown, or a mission folder."""

from dataclasses import replace
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.contracts import coverage
from fleet_rlm.formats.feature_removal import without_leftovers
from fleet_rlm.formats.features import SHAPE, capped, likely_mistakes, parse_features
from fleet_rlm.formats.folders import MissionFolder, find_features
from fleet_rlm.formats.markdown_plans import parse_plan
from fleet_rlm.formats.model import Plan
from fleet_rlm.formats.source import cut_values, is_data, parse_data, read_text
from fleet_rlm.formats.specs import brief_with_specs, has_spec
from fleet_rlm.formats.task_lists import read_task_list


def read_plan(path: Path) -> Plan:
    """Reads a features file, a plan, or a mission folder."""
    if path.name == "mission.md" and path.is_file() and path.with_name("features.json").is_file():
        path = path.parent
    file = find_features(path) if path.is_dir() else path
    text, name = read_text(file), str(file)
    if not text.strip():
        raise FleetError(f"{name} is empty, so it is not a features file. Write one like {SHAPE}, or use --task.")
    if not is_data(text, name):
        features, brief, warnings = parse_plan(text, name, by_section=has_spec(file))
        brief, about_specs = brief_with_specs(file, brief)
        return Plan(features, brief, capped((*about_specs, *warnings)))
    if theirs := read_task_list(data := parse_data(text, name), file):
        return Plan(parse_features(theirs.specs, name), theirs.brief, capped(theirs.warnings))
    features = parse_features(data, name, text)
    folder = MissionFolder(file.parent, named=path.is_dir())
    brief, contract, factory_files = folder.brief(), folder.contract(), folder.factory_files()
    plan = without_leftovers(Plan(features, brief, (), contract, factory_files, file), folder.planned())
    warnings = (*folder.warnings, *cut_values(text, name), *likely_mistakes(features))
    warnings += (*plan.warnings, *coverage(features, plan.contract))
    return replace(plan, warnings=capped(warnings))
