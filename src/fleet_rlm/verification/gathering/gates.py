"""Gathers the evidence on a gate other than the tests."""

from fleet_rlm.domain.gate import Gate
from fleet_rlm.verification.evidence import GateResults
from fleet_rlm.verification.runs import Runs, Side


def check_gate(runs: Runs, gate: Gate, old: Side, new: Side, strict: Side) -> GateResults:
    """Run a gate that is judged by its exit code. `strict` is the change under the base's configuration."""
    head = runs.run(new, gate).result
    restored = runs.run(strict, gate).result if head.ok and strict.tree.id != new.tree.id else None
    passes = head.ok and (restored is None or restored.ok)
    return GateResults(gate, head, None if passes else runs.run(old, gate).result, restored)
