"""What a client can ask for. Nothing here chooses a sandbox, a model or an endpoint, and unknown fields are refused."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fleet_rlm.domain.feature import DEFAULT_SKILL, MAX_FEATURES, Kind
from fleet_rlm.domain.mission import MAX_WORKERS

_NO_OPTION = r"^[^\x00-\x1f-][^\x00-\x1f]*$"
MAX_NUMBER = 2**53 - 1

# JSON Schema counts 2.0 as an integer.
WHOLE = BeforeValidator(lambda value: int(value) if isinstance(value, float) and value.is_integer() else value)
_Number = Annotated[int, WHOLE]

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$", max_length=64)]
RepoUrl = Annotated[
    str, Field(pattern=_NO_OPTION, max_length=2000, description="A git URL, or a path under the server's root.")
]
Ref = Annotated[str, Field(pattern=_NO_OPTION, max_length=250, description="A branch, tag or commit.")]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=2000)]
Paths = Annotated[
    list[Name],
    Field(max_length=100, description="Files or folders under the server's root, or URLs on hosts that it allows."),
]
IssueUrl = Annotated[Name, Field(description="An issue on a host that the server allows.")]
Concurrency = Annotated[int, Field(ge=1, le=64, description="Sub-calls at once."), WHOLE]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]
_Count = Annotated[int, Field(ge=1, le=MAX_NUMBER), WHOLE]
_Tally = Annotated[int, Field(ge=0, le=MAX_NUMBER), WHOLE]
_Amount = Annotated[float, Field(gt=0, le=1e9)]
_Lines = list[str] | str | None


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class FeatureSpec(BaseModel):
    """A feature, as in features.json. Unknown fields are kept."""

    model_config = ConfigDict(extra="allow", strict=True, alias_generator=to_camel)

    id: str | _Number
    description: str | list[str] = Field(description="What is to be built, whole in itself.")
    skill_name: str | None = None
    preconditions: _Lines = None
    expected_behavior: _Lines = None
    verification_steps: _Lines = None
    milestone: str | _Number | None = None
    fulfills: _Lines = None
    status: str | None = None
    depends_on: list[str | _Number] | str | _Number | None = Field(
        None, description="[] runs at once. Absent: after the one before it."
    )
    kind: Kind | None = Field(None, description="feature needs a test that fails without the change.")
    may_change_tests: _Lines = Field(None, description="Paths or globs of existing tests that it may change.")
    off_limits: _Lines = Field(None, description="Paths or globs that it may not touch.")
    acceptance: _Lines = Field(None, description="Commands that the verifier runs and the worker is never shown.")
    project: str | None = Field(None, description="For refactor-run: a refactoring project made from this repository.")
    agent: str | None = Field(None, description="Who builds it: react, or an ACP agent that the server has.")

    def data(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_unset=True)


class LimitChanges(Request):
    """As the flags of `fleet-rlm run`."""

    workers: Annotated[int, Field(ge=0, le=MAX_WORKERS), WHOLE] | None = None
    attempts: _Count | None = None
    max_steps: _Count | None = None
    attempt_tokens: _Count | None = None
    attempt_cost: _Amount | None = None
    attempt_minutes: _Amount | None = None
    max_total_steps: _Count | None = None
    max_tokens: _Count | None = None
    max_cost: _Amount | None = None
    max_minutes: _Amount | None = None
    review_rounds: _Tally | None = None
    max_added_features: _Tally | None = None


class MissionOptions(Request):
    id: Id | None = Field(None, description="Names the branch, fleet/ID. The same request with it starts nothing new.")
    repo_ref: Ref | None = None
    context_paths: Paths | None = None
    batch_concurrency: Concurrency | None = None
    skill: Name = Field(DEFAULT_SKILL, description="For features that name none.")
    limits: LimitChanges = LimitChanges()


class StartMission(MissionOptions):
    repo_url: RepoUrl
    features: list[FeatureSpec] = Field(min_length=1, max_length=MAX_FEATURES)


class StartFromIssue(MissionOptions):
    issue_url: IssueUrl
    repo_url: RepoUrl | None = Field(None, description="Absent: the issue's repository.")


class OpenPullRequest(Request):
    base: Ref | None = Field(None, description="The branch to merge into. Absent: the one that the mission began on.")
    remote: Ref | None = Field(None, description="For a checkout: the name of the remote to push to.")


class Resume(Request):
    limits: LimitChanges = LimitChanges()


class Sync(Resume):
    onto: Ref | None = Field(None, description="Absent: the branch that the mission began on.")


class Reply(Request):
    text: Text = Field(description="To a review: accept, or the reason to reject.")
    question: Name | None = Field(None, description="Its id, or its feature's. Needed if several are open.")
    accept: bool | None = Field(None, description="Decides a review, whatever the text says.")


class Steer(Request):
    text: Text
    feature: Name | None = Field(None, description="The feature whose workers it is for. Absent: all.")


class Amend(Request):
    features: list[FeatureSpec] | None = Field(
        None, min_length=1, max_length=MAX_FEATURES, description="A new id is added, and a known one is reworded."
    )
    task: Text | None = Field(None, description="One new feature in words, in place of `features`.")


class Skip(Request):
    feature: Name


class Retry(Skip):
    note: str = Field("", max_length=20_000)


class Verify(Request):
    repo_url: RepoUrl
    base: Ref | None = None
    head: Ref | None = Field(None, description="Absent: the working tree.")
    feature: FeatureSpec | None = None
    handoff: dict[str, Any] | None = Field(None, description="As in docs/handoff.schema.json.")
    coverage: bool = False


class Ask(Request):
    question: Text
    paths: Paths = Field(min_length=1)
    max_steps: Annotated[int, Field(ge=1, le=200), WHOLE] = 20
    max_tokens: _Count | None = None
    max_cost: _Amount | None = None
