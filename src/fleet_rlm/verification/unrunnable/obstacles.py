"""Lists what a run of the test gate leaves unguarded: tests that cannot run here, or that no runner reports on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.test_files import is_test_module
from fleet_rlm.domain.text import clip, count, one_line, printable
from fleet_rlm.verification.patterns import test_matcher
from fleet_rlm.verification.results import Case, GateRun, function_of, unit_of
from fleet_rlm.verification.sources.languages import RUNNER_LANGUAGES, language_of
from fleet_rlm.verification.unrunnable import causes
from fleet_rlm.verification.unrunnable.causes import Cause
from fleet_rlm.verification.unrunnable.unreported import UnreportedCommand, unreported
from fleet_rlm.workspace.inference.folder import is_within
from fleet_rlm.workspace.tree import Tree

InstallFailures = Mapping[tuple[str, str], str]
"""By a project's folder and language, the output of its failed install."""

_DEFINITIONS = {
    "*.py": r"^\s*(async )?def test",
    "*.go": r"^func Test",
    "*.rs": r"#\[(\w+::)?test",
    "*.*[jt]s*": r"(^|[^[:alnum:]_.])(it|test|specify)(\.[a-zA-Z]+)*\(",
}
_MAX_NAMED = 3


@dataclass(frozen=True)
class Unrunnable:
    """A test that cannot run, or a file, a suite or a command that keeps its tests from running."""

    name: str
    cause: Cause
    evidence: str
    files: tuple[str, ...]
    """The test files that it is about, where they are known."""
    language: str
    number: int = 1
    """How many tests it stands for. For a file, a suite or a command, that is counted in the source."""
    is_test: bool = True
    is_command: bool = False

    @property
    def key(self) -> str:
        """Its name without a test's parameters."""
        return self.name if self.is_command else function_of(self.name)


@dataclass(frozen=True)
class Obstacle:
    """All that cannot run for one cause."""

    entries: tuple[Unrunnable, ...]

    @property
    def cause(self) -> Cause:
        return self.entries[0].cause

    @property
    def tests(self) -> tuple[str, ...]:
        """The names of the test functions, files and commands."""
        return tuple(dict.fromkeys(entry.key for entry in self.entries))

    @property
    def message(self) -> str:
        """How many tests it hides, where they are, the cause and the fix."""
        number = sum(entry.number for entry in self.entries)
        subject = count(number, "test") if number else "Some tests"
        if number and not all(entry.is_test for entry in self.entries):
            subject = f"At least {subject}"
        places = list(dict.fromkeys(map(_place, self.entries)))
        where = ", ".join(places[:_MAX_NAMED])
        if len(places) > _MAX_NAMED:
            where += f" and {len(places) - _MAX_NAMED:,} more"
        if self.cause in (causes.UNREPORTED, causes.MASKED):
            return f"{subject} in {where} cannot be checked, because {self.cause.problem}. {self.cause.fix}"
        shown = causes.most_relevant_line(self.entries[0].evidence, self.cause).rstrip(".")
        return f"{subject} in {where} cannot run here, because {self.cause.problem}: {shown}. {self.cause.fix}"

    @property
    def evidence(self) -> str:
        return clip(self.entries[0].evidence.strip(), 2000)


def known_matcher(known_failures: Sequence[str]) -> Callable[[Unrunnable], bool]:
    """Return a test of whether `knownFailures` names an entry, or all of its files."""
    matches = test_matcher(known_failures)

    def is_known(entry: Unrunnable) -> bool:
        is_named = entry.name in known_failures if entry.is_command else matches(entry.name)
        return is_named or (bool(entry.files) and all(map(matches, entry.files)))

    return is_known


def grouped(entries: Iterable[Unrunnable]) -> list[Obstacle]:
    groups: dict[Cause, list[Unrunnable]] = {}
    for entry in entries:
        groups.setdefault(entry.cause, []).append(entry)
    return [Obstacle(tuple(group)) for group in groups.values()]


