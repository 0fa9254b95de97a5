"""The files of one tree, and which of them each reference leads to."""

import fnmatch
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

from fleet_rlm.analysis import facts, reading
from fleet_rlm.analysis.facts import TEXTUAL, Facts, Ref

_ROOTS = ("", "src", "lib", "python")
_PATH_CHANGES = {"sys.path.insert", "sys.path.append"}
_SUFFIXES = {"json", "yaml", "toml", "csv", "pickle", "log", "db", "zip", "html", "xml", "txt", "sql", "h5", "np"}


class Found(NamedTuple):
    files: tuple[str, ...]
    """The files that importing the name runs, outermost first."""
    place: str
    """The path of the last module or package, without `.py`."""
    rest: tuple[str, ...]
    """The parts of the name that are no modules."""
    is_sure: bool


class Edge(NamedTuple):
    source: str
    target: str
    ref: Ref
    is_sure: bool
    is_direct: bool = True
    """False if the target is only a package on the way to what is named."""


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


class Code:
    def __init__(self, files: Mapping[str, bytes], earlier: Self | None = None) -> None:
        """A file that `facts.is_read` refuses is empty here. What is the same in `earlier` is not read again."""
        self.files, self.modules = files, sorted(path for path in files if path.endswith(".py"))
        self.facts: dict[str, Facts] = {
            path: earlier.facts[path] if earlier and earlier.files.get(path) == source else _facts(path, source)
            for path, source in files.items()
        }
        self._file_names = set(map(posixpath.basename, files))
        self._moves_the_path = any(_PATH_CHANGES & self.facts[path].reads for path in files)
        self._below: dict[str, list[str]] = defaultdict(list)
        self._folders_with: dict[str, set[str]] = defaultdict(set)
        self._named: dict[str, list[str]] = defaultdict(list)
        for path in self.modules:
            parts = path.removesuffix(".py").split("/")
            self._named[posixpath.basename(path)].append(path)
            for depth, part in enumerate(parts):
                self._below[folder := "/".join(parts[:depth])].append(path)
                self._folders_with[part].add(folder)

    def changed_modules(self, old: "Code") -> list[str]:
        """Lists the modules that `old` lacks, or has with other content."""
        return [path for path in self.modules if old.files.get(path) != self.files[path]]

    def name_of(self, path: str) -> str:
        """Returns the dotted name by which a file or a folder is most likely imported."""
        parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        folders = ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
        first = next((at for at, folder in enumerate(folders) if f"{folder}/__init__.py" in self.files), 0)
        is_under_a_root = not first and parts[0] in _ROOTS and len(parts) > 1
        return ".".join(parts[1 if is_under_a_root else first :])

    def locate(self, source: str, name: str) -> list[Found]:
        """Lists every way in which `source` could import the name. Sure ones hide the others."""
        here, parts = posixpath.dirname(source), name.lstrip(".").replace(":", ".").split(".")
        if level := len(name) - len(name.lstrip(".")):
            for _ in range(level - 1):
                here = posixpath.dirname(here)
            own = [path for path in [_join(here, "__init__.py")] if path in self.files]
            return [self._descend(here, list(filter(None, parts)), own, True)]
        is_standard = parts[0] in sys.stdlib_module_names
        ranked: list[tuple[int, str]] = []
        for home in self._folders_with.get(parts[0], ()):
            if home and _join(home, "__init__.py") in self.files:
                if home == here or not is_standard:
                    ranked.append((2, home))
            elif home in _ROOTS or home == here or (not is_standard and source.startswith(f"{home}/")):
                ranked.append((0, home))
            elif not is_standard:
                ranked.append((1 if _join(home, f"{parts[0]}/__init__.py") in self.files else 2, home))
        found = [(rank, self._descend(home, parts, [], rank < 2)) for rank, home in sorted(ranked)]
        best = min(((len(way.rest), rank) for rank, way in found if way.files), default=None)
        return [way for rank, way in found if best is None or (len(way.rest), rank) == best]

    def locate_surely(self, source: str, name: str) -> list[Found]:
        """Lists the sure ways to import the name that lead to a file of the project."""
        return [way for way in self.locate(source, name) if way.is_sure and way.files]

    def _descend(self, place: str, parts: list[str], files: list[str], is_sure: bool) -> Found:
        for at, part in enumerate(parts):
            inner = _join(place, part)
            if f"{inner}/__init__.py" in self.files:
                files.append(f"{inner}/__init__.py")
            elif f"{inner}.py" in self.files:
                return Found((*files, f"{inner}.py"), inner, tuple(parts[at + 1 :]), is_sure)
            elif inner not in self._below:
                return Found(tuple(files), place, tuple(parts[at:]), is_sure)
            place = inner
        return Found(tuple(files), place, (), is_sure)

    def holds(self, source: str, ref: Ref, *, strictly: bool = False) -> bool:
        """Says whether a reference leads to something here. Unless `strictly`, so does a name made at run time."""
        if ref.kind == "prefix":
            return bool(self._with_prefix(source, ref.name))
        if _is_path(ref):
            return bool(self._matching_path(ref.name))
        for found in (way for way in self.locate(source, ref.name) if way.is_sure):
            if not found.rest or found.rest == ("*",):
                return bool(found.files) or ref.kind not in TEXTUAL
            is_a_file = len(found.rest) == 1 and (ref.name in self._file_names or found.rest[0] in _SUFFIXES)
            if ref.kind in TEXTUAL and is_a_file:
                continue  # `config.json` is a file, even where config.py imports json.
            if found.files and ref.kind not in ("import", "dynamic"):
                last, name = self.facts[found.files[-1]], found.rest[0]
                if name in last.names or name.startswith("__") or (last.is_open and not strictly):
                    return True
        return False

    @cached_property
    def edges(self) -> dict[str, list[Edge]]:
        """The edges from each file. One that is not sure rests on a string, a computed name or a changed `sys.path`."""
        refs = {path: self.facts[path].refs for path in self.files}
        return {path: [edge for ref in refs[path] for edge in self.edges_of(path, ref)] for path in refs}

    def all_edges(self) -> Iterator[Edge]:
        return chain.from_iterable(self.edges.values())

    def edges_of(self, source: str, ref: Ref) -> Iterator[Edge]:
        if ref.kind == "prefix" or _is_path(ref):
            targets = self._with_prefix(source, ref.name) if ref.kind == "prefix" else self._matching_path(ref.name)
            yield from (Edge(source, target, ref, False) for target in targets if target != source)
        elif ref.name:
            for found in self.locate(source, ref.name):
                if ref.kind in TEXTUAL and not found.is_sure and (len(found.files) < 2 and not found.rest):
                    continue  # A mere word.
                for path in (file for file in found.files if file != source):
                    yield Edge(source, path, ref, found.is_sure and ref.kind not in TEXTUAL, path == found.files[-1])
                if found.rest == ("*",):  # `__all__` may name submodules.
                    yield from (Edge(source, target, ref, False) for target in self._star_imported(found))
                if ref.kind == "string" and "." in ref.name and not found.rest and not source.endswith("setup.py"):
                    # A framework that is given a package's name tends to load all that is in it.
                    yield from (Edge(source, target, ref, False, False) for target in self._below.get(found.place, ()))
            parts = ref.name.split(".")
            is_absolute_import = ref.kind in ("import", "member") and parts[0]
            if self._moves_the_path and is_absolute_import and parts[0] not in sys.stdlib_module_names:
                for name in ("/".join(parts[:length]) for length in range(max(1, len(parts) - 1), len(parts) + 1)):
                    alike = (module for module in self._matching_path(name) if module.endswith(f"/{name}.py"))
                    yield from (Edge(source, target, ref, False, False) for target in alike)

    def _star_imported(self, package: Found) -> list[str]:
        words = self.facts[package.files[-1]].words if package.files else set()
        below, start = self._below.get(package.place, ()), len(package.place) + 1
        return [path for path in below if path[start:].removesuffix(".py").partition("/")[0] in words]

    def _with_prefix(self, source: str, prefix: str) -> list[str]:
        package, _, start = prefix.rpartition(".")
        if not package.strip("."):
            package = prefix[: len(prefix) - len(start)]
        if not package:
            return [path for path in self.modules if any(part.startswith(start) for part in path.split("/"))]
        places = [way.place for way in self.locate(source, package) if not way.rest]
        return [path for place in places for path in self._below.get(place, ()) if path.startswith(_join(place, start))]

    def _matching_path(self, path: str) -> list[str]:
        path = re.sub(r"^(\*+/)+", "", path if path.endswith(".py") else f"{path}.py")
        if path.startswith("*"):
            return []
        if "*" in path:
            return [module for module in self.modules if fnmatch.fnmatchcase(f"/{module}", f"*/{path}")]
        alike = self._named.get(posixpath.basename(path), ()) if path != "__init__.py" else ()
        return [module for module in alike if f"/{module}".endswith(f"/{path}") or f"/{path}".endswith(f"/{module}")]

    def reach(self, starts: Iterable[str], *, surely: bool) -> dict[str, Edge | None]:
        """Finds each file that the starts lead to, with the edge by which it was first found."""
        found: dict[str, Edge | None] = dict.fromkeys(start for start in starts if start in self.files)
        queue = list(found)
        for path in queue:
            for edge in (*self.edges[path], *self._packages_of(path)):
                if edge.target not in found and (edge.is_sure or not surely):
                    found[edge.target] = edge
                    queue.append(edge.target)
        return found

    def _packages_of(self, path: str) -> Iterator[Edge]:
        folder = posixpath.dirname(path.removesuffix("/__init__.py"))
        if path.endswith(".py") and (package := _join(folder, "__init__.py")) in self.files:
            yield Edge(path, package, Ref("its package", 1, "import"), True, False)

    def users_of(self, paths: Iterable[str]) -> list[Edge]:
        wanted = set(paths)
        return [edge for edge in self.all_edges() if edge.target in wanted and edge.source not in wanted]

    def reach_back(self, paths: Iterable[str]) -> set[str]:
        """Finds the files that lead to these, directly or through others."""
        found = set(paths)
        while more := {edge.source for edge in self.users_of(found) if edge.is_direct}:
            found |= more
        return found

    def doubts(self, paths: Iterable[str], kinds: tuple[str, ...] = ("opaque",)) -> list[str]:
        """Lists the places where these files load code that cannot be named."""
        return [
            f"{path}:{ref.line} loads {'a pickle' if ref.kind == 'pickle' else 'code by a computed name'}"
            if self.facts[path].is_parsed
            else f"{path} does not parse"
            for path in paths
            for ref in self.facts[path].refs
            if ref.kind in kinds
        ]


def _is_path(ref: Ref) -> bool:
    return ref.kind in TEXTUAL and ("/" in ref.name or ref.name.endswith(".py"))


def _facts(path: str, source: bytes) -> Facts:
    with suppress(RecursionError):
        if facts.is_python(path, source) and (tree := facts.parse(source)):
            return reading.ModuleReader(tree, source).facts
    return facts.of_text(path, source)
