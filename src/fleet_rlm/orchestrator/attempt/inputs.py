"""What an attempt starts with: its spec, the handoffs that concern it, and perhaps the last attempt's files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fleet_rlm.domain.attempt import Attempt, Snapshot
from fleet_rlm.orchestrator import decisions
from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.merge.landing import TRAILER
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.runtime.prompts.decisions import line, section
from fleet_rlm.runtime.skills import BASE_SKILL
from fleet_rlm.workspace.mirror import Mirror

MAX_HANDOFFS, MAX_LANDED_SINCE = 30, 10


class AttemptInputs:
    def __init__(self, context: MissionContext, ref: AttemptRef) -> None:
        with context.store.read(ref.mission) as tx:
            spec, row = tx.spec(ref.feature), tx.row(ref.feature)
            attempt, last = (tx.attempt(ref.feature, number) for number in (ref.number, ref.number - 1))
            self.steps = tx.steps(ref.feature, ref.number)
            related = tx.links(ref.feature).depends_on[-MAX_HANDOFFS:]
            contract = tx.attachments().contract if spec.fulfills else ()
            if row.is_follow_up:
                landed = [other.id for other in tx.rows() if other.state.commit][-MAX_HANDOFFS:]
                related = tuple(dict.fromkeys([*landed, *related]))
            self.descriptions = {id_: tx.spec(id_).description for id_ in related if row.is_follow_up}
            acceptance, self.scope = tx.state.acceptance, decisions.scope_of(tx, row)
            self.decisions = section(said := decisions.concerning(tx, self.scope), row.guidance)
            self.decisions_read = tx.state.decisions
            assert attempt
            self.opening = tx.prompt(ref.feature, ref.number)[1] if attempt.pending and not self.steps else ""
        untold = notes.untold(map(line, said), self.steps[0].opening if self.steps else self.opening, self.steps)
        self.unseen = [decision for decision in said if attempt.pending and line(decision) in untold]
        """What the user has said since the stored reply was written. The agent is told along with its results."""
        mirror, start, merge, self.sync = context.mirror, attempt.start, None, row.sync
        if row.sync and row.sync.conflict:
            last, related = _to_carry_over(row.sync.conflict, last, start), row.sources[-MAX_HANDOFFS:]
        if last and last.snapshot and last.outcome and last.outcome.passes_on_files:
            merge = mirror.apply(mirror.commit(last.snapshot, last.start), start)
            since = f"{last.start}..{start}", f"^{context.config.base}", *([f"^{row.sync.onto}"] if row.sync else [])
            related += _landed(mirror, since, merge.paths) or _landed(mirror, since)
            if not attempt.snapshot:
                files = Snapshot(tree=merge.tree, message=last.snapshot.message)
                files = files.replace(pack=mirror.pack(mirror.commit(files, start), start))
                attempt = attempt.replace(snapshot=files, environment=last.environment)
        self.attempt, self.last_outcome = attempt, last.outcome if last else None
        self.merge = merge
        """The last attempt's change on this one's start, if that attempt passes on its files."""
        history = (
            set(mirror.git("rev-list", start, "--not", f"{context.config.base}^@").split()) if acceptance else set()
        )
        landed_before = [landed for landed in acceptance if landed.commit in history]
        self.landed_acceptance = row.sync.acceptance if row.sync else landed_before
        self.is_fresh, self.review_spec = not row.failures, row.review_spec
        self.assertions = [assertion for assertion in contract if assertion.id in spec.fulfills]

        with context.store.read(ref.mission) as tx:
            states = [tx.row(feature).state for feature in related]
        self.handoffs = {state.id: state.handoff for state in states if state.handoff and state.commit}

        self.skill = context.skills.get(BASE_SKILL if row.review_spec else spec.skill_name or context.config.skill)
        self.feature = self.skill.applied_to(spec)
        base, factory_files = context.skills.get(BASE_SKILL), context.verifier.environments.factory_files
        library = {
            path.removeprefix(".factory/"): partial(factory_files.__getitem__, path)
            for path in factory_files
            if path.startswith(".factory/library/")
        }
        self.base_skill = replace(base, files={**base.files, **library})
        self.skill_files = {**self.base_skill.files, **self.skill.files}


def _to_carry_over(conflict: Attempt, last: Attempt | None, start: str) -> Attempt:
    """Return the attempt whose files a sync's worker starts with. After a failure, that is the landed change again."""
    if not (last and last.outcome and last.start == start) or last.outcome.result == "accepted":
        return conflict
    if last.snapshot and last.outcome.passes_on_files:
        return last
    assert conflict.outcome
    reason = f"{conflict.outcome.reason} Another worker has tried to mend that. {last.outcome.reason}"
    verdict = last.outcome.verdict or conflict.outcome.verdict
    return conflict.replace(outcome=conflict.outcome.replace(reason=reason, verdict=verdict))


def _landed(mirror: Mirror, revisions: Sequence[str], paths: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the latest features that landed in a range of commits, or those of them that touch the paths."""
    options = (f"--max-count={MAX_LANDED_SINCE}", f"--format=%(trailers:key={TRAILER},valueonly)")
    found = mirror.git("--literal-pathspecs", "log", *options, *revisions, "--", *paths[:100])
    return tuple(filter(None, found.split("\n")))
