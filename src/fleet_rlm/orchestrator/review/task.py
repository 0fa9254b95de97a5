"""What a reviewer, tester, steward or arbiter is given, and the checks on what it submits: that too is a claim."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import dspy

from fleet_rlm.domain.attempt import Attempt, LoggedCommand
from fleet_rlm.domain.review import Decision, Fault, Opinion, ReviewSpec, Role, Trial
from fleet_rlm.domain.step import Step
from fleet_rlm.domain.text import clip, one_line, printable
from fleet_rlm.orchestrator.context import MissionContext
from fleet_rlm.orchestrator.review import follow_ups
from fleet_rlm.runtime.agent.signatures import assigned
from fleet_rlm.runtime.prompts import feedback
from fleet_rlm.runtime.prompts import review as prompts
from fleet_rlm.runtime.prompts.worker import MAX_DOCUMENT, house_rules, outline
from fleet_rlm.runtime.tools import read_only

MAX_DIFFS = 80_000
_OUTPUTS: dict[Role, dict[str, Any]] = {
    "reviewer": {"faults": list[Fault]},
    "tester": {"trials": list[Trial]},
    "steward": {"decisions": list[Decision]},
    "arbiter": {"ruling": Literal["accept", "reject", "defer"]},
}


class ReviewTask:
    def __init__(self, context: MissionContext, review_spec: ReviewSpec, attempt: Attempt) -> None:
        self._context, self._review_spec, self._attempt = context, review_spec, attempt
        self.instructions, self.judges = prompts.instructions(review_spec.role), review_spec.role != "steward"

    @property
    def signature(self) -> type[dspy.Signature]:
        return assigned(self.instructions, {"summary": str, **_OUTPUTS[self._review_spec.role]})

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return read_only(self._context.tools, may_ask=not self.judges)

    def assignment(self, services: str, guidance: Sequence[str]) -> str:
        context, review_spec, tree = self._context, self._review_spec, self._context.mirror.tree(self._attempt.start)
        with context.store.read(context.mission) as tx:
            subjects = [(tx.spec(it), tx.row(it).state) for it in review_spec.subjects]
            others = [it for it in tx.rows() if not it.review_spec][-100:] if review_spec.role == "steward" else []
            plan = [f"- {it.id} ({it.state.status}): {one_line(tx.spec(it.id).description, 200)}" for it in others]
            room = follow_ups.room(tx)
        sections = {
            "mission.md": clip(context.config.brief or tree.prose(".factory/mission.md"), MAX_DOCUMENT),
            "AGENTS.md": house_rules(tree),
            "Repository": f"Files: {outline(tree)}\nYou have {context.config.limits.max_steps} steps (replies).",
            "Services": services,
        }
        for spec, state in subjects:
            parts = [
                prompts.spec(spec),
                f"Its worker says: {clip(state.handoff.salient_summary, 2000)}" if state.handoff else "",
            ]
            if review_spec.role == "reviewer":
                parts += [f"Commit {state.commit}:", self._diff(f"{state.commit}^", str(state.commit))]
            if review_spec.role == "arbiter" and state.verdict and self._attempt.snapshot:
                head = context.mirror.commit(self._attempt.snapshot, self._attempt.start)
                parts += ["The findings:", feedback.findings(state.verdict), self._diff(self._attempt.start, head)]
            sections[f"Feature {spec.id}"] = "\n".join(parts)
        sections["The plan"] = "\n".join([*plan, prompts.room(room)] if plan else [])
        sections["Items"] = prompts.items(review_spec.items)
        sections["What the user has said"] = "\n".join(f"- {it}" for it in guidance)
        return prompts.assignment(sections)

    def check(self, outputs: dict[str, Any], steps: Sequence[Step], head: str | None) -> Opinion | str:
        """Else what to tell the model. `head` is a commit of its files."""
        opinion, review_spec = Opinion(**outputs), self._review_spec
        if head and review_spec.role == "tester":
            edited = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=MDT", self._attempt.start, head)
            if changed := self._context.mirror.git.names(*edited):
                return prompts.CHANGED.format(", ".join(changed[:10]))
        printed = {
            LoggedCommand.plain(str(call.args.get("command"))): result
            for step in steps
            for call, result in zip(step.reply.calls, step.results, strict=True)
            if call.name == "bash"
        }
        if problems := list(self._problems(opinion, printed)):
            return prompts.not_submitted(problems)
        trials = (
            it.replace(output=clip(printed.get(LoggedCommand.plain(it.command), ""), 2000)) for it in opinion.trials
        )
        return opinion.replace(trials=tuple(trials))

    def _problems(self, opinion: Opinion, printed: dict[str, str]) -> Iterator[str]:
        review_spec = self._review_spec
        given = Counter([*(it.item for it in opinion.trials), *(it.item for it in opinion.decisions)])
        yield from (f"{it.id}: give it exactly once" for it in review_spec.items if given[it.id] != 1)
        yield from (f"{it}: there is no such item" for it in given.keys() - {it.id for it in review_spec.items})
        for fault in (it for it in opinion.faults if it.feature not in review_spec.subjects):
            yield f"{fault.feature}: a fault must name one of {', '.join(review_spec.subjects)}"
        for trial in opinion.trials:
            if trial.result != "untested" and LoggedCommand.plain(trial.command) not in printed:
                yield f"{trial.item}: {prompts.NOT_RUN}"
        for decision in (it for it in opinion.decisions if (it.action == "build") != bool(it.features)):
            yield f"{decision.item}: {prompts.NO_FEATURES}"
        with self._context.store.read(self._context.mission) as tx:
            room = follow_ups.room(tx)
        if sum(len(it.features) for it in opinion.decisions) > room:
            yield prompts.room(room)
        if not opinion.summary.strip():
            yield "summary: it is empty"

    def _diff(self, old: str, new: str) -> str:
        patch = printable(self._context.mirror.git("diff", "--stat", "--patch", old, new))
        return clip(patch, MAX_DIFFS // len(self._review_spec.subjects))
