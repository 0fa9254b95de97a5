"""Finds the commands by which a repository judges itself."""

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.formats.manifest import MANIFEST, parse_commands, parse_junit_path
from fleet_rlm.workspace.inference.project import SPELLINGS, named_gates
from fleet_rlm.workspace.inference.survey import survey
from fleet_rlm.workspace.tree import Tree


def find_gates(tree: Tree) -> list[Gate]:
    """Return the manifest's gates if it names any, and otherwise every project's, with the test gates joined."""
    if declared := _declared(tree):
        return declared
    gates = sorted(survey(tree).gates, key=lambda gate: list(SPELLINGS).index(gate.name))
    tests = [gate for gate in gates if gate.name == TEST]
    return ([Gate.joined(tests)] if tests else []) + gates[len(tests) :]


def gates_for_manifest(tree: Tree) -> dict[str, str]:
    """Return one command for each gate's name, without the projects that the inferred install leaves out."""
    found = survey(tree)
    left_out = {gate for project in found.projects if project.obstacle for gate in project.gates}
    gates = _declared(tree) or [gate.fallback or gate for gate in found.gates if gate not in left_out]
    by_name = {name: [gate for gate in gates if gate.name == name] for name in SPELLINGS}
    return {name: Gate.joined(parts).command for name, parts in by_name.items() if parts}


def _declared(tree: Tree) -> list[Gate]:
    commands, junit = parse_commands(tree.text(MANIFEST)), parse_junit_path(tree.text(MANIFEST))
    return [
        Gate(name, commands[key], MANIFEST, junit=junit if name == TEST else None)
        for name, key in named_gates(commands)
    ]
