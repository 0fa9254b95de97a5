"""The worker of a round, for the edits that need judgment."""

from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.feature import ROUND_SKILL, Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.orchestrator import rulings
from fleet_rlm.orchestrator.bench import Bench
from fleet_rlm.orchestrator.solo import Solo
from fleet_rlm.refactor import tiers
from fleet_rlm.refactor.lab import Lab
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.driver import Driver, Stopped
from fleet_rlm.runtime.agent.signatures import WorkerSignature
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import feedback, worker
from fleet_rlm.runtime.skills import BASE_SKILL, Skills
from fleet_rlm.runtime.tools import with_builtin_tools
from fleet_rlm.runtime.tools.context import ToolContext
from fleet_rlm.verification import rules
from fleet_rlm.workspace.working_copy import SnapshotError

_WITHOUT = ("ask_user", "save_memory", "recall_memory", "list_memory")


class Edit(NamedTuple):
    commit: str | None
    """In the lab's mirror. None if the worker gave up."""
    summary: str


class Editor:
    def __init__(self, lab: Lab, feature: Feature, before: str) -> None:
        self._lab, self._before, self._sent_back = lab, before, 0
        skills = Skills(lab.verifier.environments.rulebook)
        self._skills = skills.get(BASE_SKILL), skills.get(ROUND_SKILL)
        self._feature = self._skills[1].applied_to(feature)

    def edit(self, model: Model, start: str, max_steps: int) -> Edit:
        lab, (base, skill) = self._lab, self._skills
        tools = [it for it in with_builtin_tools(lab.machine.tools) if getattr(it, "__name__", "") not in _WITHOUT]
        agent = FleetAgent(
            tools, max_steps, signature=WorkerSignature.with_instructions(worker.instructions(base, skill))
        )
        equip = partial(ToolContext, stop=lab.stop, complete=model.complete, skill_files={**base.files, **skill.files})
        attempt = Attempt(mission="", feature="", number=1, start=start)
        with closing(Bench(lab.verifier.environments, attempt, lab.fittings, equip)) as self._bench:
            sandbox = self._bench.copy.sandbox
            assignment = worker.Assignment(
                feature=self._feature,
                tree=lab.mirror.tree(start),
                gates=[it for gate in lab.verifier.gates if (it := gate.as_installed_in(sandbox))],
                brief="",
                network=lab.machine.settings.network,
                max_steps=max_steps,
                earlier={},
                context=[sandbox.context] if sandbox.context else (),
                services=str(self._bench.services),
            )
            try:
                Driver(model, Solo(self._bench, lab.stop, self._submit), lab.report).run(agent, str(assignment))
            except Stopped as stop:
                return Edit(None, str(stop))
        return self._made

    def _submit(self, outputs: dict[str, Any]) -> str | None:
        handoff: Handoff = outputs["handoff"]
        if handoff.success_state != "success" or handoff.return_to_orchestrator:
            raise Stopped(rulings.given_up(handoff).reason)
        try:
            self._made = Edit(head := self._bench.commit(), handoff.salient_summary)
        except SnapshotError as error:
            return feedback.not_recorded(str(error))
        lab = self._lab
        if lab.mirror.tree(head).id == lab.mirror.tree(self._before).id:
            return None
        self._bench.make_way()
        try:
            evidence = lab.verifier.examine(
                self._before, head, self._feature, lab.report, handoff=handoff, log=self._bench.log.entries
            )
        except FleetError as error:
            raise Outage(str(error)) from None
        verdict = tiers.without_tests(rules.judge(evidence))
        if verdict.verdict == "accepted" or (verdict.verdict == "needs-review" and self._sent_back):
            return None  # Tier 1 puts what is left to the user.
        if self._sent_back == rulings.MAX_SEND_BACKS:
            raise Stopped(f"The verifier rejected the edit: {verdict.findings[0].message}")
        self._sent_back += 1
        return self._bench.with_news(feedback.sent_back(verdict, rulings.MAX_SEND_BACKS + 1 - self._sent_back))
