"""A mission: what was asked for, and how far it has come."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from fleet_rlm.domain.base import Frozen, explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import DEFAULT_AGENT, DEFAULT_SKILL, Assertion, Feature
from fleet_rlm.domain.forge import WatchOrigin
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mcp import McpChoice
from fleet_rlm.domain.review import Mode, Opinion, ReviewSpec
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import flag
from fleet_rlm.domain.verdict import Finding, Verdict

MissionStatus = Literal["running", "waiting", "completed", "failed", "cancelled"]
FeatureStatus = Literal["pending", "running", "waiting", "completed", "failed", "blocked", "cancelled"]
FINISHED: tuple[MissionStatus, ...] = ("completed", "failed", "cancelled")
SKIPPED = "A person skipped it."
"""The reason of a feature that was skipped. Its status is `cancelled`."""
_MISSION_BUDGETS = ("max_total_steps", "max_tokens", "max_cost", "max_minutes")
MAX_WORKERS = 100
"""The most in one process, since DSPy keeps no more connections to a provider."""


class Limits(Frozen):
    workers: int = Field(4, ge=0, le=MAX_WORKERS)
    """How many work at once in the process that runs the mission."""
    attempts: int = Field(2, ge=1)
    """How many each feature gets."""

    # For each attempt.
    max_steps: int = Field(100, ge=1)
    attempt_tokens: int | None = Field(None, ge=1)
    attempt_cost: float | None = Field(None, gt=0, allow_inf_nan=False)
    attempt_minutes: float | None = Field(None, gt=0, allow_inf_nan=False)

    # For the mission.
    max_total_steps: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_minutes: float | None = Field(None, gt=0, allow_inf_nan=False)

    review_rounds: int = Field(2, ge=0)
    """How often the faults of one feature, and then of its fixes, become a fix feature."""
    max_added_features: int = Field(10, ge=0)

    def with_changes(self, changes: Mapping[str, float | None]) -> Self:
        """Return checked limits with these changes. A change to None counts as not given."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        given = {name: value for name, value in changes.items() if value is not None}
        try:
            return self.model_validate(self.model_dump() | given)
        except ValidationError as error:
            raise FleetError(f"Bad limit {explain(error)}. Correct {flag(str(error.errors()[0]['loc'][0]))}.") from None


class Loan(Frozen):
    """The name of a file or a variable that the user lends to sandboxes. It never holds the content."""

    kind: Literal["copy", "env"]
    name: str
    folder: Path | None = None
    """Where a file's path starts, if not in the checkout."""
    is_repeatable: bool = False
    """Whether the name is enough to read it again. A spelled-out value, or a line of the config file, may be gone."""


class MissionConfig(Frozen):
    """What the user chose at the start. It holds no secret, since it is stored."""

    repo: Path
    base: str
    """The commit that the branch began on, or that the last `sync` brought it to."""
    base_ref: str | None = None
    """The full name of the branch that `base` was taken from, if it was given by one."""
    sandbox: str
    model: str | None = None
    api_base: str | None = None
    """Left out if it could hold a password."""
    has_own_lm: bool = False
    """Whether it runs on a program's own `dspy.LM`, which cannot be stored."""
    skill: str = DEFAULT_SKILL
    agent: str | None = None
    """Who builds the features that name no agent. It is None in a mission from before features could name one."""
    program: str = ""
    """The instructions and examples of an optimized agent, which every worker is given."""
    limits: Limits = Limits()
    brief: str = ""
    """The text of mission.md."""
    record: Path | None = None
    replay: Path | None = None
    url: str | None = None
    """Where `repo` was cloned from, without credentials."""
    push: bool = False
    issue: str | None = None
    """The URL of the issue that it was started from."""
    watch: WatchOrigin | None = None
    volume: str | None = None
    context: tuple[Path, ...] = ()
    review: Mode = "off"
    review_model: str | None = None
    batch_concurrency: int | None = None
    request: str | None = None
    """A digest of what was asked for, by which a repeated request is known."""
    served: bool = False
    """Whether a server ran it last. A server then resumes it."""
    has_rounds: bool = False
    """Whether a feature needs a refactoring project, which is on this machine alone."""
    manifest: Path | None = None
    """The file in the home from which its manifest was copied at the start."""
    loans: tuple[Loan, ...] = ()
    """What is lent to its sandboxes. No other machine has these, so none joins a mission with any."""
    mcp: McpChoice | None = None
    """Its workers' MCP servers. A replay and a trial of `eval` have None, and get none whatever the settings say."""
    portable: bool = False
    """Whether other machines can work on it. They have no recording, lent files or tools of a program's own."""
    supervised: bool = False
    """Whether Temporal dispatches it. Another machine then takes over from a coordinator that is lost."""
    coordinator_home: str | None = None
    """The id of the home whose machines alone can do that. For a URL, any machine can."""
    first_repo: Path | None = None
    """The clone that it began in, if another machine's has become its `repo` since."""
    identity: dict[str, str] = Field(default_factory=dict)
    """Under Temporal, the variables that make git commit as the user, whichever machine coordinates."""

    def agent_for(self, feature: Feature) -> str:
        return (feature.agent or self.agent) if self.agent else DEFAULT_AGENT

    @property
    def base_branch(self) -> str | None:
        """The name of `base_ref` as a forge knows it."""
        return self.base_ref and re.sub(r"^refs/(heads|remotes/[^/]+)/", "", self.base_ref)


