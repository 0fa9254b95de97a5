"""What a worker starts with: its spec, the handoffs that concern it, and perhaps the last attempt's files."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from fleet_rlm.domain.attempt import Attempt, Snapshot
from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.review import ReviewSpec
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.skill import Skill
from fleet_rlm.domain.step import Step
from fleet_rlm.orchestrator.attempt.leases import Lease
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.merge.landing import TRAILER
from fleet_rlm.runtime.prompts import worker
from fleet_rlm.runtime.skills import BASE_SKILL
from fleet_rlm.workspace.mirror import Merge
from fleet_rlm.workspace.volumes import Volume

MAX_HANDOFFS, MAX_RIVALS = 30, 10


@dataclass(frozen=True)
class AttemptInputs:
    feature: Feature
    skills: tuple[Skill, Skill]
    attempt: Attempt
    steps: list[Step]
    last: Attempt | None
    merge: Merge | None
    """The last attempt's change on this one's start, if that passes on its files."""
    handoffs: dict[str, Handoff]
    guidance: tuple[str, ...]
    review_spec: ReviewSpec | None
    assertions: tuple[Assertion, ...]

    @classmethod
    def read(cls, context: MissionContext, lease: Lease) -> Self:
        with context.store.read(lease.mission) as tx:
            spec, row = tx.spec(lease.feature), tx.row(lease.feature)
            attempt, last = (tx.attempt(lease.feature, number) for number in (lease.number, lease.number - 1))
            steps, others = tx.steps(lease.feature, lease.number), tx.links(lease.feature).depends_on
            assertions = (
                tuple(it for it in tx.attachments().contract if it.id in spec.fulfills) if spec.fulfills else ()
            )
        assert attempt
        merge, rivals = None, []
        if last and last.snapshot and last.outcome and last.outcome.passes_on_files:
            merge = context.mirror.merge(attempt.start, context.mirror.commit(last.snapshot, last.start))
            rivals = _landed(context, last.start, attempt.start, merge.paths) or _landed(
                context, last.start, attempt.start
            )
        with context.store.read(lease.mission) as tx:
            states = [tx.row(it).state for it in (*others[-MAX_HANDOFFS:], *rivals)]
        skill = context.skills.get(BASE_SKILL if row.review_spec else spec.skill_name or context.config.skill)
        handoffs = {it.id: it.handoff for it in states if it.handoff and it.commit}
        base, factory_files = context.skills.get(BASE_SKILL), context.verifier.environments.factory_files
        notes = {
            it.removeprefix(".factory/"): partial(factory_files.__getitem__, it)
            for it in factory_files
            if it.startswith(".factory/library/")
        }
        skills = replace(base, files={**base.files, **notes}), skill
        return cls(
            skill.applied_to(spec),
            skills,
            attempt,
            steps,
            last,
            merge,
            handoffs,
            row.guidance,
            row.review_spec,
            assertions,
        )

    def start(self, context: MissionContext) -> Attempt:
        if self.attempt.snapshot or not (self.merge and self.last and self.last.snapshot):
            return self.attempt
        files, start = Snapshot(tree=self.merge.tree, message=self.last.snapshot.message), self.attempt.start
        pack = context.mirror.pack(context.mirror.commit(files, start), start)
        return self.attempt.replace(snapshot=files.replace(pack=pack), environment=self.last.environment)

    def assignment(self, context: MissionContext, sandbox: Sandbox, services: str) -> str:
        outcome, staged = self.last.outcome if self.last else None, context.mounts.context
        volume = Volume(sandbox) if sandbox.memory else None
        return str(
            worker.Assignment(
                feature=self.feature,
                tree=context.mirror.tree(self.attempt.start),
                gates=[it for gate in context.verifier.gates if (it := gate.as_installed_in(sandbox))],
                brief=context.config.brief,
                network=context.network,
                max_steps=context.config.limits.max_steps,
                earlier=self.handoffs,
                last_attempt=outcome and outcome.replace(passes_on_files=bool(self.merge)),
                conflicts=self.merge.conflicts if self.merge else "",
                guidance=self.guidance,
                services=services,
                assertions=self.assertions,
                context=[f"{sandbox.context}/{it.name}" for it in sorted(staged.iterdir())] if staged else (),
                saved=[it.path for it in volume.files()] if volume and not volume.is_empty() else (),
            )
        )


def _landed(context: MissionContext, since: str, tip: str, paths: list[str] | None = None) -> list[str]:
    """The latest features between two commits, or those of them that touch the paths."""
    options = (f"--max-count={MAX_RIVALS}", f"--format=%(trailers:key={TRAILER},valueonly)")
    found = context.mirror.git("--literal-pathspecs", "log", *options, f"{since}..{tip}", "--", *(paths or [])[:100])
    return list(filter(None, found.split("\n")))
