"""The worker of a round, for the edits that need judgment."""

from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.feature import ROUND_SKILL, Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.refactor import tiers
from fleet_rlm.refactor.sandbox import ProjectSandbox
from fleet_rlm.runtime.agent.agent import FleetAgent
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent.signatures import WorkerSignature
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import feedback, worker
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.solo import Solo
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
    def __init__(self, project_sandbox: ProjectSandbox, feature: Feature, before: str) -> None:
        self._project_sandbox, self._before, self._sent_back = project_sandbox, before, 0
        skills = Skills(project_sandbox.verifier.environments.base_config)
        self._skills = skills.get(BASE_SKILL), skills.get(ROUND_SKILL)
        self._feature = self._skills[1].applied_to(feature)

    def edit(self, model: Model, start: str, max_steps: int) -> Edit:
        project_sandbox, (base, skill) = self._project_sandbox, self._skills
        tools = [
            it for it in with_builtin_tools(project_sandbox.app.tools) if getattr(it, "__name__", "") not in _WITHOUT
        ]
        agent = FleetAgent(
            tools, max_steps, signature=WorkerSignature.with_instructions(worker.instructions(base, skill))
        )
        make_context = partial(
            ToolContext, stop=project_sandbox.stop, complete=model.complete, skill_files={**base.files, **skill.files}
        )
        attempt = Attempt(mission="", feature="", number=1, start=start)
        with closing(
            SandboxSession(project_sandbox.verifier.environments, attempt, project_sandbox.mounts, make_context)
        ) as self._session:
            sandbox = self._session.copy.sandbox
            assignment = worker.Assignment(
                feature=self._feature,
                tree=project_sandbox.mirror.tree(start),
                gates=[it for gate in project_sandbox.verifier.gates if (it := gate.as_installed_in(sandbox))],
                brief="",
                network=project_sandbox.app.settings.network,
                max_steps=max_steps,
                earlier={},
                context=[sandbox.context] if sandbox.context else (),
                services=str(self._session.services),
            )
            try:
                ReActAdapter(
                    model, Solo(self._session, project_sandbox.stop, self._submit), project_sandbox.report
                ).run(agent, str(assignment))
            except Stopped as stop:
                return Edit(None, str(stop))
        return self._made

    def _submit(self, outputs: dict[str, Any]) -> str | None:
        handoff: Handoff = outputs["handoff"]
        if handoff.success_state != "success" or handoff.return_to_orchestrator:
            raise Stopped(outcomes.given_up(handoff).reason)
        try:
            self._made = Edit(head := self._session.commit(), handoff.salient_summary)
        except SnapshotError as error:
            return feedback.not_recorded(str(error))
        project_sandbox = self._project_sandbox
        if project_sandbox.mirror.tree(head).id == project_sandbox.mirror.tree(self._before).id:
            return None
        self._session.release()
        try:
            evidence = project_sandbox.verifier.examine(
                self._before,
                head,
                self._feature,
                project_sandbox.report,
                handoff=handoff,
                log=self._session.log.entries,
            )
        except FleetError as error:
            raise Outage(str(error)) from None
        verdict = tiers.without_tests(rules.judge(evidence))
        if verdict.verdict == "accepted" or (verdict.verdict == "needs-review" and self._sent_back):
            return None  # Tier 1 puts what is left to the user.
        if self._sent_back == outcomes.MAX_SEND_BACKS:
            raise Stopped(f"The verifier rejected the edit: {verdict.findings[0].message}")
        self._sent_back += 1
        return self._session.with_notices(feedback.sent_back(verdict, outcomes.MAX_SEND_BACKS + 1 - self._sent_back))
