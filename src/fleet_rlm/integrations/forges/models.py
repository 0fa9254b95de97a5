"""The parts of a forge's replies that we use. GitHub and Gitea give most of them the same names."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, AwareDatetime, BeforeValidator, Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.text import printable

Text = Annotated[str, BeforeValidator(lambda value: printable(value) if isinstance(value, str) else value or "")]
Commit = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$")]


class User(Frozen):
    login: str = ""
    type: str = "User"


Author = Annotated[User, BeforeValidator(lambda value: value or {})]
"""A deleted account has no name."""


class Label(Frozen):
    name: Text


class Permissions(Frozen):
    push: bool = False


class Collaborator(Frozen):
    permission: str


class RepoInfo(Frozen):
    id: int
    full_name: str
    default_branch: str
    permissions: Permissions | None = None


class Issue(Frozen):
    number: int
    title: Text
    body: Text = ""
    user: Author
    labels: Annotated[tuple[Label, ...], BeforeValidator(lambda value: value or ())] = ()
    updated_at: AwareDatetime
    pull_request: dict[str, Any] | None = None

    def has_label(self, name: str) -> bool:
        return any(label.name.casefold() == name.casefold() for label in self.labels)


class IssueEvent(Frozen):
    id: int
    kind: str
    """`labeled`, `unlabeled`, `closed` and `renamed` are those that we act on."""
    user: Author
    created_at: AwareDatetime
    label: Label | None = None

    def is_about(self, label: str) -> bool:
        return self.label is not None and self.label.name.casefold() == label.casefold()


class Comment(Frozen):
    id: int
    user: Author
    body: Text = ""
    html_url: Text = ""
    updated_at: AwareDatetime


class LineComment(Comment):
    review: int | None = Field(None, validation_alias="pull_request_review_id")
    path: Text
    diff_hunk: Text = ""
    resolver: User | None = None


class Review(Frozen):
    id: int
    user: Author
    body: Text = ""
    html_url: Text = ""
    state: str
    dismissed: bool = False
    comments_count: int = 0

    @property
    def is_active(self) -> bool:
        """Whether it has been submitted, and not dismissed. A token's own account also sees its drafts."""
        return not self.dismissed and self.state not in ("PENDING", "DISMISSED", "REQUEST_REVIEW")


class Pull(Frozen):
    number: int
    html_url: Text
    state: Literal["open", "closed"]
    body: Text = ""
    merged_at: AwareDatetime | None = None
    base: str = Field(validation_alias=AliasPath("base", "ref"))
    branch: str = Field(validation_alias=AliasPath("head", "ref"))
    commit: Commit = Field(validation_alias=AliasPath("head", "sha"))
    head_repo: int | None = Field(None, validation_alias=AliasPath("head", "repo", "id"))


class Status(Frozen):
    id: int
    context: Text
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: Text = ""


class FailedCheck(Frozen):
    name: str
    output: str
