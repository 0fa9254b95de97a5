"""Has an agent make those edits of a round that need judgment."""

from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from fleet_rlm.domain.feature import ROUND_SKILL, Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.refactor import tiers
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import feedback, worker
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS, SendBack, Task
from fleet_rlm.runtime.skills import BASE_SKILL, Skills
from fleet_rlm.runtime.tools import tool_name, with_builtin_tools
from fleet_rlm.verification import rules

_WITHOUT = ("ask_user", "save_memory", "recall_memory", "list_memory")


class Edit(NamedTuple):
    commit: str | None
    """In the project's mirror. None if the agent gave up."""
    summary: str


class Editor:
    def __init__(self, project: ProjectContext, feature: Feature, before: str) -> None:
        """`before` is the commit that the round began on, against which the edit is verified."""
        self._project, self._before = project, before
        skills = Skills(project.verifier.environments.base_config)
        self._base_skill, self._skill = skills.get(BASE_SKILL), skills.get(ROUND_SKILL)
        self._feature = self._skill.applied_to(feature)

    def edit(self, model: Model, start: str, max_steps: int) -> Edit:
        project = self._project
        with closing(SandboxSession(project.verifier.environments, start, project.mounts)) as session:
            sandbox = session.copy.sandbox
            assignment = worker.Assignment(
                feature=self._feature,
                tree=project.mirror.tree(start),
                gates=[installed for gate in project.verifier.gates if (installed := gate.as_installed_in(sandbox))],
                brief="",
                network=project.app.settings.network,
                max_steps=max_steps,
                earlier={},
                context=[sandbox.context] if sandbox.context else (),
                services=str(session.services),
            )
            task = Task(
                instructions=worker.instructions(self._base_skill, self._skill),
                assignment=str(assignment),
                tools=[tool for tool in with_builtin_tools(project.app.tools) if tool_name(tool) not in _WITHOUT],
                max_steps=max_steps,
                outputs={"handoff": Handoff},
                check=partial(self._check, session),
                complete=model.complete,
                skill_files={**self._base_skill.files, **self._skill.files},
            )
            try:
                return AgentSession(task, session, ReActAdapter(model, project.report)).run()
            except Stopped as stop:
                return Edit(None, str(stop))

    def _check(self, session: SandboxSession, outputs: dict[str, Any], sent_back: int) -> Edit:
        project, handoff = self._project, outputs["handoff"]
        if handoff.success_state != "success" or handoff.return_to_orchestrator:
            return Edit(None, outcomes.from_handoff(handoff).reason)
        edit = Edit(head := session.commit_submitted(), handoff.salient_summary)
        if project.mirror.tree(head).id == project.mirror.tree(self._before).id:
            return edit
        session.release()
        evidence = project.verifier.examine(
            self._before, head, self._feature, project.report, handoff=handoff, log=session.log.entries
        )
        verdict = tiers.without_tests(rules.judge(evidence))
        if verdict.verdict == "accepted" or (verdict.verdict == "needs-review" and sent_back):
            return edit  # Tier 1 puts what is left to the user.
        failure = f"The verifier rejected the edit: {verdict.findings[0].message}"
        raise SendBack(feedback.sent_back(verdict, MAX_SEND_BACKS - sent_back), failure=failure)
