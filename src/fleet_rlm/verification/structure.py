"""The evidence on a refactoring that comes from its import graph."""

from fleet_rlm.analysis import faults, following, interface
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Sighting, Structure
from fleet_rlm.workspace.sources import code_of


def examine(change: Change) -> Structure:
    old = code_of(change.base)
    new = code_of(change.head, old)
    return Structure(
        dangling=tuple(Sighting(*it) for it in faults.newly_dangling(old, new)),
        cycles=tuple(map(tuple, faults.new_cycles(old, new))),
        breakages=tuple(interface.breakages(old, new)),
        repointed=frozenset(following.repointed(old, new, change.paths)),
        orphaned_tests=tuple(following.tests_of_the_deleted(old, new, change.paths)),
    )
