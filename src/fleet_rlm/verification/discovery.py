"""Finds the commands by which a repository judges itself."""

from collections.abc import Iterable

from fleet_rlm.formats.manifest import MANIFEST, parse_commands, parse_junit_path
from fleet_rlm.verification.gates import TEST, Gate
from fleet_rlm.workspace.inference.project import SPELLINGS, Check, named_checks
from fleet_rlm.workspace.inference.projects import survey
from fleet_rlm.workspace.tree import Tree


def find_gates(tree: Tree) -> list[Gate]:
    """A manifest that names a gate is the whole list. Otherwise each project has its own.

    The projects' test gates are joined into one.
    """
    return _declared(tree) or _gates(survey(tree).checks)


def gates_for_manifest(tree: Tree) -> dict[str, str]:
    """One command for each gate's name, without the projects that the inferred install leaves out."""
    found = survey(tree)
    left_out = {check for project in found.projects if project.obstacle for check in project.checks}
    checks = [check.fallback or check for check in found.checks if check not in left_out]
    gates = _declared(tree) or list(map(_gate, checks))
    by_name = {name: [gate for gate in gates if gate.name == name] for name in SPELLINGS}
    return {name: Gate.joined(parts).command for name, parts in by_name.items() if parts}


def _declared(tree: Tree) -> list[Gate]:
    commands, junit = parse_commands(tree.text(MANIFEST)), parse_junit_path(tree.text(MANIFEST))
    return [
        Gate(name, commands[key], MANIFEST, junit=junit if name == TEST else None)
        for name, key in named_checks(commands)
    ]


def _gates(checks: Iterable[Check]) -> list[Gate]:
    gates = sorted(map(_gate, checks), key=lambda gate: list(SPELLINGS).index(gate.name))
    tests = [gate for gate in gates if gate.name == TEST]
    return ([Gate.joined(tests)] if tests else []) + gates[len(tests) :]


def _gate(check: Check) -> Gate:
    fallback = _gate(check.fallback) if check.fallback else None
    return Gate(
        check.name,
        check.command,
        check.origin,
        check.probe,
        fallback=fallback,
        folder=check.folder,
        language=check.language,
        left_out=check.left_out,
    )
