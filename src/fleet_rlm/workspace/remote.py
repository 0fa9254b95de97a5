"""A repository that is given by its URL. We keep one clone of it, and reach it with the user's own git settings."""

import base64
import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, unquote_to_bytes

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.git import Git, GitError
from fleet_rlm.workspace import lfs
from fleet_rlm.workspace.repository import Repository

_PROTOCOLS = "https:http:ssh:git:file"
_URL = re.compile(rf"(?:{_PROTOCOLS.replace(':', '|')})://(?!-).+|\w[\w.-]*@\w[\w.-]*:(?![:-]).+")
_CREDENTIALS = re.compile(r"(?<=//)[^/]*@")


@dataclass(frozen=True)
class Remote:
    url: str
    """The URL without its credentials."""
    credentials: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    """The token of the forge that the URL is on."""
    name: str = "origin"
    """What the repository calls it."""

    @classmethod
    def at(cls, url: str) -> Self:
        if not (_URL.fullmatch(url) and url.isprintable()):
            raise FleetError("--repo is no URL that can be cloned. Use https, http, ssh, git, file or user@host:path.")
        found = re.match(r"https?://([^/]*)@", url)
        bare = url.replace(f"{found[1]}@", "", 1) if found else url
        if not bare.startswith("file:") and re.search(r"\?|//[^/]*:.*@", bare):
            raise FleetError(
                "--repo seems to hold a secret that could not be kept out of the logs. Write it as "
                "https://user:password@host/path, with any / or ? in the password percent-encoded."
            )
        return cls(bare, found[1] if found else "")

    def fetch(self, clones: Path) -> Repository:
        name = re.sub(r"[^\w.-]", "", self.url.rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40].strip(".")
        parent = clones / hashlib.sha256(os.fsencode(self.url)).hexdigest()[:12]
        clone, draft = parent / (name or "repository"), parent / ".draft"
        parent.mkdir(parents=True, exist_ok=True)
        with folders.locked(parent):
            if clone.exists():
                self._git(clone, "fetch", "-q", "--prune", "--tags", "--force", "origin")
                self._git(clone, "remote", "set-head", "origin", "--auto")
            else:
                folders.remove(draft)
                self._git(parent, "clone", "-q", "--no-checkout", "--origin=origin", "--", self.url, str(draft))
                draft.rename(clone)
        return Repository(clone)

    def resolve(self, clone: Repository, ref: str) -> str:
        if commit := clone.find(f"refs/remotes/origin/{ref}") or (ref != "HEAD" and clone.find(ref)):
            return commit
        raise FleetError(f"{self.url} has no commit {ref!r}. Name a branch, tag or commit that it has with --ref.")

    def tips(self, clone: Repository, *branches: str) -> dict[str, str]:
        """Returns the commits of those of the branches that exist, and fetches any that are new. No ref moves."""
        refs = {f"refs/heads/{branch}": branch for branch in branches}
        listed = (line.partition("\t") for line in self._git(clone.root, "ls-remote", self.url, *refs).splitlines())
        found = {refs[ref]: commit for commit, _, ref in listed if ref in refs}
        if new := [f"refs/heads/{branch}" for branch, commit in found.items() if not clone.find(commit)]:
            options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            self._git(clone.root, "fetch", *options, self.url, *new)
        return found

    def push(self, clone: Repository, branch: str, commit: str | None = None) -> None:
        """Pushes a branch, or one commit of it, never by force. No hook runs, so LFS objects are uploaded here."""
        ref = f"refs/heads/{branch}"
        if lfs.Store.of(clone).folder.is_dir():
            self._git(clone.root, "lfs", "push", self.name, ref)
        options = ("-q", "--no-follow-tags", "--no-recurse-submodules")
        self._git(clone.root, "push", *options, "--", self.name, f"{commit or ref}:{ref}")

    def _git(self, folder: Path, *args: str) -> str:
        errors = []
        for settings in self._ways_to_sign_in():
            env = {"GIT_ALLOW_PROTOCOL": _PROTOCOLS, "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}
            # Through the environment, so that neither a file nor `ps` shows a secret.
            for number, (key, value) in enumerate(settings, int(os.environ.get("GIT_CONFIG_COUNT") or 0)):
                env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
                env["GIT_CONFIG_COUNT"] = str(number + 1)
            try:
                return Git(folder, as_user=True)(*args, env=env)
            except GitError as error:
                errors.append(one_line(_CREDENTIALS.sub("", error.said), 600))
        advice = (
            "the token may write to it"
            if self.token
            else "git needs no prompt here: use an SSH key or a credential helper"
        )
        raise FleetError(f"git {args[0]} failed for {self.url}: {errors[0]}\nCheck the URL, and that {advice}.")

    def _ways_to_sign_in(self) -> list[list[tuple[str, str]]]:
        """Lists the settings to give git, in the order in which they are tried. The last may be the user's alone."""
        user, _, password = self.credentials.partition(":")
        header = f"http.{self.url}.extraHeader"
        if password:
            return [[(header, _basic(unquote_to_bytes(f"{user}:{password}")))]]
        # A name alone is the account for which a credential helper has the password.
        own = [(f"credential.{self.url}.username", unquote(user))] if user else []
        if not self.token:
            return [own]
        # After a redirect, git would send the header to the new address too. The empty one clears any of the user's.
        stay = (f"http.{self.url}.followRedirects", "false")
        return [[(header, ""), (header, _basic(os.fsencode(f"x-access-token:{self.token}"))), stay], own]


def _basic(credentials: bytes) -> str:
    return f"Authorization: Basic {base64.b64encode(credentials).decode()}"
