"""Has an agent make those edits of a round that need judgment."""

from contextlib import closing
from typing import Any

from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import ROUND_SKILL, Feature
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.orchestrator import outcomes
from fleet_rlm.refactor import tiers
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.runtime.agent.react_adapter import ReActAdapter, Stopped
from fleet_rlm.runtime.agent_rules import read_rules
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.prompts import feedback, worker
from fleet_rlm.runtime.session.agent import AgentSession
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import MAX_SEND_BACKS, SendBack, Task
from fleet_rlm.runtime.skills import BASE_SKILL, Skills
from fleet_rlm.runtime.tools import useful_for, with_builtin_tools
from fleet_rlm.verification import rules


def edit(
    context: ProjectContext, feature: Feature, model: Model, max_steps: int, *, before: str, start: str
) -> tuple[str | None, str]:
    """Return the agent's commit in the project's mirror, or None if it gave up, and its summary.

    It works on `start`. Its edit is verified against `before`, the commit that the round began on.
    """
    skills = Skills(context.verifier.environments.base_config)
    base_skill, skill = skills.get(BASE_SKILL), skills.get(ROUND_SKILL)
    feature, tree = skill.applied_to(feature), context.mirror.tree(start)
    files, tools = {**base_skill.files, **skill.files}, with_builtin_tools(context.app.tools)
    for warning in read_rules(tree).warnings:
        context.report(Note(text=warning))

    def check(outputs: dict[str, Any], sent_back: int) -> tuple[str | None, str]:
        handoff = outputs["handoff"]
        if handoff.success_state != "success" or handoff.return_to_orchestrator:
            return None, outcomes.from_handoff(handoff).reason
        head = session.commit_submitted()
        if context.mirror.tree(head).id == context.mirror.tree(before).id:
            return head, handoff.salient_summary
        session.release()
        log = session.log.entries
        evidence = context.verifier.examine(before, head, feature, context.report, handoff=handoff, log=log)
        verdict = tiers.without_tests(rules.judge(evidence))
        if verdict.verdict == "accepted" or (verdict.verdict == "needs-review" and sent_back):
            return head, handoff.salient_summary  # Tier 1 puts what is left to the user.
        failure = f"The verifier rejected the edit: {verdict.findings[0].message}"
        raise SendBack(feedback.sent_back(verdict, MAX_SEND_BACKS - sent_back), failure=failure)

    with closing(SandboxSession(context.verifier.environments, start, context.mounts)) as session:
        sandbox = session.copy.sandbox
        assignment = worker.Assignment(
            feature=feature,
            tree=tree,
            gates=[installed for gate in context.verifier.gates if (installed := gate.as_installed_in(sandbox))],
            brief="",
            network=context.app.settings.network,
            max_steps=max_steps,
            earlier={},
            context=[sandbox.context] if sandbox.context else (),
            services=str(session.services),
        )
        task = Task(
            instructions=worker.instructions(base_skill, skill),
            assignment=str(assignment),
            tools=useful_for(
                tools, context.verifier.environments, tree, refactors=True, files=bool(files), may_ask=False
            ),
            max_steps=max_steps,
            outputs={"handoff": Handoff},
            check=check,
            complete=model.complete,
            skill_files=files,
            rules_from=tree,
        )
        try:
            return AgentSession(task, session, ReActAdapter(model, context.report)).run()
        except Stopped as stop:
            return None, str(stop)
