"""Gitea, and Forgejo, which has the same API."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from fleet_rlm.domain.base import Frozen
from fleet_rlm.integrations.forges.addresses import RepoAddress
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.http import MAX_PAGES, ForgeHttp, RefusedError, suppress_refusal
from fleet_rlm.integrations.forges.models import Issue, IssueEvent, LineComment, Pull, Review, User

_WRITE = ("write", "admin", "owner")
_KINDS = {"close": "closed", "change_title": "renamed"}


class _Team(Frozen):
    id: int
    units_map: dict[str, str] | None = None


class Gitea(Forge):
    def __init__(self, address: RepoAddress, http: ForgeHttp) -> None:
        super().__init__(address, http, f"{address.forge}/api/v1")
        http.scopes = "The token needs the scopes write:repository, write:issue and read:user, and write access."

    @cached_property
    def account(self) -> str | None:
        return self._get(User, f"{self._api}/user").login

    def check_permissions_are_visible(self) -> None:
        self._can_write(self.address.owner)

    def events(self, number: int) -> list[IssueEvent]:
        events = []
        for item in self._items(f"{self._repo}/issues/{number}/timeline"):
            kinds = _KINDS | {"label": "labeled" if item.get("body") == "1" else "unlabeled"}
            events.append(self._parse(IssueEvent, item | {"kind": kinds.get(str(item.get("type")), "other")}))
        return sorted(events, key=lambda event: event.id)

    def may_be_edited_since(self, issue: Issue, moment: datetime) -> bool:
        """The API does not tell an edit from any other change, such as a new comment."""
        return issue.updated_at > moment

    def line_comments(self, number: int, reviews: Iterable[Review]) -> list[LineComment]:
        urls = [
            f"{self._repo}/pulls/{number}/reviews/{review.id}/comments" for review in reviews if review.comments_count
        ]
        return [comment for url in urls for comment in self._list(LineComment, url) if not comment.resolver]

    @property
    def _only_issues(self) -> dict[str, str]:
        return {"type": "issues"}

    def _can_write(self, login: str) -> bool:
        """Only an administrator may ask for a person's permission, and the answer leaves out that of their teams."""
        if (teams := self._teams()) is None:  # Without teams, exactly those with write access can be assigned.
            assignees = self._list(User, f"{self._repo}/assignees")
            return any(user.login.lower() == login.lower() for user in assignees)
        try:
            if self._permission(login) in _WRITE:
                return True
        except RefusedError as error:
            if error.status == 404:
                return False
            raise RefusedError(
                error.status,
                f"The token cannot find out who may write to {self.address.url}, which belongs to an organization. "
                "Make its account an administrator of the repository.",
            ) from None
        writing = (team for team in teams if (team.units_map or {}).get("repo.code") in _WRITE)
        return any(self._is_known_member(team, login) for team in writing)

    def _is_known_member(self, team: _Team, login: str) -> bool:
        """Only a team's members and the organization's owners are told who is in it."""
        try:
            self.http.json("GET", f"{self._api}/teams/{team.id}/members/{quote(login, safe='')}")
        except RefusedError:
            return False
        return True

    def _teams(self) -> list[_Team] | None:
        """List the repository's teams, or return None if it belongs to a person."""
        with suppress_refusal(405):
            return self._list(_Team, f"{self._repo}/teams")
        return None

    def _pulls(self, branch: str, base: str) -> list[Pull]:
        """No list can be filtered by branch, so of the closed ones only the first into this base is found."""
        pulls = self._list(Pull, f"{self._repo}/pulls", state="open")
        with suppress_refusal(404):
            pulls.append(self._get(Pull, f"{self._repo}/pulls/{quote(base, safe='')}/{quote(branch)}"))
        return pulls

    def _items(self, url: str, key: str = "", **query: str) -> list[Any]:
        """Read until a page has nothing new. Some lists ignore the page's number, and some have no `Link` header."""
        items: dict[str, Any] = {}
        for number in range(1, MAX_PAGES + 1):
            page = self._page(self.http.json("GET", url, page=number, limit=50, **query), key)
            if not (new := {str(item.get("id")): item for item in page if str(item.get("id")) not in items}):
                return list(items.values())
            items |= new
        raise self.http.too_long(url)
