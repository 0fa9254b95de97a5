"""The hosts from which a server fetches issues and pages for its clients."""

import re
from collections.abc import Sequence

from fleet_rlm.domain.errors import FleetError, ForbiddenError
from fleet_rlm.domain.text import one_line

_HOST = re.compile(r"([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
_PORTS = {"http": 80, "https": 443}


class AllowedHosts:
    def __init__(self, hosts: Sequence[str]) -> None:
        """A host without a port stands for the usual ports of HTTP and HTTPS."""
        self._hosts = {host.lower() for host in hosts}
        if bad := [host for host in self._hosts if not _HOST.fullmatch(host)]:
            raise FleetError(f"--allow-fetch is {min(bad)!r}. Give a host, such as github.com or git.example.com:3000.")

    def check(self, url: str) -> None:
        """Refuse a URL on another host. It is read by the library that would request it, so the two agree."""
        import httpx

        try:
            address = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError):
            raise FleetError("A URL in the request is not well formed. Correct it.") from None
        name, usual = address.raw_host.decode(), _PORTS.get(address.scheme)
        host, port = f"[{name}]" if ":" in name else name, address.port or usual
        wanted = host if port == usual else f"{host}:{port}"
        if not usual or not self._hosts & {wanted, f"{host}:{port}"}:
            shown = one_line(wanted, 300)
            raise ForbiddenError(
                f"This server fetches nothing from {shown}. Its operator can add --allow-fetch {shown}."
            )
