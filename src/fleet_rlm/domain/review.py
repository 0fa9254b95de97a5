"""What a review is asked, and what it reports. The field descriptions reach the model."""

from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from fleet_rlm.domain.base import Frozen

Role = Literal["reviewer", "tester", "steward", "arbiter"]
"""A reviewer reads landed diffs, and a tester uses the running product. A steward does triage: it decides what becomes
of the issues, undone work and failures that handoffs leave open. An arbiter settles a `needs-review` verdict in the
place of a person, when the mode is `unattended`."""
Mode = Literal["on", "off", "unattended"]


class Item(Frozen):
    """Something for a tester to try, or for a steward to decide."""

    id: str
    feature: str | None
    text: str
    kind: Literal["assertion", "step", "issue", "undone", "failure"]


class ReviewSpec(Frozen):
    role: Role
    subjects: tuple[str, ...]
    """The ids of the features under review."""
    items: tuple[Item, ...] = ()


class Fault(Frozen):
    feature: str = Field(description="The id of the feature that is at fault.")
    problem: str = Field(min_length=1, description="What is wrong, and what should happen instead.")
    evidence: str = Field(min_length=1, description="The file and line, or a command and what it printed.")


class Trial(Frozen):
    item: str = Field(description="Its id.")
    result: Literal["passed", "failed", "untested"]
    command: str = Field("", description="The bash command that shows it, exactly as you ran it.")
    observed: str = Field(min_length=1, description="What you saw, or why it could not be tried.")
    output: SkipJsonSchema[str] = ""
    """What that command printed, from our own record."""


class Proposal(Frozen):
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$")
    description: str = Field(pattern=r"\S", description="Whole in itself: its worker sees no other.")
    needs_test: bool = Field(False, description="True if a test can show the behaviour that it adds or mends.")
    """It gives the kind `feature`. A model chooses no other kind, since that could weaken what the verifier asks."""


class Decision(Frozen):
    item: str = Field(description="Its id.")
    action: Literal["build", "dismiss", "leave"]
    reason: str = Field(min_length=1)
    features: tuple[Proposal, ...] = Field((), description="For build. They run in this order.")


class Opinion(Frozen):
    summary: str = ""
    faults: tuple[Fault, ...] = ()
    trials: tuple[Trial, ...] = ()
    decisions: tuple[Decision, ...] = ()
    ruling: Literal["accept", "reject", "defer"] | None = None
