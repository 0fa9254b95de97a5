"""One folder of a commit, with readers that take a broken file for an empty one."""

import configparser
import json
import posixpath
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.formats.source import parse_yaml, warn_once
from fleet_rlm.workspace.tree import Tree

MAX_FILE_CHARACTERS = 500_000
"""A larger file is read only up to here."""
T = TypeVar("T")


def table(data: object, *keys: str) -> dict[str, Any]:
    """Return the map under these keys, or an empty one where there is anything else."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings(value: object) -> list[str]:
    """Return a setting that is a string or a list of strings as a list."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def ini_sections(text: str) -> dict[str, dict[str, str]]:
    """Return the settings of an INI file by section, with their keys in lower case."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    return {name: dict(section) for name, section in parser.items()}


def is_within(path: str, folder: str) -> bool:
    """Return whether a path is the folder or lies below it. The root, whose name is empty, holds every path."""
    return folder in ("", ".") or f"{path}/".startswith(f"{folder.rstrip('/')}/")


@dataclass(frozen=True)
class Folder:
    tree: Tree = field(compare=False, repr=False)
    path: str = ""
    """From the repository's root, which is the empty string."""
    _cache: dict[tuple[str, str], Any] = field(default_factory=dict, compare=False, repr=False)
    """What has been read, by its kind and path. All the folders of a tree share it."""

    def locate(self, name: str) -> str:
        """Return the path from the repository's root of a name in this folder."""
        path = posixpath.normpath(posixpath.join(self.path, name))
        return "" if path == "." else path

    def relative(self, path: str) -> str:
        """Return the way from this folder to a path that counts from the repository's root."""
        return posixpath.relpath(f"/{path}", f"/{self.path}")

    def at(self, name: str) -> "Folder":
        return Folder(self.tree, self.locate(name), self._cache)

    @property
    def root(self) -> "Folder":
        return Folder(self.tree, "", self._cache)

    @property
    def lineage(self) -> "list[Folder]":
        """This folder, and then each that holds it."""
        parts = self.path.split("/") if self.path else []
        return [self.root.at("/".join(parts[:depth])) for depth in range(len(parts), -1, -1)]

    def _cached(self, kind: str, name: str, read: Callable[[], T]) -> T:
        key = kind, self.locate(name)
        if key not in self._cache:
            self._cache[key] = read()
        value: T = self._cache[key]
        return value

    @property
    def files(self) -> list[str]:
        """All the files below, by their paths from this folder."""
        prefix = f"{self.path}/" if self.path else ""
        paths = (path.removeprefix(prefix) for path in self.tree.entries if path.startswith(prefix))
        return self._cached("files", ".", lambda: list(paths))

    def folders_with(self, file: str) -> list[str]:
        """Return the sorted paths of the folders that have this file. Each is empty or ends in a slash."""
        return sorted(path.removesuffix(file) for path in self.files if f"/{path}".endswith(f"/{file}"))

    def __contains__(self, name: str) -> bool:
        return self.locate(name) in self.tree

    def exists(self, name: str) -> bool:
        """Return whether the name is that of a file or a folder."""
        return name in self or bool(self.at(name).files)

    def first(self, *names: str) -> str | None:
        return next((name for name in names if name in self), None)

    def text(self, name: str) -> str:
        return self._cached("text", name, lambda: self.tree.prose(self.locate(name))[:MAX_FILE_CHARACTERS])

    def toml(self, name: str = "pyproject.toml") -> dict[str, Any]:
        return self._parsed("toml", name, tomllib.loads)

    def json(self, name: str = "package.json") -> dict[str, Any]:
        return self._parsed("json", name, json.loads)

    def warn_unless_json(self, name: str) -> None:
        """Tell the user if a file is broken, where taking it for an empty one costs them a gate."""
        try:
            json.loads(self.text(name))
        except (ValueError, RecursionError) as error:
            warn_once(
                f"{self.locate(name)} is not JSON, so no test command or other gate is taken from it: {error}. "
                "JSON allows no comments or trailing commas. Correct the file, and commit it."
            )

    def yaml(self, name: str) -> dict[str, Any]:
        return self._parsed("yaml", name, lambda text: parse_yaml(text, name))

    def ini(self, name: str) -> dict[str, dict[str, str]]:
        return self._parsed("ini", name, ini_sections)

    def _parsed(self, kind: str, name: str, parse: Callable[[str], object]) -> dict[str, Any]:
        try:
            return self._cached(kind, name, lambda: table(parse(self.text(name))))
        except (ValueError, RecursionError, FleetError):
            return {}

    def matching(self, pattern: str, *globs: str) -> set[str]:
        """Return the files below that fit one of git's globs and hold a match of an extended regular expression."""
        places = [f":(top){self.path}/{glob}" if self.path else f":(top){glob}" for glob in globs]
        found = self.tree.git.maybe("grep", "-lzIE", "-e", pattern, self.tree.commit, "--", *places) or ""
        return {self.relative(name.removeprefix(f"{self.tree.commit}:")) for name in found.split("\0") if name}
