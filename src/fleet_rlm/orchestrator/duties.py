"""What a reviewer, tester, steward or arbiter is given, and the checks on what it submits: that too is a claim."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import dspy

from fleet_rlm.domain.attempt import Attempt, LoggedCommand
from fleet_rlm.domain.review import Decision, Fault, Mandate, Opinion, Role, Trial
from fleet_rlm.domain.step import Step
from fleet_rlm.domain.text import clip, one_line, printable
from fleet_rlm.orchestrator import follow_ups
from fleet_rlm.orchestrator.site import Site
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


class Duty:
    def __init__(self, site: Site, mandate: Mandate, attempt: Attempt) -> None:
        self._site, self._mandate, self._attempt = site, mandate, attempt
        self.instructions, self.judges = prompts.instructions(mandate.role), mandate.role != "steward"

    @property
    def signature(self) -> type[dspy.Signature]:
        return assigned(self.instructions, {"summary": str, **_OUTPUTS[self._mandate.role]})

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return read_only(self._site.tools, may_ask=not self.judges)

    def assignment(self, services: str, guidance: Sequence[str]) -> str:
        site, mandate, tree = self._site, self._mandate, self._site.mirror.tree(self._attempt.start)
        with site.store.read(site.mission) as ledger:
            subjects = [(ledger.spec(it), ledger.track(it).state) for it in mandate.subjects]
            others = [it for it in ledger.tracks() if not it.mandate][-100:] if mandate.role == "steward" else []
            plan = [f"- {it.id} ({it.state.status}): {one_line(ledger.spec(it.id).description, 200)}" for it in others]
            room = follow_ups.room(ledger)
        sections = {
            "mission.md": clip(site.order.brief or tree.prose(".factory/mission.md"), MAX_DOCUMENT),
            "AGENTS.md": house_rules(tree),
            "Repository": f"Files: {outline(tree)}\nYou have {site.order.limits.max_steps} steps (replies).",
            "Services": services,
        }
        for spec, state in subjects:
            parts = [
                prompts.spec(spec),
                f"Its worker says: {clip(state.handoff.salient_summary, 2000)}" if state.handoff else "",
            ]
            if mandate.role == "reviewer":
                parts += [f"Commit {state.commit}:", self._diff(f"{state.commit}^", str(state.commit))]
            if mandate.role == "arbiter" and state.verdict and self._attempt.snapshot:
                head = site.mirror.commit(self._attempt.snapshot, self._attempt.start)
                parts += ["The findings:", feedback.findings(state.verdict), self._diff(self._attempt.start, head)]
            sections[f"Feature {spec.id}"] = "\n".join(parts)
        sections["The plan"] = "\n".join([*plan, prompts.room(room)] if plan else [])
        sections["Items"] = prompts.items(mandate.items)
        sections["What the user has said"] = "\n".join(f"- {it}" for it in guidance)
        return prompts.assignment(sections)

    def check(self, outputs: dict[str, Any], steps: Sequence[Step], head: str | None) -> Opinion | str:
        """Else what to tell the model. `head` is a commit of its files."""
        opinion, mandate = Opinion(**outputs), self._mandate
        if head and mandate.role == "tester":
            edited = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=MDT", self._attempt.start, head)
            if changed := self._site.mirror.git.names(*edited):
                return prompts.CHANGED.format(", ".join(changed[:10]))
        printed = {
            LoggedCommand.plain(str(call.args.get("command"))): result
            for step in steps
            for call, result in zip(step.reply.calls, step.results, strict=True)
            if call.name == "bash"
        }
        if problems := list(self._problems(opinion, printed)):
            return prompts.not_submitted(problems)
        trials = (it.but(output=clip(printed.get(LoggedCommand.plain(it.command), ""), 2000)) for it in opinion.trials)
        return opinion.but(trials=tuple(trials))

    def _problems(self, opinion: Opinion, printed: dict[str, str]) -> Iterator[str]:
        mandate = self._mandate
        given = Counter([*(it.item for it in opinion.trials), *(it.item for it in opinion.decisions)])
        yield from (f"{it.id}: give it exactly once" for it in mandate.items if given[it.id] != 1)
        yield from (f"{it}: there is no such item" for it in given.keys() - {it.id for it in mandate.items})
        for fault in (it for it in opinion.faults if it.feature not in mandate.subjects):
            yield f"{fault.feature}: a fault must name one of {', '.join(mandate.subjects)}"
        for trial in opinion.trials:
            if trial.result != "untested" and LoggedCommand.plain(trial.command) not in printed:
                yield f"{trial.item}: {prompts.NOT_RUN}"
        for decision in (it for it in opinion.decisions if (it.action == "build") != bool(it.features)):
            yield f"{decision.item}: {prompts.NO_FEATURES}"
        with self._site.store.read(self._site.mission) as ledger:
            room = follow_ups.room(ledger)
        if sum(len(it.features) for it in opinion.decisions) > room:
            yield prompts.room(room)
        if not opinion.summary.strip():
            yield "summary: it is empty"

    def _diff(self, old: str, new: str) -> str:
        patch = printable(self._site.mirror.git("diff", "--stat", "--patch", old, new))
        return clip(patch, MAX_DIFFS // len(self._mandate.subjects))
