"""A bare repository of our own for one mission: the base's history, and the workers' snapshots.

Sandboxes borrow its objects. It holds only what the base commit leads to, so the user's stashes, staged files and
other branches stay out of their sight.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Source
from fleet_rlm.integrations.git import Git
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import NOBODY, Tree

# What running a project leaves behind, for repositories that do not say so themselves.
_LITTER = b"""
__pycache__/
*.pyc
*.egg-info/
.coverage
.hypothesis/
.mypy_cache/
.pytest_cache/
.ruff_cache/
.tox/
.venv
node_modules
"""


class Merge(NamedTuple):
    tree: str
    """With conflict markers, if there are conflicts."""
    paths: list[str]
    """Those in conflict."""
    conflicts: str
    """In git's words; empty for a clean merge."""


@dataclass(frozen=True)
class Mirror:
    path: Path
    repository: Repository
    _trees: dict[str, Tree] = field(default_factory=dict)
    _commits: set[str] = field(default_factory=set)

    @classmethod
    def empty(cls, path: Path, repository: Repository, base: str) -> Self:
        (path / "info").mkdir(parents=True)
        Git(path)("init", "-q", "--bare", "--template=", f"--object-format={'sha1' if len(base) == 40 else 'sha256'}")
        # Files go in and out byte for byte, or a checkout and a snapshot alone could make a change.
        (path / "info/attributes").write_text("* -text !eol -filter -ident !working-tree-encoding !diff !merge\n")
        return cls(path, repository)

    @classmethod
    def create(cls, path: Path, repository: Repository, *commits: str) -> Self:
        shutil.rmtree(path, ignore_errors=True)
        mirror = cls.empty(path, repository, commits[0])
        (path / "info/exclude").write_bytes(repository.ignore_rules() + _LITTER)
        if (shallow := repository.path_of("shallow")).exists():
            shutil.copyfile(shallow, path / "shallow")
        # Tags come too, since builds derive versions from them.
        tags = repository.git.raw(
            "for-each-ref", f"--merged={commits[0]}", "--format=%(objectname) %(refname)", "refs/tags"
        )
        wanted = [*(commit.encode() for commit in commits), *(line.split()[0] for line in tags.splitlines())]
        mirror.take(b"\n".join(wanted))
        if repository.git.maybe("config", "--get-regexp", r"remote\..*\.promisor") and not mirror._is_whole(commits):
            raise FleetError(
                f"{repository.root} is a partial clone that lacks files of the commit. Fetch them, with "
                "`git sparse-checkout disable` or by checking the commit out."
            )
        (path / "packed-refs").write_bytes(tags)
        return mirror

    def _is_whole(self, commits: Iterable[str]) -> bool:
        return "\n?" not in self.git("rev-list", "--objects", "--no-walk", "--missing=print", *commits)

    def take(self, revisions: bytes) -> None:
        """From the user's repository."""
        command = ("pack-objects", "-q", "--revs", "--window=0", "--missing=allow-any", "objects/pack/pack")
        self.git(*command, stdin=revisions + b"\n", env=self.users_objects)

    @property
    def users_objects(self) -> dict[str, str]:
        quoted = str(self.repository.path_of("objects")).replace("\\", "\\\\").replace('"', '\\"')
        return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}

    def working_tree(self, head: str) -> str:
        """The user's files as a commit on `head`. The index and the objects that this takes are ours, not theirs."""
        index, user = self.path / "user-index", self.repository.git
        if (theirs := self.repository.path_of("index")).exists():
            shutil.copy2(theirs, index)
        env = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(self.path / "objects"), **self.users_objects}
        settings = ("-c", "core.splitIndex=false", "-c", f"core.excludesFile={self.path / 'info/exclude'}")
        user(*settings, "add", "--all", env=env)
        tree = user(*settings, "write-tree", env=env)
        commit = self.git("commit-tree", "-p", head, "-m", "Working tree", tree, env=NOBODY | self.users_objects)
        self.take(f"{commit}\n^{head}".encode())
        return commit

    @property
    def git(self) -> Git:
        return Git(self.path)

    def tree(self, commit: str) -> Tree:
        if len(self._trees) > 32:
            self._trees.clear()
        return self._trees.setdefault(commit, Tree(self.git, commit))

    def source(self, commit: str) -> Source:
        return Source(self.repository.root, self.path, commit)

    def commit(
        self, snapshot: Snapshot, parent: str, message: str = "Snapshot", identity: Mapping[str, str] = NOBODY
    ) -> str:
        """The pack comes from a sandbox, so git checks every object in it."""
        if snapshot.pack:
            self.git("unpack-objects", "-q", "--strict", stdin=snapshot.pack)
        return self.git("commit-tree", "-p", parent, snapshot.tree, stdin=message.encode(), env=identity)

    def has(self, commit: str) -> bool:
        if commit not in self._commits and self.git.maybe("cat-file", "-e", commit) is not None:
            self._commits.add(commit)
        return commit in self._commits

    def merge(self, ours: str, theirs: str) -> Merge:
        said = os.fsdecode(self.git.raw("merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, ok=1))
        files, _, messages = said.partition("\0\0")
        tree, *paths = files.removesuffix("\0").split("\0")
        conflicts = [it.strip() for it in messages.split("\0") if it.startswith("CONFLICT") and it.endswith("\n")]
        return Merge(tree, paths, "\n".join(conflicts or paths))

    def pack(self, commit: str, since: str) -> bytes:
        return self.git.raw("pack-objects", "-q", "--revs", "--stdout", stdin=f"{commit}\n^{since}\n".encode())
