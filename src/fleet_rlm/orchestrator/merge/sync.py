"""Carries the branch's changes over to a new base, through the same queue and gates as new changes.

The work is built up beside the branch, which moves once, when all of it has passed. A change that conflicts goes to a
worker, and the sync goes on from that worker's result.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from fleet_rlm.domain.attempt import Attempt, Outcome, Snapshot
from fleet_rlm.domain.events import Judged, Note, Report
from fleet_rlm.domain.feature import DEFAULT_SKILL, ROUND_SKILL, Feature
from fleet_rlm.domain.mission import branch_of
from fleet_rlm.domain.progress import FeatureRow, LandedAcceptance, Sync
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import encodable, one_line
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.context import Edit
from fleet_rlm.orchestrator.merge import landing, queue
from fleet_rlm.runtime.prompts import sync as prompts
from fleet_rlm.verification import merges
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace.mirror import Mirror


@dataclass(frozen=True)
class _Change:
    """What must be carried over as one: a feature's commit in a rebase, and all of the branch in a merge."""

    queued: queue.QueuedChange
    features: tuple[str, ...]
    commit: str
    """The commit of the branch that it ends with."""


class SyncStep:
    """Takes a sync as far as it goes without a worker: past all changes that pass, or to the move of the branch."""

    def __init__(
        self,
        tx: MissionTransaction,
        row: FeatureRow,
        verifier: Verifier,
        edit: Edit,
        report: Report,
        keep: Callable[[str, str], None],
    ) -> None:
        """Read all that the step needs from `tx`. `verifier` has the gates of the new base.

        `keep` stores the commits that lead to its first argument from its second, so that they outlast this process.
        """
        assert row.sync
        self._row, self._verifier, self._edit, self._report = row, verifier, edit, report
        self._mirror, self._state, self._branch = verifier.environments.mirror, tx.state, branch_of(tx.mission)
        self._repository, self._keep, sync = self._mirror.repository, keep, row.sync
        if not sync.merges and landing.is_published(self._repository, tx):
            sync = Sync(onto=sync.onto, name=sync.name, merges=True, tip=sync.onto)
        self._identity = tx.config.identity or self._repository.identity()
        self._sync, self._changes = sync, _left_to_carry(tx, self._mirror, sync)
        if sync.conflict and (resolved := tx.attempt(row.id, row.state.attempts)):
            self._changes[:1] = [self._as_resolved(sync.conflict, resolved)]

    def run(self) -> None:
        if self._changes:
            self._carry()
        else:
            self._finish()

    def _as_resolved(self, conflict: Attempt, resolved: Attempt) -> _Change:
        """Put a worker's result in the place of the first change, under that change's own id and message."""
        assert resolved.snapshot and conflict.snapshot
        first, files = self._changes[0], resolved.snapshot.replace(message=conflict.snapshot.message)
        attempt = resolved.replace(feature=conflict.feature, snapshot=files)
        return _Change(queue.QueuedChange(first.queued.feature, attempt), first.features, first.commit)

    def _carry(self) -> None:
        sync, changes, identity = self._sync, self._changes[: queue.MAX_BATCH], self._identity
        verify = partial(queue.verify, self._verifier, self._acceptance(int(sync.merges)), self._report)
        candidates = [change.queued for change in changes]
        batch = queue.merge(self._mirror, verify, sync.tip, candidates, identity, self._report, in_order=True)
        conflict = batch.conflicts[-1] if batch.conflicts else None
        done = [candidate.feature.id for candidate in candidates].index(conflict.feature) if conflict else len(changes)
        tip, commits = next(reversed(batch.commits.values()), sync.tip), dict(sync.commits)
        if sync.merges and done:
            message = f"Merge {sync.name} into {self._branch}\n"
            tip = self._mirror.merge_commit(self._mirror.tree(tip).id, [changes[0].commit, sync.tip], message, identity)
        elif not sync.merges:
            commits |= {change.features[0]: batch.commits.get(change.features[0]) for change in changes[:done]}
        self._keep(tip, sync.tip)
        sync = Sync(onto=sync.onto, name=sync.name, merges=sync.merges, tip=tip, commits=commits)
        with self._edit() as tx:
            if tx.row(self._row.id) != self._row:
                return
            landing.keep_sync_tip(self._repository, tx, self._row, tip)
            if conflict:
                self._give_to_a_worker(tx, sync, conflict, done)
            else:
                tx.put(self._row.replace(sync=sync))

    def _acceptance(self, carried: int) -> tuple[LandedAcceptance, ...]:
        """Return the acceptance commands that hold once so many of the changes that are left have been carried over."""
        later = {feature for change in self._changes[carried:] for feature in change.features}
        return tuple(landed for landed in self._state.acceptance if landed.feature not in later)

    def _give_to_a_worker(self, tx: MissionTransaction, sync: Sync, conflict: Attempt, position: int) -> None:
        assert conflict.outcome
        change, row = self._changes[position], self._row
        about = one_line(", ".join(change.features), 200)
        where = f"has a conflict with {sync.name}" if not conflict.outcome.verdict else f"fails on {sync.name}"
        outcome = conflict.outcome.replace(reason=encodable(f"The work of {about} {where}."), handoff=None)
        acceptance = self._acceptance(position + sync.merges)
        sync = sync.replace(conflict=conflict.replace(outcome=outcome), until=change.commit, acceptance=acceptance)
        spec = change.queued.feature
        skill = DEFAULT_SKILL if (spec.skill_name or tx.config.skill) == ROUND_SKILL else spec.skill_name
        description = prompts.carry_over(sync.name, list(map(tx.spec, change.features)))
        tx.set_spec(spec.replace(id=row.id, description=description, skill_name=skill, depends_on=(), milestone=None))
        sources = [id_ for feature in change.features for id_ in (*tx.row(feature).sources, feature)]
        queued = row.replace(phase="queued", sync=sync, failures=0, sources=tuple(dict.fromkeys(sources)))
        schedule.set_status(tx, queued, "pending", outcome.reason, handoff=None, verdict=None)

    def _finish(self) -> None:
        """Move the branch, unless that would turn one of its gates red."""
        sync, state, row = self._sync, self._state, self._row
        verdict = merges.newly_red(self._verifier, state.tip, sync.tip, state.acceptance, self._report)
        if verdict.objections:
            self._report(Judged(verdict=verdict))
        with self._edit() as tx:
            if tx.row(row.id) != row or tx.state.tip != state.tip:
                return
            if verdict.objections:
                reason = (
                    f"{sync.name} brings failures of its own, so {self._branch} stays where it is. Sync again once "
                    "they are mended or are among its manifest's knownFailures, or name another commit with --onto."
                )
                schedule.set_status(tx, row.replace(phase="closed"), "failed", reason, verdict=verdict)
                schedule.block_dependants(tx, row.id)
                return
            for feature in (feature for feature, commit in sync.commits.items() if not commit):
                tx.log(
                    feature, Note(text=f"{sync.name} has this change already, so the branch needs no commit for it.")
                )
            tx.put(row.replace(sync=sync))
            tx.update(landing={row.id: sync.tip})
        with self._edit() as tx:
            if tx.state.landing:  # A cancel drops a move that is decided.
                landing.move(self._repository, tx)


