"""A bare repository of our own for one mission: the base's history, and the workers' snapshots.

Sandboxes borrow its objects. It holds only what the base commit leads to, so the user's stashes, staged files and
other branches stay out of their sight.
"""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Source
from fleet_rlm.integrations.git import LFS_OBJECTS, Git, GitError, object_format
from fleet_rlm.workspace import attributes, lfs, signing
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import NOBODY, Edits, Tree

# What running a project leaves behind, for repositories that do not say so themselves.
_ALWAYS_IGNORED = b"""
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


class FilterError(GitError):
    """A changed file would need a clean filter, which we do not run."""

    def __init__(self, path: str, name: str, mirror: Path) -> None:
        super().__init__(
            "commit-tree",
            mirror,
            f"{path} must pass through the git filter {name!r}, which fleet-rlm does not run. Change it by hand.",
        )


class Merge(NamedTuple):
    tree: str
    """The merged tree, with markers in any file that conflicts."""
    paths: list[str]
    """The files in conflict."""
    conflicts: str
    """Git's description of the conflicts. It is empty for a clean merge."""


@dataclass(frozen=True)
class Mirror:
    path: Path
    repository: Repository
    _trees: dict[str, Tree] = field(default_factory=dict)
    _commits: set[str] = field(default_factory=set)
    _with_lfs: set[tuple[Repository, str]] = field(default_factory=set)

    @classmethod
    def empty(cls, path: Path, repository: Repository, base: str) -> Self:
        (path / "info").mkdir(parents=True)
        Git(path)("init", "-q", "--bare", "--template=", f"--object-format={object_format(base)}")
        (path / "info/attributes").write_bytes(attributes.BYTE_FOR_BYTE)
        return cls(path, repository)

    @classmethod
    def borrowing(cls, path: Path, repository: Repository, base: str) -> Self:
        """Makes a mirror that reads the user's objects in place. It is for the host alone, never for a sandbox."""
        mirror = cls.empty(path, repository, base)
        (path / "objects/info/alternates").write_bytes(os.fsencode(repository.path_of("objects")) + b"\n")
        attributes.record(path, repository, [base])
        return mirror

    @classmethod
    def create(cls, path: Path, repository: Repository, *commits: str) -> Self:
        shutil.rmtree(path, ignore_errors=True)
        mirror = cls.empty(path, repository, commits[0])
        (path / "info/exclude").write_bytes(repository.ignore_rules() + _ALWAYS_IGNORED)
        if (shallow := repository.path_of("shallow")).exists():
            shutil.copyfile(shallow, path / "shallow")
        # Tags come too, since builds derive versions from them.
        tags = repository.git.raw(
            "for-each-ref", f"--merged={commits[0]}", "--format=%(objectname) %(refname)", "refs/tags"
        )
        wanted = [*(commit.encode() for commit in commits), *(line.split()[0] for line in tags.splitlines())]
        mirror.copy_from_user(b"\n".join(wanted))
        if repository.git.maybe("config", "--get-regexp", r"remote\..*\.promisor") and not mirror._is_whole(commits):
            raise FleetError(
                f"{repository.root} is a partial clone that lacks files of the commit. Fetch them, with "
                "`git sparse-checkout disable` or by checking the commit out."
            )
        (path / "packed-refs").write_bytes(tags)
        attributes.record(path, repository, commits)
        return mirror

    def _is_whole(self, commits: Iterable[str]) -> bool:
        return "\n?" not in self.git("rev-list", "--objects", "--no-walk", "--missing=print", *commits)

    def copy_from_user(self, revisions: bytes) -> None:
        """Copies the objects of some revisions, one on each line, from the user's repository."""
        command = ("pack-objects", "-q", "--revs", "--window=0", "--missing=allow-any", "objects/pack/pack")
        self.git(*command, stdin=revisions + b"\n", env=self.users_objects)

    @property
    def users_objects(self) -> dict[str, str]:
        quoted = str(self.repository.path_of("objects")).replace("\\", "\\\\").replace('"', '\\"')
        return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}

    def working_tree(self, head: str) -> str:
        """Commits the user's files on `head`. It uses an index and objects of ours, and leaves theirs alone."""
        index, user = self.path / "user-index", self.repository.git
        if (theirs := self.repository.index_file()).exists():
            shutil.copy2(theirs, index)
        env = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(self.path / "objects"), **self.users_objects}
        settings = ("-c", "core.splitIndex=false", "-c", f"core.excludesFile={self.path / 'info/exclude'}")
        user(*settings, "add", "--all", env=env)
        tree = user(*settings, "write-tree", env=env)
        commit = self.git("commit-tree", "-p", head, "-m", "Working tree", tree, env=NOBODY | self.users_objects)
        self.copy_from_user(f"{commit}\n^{head}".encode())
        return commit

    @property
    def git(self) -> Git:
        return Git(self.path)

    def tree(self, commit: str) -> Tree:
        if len(self._trees) > 32:
            self._trees.clear()
        return self._trees.setdefault(commit, Tree(self.git, commit))

    def source(self, commit: str) -> Source:
        self.take_lfs_objects(commit)
        return Source(self.repository.root, self.path, commit)

    @property
    def lfs_store(self) -> lfs.Store:
        return lfs.Store(self.path / LFS_OBJECTS)

    @cached_property
    def users_lfs_store(self) -> lfs.Store:
        return lfs.Store.of(self.repository)

    def take_lfs_objects(self, commit: str) -> None:
        """Takes a commit's LFS objects from the user's store, so that sandboxes get those files' contents."""
        if (self.repository, commit) not in self._with_lfs and self.users_lfs_store.folder.is_dir():
            wanted = self.users_lfs_store.for_sandboxes(lfs.pointers(self.tree(commit)).values())
            self.lfs_store.link_from(self.users_lfs_store, wanted)
            self._with_lfs.add((self.repository, commit))

    def commit(
        self, snapshot: Snapshot, parent: str, message: str = "Snapshot", identity: Mapping[str, str] = NOBODY
    ) -> str:
        """Commits a snapshot, with pointers in the place of its changed LFS files. Raises `FilterError`.

        The pack comes from a sandbox, so git checks every object in it.
        """
        if snapshot.pack:
            self.git("unpack-objects", "-q", "--strict", stdin=snapshot.pack)
        tree = self._filtered(snapshot.tree, parent)
        return self.git("commit-tree", "-p", parent, tree, stdin=message.encode(), env=identity)

    def _filtered(self, tree: str, parent: str) -> str:
        """Applies the `filter` attribute to the files whose content differs from the parent's."""
        if not attributes.may_filter(self.git, tree, parent):
            return tree
        old = self.tree(parent).entries
        new = Tree(self.git, self.git("commit-tree", "-m", "Unfiltered", tree, env=NOBODY))
        changed = [
            path
            for path, entry in new.entries.items()
            if entry.is_file and (path not in old or old[path].object != entry.object)
        ]
        before, after = (attributes.filters(self.git, side, changed) for side in (parent, tree))
        unsupported, edits = attributes.unsupported_filters(self.git), Edits()
        for path in changed:
            if names := unsupported & {before[path], after[path]}:
                raise FilterError(path, min(names), self.path)
            if after[path] == attributes.LFS and lfs.needs_pointer(content := new.bytes(path)):
                edits[path] = bytes(self.lfs_store.add(content))
        return new.edited(edits).id

    def sign(self, commit: str, parent: str, identity: Mapping[str, str]) -> str:
        """Returns a signed commit on `parent` with this one's tree and message. Raises `SigningError`."""
        message = self.git.raw("cat-file", "commit", commit).partition(b"\n\n")[2].decode()
        env = {**identity, "GIT_OBJECT_DIRECTORY": str(self.path / "objects")}
        return signing.commit(self.repository, self.tree(commit).id, [parent], message, env)

    def merge_commit(self, tree: str, parents: Sequence[str], message: str, identity: Mapping[str, str]) -> str:
        """Commits a tree on several parents, signed if the user signs. Raises `SigningError`."""
        if signing.is_on(self.repository):
            env = {**identity, "GIT_OBJECT_DIRECTORY": str(self.path / "objects")}
            return signing.commit(self.repository, tree, parents, message, env)
        options = [word for parent in parents for word in ("-p", parent)]
        return self.git("commit-tree", *options, tree, stdin=message.encode(), env=identity)

    def give_lfs_objects(self, commit: str, since: str) -> None:
        """Puts the LFS objects of the commits after `since` into the user's store."""
        if self.lfs_store.folder.is_dir():
            for step in self.git("rev-list", commit, f"^{since}").split():
                paths = self.git.names("diff-tree", "-r", "-z", "--name-only", f"{step}^", step)
                self.users_lfs_store.copy_from(self.lfs_store, lfs.pointers(self.tree(step), paths).values())

    def copy_to_user(self, commit: str, since: str) -> None:
        """Puts the commits after `since` into the user's repository, with their LFS objects."""
        self.give_lfs_objects(commit, since)
        self.repository.receive(self.pack(commit, since))

    def deliver(self, snapshot: Snapshot, parent: str, message: str) -> str:
        """Commits a snapshot as the user would, and puts it into their repository. No ref moves."""
        identity = self.repository.identity()
        commit = self.commit(snapshot, parent, message, identity)
        if signing.is_on(self.repository):
            commit = self.sign(commit, parent, identity)
        self.copy_to_user(commit, parent)
        return commit

    def has(self, commit: str) -> bool:
        if commit not in self._commits and self.git.maybe("cat-file", "-e", commit) is not None:
            self._commits.add(commit)
        return commit in self._commits

    def merge(self, ours: str, theirs: str) -> Merge:
        output = os.fsdecode(self.git.raw("merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, ok=1))
        files, _, messages = output.partition("\0\0")
        tree, *paths = files.removesuffix("\0").split("\0")
        conflicts = [
            text.strip() for text in messages.split("\0") if text.startswith("CONFLICT") and text.endswith("\n")
        ]
        return Merge(tree, paths, "\n".join(conflicts or paths))

    def apply(self, commit: str, onto: str) -> Merge:
        """Merges one commit's change into another commit, as `git cherry-pick` would, whatever their histories."""
        ours = self.git("commit-tree", "-p", f"{commit}^", "-m", "Target", f"{onto}^{{tree}}", env=NOBODY)
        return self.merge(ours, commit)

    def pack(self, commit: str, since: str) -> bytes:
        return self.git.raw("pack-objects", "-q", "--revs", "--stdout", stdin=f"{commit}\n^{since}\n".encode())
