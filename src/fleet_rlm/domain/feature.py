"""A unit of work, the assertions that it fulfills, the skill that it is built by, and the order of a list of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from pydantic import Field, field_validator

from fleet_rlm.domain.base import FactoryModel, Frozen, Lines, Prose
from fleet_rlm.domain.errors import FleetError

MAX_FEATURES = 10_000
MAX_ID_LENGTH = 200
DEFAULT_SKILL, REFACTOR_SKILL, ROUND_SKILL = "backend-worker", "backend-refactor", "refactor-run"
DEFAULT_AGENT = "react"

Kind = Literal["feature", "refactor", "any"]
_CLOSED: dict[str, Literal["completed", "cancelled"]] = {
    **dict.fromkeys(("completed", "complete", "done"), "completed"),
    **dict.fromkeys(("cancelled", "canceled", "superseded", "skipped"), "cancelled"),
}


class Feature(FactoryModel):
    id: str
    description: Prose
    skill_name: str | None = None
    preconditions: Lines = ()
    expected_behavior: Lines = ()
    verification_steps: Lines = ()
    milestone: str | None = None
    fulfills: Lines = ()
    status: str | None = None
    depends_on: Lines | None = None
    """Ids that must land first. None means the feature before this one."""
    kind: Kind | None = None
    may_change_tests: Lines = ()
    off_limits: Lines = ()
    acceptance: Lines = ()
    """Commands that the verifier runs and the worker is never shown."""
    project: str | None = None
    """For `refactor-run`: the folder of its refactoring project."""
    agent: str | None = Field(None, exclude_if=lambda name: name is None)
    """Who builds it, if not the mission's own agent."""

    @field_validator("agent", mode="before")
    @classmethod
    def _anything_as_a_name(cls, value: object) -> object:
        """Take any value, since a stored plan may have an `agent` field of its own. A mission checks the name."""
        return value if value is None else str(value).strip() or None

    @field_validator("id", "milestone", "depends_on", mode="before")
    @classmethod
    def _numbers_as_names(cls, value: object) -> object:
        if isinstance(value, list):
            return [str(item) if type(item) is int else item for item in value]
        return str(value) if type(value) is int else value

    @field_validator("skill_name", "milestone", "status", "kind", "depends_on", mode="before")
    @classmethod
    def _blank_is_absent(cls, value: object) -> object:
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("depends_on", "fulfills")
    @classmethod
    def _bare_names(cls, value: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return value and tuple(filter(None, map(str.strip, value)))

    @field_validator("id")
    @classmethod
    def _fits_a_trailer(cls, value: str) -> str:
        value = value.strip()
        if not value or not value.isprintable() or len(value) > MAX_ID_LENGTH:
            raise ValueError(f"must be one line of 1 to {MAX_ID_LENGTH} characters")
        return value

    @field_validator("description")
    @classmethod
    def _says_something(cls, value: str) -> str:
        if not value.strip():
            raise ValueError("is empty; say what is to be built")
        return value

    @property
    def is_refactoring(self) -> bool:
        return self.kind == "refactor" or self.skill_name == REFACTOR_SKILL

    @property
    def closed_as(self) -> Literal["completed", "cancelled"] | None:
        """The final status, if the plan says that no work is left."""
        return _CLOSED.get((self.status or "").strip().lower())


def dependencies(features: Sequence[Feature]) -> dict[str, tuple[str, ...]]:
    """Map each open feature to those that it waits for. Refuses a plan that could never finish."""
    if not features:
        raise FleetError("The plan has no features. Add one with an id and a description.")
    if len(features) > MAX_FEATURES:
        raise FleetError(f"The plan has {len(features):,} features and the limit is {MAX_FEATURES:,}. Split it.")
    uses = Counter(feature.id for feature in features)
    if repeated := [id_ for id_, times in uses.items() if times > 1]:
        raise FleetError(f"More than one feature has the id {repeated[0]!r}. Give each its own.")
    open_ids = {feature.id for feature in features if not feature.closed_as}
    graph: dict[str, tuple[str, ...]] = {}
    previous: tuple[str, ...] = ()
    for feature in features:
        if feature.closed_as:
            continue
        wanted = previous if feature.depends_on is None else feature.depends_on
        if unknown := [id_ for id_ in wanted if id_ not in uses]:
            raise FleetError(
                f"Feature {feature.id!r} depends on {unknown[0]!r}, which is not in the plan. Correct its dependsOn."
            )
        graph[feature.id] = tuple(id_ for id_ in dict.fromkeys(wanted) if id_ in open_ids)
        previous = (feature.id,)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise FleetError(
            f"These features wait for each other: {' -> '.join(error.args[1][:20])}. Correct their dependsOn; "
            "a feature without one waits for the feature before it."
        ) from None
    return graph


# One line of a validation contract, which says what must be true of the running product once a mission is done.
class Assertion(Frozen):
    id: str
    """Such as VAL-AREA-001. Features name it in `fulfills`."""
    title: str
    body: str = ""


@dataclass(frozen=True)
class Skill:
    """A procedure that a worker follows."""

    name: str
    description: str
    body: str
    kind: Kind = "any"
    off_limits: tuple[str, ...] = ()
    files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    """What lies beside SKILL.md, by relative path, read on demand."""
    warnings: tuple[str, ...] = ()
    text: str = field(default="", repr=False)
    """The whole of SKILL.md."""
    place: str = ""
    """Its folder. Within a repository, the path is relative to the root."""

    def applied_to(self, feature: Feature) -> Feature:
        kind = feature.kind or (None if self.kind == "any" else self.kind)
        return feature.replace(skill_name=self.name, off_limits=(*feature.off_limits, *self.off_limits), kind=kind)
