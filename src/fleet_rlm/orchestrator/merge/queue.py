"""Puts verified changes one on top of another, and finds how many of them can land together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fleet_rlm.domain.attempt import Attempt, Outcome, Snapshot
from fleet_rlm.domain.events import Checking, Judged, Report
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.progress import LandedAcceptance
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator.merge.landing import message_of
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace import signing
from fleet_rlm.workspace.mirror import FilterError, Mirror

MAX_BATCH = 32
_FAILS_TOGETHER = "It passes alone, and fails together with what has landed since it began."
_FAILS_IN_FULL = "It passed its affected tests, and fails when every gate runs in full on the merge."


@dataclass(frozen=True)
class QueuedChange:
    feature: Feature
    attempt: Attempt

    @property
    def outcome(self) -> Outcome:
        assert self.attempt.outcome
        return self.attempt.outcome

    def is_verified_on(self, tip: str) -> bool:
        """Return whether every gate has already run in full on the very tree that would land."""
        verdict = self.outcome.verdict
        return self.attempt.start == tip and not (verdict and verdict.is_partial)

    def in_conflict(self, reason: str, verdict: Verdict | None = None) -> Attempt:
        outcome = self.outcome.replace(result="conflict", reason=encodable(reason), passes_on_files=True)
        return self.attempt.replace(outcome=outcome.replace(verdict=verdict or outcome.verdict))


@dataclass
class Batch:
    """What lands, and what goes back to a worker. Candidates that are in neither part stay in the queue."""

    commits: dict[str, str] = field(default_factory=dict)
    """The commits by feature, in order. The last one's tree has passed."""
    conflicts: list[Attempt] = field(default_factory=list)
    verdict: Verdict | None = None
    """The verdict on the last commit, if the queue ran the gates on it."""


Verify = Callable[[str, str, Sequence[QueuedChange]], Verdict]
"""Runs every gate on a merge, given the tip, the merge's commit and the changes in it."""


def read_changes(tx: MissionTransaction, attempts: Mapping[str, int]) -> list[QueuedChange]:
    stored = (tx.attempt(feature, number) for feature, number in attempts.items())
    return [QueuedChange(tx.spec(attempt.feature), attempt) for attempt in stored if attempt]


def verify(
    verifier: Verifier,
    acceptance: Sequence[LandedAcceptance],
    report: Report,
    tip: str,
    head: str,
    changes: Sequence[QueuedChange],
) -> Verdict:
    """Do a `Verify` on this machine."""
    from fleet_rlm.verification import merges  # The verifier's rules load slowly.

    parts = [merges.Part(change.feature, change.outcome.tests, change.outcome.verdict) for change in changes]
    return merges.verify(verifier, tip, head, parts, acceptance, report)


def merge(
    mirror: Mirror,
    verify: Verify,
    tip: str,
    candidates: Sequence[QueuedChange],
    identity: Mapping[str, str],
    report: Report,
    *,
    in_order: bool = False,
) -> Batch:
    """Find what can land. `in_order` is for a sync: no change passes an earlier one, and an empty one is left out."""
    batch = Batch()
    chain = _stack(mirror, tip, candidates, identity, batch.conflicts, in_order=in_order)
    verdicts: dict[int, Verdict] = {}

    def passes(length: int) -> bool:
        names = [change.feature.id for change, _ in chain[:length]]
        report(Checking(what="merging", command=", ".join(names)))
        verdicts[length] = verify(tip, chain[length - 1][1], [change for change, _ in chain[:length]])
        if verdicts[length].findings:
            report(Judged(verdict=verdicts[length]))
        return verdicts[length].verdict == "accepted"

    known = 1 if chain and chain[0][0].is_verified_on(tip) else 0
    good = longest_passing(len(chain), known, passes)
    batch.commits = _for_landing(mirror, tip, chain[:good], identity)
    batch.verdict = verdicts.get(good)
    if good < len(chain):
        failed = chain[good][0]
        is_partial = failed.outcome.verdict and failed.outcome.verdict.is_partial
        batch.conflicts.append(
            failed.in_conflict(_FAILS_IN_FULL if is_partial else _FAILS_TOGETHER, verdicts[good + 1])
        )
    return batch


def _for_landing(
    mirror: Mirror, tip: str, chain: Sequence[tuple[QueuedChange, str]], identity: Mapping[str, str]
) -> dict[str, str]:
    """Sign the commits that passed, if the user signs, and store their LFS objects. Their trees stay the same."""
    commits, top = {}, tip
    signs = bool(chain) and signing.is_on(mirror.repository)
    for candidate, commit in chain:
        top = commits[candidate.feature.id] = mirror.sign(commit, top, identity) if signs else commit
    mirror.give_lfs_objects(top, tip)
    return commits


def longest_passing(size: int, known: int, passes: Callable[[int], bool]) -> int:
    """Bisect for a length that passes, and is either the whole or followed by one that was seen to fail."""
    if known >= size or passes(size):
        return size
    good, bad = known, size
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if passes(middle) else (good, middle)
    return good


def _stack(
    mirror: Mirror,
    tip: str,
    candidates: Sequence[QueuedChange],
    identity: Mapping[str, str],
    conflicts: list[Attempt],
    *,
    in_order: bool,
) -> list[tuple[QueuedChange, str]]:
    """Commit each change on top of the one before. Those that clash with the tip are added to `conflicts`."""
    chain: list[tuple[QueuedChange, str]] = []
    for candidate in candidates:
        if in_order and conflicts:
            break
        attempt, top = candidate.attempt, chain[-1][1] if chain else tip
        assert attempt.snapshot
        files = attempt.snapshot
        if attempt.start != top:
            own = mirror.commit(files, attempt.start)
            if (merged := mirror.apply(own, top)).conflicts:
                # One that clashes only with another of this batch waits to see whether that lands.
                if (merged := merged if top == tip or in_order else mirror.apply(own, tip)).conflicts:
                    where = ", ".join(merged.paths[:5]) or "its files"
                    conflicts.append(candidate.in_conflict(f"It conflicts with what has landed since, in {where}."))
                continue
            files = Snapshot(tree=merged.tree)
        if in_order and files.tree == mirror.tree(top).id:
            continue
        try:
            chain.append((candidate, mirror.commit(files, top, message_of(attempt), identity)))
        except FilterError as error:  # Another change has put one of its files under a filter.
            conflicts.append(candidate.in_conflict(error.said))
    return chain
