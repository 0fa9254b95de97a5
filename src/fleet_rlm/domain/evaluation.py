"""Tasks with hidden tests, and how workers did on them."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.feature import DEFAULT_AGENT, MAX_ID_LENGTH
from fleet_rlm.domain.step import Usage


def _listed(value: object) -> object:
    """Parse a list that SWE-bench keeps as JSON in a string."""
    try:
        return json.loads(value or "[]") if isinstance(value, str) else value or ()
    except (ValueError, RecursionError):
        raise ValueError("is neither a list nor one in JSON") from None


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Text = Annotated[str, BeforeValidator(lambda value: value or "")]


class Task(Frozen):
    """One line of a SWE-bench file. A worker is shown its id and its statement, and nothing else."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    instance_id: str = Field(pattern=r"^[\w.@+-]+$", max_length=MAX_ID_LENGTH)
    repo: Text = ""
    base_commit: str = Field(pattern=r"^[0-9a-fA-F]{7,64}$")
    problem_statement: str = Field(pattern=r"\S")
    patch: Text = ""
    test_patch: Text = ""
    fail_to_pass: Names = Field((), alias="FAIL_TO_PASS")
    pass_to_pass: Names = Field((), alias="PASS_TO_PASS")
    created_at: Text = ""


class Mined(Frozen):
    file: Path
    tasks: tuple[str, ...]
    skipped: dict[str, int]
    """How many commits gave no task, by reason."""


class Trial(Frozen):
    """One worker on one task. It is stored, so a new field needs a default."""

    id: str
    """It is also the id of its mission."""
    task: str
    status: Literal["resolved", "unresolved", "ungraded", "error"]
    """`ungraded` if the hidden tests cannot judge it here, and `error` if no worker could start."""
    reason: str = ""
    verdict: Literal["accepted", "needs-review"] | None = None
    """None if the worker delivered nothing."""
    false_claims: int = 0
    """Its claims of success that the verifier rejected."""
    score: float = 0
    steps: int = 0
    usage: Usage = Usage()
    patch: str = Field("", repr=False)
    actions: tuple[str, ...] = Field((), repr=False)
    feedback: str = Field("", repr=False)


class Score(Frozen):
    """One skill with one model and one agent."""

    skill: str
    model: str
    agent: str = DEFAULT_AGENT
    graded: int
    resolved: int
    share: float | None
    interval: tuple[float, float] | None
    """The Wilson interval of `share`, at 95%."""
    score: float | None
    false_claims_caught: int
    wrongly_accepted: int
    """How many changes the verifier accepted, and the hidden tests did not."""
    steps: float | None
    """The mean for a trial."""
    usage: Usage
    predictions: Path
    trials: tuple[Trial, ...]


class Evaluation(Frozen):
    status: Literal["completed", "waiting"]
    reason: str | None = None
    folder: Path
    tasks: int
    usage: Usage
    """It includes the trials that have not ended."""
    scores: tuple[Score, ...]


class Tuning(Frozen):
    status: Literal["completed", "waiting"]
    conclusion: str
    folder: Path
    usage: Usage
    trained_on: tuple[str, ...]
    held_out: tuple[str, ...]
    proposals: int = 0
    old: Score | None = None
    new: Score | None = None
    is_better: bool = False
    file: Path | None = None
    """The new SKILL.md."""
    diff: str = ""
