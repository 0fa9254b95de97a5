"""Reads the URLs of repositories and issues, and says which forge a token belongs to."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from fleet_rlm.domain.errors import FleetError

GITHUB = "https://github.com"
GITHUB_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_GITHUB_PREFIXES = ("ghp_", "gho_", "ghu_", "ghs_", "github_pat_")
_NAME = r"(?!\.+(?:/|$))[A-Za-z0-9_.-]+"
_HTTP = re.compile(
    rf"(https?)://(?:[^/?#\\]*@)?([A-Za-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{{1,5}}))?((?:/~?{_NAME})*)/*", re.IGNORECASE
)
_SSH = re.compile(rf"(?:ssh://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/|(?:[\w.-]+@)?([\w.-]+):/?)({_NAME}/{_NAME})/*")


def normalized(url: str) -> str | None:
    """Spell an HTTP URL in one way, without credentials. None if it has a query, an escape or a `..` in it."""
    if not (found := _HTTP.fullmatch(url)) or int(found[3] or 0) > 65535:
        return None
    scheme, host, port, path = found[1].lower(), found[2].lower(), found[3], found[4]
    is_usual = port in (None, "443" if scheme == "https" else "80")
    address = f"{scheme}://{host}{'' if is_usual else f':{port}'}"
    return (GITHUB if re.fullmatch(r"https?://(www\.)?github\.com", address) else address) + path


@dataclass(frozen=True)
class RepoAddress:
    forge: str
    """The address of the forge's front page."""
    owner: str
    name: str

    @classmethod
    def parse(cls, url: str, own_forge: str = GITHUB) -> Self | None:
        """Read an HTTP or SSH URL. An SSH URL has no web address in it, so `own_forge` is taken if its host fits."""
        if ssh := _SSH.fullmatch(url):
            host = (ssh[1] or ssh[2]).lower().replace("ssh.github.com", "github.com")
            url = f"{own_forge if host == urlsplit(own_forge).hostname else f'https://{host}'}/{ssh[3]}"
        if not (plain := normalized(url)) or not (plain := normalized(plain.removesuffix(".git"))):
            return None
        return cls(*plain.rsplit("/", 2)) if plain.count("/") >= 4 else None

    @property
    def url(self) -> str:
        return f"{self.forge}/{self.owner}/{self.name}"

    @property
    def clone_url(self) -> str:
        return f"{self.url}.git"

    def is_same(self, other: "RepoAddress | None") -> bool:
        return other is not None and self.url.lower() == other.url.lower()


@dataclass(frozen=True)
class IssueAddress:
    repo: RepoAddress
    number: int

    @classmethod
    def parse(cls, url: str) -> Self:
        found = re.fullmatch(r"(https?://[^?#]+)/issues/([1-9][0-9]{0,11})/?(?:[?#].*)?", url.strip(), re.IGNORECASE)
        if not (found and (repo := RepoAddress.parse(found[1]))):
            raise FleetError("That is not the URL of an issue. Write it like https://github.com/OWNER/NAME/issues/12.")
        return cls(repo, int(found[2]))

    @property
    def url(self) -> str:
        return f"{self.repo.url}/issues/{self.number}"


@dataclass(frozen=True)
class ForgeAccess:
    """The user's token and the forge that it is for. Only the settings name that forge, never a URL that is given."""

    url: str | None = None
    token: str = field(default="", repr=False)

    @property
    def own_forge(self) -> str:
        return self.url or GITHUB

    def token_for(self, forge: str) -> str:
        """Return the token that this forge may be sent, which may be none."""
        # Without a named forge, a token that is not in GitHub's form is most likely another forge's.
        if self.token and forge == self.own_forge and (self.url or self.token.startswith(_GITHUB_PREFIXES)):
            return self.token
        return _users_github_token() if forge == GITHUB else ""

    def how_to_sign_in(self, forge: str) -> str:
        if self.token:
            return (
                f"FLEET_RLM_FORGE_TOKEN goes only to its own forge. If that is {forge}, set FLEET_RLM_FORGE_URL to it."
            )
        if forge == GITHUB:
            return "Set FLEET_RLM_FORGE_TOKEN or GH_TOKEN, or run `gh auth login`."
        return f"Set FLEET_RLM_FORGE_TOKEN to a token of {forge}, and FLEET_RLM_FORGE_URL to that address."


def _users_github_token() -> str:
    for name in GITHUB_VARIABLES:
        if token := os.environ.get(name, "").strip():
            return token
    with suppress(OSError, subprocess.SubprocessError):
        command = ["gh", "auth", "token", "--hostname", "github.com"]
        printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=True)
        return os.fsdecode(printed.stdout).strip()
    return ""
