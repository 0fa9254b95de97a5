"""One repository on a forge. This holds what the APIs share, and a subclass for each forge holds the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from fleet_rlm.domain.base import explain
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.forges.addresses import RepoAddress
from fleet_rlm.integrations.forges.http import ForgeHttp
from fleet_rlm.integrations.forges.models import (
    Collaborator,
    Comment,
    FailedCheck,
    Issue,
    IssueEvent,
    LineComment,
    Pull,
    RepoInfo,
    Review,
    Status,
    User,
)

M = TypeVar("M", bound=BaseModel)


class Forge(ABC):
    """It has no method that merges, closes or deletes anything."""

    def __init__(self, address: RepoAddress, http: ForgeHttp, api: str) -> None:
        self.address, self.http, self._api = address, http, api
        self._repo = f"{api}/repos/{address.owner}/{address.name}"
        self._writers: dict[str, bool] = {}

    @cached_property
    def info(self) -> RepoInfo:
        return self._get(RepoInfo, self._repo)

    def can_write(self, user: User) -> bool:
        """Say whether a person may push to the repository. Raises `RefusedError` if the token cannot find out."""
        if not user.login or user.type == "Bot":
            return False
        if (login := user.login.lower()) not in self._writers:
            is_owner = login == self.info.full_name.partition("/")[0].lower()
            self._writers[login] = is_owner or self._can_write(login)
        return self._writers[login]

    def forget_permissions(self) -> None:
        self._writers.clear()

    def is_own_account(self, user: User) -> bool:
        return user.login == self.account if self.account else user.type == "Bot"

    def issue(self, number: int) -> Issue:
        return self._get(Issue, f"{self._repo}/issues/{number}")

    def labelled_issues(self, label: str) -> list[Issue]:
        """List the open issues with a label, oldest first. Gitea lists every issue if the label does not exist."""
        found = self._list(Issue, f"{self._repo}/issues", state="open", labels=label, **self._only_issues)
        issues = {issue.number: issue for issue in found if issue.has_label(label) and issue.pull_request is None}
        return [issues[number] for number in sorted(issues)]

    def comments(self, number: int) -> list[Comment]:
        """List the comments on an issue, or in a pull request's conversation."""
        return self._list(Comment, f"{self._repo}/issues/{number}/comments")

    def post(self, number: int, body: str) -> None:
        self.http.json("POST", f"{self._repo}/issues/{number}/comments", {"body": body})

    def pull(self, number: int) -> Pull:
        return self._get(Pull, f"{self._repo}/pulls/{number}")

    def pulls_from(self, branch: str, base: str) -> list[Pull]:
        """List the pull requests of a branch. Anyone can open one from a branch of that name in a fork."""
        return [pull for pull in self._pulls(branch, base) if (pull.branch, pull.head_repo) == (branch, self.info.id)]

    def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull:
        fields = {"head": branch, "base": base, "title": title, "body": body}
        return self._parse(Pull, self.http.json("POST", f"{self._repo}/pulls", fields))

    def set_pull_body(self, number: int, body: str) -> None:
        self.http.json("PATCH", f"{self._repo}/pulls/{number}", {"body": body})

    def reviews(self, number: int) -> list[Review]:
        return self._list(Review, f"{self._repo}/pulls/{number}/reviews")

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        """List the checks whose latest run on a commit has failed."""
        statuses = self._list(Status, f"{self._repo}/commits/{commit}/status", key="statuses")
        failed = (status for status in statuses if status.state in ("failure", "error"))
        return [FailedCheck(name=status.context, output=status.description) for status in failed]

    @property
    @abstractmethod
    def account(self) -> str | None:
        """The name of the token's account. An app's token has none."""

    @abstractmethod
    def check_permissions_are_visible(self) -> None:
        """Raise unless the token can find out who has write access."""

    @abstractmethod
    def events(self, number: int) -> list[IssueEvent]:
        """List what has happened to an issue, oldest first."""

    @abstractmethod
    def may_be_edited_since(self, issue: Issue, moment: datetime) -> bool:
        """Say whether the issue's description, as it was read, may be newer than a moment."""

    @abstractmethod
    def line_comments(self, number: int, reviews: Iterable[Review]) -> list[LineComment]: ...

    @property
    def _only_issues(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def _can_write(self, login: str) -> bool: ...

    @abstractmethod
    def _pulls(self, branch: str, base: str) -> list[Pull]: ...

    @abstractmethod
    def _items(self, url: str, key: str = "", **query: str) -> list[Any]:
        """Read every page of a list. `key` is the field that holds it, if a page is an object."""

    def _permission(self, login: str) -> str:
        return self._get(Collaborator, f"{self._repo}/collaborators/{quote(login, safe='')}/permission").permission

    def _get(self, model: type[M], url: str) -> M:
        return self._parse(model, self.http.json("GET", url))

    def _list(self, model: type[M], url: str, key: str = "", **query: str) -> list[M]:
        return [self._parse(model, item) for item in self._items(url, key, **query)]

    def _page(self, page: Any, key: str) -> list[dict[str, Any]]:
        items = (page.get(key) if key and isinstance(page, dict) else page) or []
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise FleetError(f"{self.address.forge} sent something else in place of a list. Check the URL.")
        return items

    def _parse(self, model: type[M], data: object) -> M:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            raise FleetError(f"{self.address.forge} sent a reply that cannot be read: {explain(error)}.") from None
