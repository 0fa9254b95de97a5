"""Git LFS pointers and object stores. We read and write both ourselves, so that no filter has to run on the host."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from fleet_rlm.integrations import folders
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree

MAX_CHECKOUT_MB = 500
"""How much of a commit's LFS content each sandbox gets. The largest files beyond it stay pointers."""

_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(re.escape(_VERSION) + rb"oid sha256:([0-9a-f]{64})\nsize (\d+)\n")
_POINTER_SIZES = range(126, 146)


class Pointer(NamedTuple):
    oid: str
    size: int

    @classmethod
    def to(cls, content: bytes) -> Self:
        return cls(hashlib.sha256(content).hexdigest(), len(content))

    def __bytes__(self) -> bytes:
        return _VERSION + f"oid sha256:{self.oid}\nsize {self.size}\n".encode()


def needs_pointer(content: bytes) -> bool:
    """Tells whether git-lfs would replace this content. It leaves empty files and pointers as they are."""
    return bool(content) and not (len(content) < 1024 and content.startswith(_VERSION))


def pointers(tree: Tree, paths: Iterable[str] | None = None) -> dict[str, Pointer]:
    """Returns the files of a tree that are pointers, or those among `paths`."""
    entries = tree.entries if paths is None else {path: tree.entries[path] for path in paths if path in tree}
    small = {path: entry.object for path, entry in entries.items() if entry.is_file and entry.size in _POINTER_SIZES}
    matches = {path: _POINTER.fullmatch(content) for path, content in tree.git.blobs(small)}
    return {path: Pointer(match[1].decode(), int(match[2])) for path, match in matches.items() if match}


@dataclass(frozen=True)
class Store:
    """A folder of LFS objects, laid out as git-lfs does it."""

    folder: Path

    @classmethod
    def of(cls, repository: Repository) -> Self:
        storage = repository.git.maybe("config", "lfs.storage") or "lfs"
        return cls(repository.path_of(storage) / "objects")

    def path(self, pointer: Pointer) -> Path:
        return self.folder / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid

    def __contains__(self, pointer: Pointer) -> bool:
        return self.path(pointer).is_file() and self.path(pointer).stat().st_size == pointer.size

    def add(self, content: bytes) -> Pointer:
        if (pointer := Pointer.to(content)) not in self:
            folders.replace(self.path(pointer), content)
        return pointer

    def copy_from(self, other: "Store", wanted: Iterable[Pointer]) -> None:
        """Adds the objects that the other store has, so that they outlast a power cut."""
        for pointer in wanted:
            if pointer not in self and pointer in other:
                folders.replace(self.path(pointer), other.path(pointer).read_bytes())

    def link_from(self, other: "Store", wanted: Iterable[Pointer]) -> None:
        """Adds the objects that the other store has, without a copy if both are on one disk."""
        for pointer in wanted:
            if pointer not in self and pointer in other:
                self.path(pointer).parent.mkdir(parents=True, exist_ok=True)
                draft = self.folder / f".{secrets.token_hex(8)}"
                try:
                    os.link(other.path(pointer), draft)
                except OSError:
                    shutil.copyfile(other.path(pointer), draft)
                draft.replace(self.path(pointer))

    def for_sandboxes(self, wanted: Iterable[Pointer]) -> set[Pointer]:
        """Returns the objects that this store has, the smallest first, for as long as they fit `MAX_CHECKOUT_MB`."""
        room, chosen = MAX_CHECKOUT_MB * 2**20, set()
        for pointer in sorted(wanted, key=lambda pointer: (pointer.size, pointer.oid)):
            if pointer in self and (room := room - pointer.size) >= 0:
                chosen.add(pointer)
        return chosen
