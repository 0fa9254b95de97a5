"""One folder of a commit, with readers that take a broken file for an empty one."""

import configparser
import json
import posixpath
import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fleet_rlm.workspace.tree import Tree

MAX_FILE_BYTES = 500_000
"""A larger file is read only up to here."""


def table(data: object, *keys: str) -> dict[str, Any]:
    """The map under these keys, or an empty one where there is anything else."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings(value: object) -> list[str]:
    """A setting that is a string or a list of strings, as a list."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


@dataclass(frozen=True)
class Folder:
    tree: Tree = field(compare=False, repr=False)
    path: str = ""
    """From the repository's root, which is the empty string."""
    _texts: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def locate(self, name: str) -> str:
        """The path from the repository's root of a name in this folder."""
        path = posixpath.normpath(posixpath.join(self.path, name))
        return "" if path == "." else path

    def relative(self, path: str) -> str:
        """The way from this folder to a path that counts from the repository's root."""
        return posixpath.relpath(f"/{path}", f"/{self.path}")

    def at(self, name: str) -> "Folder":
        return Folder(self.tree, self.locate(name), self._texts)

    @property
    def root(self) -> "Folder":
        return Folder(self.tree, "", self._texts)

    @property
    def lineage(self) -> "list[Folder]":
        """This folder, and then each that holds it."""
        parts = self.path.split("/") if self.path else []
        return [self.root.at("/".join(parts[:depth])) for depth in range(len(parts), -1, -1)]

    @cached_property
    def files(self) -> list[str]:
        """All the files below, by their paths from this folder."""
        prefix = f"{self.path}/" if self.path else ""
        return [path.removeprefix(prefix) for path in self.tree.entries if path.startswith(prefix)]

    def __contains__(self, name: str) -> bool:
        return self.locate(name) in self.tree

    def exists(self, name: str) -> bool:
        """Whether the name is that of a file or a folder."""
        return name in self or bool(self.at(name).files)

    def first(self, *names: str) -> str | None:
        return next((name for name in names if name in self), None)

    def text(self, name: str) -> str:
        path = self.locate(name)
        if path not in self._texts:
            self._texts[path] = self.tree.prose(path)[:MAX_FILE_BYTES]
        return self._texts[path]

    def toml(self, name: str = "pyproject.toml") -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(name))
        except (tomllib.TOMLDecodeError, RecursionError):
            return {}

    def json(self, name: str = "package.json") -> dict[str, Any]:
        try:
            return table(json.loads(self.text(name)))
        except (ValueError, RecursionError):
            return {}

    def ini(self, name: str) -> dict[str, dict[str, str]]:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(self.text(name))
        except configparser.Error:
            return {}
        return {section: dict(parser[section]) for section in parser.sections()}

    def matching(self, pattern: str, *globs: str) -> set[str]:
        """The files below that fit one of git's globs and hold a match of an extended regular expression."""
        places = [f":(top){self.path}/{glob}" if self.path else f":(top){glob}" for glob in globs]
        found = self.tree.git.maybe("grep", "-lzIE", "-e", pattern, self.tree.commit, "--", *places) or ""
        return {self.relative(name.removeprefix(f"{self.tree.commit}:")) for name in found.split("\0") if name}
