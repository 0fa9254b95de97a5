"""Turns an issue on a forge into a plan. Its text only ever becomes a description, never another field."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.text import count
from fleet_rlm.formats.model import Plan
from fleet_rlm.integrations.forges.addresses import IssueAddress, RepoAddress
from fleet_rlm.integrations.forges.connection import connect
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.http import RefusedError
from fleet_rlm.integrations.forges.models import Comment, Issue
from fleet_rlm.orchestrator.start import request
from fleet_rlm.runtime.prompts import forge as prompts
from fleet_rlm.workspace.repository import Repository

MARKER = "<!-- fleet-rlm:"
"""Each comment of ours starts with this. The account does not tell, since the token may be a maintainer's own."""


def read(
    app: AppContext, url: str, features: request.Features | None, task: str | None, repo: request.AnyPath
) -> tuple[Plan, request.AnyPath, str]:
    """Return the plan, the repository and the issue's own URL. Beside a plan or a task, the issue joins the brief."""
    address = IssueAddress.parse(url)
    given = None if features is None and task is None else request.plan_of(features, task)
    with connect(address.repo, app.forge_access, needs_token=False) as forge:
        if (issue := forge.issue(address.number)).pull_request is not None:
            raise FleetError(f"{address.url} is a pull request. Give the URL of an issue.")
        plan = plan_of(forge, issue, forge.comments(issue.number))
    if given:
        brief = f"{given.brief}\n\n{plan.features[0].description}".strip()
        plan = replace(given, brief=brief, warnings=(*given.warnings, *plan.warnings))
    return plan, _default_repo(app, address.repo) if repo == "." else repo, address.url


def plan_of(forge: Forge, issue: Issue, comments: Sequence[Comment], approved: datetime | None = None) -> Plan:
    """Keep the comments of people with write access, and those of the issue's author up to when it was `approved`."""

    def is_trusted(comment: Comment) -> bool:
        if comment.user.login and comment.user == issue.user and (not approved or comment.updated_at < approved):
            return True
        try:
            return forge.can_write(comment.user)
        except RefusedError:
            if approved:
                raise
        return False

    theirs = [comment for comment in comments if not comment.body.startswith(MARKER)]
    kept = [(comment.user.login, comment.body) for comment in theirs if is_trusted(comment)]
    url = IssueAddress(forge.address, issue.number).url
    description = prompts.issue(url, issue.user.login, issue.title, issue.body, kept)
    warnings = []
    if left := len(theirs) - len(kept):
        warnings.append(f"Left out {count(left, 'comment')} on the issue, by people not known to have write access.")
    if len(issue.body) > prompts.MAX_BODY or sum(len(text) for _, text in kept) > prompts.MAX_COMMENTS:
        warnings.append("The issue is too long, so the middle of its description or of its comments is left out.")
    return Plan((Feature(id=f"issue-{issue.number}", description=description),), warnings=tuple(warnings))


def _default_repo(app: AppContext, address: RepoAddress) -> str:
    """Choose the current folder if it is a checkout of the issue's repository, and else that repository's URL."""
    with suppress(FleetError):
        urls = Repository.at(".").remotes().values()
        if any(address.is_same(RepoAddress.parse(url, app.forge_access.own_forge)) for url in urls):
            return "."
    return address.clone_url
