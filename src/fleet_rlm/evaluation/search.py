"""`dspy.GEPA` over a skill's procedure.

Trials and proposals are stored and GEPA is seeded, so a search that is run again retraces its path at no cost.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import dspy
from pydantic import ValidationError

from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.evaluation import Task, Trial
from fleet_rlm.domain.step import Reply, Usage
from fleet_rlm.domain.text import encodable, printable
from fleet_rlm.evaluation.candidates import Candidate
from fleet_rlm.evaluation.runner import TrialRunner
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.model import dspy_internals
from fleet_rlm.runtime.model.protocol import Model, Prompt, TooLongError
from fleet_rlm.runtime.prompts import tuning

BATCH = 3
"""How many tasks each proposal is made from."""


class _Worker(dspy.Module):
    """The program that GEPA tunes. Its one instruction is the procedure, so the rules around that cannot change."""

    def __init__(self, body: str, attempt: Callable[[str, str], Trial]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.procedure: Any = dspy.Predict(_signature(body))
        self._attempt = attempt

    def forward(self, id: str, task: str) -> dspy.Prediction:
        trial = self._attempt(self.procedure.signature.instructions, id)
        if dspy.settings.trace is not None:
            dspy.settings.trace.append((self.procedure, {"task": task}, {"calls": "\n".join(trial.actions)}))
        return dspy.Prediction(trial=trial)


class Search:
    def __init__(
        self, runner: TrialRunner, old: Candidate, author: Model, train: Sequence[Task], val: Sequence[Task]
    ) -> None:
        self._runner, self._old, self._author, self._train, self._val = runner, old, author, train, val
        self._seed = _signature(old.skill.body).instructions  # DSPy tidies its indentation.
        self.proposals = 0
        self.shortfall: Usage | None = None
        """What a further round would have needed, if the budget ended the search."""

    @staticmethod
    def trials_per_round(train: Sequence[Task], val: Sequence[Task]) -> int:
        """Return the most trials that one proposal takes."""
        return 2 * min(BATCH, len(train)) + len(val)

    def best(self, max_trials: int, reserve: int, per_trial: Usage) -> Candidate:
        """Search until a further round could overrun `max_trials`, or leave too little for `reserve` more trials."""
        tasks = {task.instance_id: task for task in (*self._train, *self._val)}
        most = self.trials_per_round(self._train, self._val)

        def attempt(body: str, id_: str) -> Trial:
            try:
                return self._runner.trial(self._candidate(body), tasks[id_])
            except (FleetError, OSError) as error:  # DSPy would score it 0 and go on.
                raise Outage(str(error)) from None

        def is_spent(state: Any) -> bool:
            ahead = sum([per_trial] * (most + reserve), Usage())
            self.shortfall = ahead if self._runner.budget.refusal(ahead) else None
            return state.total_num_evals + most > max_trials or bool(self.shortfall)

        optimizer = dspy.GEPA(
            metric=_metric,
            max_metric_calls=max_trials,
            reflection_minibatch_size=min(BATCH, len(self._train)),
            instruction_proposer=self._propose,
            use_merge=False,
            num_threads=self._runner.limits.workers,
            gepa_kwargs={"stop_callbacks": [is_spent]},
        )
        with dspy_internals.without_progress_output():
            student = _Worker(self._old.skill.body, attempt)
            tuned = optimizer.compile(student, trainset=_examples(self._train), valset=_examples(self._val))
        return self._candidate(tuned.procedure.signature.instructions)

    def _candidate(self, body: str) -> Candidate:
        return self._old if body == self._seed else self._old.with_body(body)

    def _propose(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        (name,) = components_to_update
        self.proposals += 1
        reply = self._ask(tuning.request(candidate[name], reflective_dataset[name]))
        written = next((call.args.get("procedure") for call in reply.calls if call.name == "submit"), None)
        is_usable = isinstance(written, str) and 0 < len(written.strip()) <= tuning.MAX_PROCEDURE
        self._runner.on_note(f"Proposal {self.proposals}" + (" is tried." if is_usable else " is no usable procedure."))
        return {name: printable(str(written)).strip() if is_usable else candidate[name]}

    def _ask(self, request: str) -> Reply:
        key = f"{self.proposals}-{hashlib.sha256(encodable(request).encode()).hexdigest()[:12]}"
        file, reply = self._runner.folder / "proposals" / f"{key}.json", None
        with suppress(FileNotFoundError, ValidationError):
            reply = Reply.model_validate_json(file.read_bytes())
        if reply is None:
            try:
                prompt = Prompt(tuning.SYSTEM, encodable(request), (), (tuning.tool(),))
                reply = self._runner.budget.model(key, self._author, self._runner.stop).complete(prompt)
            except TooLongError as error:
                raise Outage(f"{error} Give --author a model with a larger context.") from None
            folders.replace(file, reply.replace(raw_message=None).model_dump_json(indent=2).encode())
        self._runner.budget.record(key, reply.usage)
        return reply


def _signature(body: str) -> Any:
    return dspy.make_signature("task -> calls", body)


def _metric(gold: Any, pred: Any, *_: Any, **__: Any) -> Any:
    return dspy.Prediction(score=pred.trial.score, feedback=pred.trial.feedback)


def _examples(tasks: Sequence[Task]) -> list[dspy.Example]:
    return [dspy.Example(id=task.instance_id, task=task.problem_statement).with_inputs("id", "task") for task in tasks]
