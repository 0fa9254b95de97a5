"""Runs a gate on a base commit, and so finds the form of the gate that will judge a change."""

import operator

from fleet_rlm.domain.gate import Gate
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.runners import package_scripts
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.verification.unrunnable.unreported import has_several_commands


def tests_on_base(runs: Runs, base: Side, gate: Gate) -> tuple[Gate, GateRun]:
    """Run the test gate in the form that shows most: an old failure that ends the command hides every later suite."""
    if gate.parts:
        gates, parts = zip(*(tests_on_base(runs, base, part) for part in gate.parts), strict=True)
        return Gate.joined(gates), GateRun.joined(parts)
    gate, before = first_run(runs, base, gate)
    if before.result.ok or before.result.killed_for or before.lacks_tool_of(gate):
        return gate, before
    if before.runners and "cargo" not in before.runners and not has_several_commands(gate, base.tree):
        return gate, before
    continuing = gate.keeping_going()
    scripts = (package_scripts.edited(form, base.tree) for form in (gate, continuing))
    if continuing.command != gate.command or operator.ne(*scripts):
        further = runs.run(base, continuing)
        if len(further.cases) > len(before.cases):
            return continuing, further
    return gate, before


def first_run(runs: Runs, base: Side, gate: Gate) -> tuple[Gate, GateRun]:
    run = runs.run(base, gate)
    return first_run(runs, base, gate.fallback) if gate.fallback and run.lacks_tool_of(gate) else (gate, run)
