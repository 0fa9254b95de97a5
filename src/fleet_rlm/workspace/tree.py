"""The files of one commit, read without a checkout."""

from dataclasses import dataclass
from functools import cached_property

from fleet_rlm.formats.source import decode
from fleet_rlm.integrations.git import Git

SUBMODULE = "160000"
LINK = "120000"


@dataclass(frozen=True)
class Entry:
    mode: str
    object: str


@dataclass(frozen=True)
class Tree:
    git: Git
    commit: str

    @cached_property
    def entries(self) -> dict[str, Entry]:
        listing = (line.split("\t", 1) for line in self.git.names("ls-tree", "-rz", "--full-tree", self.commit))
        return {name: Entry(*details.split()[::2]) for details, name in listing}

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def bytes(self, path: str) -> bytes:
        """Empty for a file that is not there. A link is followed as far as it stays in the tree."""
        entry = self.entries.get(path)
        if entry is None or entry.mode == SUBMODULE:
            return b""
        if entry.mode != LINK:
            return self.git.raw("cat-file", "blob", entry.object)
        request = f"{self.commit}:{path}\n".encode(errors="surrogateescape")
        header, _, body = self.git.raw("cat-file", "--batch", "--follow-symlinks", stdin=request).partition(b"\n")
        return body[:-1] if b" blob " in header else b""

    def text(self, path: str) -> str:
        """For a file whose meaning must be exact: an unknown encoding is an error."""
        return decode(self.bytes(path), path)

    def prose(self, path: str) -> str:
        """For a file that is only shown or searched."""
        data = self.bytes(path)
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace").replace("\r\n", "\n")
