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

    def push(self, clone: Repository, branch: str) -> None:
        """Pushes a branch, never by force. No hook runs, so our commits' LFS objects are uploaded here, first."""
        if lfs.Store.of(clone).folder.is_dir():
            self._git(clone.root, "lfs", "push", "origin", f"refs/heads/{branch}")
        self._git(clone.root, "push", "-q", "--no-follow-tags", "origin", f"refs/heads/{branch}:refs/heads/{branch}")

    def _git(self, folder: Path, *args: str) -> None:
        env = {"GIT_ALLOW_PROTOCOL": _PROTOCOLS, "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}
        if self.credentials:  # As a header, through the environment, so that neither a file nor `ps` shows them.
            user, _, password = self.credentials.partition(":")
            header = f"Authorization: Basic {base64.b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"
            taken = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
            # A name alone is the account for which a credential helper has the password.
            key, value = ("http.{}.extraHeader", header) if password else ("credential.{}.username", unquote(user))
            env |= {f"GIT_CONFIG_KEY_{taken}": key.format(self.url), f"GIT_CONFIG_VALUE_{taken}": value}
            env["GIT_CONFIG_COUNT"] = str(taken + 1)
        try:
            Git(folder, as_user=True)(*args, env=env)
        except GitError as error:
            reason = one_line(_CREDENTIALS.sub("", error.said), 600)
            raise FleetError(
                f"git {args[0]} failed for {self.url}: {reason}\n"
                "Check the URL, and that git needs no prompt here: use an SSH key or a credential helper."
            ) from None
