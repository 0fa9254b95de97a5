"""A bare repository of our own for one mission: the base's history, and the workers' snapshots.

Sandboxes borrow its objects. It holds only what the base commit leads to, so the user's stashes, staged files and
other branches stay out of their sight.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fleet_rlm.domain.mission import Snapshot
from fleet_rlm.domain.sandbox import Source
from fleet_rlm.integrations.git import Git
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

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
_NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "fleet-rlm"), ("EMAIL", "worker@fleet-rlm.invalid"), ("DATE", "1000000000 +0000"))
}


@dataclass(frozen=True)
class Mirror:
    path: Path
    repository: Repository

    @classmethod
    def create(cls, path: Path, repository: Repository, *commits: str) -> Self:
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        git = Git(path)
        git("init", "-q", "--bare", "--template=", f"--object-format={'sha1' if len(commits[0]) == 40 else 'sha256'}")
        (path / "info").mkdir()
        (path / "info/exclude").write_bytes(repository.ignore_rules() + _LITTER)
        if (shallow := repository.path_of("shallow")).exists():
            shutil.copyfile(shallow, path / "shallow")
        # Tags come too, since builds derive versions from them.
        tags = repository.git.raw(
            "for-each-ref", f"--merged={commits[0]}", "--format=%(objectname) %(refname)", "refs/tags"
        )
        wanted = [*(commit.encode() for commit in commits), *(line.split()[0] for line in tags.splitlines())]
        objects = str(repository.path_of("objects")).replace("\\", "\\\\").replace('"', '\\"')
        git(
            *("pack-objects", "-q", "--revs", "--window=0", "--missing=allow-any", "objects/pack/pack"),
            stdin=b"\n".join(wanted) + b"\n",
            env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'},
        )
        (path / "packed-refs").write_bytes(tags)
        return cls(path, repository)

    @property
    def git(self) -> Git:
        return Git(self.path)

    def tree(self, commit: str) -> Tree:
        return Tree(self.git, commit)

    def source(self, commit: str) -> Source:
        return Source(self.repository.root, self.path, commit)

    def commit(
        self, snapshot: Snapshot, parent: str, message: str = "Snapshot", identity: Mapping[str, str] = _NOBODY
    ) -> str:
        """The pack comes from a sandbox, so git checks every object in it."""
        if snapshot.pack:
            self.git("unpack-objects", "-q", "--strict", stdin=snapshot.pack)
        return self.git("commit-tree", "-p", parent, snapshot.tree, stdin=message.encode(), env=identity)

    def publish(self, commit: str, parent: str) -> None:
        """Give the user's repository a commit whose parent it has."""
        self.repository.receive(
            self.git.raw("pack-objects", "-q", "--revs", "--stdout", stdin=f"{commit}\n^{parent}\n".encode())
        )