class PlanAttachments(Frozen):
    """What comes with a plan, beside its features."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    contract: tuple[Assertion, ...] = ()
    factory_files: dict[str, bytes] = Field(default_factory=dict, alias="kit")
    """Files that stand in for the repository's own under `.factory/`."""


class Question(Frozen):
    id: str
    feature: str
    text: str
    kind: Literal["question", "review", "decision"] = "question"
    findings: tuple[Finding, ...] = ()
    diff: str = ""
    """The start of the change that is to be reviewed."""


class UserDecision(Frozen):
    """Something that the user said or chose during a mission. It is part of the spec from then on."""

    kind: Literal["message", "answer", "acceptance", "rejection", "note", "skip", "amendment"]
    """`acceptance` and `rejection` settle a review, and `note` comes with a retry."""
    features: tuple[str, ...] = ()
    """The features that it is about. A message without any is about all."""
    text: str = ""
    question: str = ""
    """What an answer replies to."""

    @property
    def is_for_everyone(self) -> bool:
        return self.kind in ("answer", "skip") or not self.features

    @property
    def summary(self) -> str:
        """Say to a person what was decided, without the features."""
        wording = {
            "message": f"Message: {self.text}",
            "answer": f"Answer: {self.text}",
            "acceptance": f"Accepted the change. {self.text}",
            "rejection": f"Rejected the change: {self.text}",
            "note": f"Retry, with the note: {self.text}",
            "skip": "Skipped.",
            "amendment": "Added or reworded.",
        }
        return wording[self.kind].strip()


Asked = TypeVar("Asked", bound=Question)
AskerOf = Callable[[Asked, Callable[[], bool]], str | None]
"""Takes a question and a test of whether it is still open. Returns the answer, or None to leave it for later."""
Asker = AskerOf[Question]


class FeatureState(Frozen):
    id: str
    status: FeatureStatus = "pending"
    attempts: int = 0
    commit: str | None = None
    handoff: Handoff | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    """Why it has not landed."""
    unlanded: str | None = None
    """A ref in the user's repository that holds its last change, if that did not land."""


class Review(ReviewSpec):
    id: str
    milestone: str | None
    status: FeatureStatus
    reason: str | None = None
    opinion: Opinion | None = None
    added: tuple[str, ...] = ()
    """The features that came of it."""


class Mission(Frozen):
    id: str
    status: MissionStatus
    reason: str | None = None
    """Why it is waiting, or failed although its features landed."""
    branch: str
    repo: Path
    url: str | None = None
    base: str
    base_branch: str | None = None
    """The branch that it began on, which `sync` follows."""
    created_at: datetime
    features: tuple[FeatureState, ...]
    reviews: tuple[Review, ...] = ()
    questions: tuple[Question, ...]
    decisions: tuple[UserDecision, ...] = ()
    usage: Usage
    limits: Limits = Limits()
    sandbox: str = "local"
    agent: str = DEFAULT_AGENT
    """Who builds the features that name no agent of their own."""
    model: str | None = None
    api_base: str | None = None
    context_paths: tuple[Path, ...] = ()
    issue: str | None = None
    pull_request: str | None = None
    limits_reached: tuple[str, ...] = ()
    """The limits that `resume` would have to raise."""

    @property
    def spent_budgets(self) -> list[str]:
        """The limits reached that pause the whole mission, and not only end a feature."""
        return [limit for limit in self.limits_reached if limit in _MISSION_BUDGETS]


def branch_of(mission: str) -> str:
    return f"fleet/{mission}"
