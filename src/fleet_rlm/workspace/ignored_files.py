"""Reads the files that the user lends, and refuses those that cannot be lent."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.integrations.git import LINK
from fleet_rlm.workspace.tree import Tree

MAX_MB, MAX_FILES = 64, 5000


class IgnoredFiles:
    """Collects files for sandboxes that are copies of `trees`. It never takes a file that one of them tracks."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._tracked = {path: entry for tree in trees for path, entry in tree.entries.items()}
        self._bytes = 0
        self.files: dict[str, bytes] = {}
        self.executables: set[str] = set()

    def add(self, root: Path, given: str, origin: str) -> list[str]:
        """Reads a file, or a folder's untracked files, and returns their paths. Errors begin with `origin`."""
        root = root.resolve()
        path = _within(root, given, origin)
        name = path.relative_to(root).as_posix()
        for parent in Path(name).parents:
            if (entry := self._tracked.get(parent.as_posix())) and entry.mode == LINK:
                raise FleetError(f"{origin}: {parent} is a link. Give the path that it leads to.")
        try:
            if name not in self._tracked and not os.path.lexists(path):
                raise FleetError(f"{origin}: there is no {path}. Give its path from the root of the repository.")
            found = list(self._read(root, path, origin, ()))
        except OSError as error:
            raise FleetError(f"{origin}: cannot read {error.filename}: {error.strerror}.") from None
        if found:
            return found
        if name in self._tracked or any(tracked.startswith(f"{name}/") for tracked in self._tracked):
            raise FleetError(
                f"{origin}: git tracks {name}, so every sandbox has it as it was committed. Leave it out, and commit "
                "your changes to it or give them with --env."
            )
        raise FleetError(f"{origin}: {path} holds no file. Fill it, or leave it out.")

    def _read(self, root: Path, path: Path, origin: str, above: tuple[Path, ...]) -> Iterator[str]:
        name, target = path.relative_to(root).as_posix(), Path(os.path.realpath(path))
        if name in self._tracked or path.name == ".git" or target in above:
            return
        if not target.is_relative_to(root) or ".git" in target.relative_to(root).parts:
            raise FleetError(
                f"{origin}: a link takes {name} out of the repository's files, to {target}. Put a copy in its place."
            )
        if target.is_dir():
            for child in sorted(path.iterdir()):
                yield from self._read(root, child, origin, (*above, target))
        elif target.is_file():
            if name not in self.files:
                self._add_file(name, target, origin)
            yield name
        elif not above:
            raise FleetError(f"{origin}: {path} is neither a file nor a folder, nor a link to one. Leave it out.")

    def _add_file(self, name: str, file: Path, origin: str) -> None:
        status = file.stat()
        self._bytes += status.st_size
        if self._bytes > MAX_MB * 2**20 or len(self.files) >= MAX_FILES:
            raise FleetError(
                f"{origin}: at most {MAX_MB} MB in {MAX_FILES:,} files can be lent, and {name} passes that. Lend less, "
                "or let the manifest's `commands.install` make these files."
            )
        self.files[name] = file.read_bytes()
        if status.st_mode & 0o100:
            self.executables.add(name)


def _within(root: Path, given: str, origin: str) -> Path:
    path = Path(os.path.normpath(root / expanded(given)))
    if not path.is_relative_to(root):  # An absolute path may reach the repository through a link.
        path = Path(os.path.realpath(path.parent), path.name)
    if not path.is_relative_to(root):
        raise FleetError(f"{origin}: it lies outside {root}. Copy it to an ignored path in there, and lend that.")
    if path == root or ".git" in path.relative_to(root).parts:
        raise FleetError(f"{origin}: neither the whole repository nor .git can be lent. Name what the tests need.")
    return path
