"""A plan as a planner writes it. The field descriptions reach the model."""

from pathlib import Path

from pydantic import Field

from fleet_rlm.domain.base import FactoryModel, Frozen
from fleet_rlm.domain.contract import Assertion
from fleet_rlm.domain.feature import Feature, Kind
from fleet_rlm.domain.step import Usage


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


class Draft(Frozen):
    folder: Path
    """Where it was written, for the user to edit and run."""
    mission: str
    contract: tuple[Assertion, ...]
    features: tuple[Feature, ...]
    problems: tuple[str, ...] = ()
    """What its checks still found when the planner had used its tries."""
    usage: Usage = Usage()
