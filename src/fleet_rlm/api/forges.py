"""The routes that start from an issue, and that open a pull request."""

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.forge import PullRequest
from fleet_rlm.domain.mission import Mission
from fleet_rlm.serving import requests

routes = router("missions")


@routes.post("/issue-missions", status_code=202)
def start_from_issue(body: requests.StartFromIssue, server: ServerDep) -> Mission:
    """Starts a mission that resolves an issue. It runs in the background, and is listed among the other missions."""
    return server.start_from_issue(body)


@routes.post("/missions/{id}/pull-request")
def open_pull_request(id: requests.Id, server: ServerDep, body: requests.OpenPullRequest | None = None) -> PullRequest:
    """Pushes the branch, and opens its pull request or updates the one that is open. It uses the server's token."""
    return server.pull_request(id, body or requests.OpenPullRequest())