def unrunnable(gate: Gate, run: GateRun, tree: Tree, failed_installs: InstallFailures) -> list[Unrunnable]:
    found: list[Unrunnable] = []
    source = _TestSource(tree)
    for part, part_run in zip(gate.parts or [gate], run.parts or [run], strict=True):
        entries = [*_cases(part_run, source), *_commands(part, part_run, source, run)]
        if output := failed_installs.get((part.folder, part.language)):
            entries = [replace(entry, cause=causes.INSTALL, evidence=output) for entry in entries]
        found += entries
        for text in part.left_out:
            why = "the inferred gate leaves them out"
            found.append(Unrunnable(text, causes.BROWSER, why, (), part.language, 0, is_test=False, is_command=True))
    return found


def total(run: GateRun, entries: Iterable[Unrunnable]) -> int:
    """Count the tests that a runner reported on, and those that `entries` kept from it."""
    reported = sum(not _is_container(name, case) for name, case in run.cases.items())
    return reported + sum(entry.number for entry in entries if not entry.is_test)


def test_files(tree: Tree) -> list[str]:
    """Return the files that are named as tests are, and that define one."""
    return list(_TestSource(tree).under(""))


def _place(entry: Unrunnable) -> str:
    return f"`{one_line(entry.name, 80)}`" if entry.is_command else unit_of(entry.name)


def _is_container(name: str, case: Case) -> bool:
    return case.stage == "load" or "::" not in name


def _cases(run: GateRun, source: "_TestSource") -> Iterator[Unrunnable]:
    for name, case in run.cases.items():
        if not (cause := causes.cause_of(case)):
            continue
        language = RUNNER_LANGUAGES.get(case.runner) or language_of(case.file)
        evidence = case.detail if case.error in case.detail else f"{case.detail}\n{case.error}"
        entry = Unrunnable(name, cause, evidence, (case.file,) if case.file else (), language)
        if _is_container(name, case):
            inside = source.under(case.file, language) if case.file and "::" not in name else {}
            reported = sum(other.startswith(f"{name}::") for other in run.cases)
            number = max(sum(inside.values()) - reported, 0 if reported else 1)
            entry = replace(entry, files=tuple(inside) or entry.files, number=number, is_test=False)
        yield entry


def _commands(gate: Gate, run: GateRun, source: "_TestSource", whole: GateRun) -> Iterator[Unrunnable]:
    """Yield the commands whose tests went unreported. A gate that passes with no report is judged by its exit code."""
    output = printable(run.result.output)
    has_stopped = not run.finished or bool(run.result.killed_for)
    if has_stopped or not run.runners:
        is_judged_by_exit_code = run.result.ok and not has_stopped and not whole.runners
        commands = [] if is_judged_by_exit_code else [UnreportedCommand(gate.shown_command, gate.folder, gate.language)]
    else:
        commands = unreported(gate, run, source.tree)
    counted = {case.file for case in whole.cases.values()}
    has_passed = run.result.ok and not has_stopped
    otherwise = causes.MASKED if run.named("failed") and not has_stopped else causes.COMMAND
    for command in commands:
        cause = causes.UNREPORTED if has_passed else causes.cause_in(output[-4000:]) or otherwise
        files = {path: n for path, n in source.under(command.folder, command.language).items() if path not in counted}
        counted |= files.keys()
        is_placed = not command.folder or command.folder in command.text
        name = command.text if is_placed else f"cd {command.folder} && {command.text}"
        number = sum(files.values())
        yield Unrunnable(name, cause, output, tuple(files), command.language, number, is_test=False, is_command=True)


@dataclass
class _TestSource:
    """Counts the tests that each test file of a tree defines, once something asks."""

    tree: Tree

    @cached_property
    def _counts(self) -> Counter[str]:
        matches = (files for glob, pattern in _DEFINITIONS.items() for files in self.tree.grep(pattern, glob).values())
        return Counter(file for files in matches for file in files if is_test_module(file))

    def under(self, path: str, language: str = "") -> dict[str, int]:
        """Return the count for each test file at or below a path."""
        files = [file for file in self._counts if is_within(file, path) and language in ("", language_of(file))]
        return {file: self._counts[file] for file in sorted(files)}
