"""Finds out which kind of forge a repository is on, and connects to it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.forges.addresses import GITHUB, ForgeAccess, RepoAddress
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.gitea import Gitea
from fleet_rlm.integrations.forges.github import GitHub
from fleet_rlm.integrations.forges.http import ForgeHttp


@contextmanager
def connect(address: RepoAddress, access: ForgeAccess, *, needs_token: bool = True) -> Iterator[Forge]:
    """If a token is needed and there is none for this forge, nothing is sent to it at all."""
    token, advice = access.token_for(address.forge), access.how_to_sign_in(address.forge)
    if needs_token and not token:
        raise FleetError(f"There is no token for {address.forge}. {advice}")
    with closing(ForgeHttp(address.forge, token, advice)) as http:
        if address.forge == GITHUB or "x-github-request-id" in http.send("GET", f"{http.forge}/api/v3/meta").headers:
            yield GitHub(address, http)
        elif http.send("GET", f"{http.forge}/api/v1/version").status_code == 404:
            raise FleetError(f"{address.forge} is neither GitHub, Gitea nor Forgejo. Check the URL.")
        else:
            yield Gitea(address, http)
