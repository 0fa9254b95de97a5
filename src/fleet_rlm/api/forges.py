"""The route that opens a pull request."""

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.forge import PullRequest
from fleet_rlm.serving import requests

routes = router("missions")


@routes.post("/missions/{id}/pull-request")
def open_pull_request(id: requests.Id, server: ServerDep, body: requests.OpenPullRequest | None = None) -> PullRequest:
    """Pushes the branch, and opens its pull request or updates the one that is open. It uses the server's token."""
    return server.pull_request(id, body or requests.OpenPullRequest())
