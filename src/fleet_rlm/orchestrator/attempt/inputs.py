"""What an attempt starts with: its spec, the handoffs that concern it, and perhaps the last attempt's files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from fleet_rlm.domain.attempt import Attempt, Outcome, Snapshot
from fleet_rlm.domain.feature import Assertion, Feature, Skill
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.review import ReviewSpec
from fleet_rlm.domain.step import Step
from fleet_rlm.orchestrator.attempt.leases import AttemptRef
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.merge.landing import TRAILER
from fleet_rlm.runtime.skills import BASE_SKILL
from fleet_rlm.workspace.mirror import Merge, Mirror

MAX_HANDOFFS, MAX_LANDED_SINCE = 30, 10


@dataclass(frozen=True)
class AttemptInputs:
    feature: Feature
    base_skill: Skill
    skill: Skill
    attempt: Attempt
    steps: list[Step]
    is_fresh: bool
    last_outcome: Outcome | None
    merge: Merge | None
    """The last attempt's change on this one's start, if that attempt passes on its files."""
    handoffs: dict[str, Handoff]
    guidance: tuple[str, ...]
    review_spec: ReviewSpec | None
    assertions: Sequence[Assertion]

    @property
    def skill_files(self) -> Mapping[str, Callable[[], bytes]]:
        return {**self.base_skill.files, **self.skill.files}

    @classmethod
    def read(cls, context: MissionContext, ref: AttemptRef) -> Self:
        with context.store.read(ref.mission) as tx:
            spec, row = tx.spec(ref.feature), tx.row(ref.feature)
            attempt, last = (tx.attempt(ref.feature, number) for number in (ref.number, ref.number - 1))
            steps, related = tx.steps(ref.feature, ref.number), tx.links(ref.feature).depends_on[-MAX_HANDOFFS:]
            contract = tx.attachments().contract if spec.fulfills else ()
        assert attempt
        mirror, start, merge = context.mirror, attempt.start, None
        if last and last.snapshot and last.outcome and last.outcome.passes_on_files:
            merge = mirror.merge(start, mirror.commit(last.snapshot, last.start))
            related += _landed(mirror, last.start, start, merge.paths) or _landed(mirror, last.start, start)
            if not attempt.snapshot:
                files = Snapshot(tree=merge.tree, message=last.snapshot.message)
                files = files.replace(pack=mirror.pack(mirror.commit(files, start), start))
                attempt = attempt.replace(snapshot=files, environment=last.environment)
        with context.store.read(ref.mission) as tx:
            states = [tx.row(feature).state for feature in related]
        skill = context.skills.get(BASE_SKILL if row.review_spec else spec.skill_name or context.config.skill)
        base, factory_files = context.skills.get(BASE_SKILL), context.verifier.environments.factory_files
        library = {
            path.removeprefix(".factory/"): partial(factory_files.__getitem__, path)
            for path in factory_files
            if path.startswith(".factory/library/")
        }
        return cls(
            feature=skill.applied_to(spec),
            base_skill=replace(base, files={**base.files, **library}),
            skill=skill,
            attempt=attempt,
            steps=steps,
            is_fresh=not row.failures,
            last_outcome=last.outcome if last else None,
            merge=merge,
            handoffs={state.id: state.handoff for state in states if state.handoff and state.commit},
            guidance=row.guidance,
            review_spec=row.review_spec,
            assertions=[assertion for assertion in contract if assertion.id in spec.fulfills],
        )


def _landed(mirror: Mirror, since: str, tip: str, paths: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the latest features that landed between two commits, or those of them that touch the paths."""
    options = (f"--max-count={MAX_LANDED_SINCE}", f"--format=%(trailers:key={TRAILER},valueonly)")
    found = mirror.git("--literal-pathspecs", "log", *options, f"{since}..{tip}", "--", *paths[:100])
    return tuple(filter(None, found.split("\n")))
