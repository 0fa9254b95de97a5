"""Gathers the evidence on what the test gate could not guard, between a base and a change."""

import posixpath
import re
import sys
from dataclasses import replace

from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.domain.test_files import is_documentation
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import SuiteRuns, Unguarded
from fleet_rlm.verification.results import containers_of
from fleet_rlm.verification.sources.languages import PROJECT_FILES, language_of
from fleet_rlm.verification.unrunnable import obstacles
from fleet_rlm.verification.unrunnable.obstacles import Unrunnable, known_matcher
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.inference.folder import is_within

_END_TO_END = re.compile(r"playwright|cypress|selenium|puppeteer|e2e|subprocess|child_process|localhost|127\.0\.0\.1")
_INDIRECT = re.compile(r"import_module|__import__|runpy|\bos\.|\bopen\(|Path\(|exec\(|\bdjango\b|requests|http|socket")
_IMPORTED = re.compile(r"(?m)^\s*(?:from\s+(\S+)|import\s+(.+))")
_MISSING = re.compile(r"No module named '(\w+)")
_MAX_FILES_READ = 50


def examine(tests: SuiteRuns | None, change: Change, environments: Environments, installed: Environment) -> Unguarded:
    """Sort the tests that cannot run. Other rules judge those that ran on the base, which the change has broken."""
    if tests is None:
        return Unguarded()
    if tests.whole_base:  # Those that could not run on the base are as unguarded as if they had been tried again.
        tests = replace(tests, base=tests.whole_base, head=tests.whole_base.updated_by(tests.head, tests.files))
    failed_installs = environments.install_failures(installed)
    before, after = (
        {entry.name: entry for entry in obstacles.unrunnable(tests.gate, run, tree, failed_installs)}
        for run, tree in ((tests.base, change.base), (tests.head, change.head))
    )
    entries = [
        entry
        for name, entry in after.items()
        if (name in before if entry.is_command else tests.base.outcome(name) != "passed")
    ]
    # A test that could not run on the base, and that now fails its assertion, may have been broken by the change.
    started = [entry for name, entry in before.items() if entry.is_test and name not in after]
    entries += [entry for entry in started if tests.head.outcome(entry.name) == "failed"]
    relevance = _Relevance(change)
    known, relevant, unrelated = list[Unrunnable](), list[Unrunnable](), list[Unrunnable]()
    is_known = known_matcher(environments.known_failures)
    for entry in entries:
        (known if is_known(entry) else relevant if relevance.may_matter(entry) else unrelated).append(entry)
    return Unguarded(tuple(relevant), tuple(known), tuple(unrelated), obstacles.total(tests.head, after.values()))


class _Relevance:
    """Decides whether tests that cannot run may bear on a change. They do, unless we can tell that they do not."""

    def __init__(self, change: Change) -> None:
        self._change, self._tree = change, change.head
        self._answers: dict[tuple[object, ...], bool] = {}

    def may_matter(self, entry: Unrunnable) -> bool:
        key = (entry.files, entry.language, entry.is_command and entry.name, *_MISSING.findall(entry.evidence))
        if key not in self._answers:
            is_too_many = len(self._answers) >= _MAX_FILES_READ or len(entry.files) > _MAX_FILES_READ
            self._answers[key] = self._may_matter(entry, None if is_too_many else self._source(entry))
        return self._answers[key]

    def _source(self, entry: Unrunnable) -> str | None:
        """Return the tests' own text with that of the conftest.py files above them, or None if we do not have it."""
        if not entry.files or not all(file in self._tree for file in entry.files):
            return None
        folders = {"", *(folder for file in entry.files for folder in containers_of(file))}
        shared = [posixpath.join(folder, "conftest.py") for folder in folders] if entry.language == "python" else []
        return "\n".join([entry.name, *map(self._tree.prose, [*entry.files, *shared])])

    def _may_matter(self, entry: Unrunnable, source: str | None) -> bool:
        paths = [
            path
            for path in self._change.paths
            if path in entry.files or not is_documentation(path) or posixpath.basename(path) in (source or "")
        ]
        if source is None or not entry.language or _END_TO_END.search(source):
            return bool(paths)
        paths = [path for path in paths if not self._is_in_another_project(path, entry)]
        if entry.language == "python" and not entry.is_command and not self._uses_the_repository(source, entry):
            return any(path in entry.files or language_of(path) != "python" for path in paths)
        return bool(paths)

    def _is_in_another_project(self, path: str, entry: Unrunnable) -> bool:
        """Return whether a file belongs to a project in another language, whose folder holds none of the tests."""
        for folder in containers_of(path):
            if languages := self._languages_in(folder):
                # Rust is often compiled into a Python or JavaScript package.
                is_apart = not languages & {entry.language, "rust"} and language_of(path) != entry.language
                return is_apart and not any(is_within(file, folder) for file in entry.files)
        is_test_in_a_folder = all(
            any(entry.language in self._languages_in(folder) for folder in containers_of(file)) for file in entry.files
        )
        return is_test_in_a_folder and language_of(path) not in ("", "rust", entry.language)

    def _languages_in(self, folder: str) -> set[str]:
        files = PROJECT_FILES.items()
        return {language for language, names in files if any(f"{folder}/{name}" in self._tree for name in names)}

    def _uses_the_repository(self, source: str, entry: Unrunnable) -> bool:
        """Return whether Python tests may import the repository's code, take a fixture, or reach it another way.

        A package can be installed under another name than its folder's, so any import that we cannot place counts.
        """
        trees = (self._change.base, self._tree)
        own = {part for tree in trees for path in tree.entries for part in path.removesuffix(".py").split("/")}
        modules = (name for match in _IMPORTED.findall(source) for name in re.split("[,;]", "".join(match)))
        imported = {re.split(r"\W", name.strip())[0] for name in modules}
        foreign = {*sys.stdlib_module_names, "pytest", *_MISSING.findall(entry.evidence)} - own
        takes_a_fixture = re.search(r"def test\w*\((?!(self)?\))|usefixtures", source)
        return bool(imported - foreign or takes_a_fixture or _INDIRECT.search(source))
