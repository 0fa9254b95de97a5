"""Chooses the base's test files that a change can reach.

For Python, the probe has recorded which functions each test file called on the base. For JavaScript and TypeScript,
the files' imports are followed. The choice can miss a test, so it never decides alone what lands.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from fleet_rlm.domain.test_files import is_documentation, is_test_module
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.sources import edited_tests, syntax
from fleet_rlm.verification.sources.declarations import Comparison, Declaration
from fleet_rlm.verification.sources.languages import PROBED_RUNNERS

_IMPORT = r"""(from|import|require)[ (]*["'](\.|[@~#]/|src/)[^"']*["']"""
_EXTENSION = re.compile(r"(/index)?(\.[cm]?[jt]sx?)?$")


@dataclass(frozen=True)
class AffectedTests:
    change: Change
    roles: Roles
    base: GateRun

    @cached_property
    def by_code(self) -> frozenset[str] | None:
        """The base's test files that reach the changed code, or None if we cannot tell, and so all may."""
        found: set[str] = set()
        for path in self.change.paths:
            if self.roles.is_test(path) or (is_documentation(path) and path not in self.roles.hosts):
                continue
            if not (self.roles.is_code(path) and syntax.can_parse(path)) or (files := self._reaching(path)) is None:
                return None
            found |= files | ({path} & self.roles.hosts)
        return frozenset(found) if self.base.runners and set(self.base.runners) <= PROBED_RUNNERS else None

    @cached_property
    def files(self) -> frozenset[str] | None:
        """Those files with the changed test files, or None if everything must run."""
        tests = list(filter(self.roles.is_test, self.change.paths))
        if self.by_code is None or not all(map(self._is_a_test_file, tests)):
            return None
        if any(edited_tests.may_affect_other_files(self.change.compare(path)) for path in tests):
            return None
        return self.by_code.union(tests) or None

    @cached_property
    def are_tests_only_added(self) -> bool:
        """Whether the base's tests are all as they were, with nothing added that could change how they end."""
        tests = filter(self.roles.is_test, self.change.paths)
        return all(self._is_a_test_file(path) and edited_tests.only_adds(self.change.compare(path)) for path in tests)

    def _is_a_test_file(self, path: str) -> bool:
        is_new = path not in self.change.base
        return syntax.can_parse(path) and (path in self.roles.hosts or (is_new and is_test_module(path)))

    def _reaching(self, path: str) -> set[str] | None:
        if path not in self.change.base:
            return set()
        file = self.change.compare(path)
        if not file.is_readable:
            return None
        edited = [*file.removed, *(added for added in file.added if self._may_change_old_code(file, added))]
        if not edited:
            return set()
        if not file.new.is_python:
            return self._importers(path) or None
        groups = [self._callers(path, declaration) for declaration in edited]
        return set().union(*groups) if all(groups) else None

    def _may_change_old_code(self, file: Comparison, added: Declaration) -> bool:
        if not file.is_in_an_old_scope(added):
            return False
        overrides = added.scope and (added.kind != "function" or added.name.startswith("__") or self._calls(added.name))
        return added.kind == "other" or bool(overrides) or file.takes_an_old_name(added)

    def _calls(self, name: str) -> set[str]:
        """Return the test files that call a function of this name, in any file."""
        return self._tests_with(lambda function: function.endswith(f"::{name}"))

    def _callers(self, path: str, declaration: Declaration) -> set[str]:
        """Return the test files that call a function, or for anything else, those that call into its file."""
        if declaration.kind == "function" and (callers := self._tests_with(f"{path}::{declaration.name}".__eq__)):
            return callers
        inherited = self._calls(declaration.name) if declaration.kind == "function" and declaration.scope else set()
        return inherited | self._tests_with(lambda function: function.startswith(f"{path}::"))

    def _tests_with(self, is_wanted: Callable[[str], bool]) -> set[str]:
        return {file for file, functions in self.base.reach.items() if any(map(is_wanted, functions))}

    def _importers(self, path: str) -> set[str]:
        """Return the test files that import a JavaScript or TypeScript file, directly or through others."""
        found, pending = {path}, [path]
        while pending:
            module = _EXTENSION.sub("", f"/{pending.pop()}", count=1)
            importers = {file for ending in _endings(module) for file in self._imports.get(ending, ())} - found
            found |= importers
            pending += importers
        return found & self.roles.hosts

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        """Map each imported module to the files that import it. A path from the root starts with a slash."""
        found: dict[str, set[str]] = {}
        for statement, files in self.change.base.grep(_IMPORT, "*.*[jt]s*").items():
            target = re.split("[\"']", statement)[1]
            for file in files:
                relative = posixpath.normpath(posixpath.join("/", posixpath.dirname(file), target)).rstrip("/")
                module = relative if target.startswith(".") else target.lstrip("@~#/")
                found.setdefault(_EXTENSION.sub("", module, count=1), set()).add(file)
        return found


def _endings(module: str) -> Iterator[str]:
    """Yield a module's path from the root, and each end of it that an alias such as `@/` could be followed by."""
    yield module
    while module:
        module = module.partition("/")[2]
        yield module


def cost_of(run: GateRun, only: Iterable[str]) -> float:
    """Estimate the seconds for which the named tests or files ran, as their share of a whole run."""
    wanted = set(only)
    chosen = sum(name in wanted or case.file in wanted for name, case in run.cases.items())
    return run.result.seconds * chosen / max(len(run.cases), 1)


def spare_seconds(run: GateRun) -> float:
    """Return the time that may go on each check that a verdict can do without, given a run of the whole suite."""
    return max(4.0, 0.08 * run.result.seconds)
