"""The files of one commit, read and varied without a checkout."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from fleet_rlm.domain.text import decode
from fleet_rlm.formats.source import checked_text
from fleet_rlm.integrations.git import LINK, SUBMODULE, Entry, Git, GitError

NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "fleet-rlm"), ("EMAIL", "worker@fleet-rlm.invalid"), ("DATE", "1000000000 +0000"))
}
"""The identity of commits that only we see."""
_MAX_LINKS = 40


Edits = dict[str, Entry | bytes | None]
"""By path: another commit's file, new content, or None to delete it."""


@dataclass(frozen=True)
class Tree:
    git: Git
    commit: str

    @cached_property
    def id(self) -> str:
        return self.git("rev-parse", f"{self.commit}^{{tree}}")

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return self.git.entries(self.commit)

    def changed_since(self, other: "Tree") -> list[str]:
        """Lists the paths that were added, removed or changed, in order."""
        before, after = other.entries, self.entries
        return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def resolve(self, path: str) -> str | None:
        """Follows the links in a path, which need not exist. Returns None if it leaves the tree or goes in a circle."""
        if path.startswith("/"):
            return None
        done: list[str] = []
        to_do, links = path.split("/")[::-1], 0
        while to_do:
            if (part := to_do.pop()) == "..":
                if not done:
                    return None
                done.pop()
            elif (entry := self.entries.get("/".join([*done, part]))) and entry.mode == LINK:
                target, links = os.fsdecode(self.git.raw("cat-file", "blob", entry.object)), links + 1
                if target.startswith("/") or links > _MAX_LINKS:
                    return None
                to_do += target.split("/")[::-1]
            elif part not in ("", "."):
                done.append(part)
        return "/".join(done)

    def text(self, path: str) -> str:
        """Reads a file whose meaning must be exact, so that a doubtful encoding is an error."""
        if path not in self._texts:
            self._texts[path] = checked_text(self.bytes(path), path)
        return self._texts[path]

    @cached_property
    def _texts(self) -> dict[str, str]:
        """Such files hold settings, which many parts of a mission ask for."""
        return {}

    def prose(self, path: str) -> str:
        """Reads a file that is only shown or searched, whatever its bytes are."""
        return decode(self.bytes(path)).text

    def holds(self, text: str) -> bool:
        return bool(self.files_with(text))

    def files_with(self, text: str) -> list[str]:
        """Lists the files with any line of the text. That stays off the command line, since it may be a secret."""
        try:
            found = self.git("grep", "-lzF", "-f", "-", self.commit, "--", stdin=os.fsencode(text))
        except GitError:
            return []
        return [name.removeprefix(f"{self.commit}:") for name in found.split("\0") if name]

    def grep(self, pattern: str, glob: str) -> dict[str, list[str]]:
        """Maps each text that matches an extended regular expression to the files that have it."""
        found: dict[str, list[str]] = {}
        for line in (self.git.maybe("grep", "-zoIE", "-e", pattern, self.commit, "--", glob) or "").splitlines():
            path, _, text = line.removeprefix(f"{self.commit}:").partition("\0")
            found.setdefault(text, []).append(path)
        return found

    def edited(self, edits: Edits) -> "Tree":
        """Makes a child commit with these edits. Use it only in a repository of our own."""
        if not edits:
            return self
        contents = {edit for edit in edits.values() if isinstance(edit, bytes)}
        blobs = {data: self.git("hash-object", "-w", "--stdin", stdin=data) for data in contents}
        lines = []
        for path, edit in sorted(edits.items(), key=lambda item: item[1] is not None):
            if isinstance(edit, bytes):
                old = self.entries.get(path)
                edit = Entry(old.mode if old and old.is_file else "100644", blobs[edit], len(edit))
            lines.append(f"{edit.mode} {edit.object}\t{path}\0" if edit else f"0 {'0' * len(self.commit)}\t{path}\0")
        with self.git.temporary_index(self.commit, self.git.folder) as env:
            self.git("update-index", "--replace", "-z", "--index-info", stdin=os.fsencode("".join(lines)), env=env)
            tree = self.git("write-tree", env=env)
        return Tree(self.git, self.git("commit-tree", "-p", self.commit, "-m", "Variant", tree, env=NOBODY))

    def bytes(self, path: str) -> bytes:
        """Reads a file, which is empty if it is not there. A link is followed as far as it stays in the tree."""
        entry = self.entries.get(path)
        if entry is None or entry.mode == SUBMODULE:
            return b""
        if entry.mode != LINK:
            return self.git.raw("cat-file", "blob", entry.object)
        request = os.fsencode(f"{self.commit}:{path}\n")
        header, _, body = self.git.raw("cat-file", "--batch", "--follow-symlinks", stdin=request).partition(b"\n")
        return body[:-1] if b" blob " in header else b""


@dataclass(frozen=True)
class Overlaid(Tree):
    """A commit, with a mission folder's files in the place of its own. Only for reading settings and skills."""

    factory_files: Mapping[str, bytes]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        theirs = {path: Entry("100644", "", len(data)) for path, data in self.factory_files.items()}
        return Tree(self.git, self.commit).entries | theirs

    def bytes(self, path: str) -> bytes:
        return self.factory_files[path] if path in self.factory_files else super().bytes(path)
