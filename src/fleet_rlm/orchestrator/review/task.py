"""The task of a reviewer, tester, steward or arbiter: its prompt, and the checks on what it submits."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from fleet_rlm.domain.attempt import Attempt, LoggedCommand, Outcome
from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.review import Decision, Fault, Opinion, ReviewSpec, Role, Trial
from fleet_rlm.domain.text import clip, one_line, printable
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.review import follow_ups
from fleet_rlm.runtime.agent.checkpoints import Checkpoints
from fleet_rlm.runtime.agent_rules import MAX_DOCUMENT
from fleet_rlm.runtime.prompts import feedback
from fleet_rlm.runtime.prompts import review as prompts
from fleet_rlm.runtime.prompts.agent_rules import agent_rules, without_folder_rules
from fleet_rlm.runtime.prompts.decisions import HEADING
from fleet_rlm.runtime.prompts.worker import outline
from fleet_rlm.runtime.session.sandbox import SandboxSession
from fleet_rlm.runtime.session.task import SendBack, Task
from fleet_rlm.runtime.tools import read_only
from fleet_rlm.workspace.working_copy import SnapshotError

MAX_DIFFS = 80_000
_OUTPUTS: dict[Role, dict[str, Any]] = {
    "reviewer": {"faults": list[Fault]},
    "tester": {"trials": list[Trial]},
    "steward": {"decisions": list[Decision]},
    "arbiter": {"ruling": Literal["accept", "reject", "defer"]},
}


@dataclass(frozen=True)
class ReviewTask:
    context: MissionContext
    spec: ReviewSpec
    attempt: Attempt
    decisions: str
    """What the user has said that concerns the subjects."""
    checkpoints: Checkpoints
    report: Report

    @property
    def judges(self) -> bool:
        """Whether the role judges work. It then uses the reviewers' model, and may ask no questions."""
        return self.spec.role != "steward"

    def task(self, session: SandboxSession) -> Task[Outcome]:
        return Task(
            instructions=prompts.instructions(self.spec.role),
            assignment=self._assignment(str(session.services)),
            tools=read_only(self.context.tools, may_ask=not self.judges),
            max_steps=self.context.config.limits.max_steps,
            outputs={"summary": str, **_OUTPUTS[self.spec.role]},
            check=partial(self._check, session),
        )

    def _assignment(self, services: str) -> str:
        context, role, tree = self.context, self.spec.role, self.context.mirror.tree(self.attempt.start)
        with context.store.read(context.mission) as tx:
            subjects = [(tx.spec(id_), tx.row(id_).state) for id_ in self.spec.subjects]
            rows = [row for row in tx.rows() if not row.review_spec][-100:] if role == "steward" else []
            plan = [f"- {row.id} ({row.state.status}): {one_line(tx.spec(row.id).description, 200)}" for row in rows]
            additions_left = follow_ups.additions_left(tx)
        sections = {
            "mission.md": clip(context.config.brief or tree.prose(".factory/mission.md"), MAX_DOCUMENT),
            "AGENTS.md": agent_rules(tree),
            "Repository": f"Files: {outline(tree)}\nYou have {context.config.limits.max_steps} steps (replies).",
            "Services": services,
        }
        for spec, state in subjects:
            summary = f"Its worker says: {clip(state.handoff.salient_summary, 2000)}" if state.handoff else ""
            parts = [prompts.spec(spec), summary]
            if role == "reviewer":
                parts += [f"Commit {state.commit}:", self._diff(spec.id, f"{state.commit}^", str(state.commit))]
                parts += [prompts.line_notes(state.verdict.findings)] if state.verdict else []
            if role == "arbiter" and state.verdict and self.attempt.snapshot:
                head = context.mirror.commit(self.attempt.snapshot, self.attempt.start)
                parts += [
                    "The findings:",
                    feedback.findings(state.verdict),
                    self._diff(spec.id, self.attempt.start, head),
                ]
            sections[f"Feature {spec.id}"] = "\n".join(parts)
        sections["The plan"] = "\n".join([*plan, prompts.room(additions_left)] if plan else [])
        sections["Items"] = prompts.items(self.spec.items)
        sections[HEADING] = self.decisions
        return prompts.assignment(sections)

    def _check(self, session: SandboxSession, outputs: dict[str, Any], sent_back: int) -> Outcome:
        self.checkpoints.require_messages_read()
        opinion, head = Opinion(**outputs), None
        with suppress(SnapshotError, SandboxLostError):
            head = session.commit()
        if head and self.spec.role == "tester":
            edited = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=MDT", self.attempt.start, head)
            if changed := self.context.mirror.git.names(*edited):
                raise SendBack(prompts.CHANGED.format(", ".join(changed[:10])))
        printed = {
            LoggedCommand.plain(str(call.args.get("command"))): without_folder_rules(result)
            for step in self.checkpoints.steps
            for call, result in zip(step.reply.calls, step.results, strict=True)
            if call.name == "bash"
        }
        ran = {entry.command for entry in session.log.entries}
        if problems := list(self._problems(opinion, printed, ran)):
            raise SendBack(prompts.not_submitted(problems))
        trials = (
            trial.replace(output=clip(printed.get(LoggedCommand.plain(trial.command), ""), 2000))
            for trial in opinion.trials
        )
        return Outcome(result="reported", opinion=opinion.replace(trials=tuple(trials)))

    def _problems(self, opinion: Opinion, printed: dict[str, str], ran: set[str]) -> Iterator[str]:
        """`printed` has the commands of earlier replies. `ran` has the keys of all that ran, in this reply too."""
        items, subjects = [item.id for item in self.spec.items], self.spec.subjects
        given = Counter([*(trial.item for trial in opinion.trials), *(choice.item for choice in opinion.decisions)])
        yield from (f"{item}: give it exactly once" for item in items if given[item] != 1)
        yield from (f"{item}: there is no such item" for item in given.keys() - items)
        for fault in opinion.faults:
            if fault.feature not in subjects:
                yield f"{fault.feature}: a fault must name one of {', '.join(subjects)}"
        for trial in opinion.trials:
            if trial.result != "untested" and LoggedCommand.plain(trial.command) not in printed:
                has_run = LoggedCommand.key(trial.command) in ran
                yield f"{trial.item}: {prompts.NOT_SEEN if has_run else prompts.NOT_RUN}"
        for decision in opinion.decisions:
            if (decision.action == "build") != bool(decision.features):
                yield f"{decision.item}: {prompts.NO_FEATURES}"
        with self.context.store.read(self.context.mission) as tx:
            additions_left = follow_ups.additions_left(tx)
        if sum(len(decision.features) for decision in opinion.decisions) > additions_left:
            yield prompts.room(additions_left)
        if not opinion.summary.strip():
            yield "summary: it is empty"

    def _diff(self, feature: str, old: str, new: str) -> str:
        patch = printable(self.context.mirror.git("diff", "--stat", "--patch", old, new))
        if len(patch) > (limit := MAX_DIFFS // len(self.spec.subjects)) and not self.checkpoints.steps:
            given = f"The {self.spec.role} is given {limit:,} of them, without the middle, and can read the files"
            self.report(Note(text=f"The diff of {feature} has {len(patch):,} characters. {given}."))
        return clip(patch, limit)
