"""GitHub, and GitHub Enterprise Server."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import AliasPath, AwareDatetime, Field

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import printable
from fleet_rlm.integrations import pages
from fleet_rlm.integrations.forges.addresses import GITHUB, RepoAddress
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.http import ForgeHttp, suppress_refusal
from fleet_rlm.integrations.forges.models import FailedCheck, Issue, IssueEvent, LineComment, Pull, Review, Text, User

API_VERSION = "2022-11-28"
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""
_MAX_LOGS, _LOG_TAIL = 5, 6000


class _LastEdit(Frozen):
    at: AwareDatetime | None = Field(validation_alias=AliasPath("data", "repository", "issue", "lastEditedAt"))


class _CheckRun(Frozen):
    id: int
    name: Text
    conclusion: str | None = None
    app: str | None = Field(None, validation_alias=AliasPath("app", "slug"))
    title: Text = Field("", validation_alias=AliasPath("output", "title"))
    summary: Text = Field("", validation_alias=AliasPath("output", "summary"))
    text: Text = Field("", validation_alias=AliasPath("output", "text"))


class GitHub(Forge):
    def __init__(self, address: RepoAddress, http: ForgeHttp) -> None:
        is_public = address.forge == GITHUB
        super().__init__(address, http, "https://api.github.com" if is_public else f"{address.forge}/api/v3")
        self._graphql = f"{self._api.removesuffix('/v3')}/graphql"
        http.headers |= {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}
        http.scopes = "The token needs the scope repo, or write access to contents, issues and pull requests."

    @cached_property
    def account(self) -> str | None:
        with suppress_refusal(403):
            return self._get(User, f"{self._api}/user").login
        return None

    def check_permissions_are_visible(self) -> None:
        self._can_write(self.account or self.address.owner)

    def events(self, number: int) -> list[IssueEvent]:
        items = self._items(f"{self._repo}/issues/{number}/events")
        events = (item | {"kind": item.get("event"), "user": item.get("actor")} for item in items)
        return sorted((self._parse(IssueEvent, event) for event in events), key=lambda event: event.id)

    def may_be_edited_since(self, issue: Issue, moment: datetime) -> bool:
        """Only the GraphQL API says when a description was edited."""
        variables = {"owner": self.address.owner, "name": self.address.name, "number": issue.number}
        reply = self.http.json("POST", self._graphql, {"query": _LAST_EDIT, "variables": variables})
        edited = self._parse(_LastEdit, reply).at
        return edited is not None and edited >= moment

    def line_comments(self, number: int, reviews: Iterable[Review]) -> list[LineComment]:
        wanted = {review.id for review in reviews}
        comments = self._list(LineComment, f"{self._repo}/pulls/{number}/comments") if wanted else []
        return [comment for comment in comments if comment.review in wanted]

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        runs = self._list(_CheckRun, f"{self._repo}/commits/{commit}/check-runs", key="check_runs", filter="latest")
        checks = super().failed_checks(commit)
        for position, run in enumerate(run for run in runs if run.conclusion in ("failure", "timed_out")):
            log = self._log(run.id) if run.app == "github-actions" and position < _MAX_LOGS else ""
            output = "\n".join(filter(None, (run.title, run.summary, run.text, log)))
            checks.append(FailedCheck(name=run.name, output=output))
        return checks

    def _log(self, job: int) -> str:
        """Return a job's log up to its last error, if it can be had. It is on another server, which gets no token."""
        with suppress(FleetError):
            reply = self.http.send("GET", f"{self._repo}/actions/jobs/{job}/logs")
            if reply.has_redirect_location:
                with pages.opened(reply.headers["location"]) as stream:
                    log = pages.read(stream, pages.MAX_BYTES, "The log").decode(errors="replace")
                before, mark, after = log.rpartition("##[error]")
                log = before + mark + after.partition("\n")[0] if mark else log
                return printable(re.sub(r"(?m)^\S+Z ", "", log[-3 * _LOG_TAIL :]))[-_LOG_TAIL:]
        return ""

    def _can_write(self, login: str) -> bool:
        with suppress_refusal(404):
            # The role maintain is given as write, and triage as read.
            return self._permission(login) in ("admin", "write")
        return False

    def _pulls(self, branch: str, base: str) -> list[Pull]:
        owner = self.info.full_name.partition("/")[0]
        return self._list(Pull, f"{self._repo}/pulls", head=f"{owner}:{branch}", state="all")

    def _items(self, url: str, key: str = "", **query: str) -> list[Any]:
        return [item for page in self.http.linked_pages(url, per_page=100, **query) for item in self._page(page, key)]
