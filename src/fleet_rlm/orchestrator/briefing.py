"""What a worker starts with: its spec, the handoffs that concern it, and perhaps the last attempt's files."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from fleet_rlm.domain.attempt import Attempt, Snapshot
from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.review import Mandate
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.skill import Skill
from fleet_rlm.domain.step import Step
from fleet_rlm.orchestrator.claims import Claim
from fleet_rlm.orchestrator.landing import TRAILER
from fleet_rlm.orchestrator.site import Site
from fleet_rlm.runtime.prompts import worker
from fleet_rlm.runtime.skills import BASE_SKILL
from fleet_rlm.workspace.mirror import Merge
from fleet_rlm.workspace.volumes import Volume

MAX_HANDOFFS, MAX_RIVALS = 30, 10


@dataclass(frozen=True)
class Briefing:
    feature: Feature
    skills: tuple[Skill, Skill]
    attempt: Attempt
    steps: list[Step]
    last: Attempt | None
    merge: Merge | None
    """The last attempt's change on this one's start, if that passes on its files."""
    handoffs: dict[str, Handoff]
    guidance: tuple[str, ...]
    mandate: Mandate | None
    assertions: tuple[Assertion, ...]

    @classmethod
    def read(cls, site: Site, claim: Claim) -> Self:
        with site.store.read(claim.mission) as ledger:
            spec, track = ledger.spec(claim.feature), ledger.track(claim.feature)
            attempt, last = (ledger.attempt(claim.feature, number) for number in (claim.number, claim.number - 1))
            steps, others = ledger.steps(claim.feature, claim.number), ledger.links(claim.feature).depends_on
            assertions = tuple(it for it in ledger.papers().contract if it.id in spec.fulfills) if spec.fulfills else ()
        assert attempt
        merge, rivals = None, []
        if last and last.snapshot and last.outcome and last.outcome.passes_on_files:
            merge = site.mirror.merge(attempt.start, site.mirror.commit(last.snapshot, last.start))
            rivals = _landed(site, last.start, attempt.start, merge.paths) or _landed(site, last.start, attempt.start)
        with site.store.read(claim.mission) as ledger:
            states = [ledger.track(it).state for it in (*others[-MAX_HANDOFFS:], *rivals)]
        skill = site.skills.get(BASE_SKILL if track.mandate else spec.skill_name or site.order.skill)
        handoffs = {it.id: it.handoff for it in states if it.handoff and it.commit}
        base, kit = site.skills.get(BASE_SKILL), site.verifier.environments.kit
        notes = {
            it.removeprefix(".factory/"): partial(kit.__getitem__, it)
            for it in kit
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
            track.guidance,
            track.mandate,
            assertions,
        )

    def start(self, site: Site) -> Attempt:
        if self.attempt.snapshot or not (self.merge and self.last and self.last.snapshot):
            return self.attempt
        files, start = Snapshot(tree=self.merge.tree, message=self.last.snapshot.message), self.attempt.start
        pack = site.mirror.pack(site.mirror.commit(files, start), start)
        return self.attempt.but(snapshot=files.but(pack=pack), environment=self.last.environment)

    def assignment(self, site: Site, sandbox: Sandbox, services: str) -> str:
        outcome, staged = self.last.outcome if self.last else None, site.fittings.context
        volume = Volume(sandbox) if sandbox.memory else None
        return str(
            worker.Assignment(
                feature=self.feature,
                tree=site.mirror.tree(self.attempt.start),
                gates=[it for gate in site.verifier.gates if (it := gate.as_installed_in(sandbox))],
                brief=site.order.brief,
                network=site.network,
                max_steps=site.order.limits.max_steps,
                earlier=self.handoffs,
                last_attempt=outcome and outcome.but(passes_on_files=bool(self.merge)),
                conflicts=self.merge.conflicts if self.merge else "",
                guidance=self.guidance,
                services=services,
                assertions=self.assertions,
                context=[f"{sandbox.context}/{it.name}" for it in sorted(staged.iterdir())] if staged else (),
                saved=[it.path for it in volume.files()] if volume and not volume.is_empty() else (),
            )
        )


def _landed(site: Site, since: str, tip: str, paths: list[str] | None = None) -> list[str]:
    """The latest features between two commits, or those of them that touch the paths."""
    options = (f"--max-count={MAX_RIVALS}", f"--format=%(trailers:key={TRAILER},valueonly)")
    found = site.mirror.git("--literal-pathspecs", "log", *options, f"{since}..{tip}", "--", *(paths or [])[:100])
    return list(filter(None, found.split("\n")))
