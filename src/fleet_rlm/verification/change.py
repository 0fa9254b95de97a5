"""The difference between two commits, and the trees that mix them."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property

from fleet_rlm.verification.results import function_of, unit_of
from fleet_rlm.verification.roles import MIXED, Roles, with_configuration_of
from fleet_rlm.verification.sources import inline_tests
from fleet_rlm.verification.sources.declarations import Comparison
from fleet_rlm.verification.sources.syntax import SourceFile
from fleet_rlm.workspace.tree import Edits, Tree

_HUNK = re.compile(r"@@ -\S+ \+(\d+)")


@dataclass(frozen=True)
class Change:
    base: Tree
    head: Tree

    @cached_property
    def paths(self) -> list[str]:
        return self.head.changed_since(self.base)

    @cached_property
    def added_lines(self) -> dict[str, dict[int, str]]:
        """Return the added lines by path and line number. A file that is not text has none."""
        compare = ("diff-tree", "-r", "--no-renames", self.base.commit, self.head.commit)
        names = self.head.git.names(*compare, "-z", "--name-only")
        patch = self.head.git.raw(*compare, "-p", "--no-color", "--unified=0").decode(errors="replace")
        found: dict[str, dict[int, str]] = {}
        remaining, header, number = iter(names), "", 0
        lines: dict[int, str] = {}
        for line in patch.split("\n"):
            if line.startswith("diff --git "):
                if line != header:  # A file that changes its type is listed twice.
                    lines = found.setdefault(next(remaining), {})
                header, number = line, 0
            elif hunk := _HUNK.match(line):
                number = int(hunk[1])
            elif number and line.startswith("+"):
                lines[number] = line[1:]
                number += 1
        return found

    def configuration(self, roles: Roles, source: Tree, target: Tree) -> Edits:
        """Return the edits that give `target` the configuration of `source`."""
        edits: Edits = {path: source.entries.get(path) for path in self.paths if roles.is_configuration(path)}
        for path in self.paths:
            mixed = posixpath.basename(path) in MIXED and path in target and not roles.is_test(path)
            if mixed and (content := with_configuration_of(source, target, path)) is not None:
                edits[path] = content
        return edits

    def tests(self, roles: Roles, source: Tree, target: Tree, names: Iterable[str]) -> Edits:
        """Return the edits that give `target` the tests of `source`, including those inside source files."""
        edits: Edits = {path: source.entries.get(path) for path in self.paths if roles.is_test(path)}
        hosts = [path for path in self.paths if path in roles.hosts and roles.is_code(path)]
        mixed = [path for path in hosts if path in source and path in target]
        functions = set(map(function_of, names)) if mixed else set()
        for path in mixed:
            own = {name.partition("::")[2] for name in functions if unit_of(name) == path}
            if (content := inline_tests.swapped(path, source.bytes(path), target.bytes(path), own)) is not None:
                edits[path] = content
        return edits

    @cached_property
    def compare(self) -> Callable[[str], Comparison]:
        """Gives both versions of a Python, JavaScript or TypeScript file, parsed once."""
        return cache(lambda path: Comparison(*(SourceFile(path, tree.bytes(path)) for tree in (self.base, self.head))))