def _left_to_carry(tx: MissionTransaction, mirror: Mirror, sync: Sync) -> list[_Change]:
    """List what the branch has and the sync's tip lacks. Features may have landed since the sync began."""
    landed = {row.state.commit: row for row in tx.rows() if row.state.commit}
    if sync.merges:
        end = sync.until or tx.state.tip
        commits = mirror.git("rev-list", "--reverse", "--first-parent", end, f"^{sync.tip}").split()
        rows = [landed[commit] for commit in commits if commit in landed]
        return [_whole_branch(tx, mirror, rows, mirror.git("merge-base", sync.tip, end), end)] if commits else []
    commits = mirror.git("rev-list", "--reverse", tx.state.tip, f"^{tx.config.base}", f"^{sync.onto}").split()
    return [
        _one_commit(tx, mirror, landed[commit], commit) for commit in commits if landed[commit].id not in sync.commits
    ]


def _one_commit(tx: MissionTransaction, mirror: Mirror, row: FeatureRow, commit: str) -> _Change:
    parent, tree, message = mirror.git("log", "-1", "--format=%P%n%T%n%B", commit).split("\n", 2)
    attempt = _as_attempt(tx, row.id, parent, Snapshot(tree=tree, message=message), _gained(tx, [row]))
    return _Change(queue.QueuedChange(tx.spec(row.id), attempt), (row.id,), commit)


def _whole_branch(tx: MissionTransaction, mirror: Mirror, rows: Sequence[FeatureRow], start: str, end: str) -> _Change:
    """Make one change of several features. It may touch what any of them might."""
    specs = [tx.spec(row.id) for row in rows]
    spec = Feature(
        id="branch",
        description="All of the branch.",
        skill_name=DEFAULT_SKILL,
        kind="any",
        expected_behavior=[line for spec in specs for line in spec.expected_behavior][: prompts.MAX_LISTED],
        may_change_tests=list(dict.fromkeys(pattern for spec in specs for pattern in spec.may_change_tests)),
        off_limits=[path for spec in specs[:1] for path in spec.off_limits if all(path in s.off_limits for s in specs)],
    )
    attempt = _as_attempt(tx, spec.id, start, Snapshot(tree=mirror.tree(end).id), _gained(tx, rows))
    return _Change(queue.QueuedChange(spec, attempt), tuple(row.id for row in rows), end)


def _as_attempt(tx: MissionTransaction, feature: str, start: str, files: Snapshot, tests: Mapping[str, int]) -> Attempt:
    outcome = Outcome(result="accepted", tests=dict(tests))
    return Attempt(mission=tx.mission, feature=feature, number=0, start=start, snapshot=files, outcome=outcome)


def _gained(tx: MissionTransaction, rows: Sequence[FeatureRow]) -> Counter[str]:
    """Count the tests that these features added, by name."""
    tests: Counter[str] = Counter()
    for attempt in (tx.attempt(row.id, row.state.attempts) for row in rows):
        tests.update(attempt.outcome.tests if attempt and attempt.outcome else {})
    return tests
