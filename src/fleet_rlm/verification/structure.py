"""The evidence on a refactoring that comes from its import graph."""

from fleet_rlm.analysis import import_errors, interface, test_moves
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Match, Structure
from fleet_rlm.workspace.sources import code_of


def examine(change: Change) -> Structure:
    old = code_of(change.base)
    new = code_of(change.head, old)
    return Structure(
        dangling=tuple(Match(*it) for it in import_errors.newly_dangling(old, new)),
        cycles=tuple(map(tuple, import_errors.new_cycles(old, new))),
        breakages=tuple(interface.breakages(old, new)),
        repointed=frozenset(test_moves.repointed(old, new, change.paths)),
        orphaned_tests=tuple(test_moves.tests_of_the_deleted(old, new, change.paths)),
    )
