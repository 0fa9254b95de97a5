"""A plan that is no mission yet. The descriptions of the planner's fields reach the model."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from fleet_rlm.domain.base import FactoryModel, Frozen
from fleet_rlm.domain.feature import Assertion, Feature, Kind
from fleet_rlm.domain.mission import Question
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import count


class Dependency(FactoryModel):
    id: str
    depends_on: tuple[str, ...] = Field(description="The features that must land first. [] if none.")


class PlannedFeature(Dependency):
    description: str = Field(description="Whole in itself, with the names that the work must use.")
    skill_name: str
    milestone: str
    kind: Kind = Field("feature", description="feature needs a test that fails without the change.")
    expected_behavior: tuple[str, ...] = ()
    verification_steps: tuple[str, ...] = Field((), description="Checks that no assertion covers.")
    fulfills: tuple[str, ...] = ()
    may_change_tests: tuple[str, ...] = Field((), description="Paths of existing tests that must change.")
    acceptance: tuple[str, ...] = Field((), description="Shell commands.")


class Estimate(Frozen):
    """The least and the most that a plan would use, at the rates of earlier missions with the same model."""

    model: str
    missions: int = 0
    """How many missions it rests on. With none, there is no range."""
    tokens: tuple[int, int] | None = None
    cost: tuple[float, float] | None = None
    """In US dollars; None when no price is known."""

    @property
    def text(self) -> str:
        if not self.tokens:
            return f"There is no estimate of the cost yet, since no mission with {self.model} has ended here."
        if self.cost:
            low, high = (f"${cost:,.{2 if cost >= 0.1 else 4}f}" for cost in self.cost)
        else:
            low, high = (f"{round(tokens, 2 - len(str(tokens))):,}" for tokens in self.tokens)
        amount = f"about {low}" if low == high else f"{low} to {high}"
        verb = f"cost {amount}" if self.cost else f"use {amount} tokens, at an unknown price"
        return f"Going by {count(self.missions, 'earlier mission')} with {self.model}, it would {verb}."


class Draft(Frozen):
    folder: Path
    """Where it was written, for the user to edit and run."""
    mission: str
    contract: tuple[Assertion, ...]
    features: tuple[Feature, ...]
    problems: tuple[str, ...] = ()
    """What its checks still found when the planner had used its tries."""
    usage: Usage = Usage()


class PendingPlan(Frozen):
    """A plan of the web pages, and how far it has got. It is stored, so a new field needs a default."""

    id: str
    created_at: datetime
    title: str
    """The goal, or the file's name."""
    repo: str
    ref: str = "HEAD"
    context_paths: tuple[str, ...] = ()
    batch_concurrency: int | None = None
    is_ready: bool = False
    error: str | None = None
    problems: tuple[str, ...] = ()
    usage: Usage = Usage()
    mission: str | None = None
    """The mission that it has become."""
    owner: str | None = None
    """The process that is planning or starting it."""
    question: Question | None = None
    """The planner's open question. Whoever answers it clears this, and sets `answer`."""
    answer: str | None = None
    change: str = ""
    """What the user has told the planner to change, until it has done so."""
