"""The user's repository. We add objects and refs of our own to it, and touch nothing else."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.integrations.git import Git, GitError


def is_url(text: str) -> bool:
    return bool(re.match(r"[\w+.-]+://|[\w.-]+@[\w.-]+:|\w+::", text)) and not os.path.lexists(text)


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def at(cls, path: Path | str) -> Self:
        """Finds the repository that holds this path."""
        folder = expanded(path)
        if not os.access(folder, os.X_OK) or not folder.is_dir():
            if is_url(str(path)):
                raise FleetError("This command takes no URL as --repo. Clone the repository, and pass its path.")
            raise FleetError(f"There is no folder {path}. Pass the path of a git checkout with --repo.")
        try:
            return cls(Path(Git(folder, as_user=True)("rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            if "not a git repository" in error.said:
                raise FleetError(
                    f"{folder.resolve()} is not a git repository. Pass one with --repo, or run `git init` there "
                    "and commit."
                ) from None
            raise FleetError(f"Cannot use {folder.resolve()}: {error.said}\nPass a git checkout with --repo.") from None

    @property
    def git(self) -> Git:
        return Git(self.root, as_user=True)

    def find(self, revision: str) -> str | None:
        if not revision.isprintable():
            return None
        found = self.git.maybe("rev-parse", "-q", "--verify", "--end-of-options", revision)
        return found and self.git.maybe("rev-parse", "-q", "--verify", f"{found}^{{commit}}")

    def resolve(self, revision: str) -> str:
        if commit := self.find(revision):
            return commit
        if not self.find("HEAD"):
            raise FleetError(f"{self.root} has no commits. Commit your files first: `git add -A && git commit`.")
        raise FleetError(f"{self.root} has no commit {revision!r}. Name a branch, tag or commit that it has.")

    def branch_named(self, revision: str) -> str | None:
        """Returns the full name of the local or remote branch that a revision names, if it names one."""
        name = self.git.maybe("rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", revision)
        return name if name and name.startswith(("refs/heads/", "refs/remotes/")) else None

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", ancestor, commit) is not None

    def identity(self) -> dict[str, str]:
        """Returns the variables that make git commit as the user."""
        env: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            match = re.match(r"(.*) <(.*)>", self.git.maybe("var", f"GIT_{role}_IDENT") or "")
            if not match:
                raise FleetError(
                    "git does not know who you are, and commits are made in your name. Run "
                    "`git config --global user.name NAME` and `git config --global user.email EMAIL`."
                )
            env |= {f"GIT_{role}_NAME": match[1], f"GIT_{role}_EMAIL": match[2]}
        return env

    def remotes(self) -> dict[str, str]:
        """Returns the URL that each remote pushes to, by the remote's name."""
        return {name: self.git("remote", "get-url", "--push", "--", name) for name in self.git("remote").splitlines()}

    def uncommitted(self) -> list[str]:
        return [entry[3:] for entry in self.git.names("status", "--porcelain", "-z", "--no-renames")]

    def path_of(self, name: str) -> Path:
        """Returns where git keeps one of the files that all its worktrees share."""
        return self._common_dir / name

    @cached_property
    def _common_dir(self) -> Path:
        return self.root / self.git("rev-parse", "--git-common-dir")

    def index_file(self) -> Path:
        return self.root / self.git("rev-parse", "--git-path", "index")

    def ignore_rules(self) -> bytes:
        """Returns the user's private ignore rules, which no commit holds."""
        return b"\n".join([self._global_file("core.excludesFile", "ignore"), _content(self.path_of("info/exclude"))])

    def attribute_rules(self) -> tuple[bytes, bytes]:
        """Returns the user's attributes that no commit holds: those for this repository, and those for all."""
        return _content(self.path_of("info/attributes")), self._global_file("core.attributesFile", "attributes")

    def _global_file(self, setting: str, name: str) -> bytes:
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", name)
        return _content(self.root / (self.git.maybe("config", "--path", setting) or default))

    def receive(self, pack: bytes) -> None:
        """Adds a pack's objects. It may come from a sandbox, so git checks each of them."""
        self.git("unpack-objects", "-q", "--strict", stdin=pack)

    def update_ref(self, ref: str, commit: str, *, expected: str | None = None) -> None:
        """Moves a ref, provided that it is at `expected`; an empty `expected` means that it must be new."""
        if self.is_checked_out(ref):
            raise FleetError(
                f"{ref.removeprefix('refs/heads/')} is checked out, so it cannot move. Switch away from it."
            )
        self.git("update-ref", "-m", "fleet-rlm", ref, commit, *([] if expected is None else [expected]))

    def is_checked_out(self, ref: str) -> bool:
        """Tells whether this is the current branch of any worktree."""
        listing = ("worktree", "list", "--porcelain", "-z")
        return ref.startswith("refs/heads/") and f"branch {ref}" in self.git.names(*listing)

    def delete_ref(self, ref: str, *, expected: str | None = None) -> bool:
        """Deletes a ref, provided that it is at `expected`. Returns whether that worked."""
        return self.git.maybe("update-ref", "-d", ref, *([expected] if expected else [])) is not None


def _content(file: Path) -> bytes:
    return file.read_bytes() if os.access(file, os.R_OK) and file.is_file() else b""
