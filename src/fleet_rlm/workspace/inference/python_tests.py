"""Finds the command that runs a Python project's tests, without the tools and reports that surround it in CI."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from fleet_rlm.domain.test_files import is_collected, may_hold_python_tests
from fleet_rlm.workspace.inference.folder import Folder, is_within
from fleet_rlm.workspace.inference.preparation import preparation, variables_for_tests, with_variables
from fleet_rlm.workspace.inference.project import NOT_A_PROJECT, PYTHON
from fleet_rlm.workspace.inference.python_needs import pytest_settings
from fleet_rlm.workspace.inference.shell import operands, option_values
from fleet_rlm.workspace.inference.steps import ShellStep
from fleet_rlm.workspace.inference.workflows import CiJob

PYTEST = ("-m", "pytest")
_REPLACED_BY_PYTEST = ("nosetests", "nose", "nose2", "trial", "green", "stestr", "virtue")
_KEPT_FLAGS = re.compile(r"--(doctest-modules|no-?migrations|ignore-glob=.*)")
_KEPT_OPTIONS = ("-c", "--ds", "--dc", "--import-mode", "--asyncio-mode", "--ignore", "--deselect", "--doctest-glob")
_OPTIONS_WITH_VALUES = (*_KEPT_OPTIONS, "--cov", "--cov-config", "--cov-report", "-k", "-m", "-p", "-o", "--rootdir")
_REACHES_OUTSIDE = re.compile(r"net|online|integ|e2e|remote|live|docker|://|postgres|mysql|redis|browser|gpu")
_DROPPED = re.compile(r"[${}]|^--(failfast|parallel|pdb|verbos)|^(-f|-v\d?|auto|\d+)$")


@dataclass(frozen=True)
class Invocation:
    folder: Folder
    arguments: tuple[str, ...]
    """The arguments of `python3`."""
    origin: str
    env: Mapping[str, str] = field(default_factory=dict)
    preparation: tuple[str, ...] = ()
    """Commands that must run first, in the same folder."""

    @property
    def is_pytest(self) -> bool:
        return self.arguments[:2] == PYTEST

    @property
    def text(self) -> str:
        return with_variables(self.env, shlex.join(["python3", *self.arguments]))


def find_test_files(folder: Folder, others: Sequence[str]) -> list[str]:
    """Return the files that define tests, apart from those in the other projects' folders."""
    named = {path for path in folder.files if may_hold_python_tests(path) and not NOT_A_PROJECT.search(path)}
    named = {path for path in named if not any(is_within(folder.locate(path), other) for other in others)}
    defining = folder.matching(r"def test|TestCase|import unittest", "*.py") if named else set()
    return sorted(path for path in named if path in defining or is_collected(path, PYTHON))


def runner_arguments(step: ShellStep) -> tuple[str, ...] | None:
    """Return the arguments with which `python3` runs a step's tests, or None if the step runs no Python tests."""
    program, *words = step.call
    if program in ("pytest", "py.test"):
        return None if {"--collect-only", "--co", "--version"}.intersection(words) else (*PYTEST, *words)
    if program in _REPLACED_BY_PYTEST or words[:2] == ["setup.py", "test"]:
        return PYTEST
    words = [word for word in words if not _DROPPED.search(word)]
    if program == "unittest" or (program in ("django", "django-admin") and words[:1] == ["test"]):
        return ("-m", program.removesuffix("-admin"), *words)
    script, *words = words if program == "python" and words else [step.words[0], *words]
    name = posixpath.basename(script)
    is_runner = re.fullmatch(r"run_?tests?\.py|tests?\.py", name) or (name == "manage.py" and words[:1] == ["test"])
    return (script, *words) if is_runner and script in step.folder else None


def runs_tests_of(step: ShellStep, folder: Folder, others: Sequence[str]) -> bool:
    if (arguments := runner_arguments(step)) is None:
        return False
    places = [step.folder.locate(path) for path in _paths(step.folder, arguments)] or [step.folder.path]
    return any(
        is_within(place, folder.path)
        and not any(is_within(place, other) for other in others)
        and not NOT_A_PROJECT.search(f"{folder.relative(place)}/".removeprefix("./"))
        for place in places
    )


def _paths(folder: Folder, arguments: Sequence[str]) -> list[str]:
    words = [posixpath.normpath(word) for word in operands(arguments, *_OPTIONS_WITH_VALUES) if word]
    return [word for word in words if folder.exists(word)]


def choose(folder: Folder, jobs: Sequence[CiJob], files: Sequence[str], others: Sequence[str]) -> Invocation:
    """Choose the project's own command that reaches most of its tests, or else the usual one for its layout."""
    found = [(job, step) for job in jobs for step in job.steps if runs_tests_of(step, folder, others)]
    if not found:
        return _usual(folder, files, others)

    def reached(step: ShellStep) -> set[str]:
        arguments = runner_arguments(step) or ()
        paths = _paths(step.folder, arguments) if arguments[:2] == PYTEST else []
        places = [step.folder.locate(path) for path in paths] or [step.folder.path]
        return {file for file in files if any(is_within(folder.locate(file), place) for place in places)}

    job, step = max(found, key=lambda pair: (not pair[0].is_unusual, len(reached(pair[1]))))
    arguments = runner_arguments(step) or PYTEST
    stated = Invocation(step.folder, arguments, job.origin, variables_for_tests(step), tuple(preparation(job, step)))
    if not stated.is_pytest:
        return stated
    paths, covered = _paths(step.folder, arguments), reached(step)
    for other_job, other in found:
        if paths and not other_job.is_unusual and other.folder == step.folder and reached(other) - covered:
            paths += _paths(other.folder, runner_arguments(other) or ()) or ["."]
            covered |= reached(other)
    options = _kept_options(step.folder, arguments[2:])
    if not paths or "." in paths or 2 * len(covered) < len(files):
        paths = _usual_targets(folder, files, others) if step.folder == folder else []
    return replace(stated, arguments=(*PYTEST, *options, *dict.fromkeys(paths)))


def _kept_options(folder: Folder, words: Sequence[str]) -> list[str]:
    """Return the options that decide which tests run and how they load, without coverage, reports or early stops."""
    kept = [word for word in words if _KEPT_FLAGS.fullmatch(word)]
    for name in _KEPT_OPTIONS:
        values = [value for value in option_values(words, name) if name != "-c" or value in folder]
        kept += [f"{name}={value}" if name != "-c" else f"-c{value}" for value in values]
    kept += [f"-p{name}" for name in option_values(words, "-p")]
    settings = option_values(words, "-o", "--override-ini")
    kept += [f"-o{setting}" for setting in settings if re.match("python|testpaths|asyncio", setting)]
    kept = [word for word in [*kept, *_own_options(folder, words)] if not re.search(r"[${]", word)]
    markers = [value for value in option_values(words, "-m") if re.fullmatch(r"not [\w ()]+", value)]
    return kept + (["-m", markers[0]] if markers else [])


def _own_options(folder: Folder, words: Sequence[str]) -> list[str]:
    """Return the options that the project's conftest.py adds, unless they turn on tests that reach outside."""
    conftest = "".join(folder.text(f"{place}conftest.py") for place in ("", "tests/", "test/"))
    kept = []
    for word, following in pairwise([*words, "-"]):
        name, equals, _ = word.partition("=")
        is_own = name.startswith("--") and re.search(rf"""addoption\(\s*["']{re.escape(name)}["']""", conftest)
        if is_own and not _REACHES_OUTSIDE.search(f"{word} {following}"):
            is_whole = equals or following.startswith("-") or folder.exists(following)
            kept.append(word if is_whole else f"{word}={following}")
    return kept


def _usual(folder: Folder, files: Sequence[str], others: Sequence[str]) -> Invocation:
    origin = folder.locate("pyproject.toml") if "pyproject.toml" in folder else "the Python files"
    scripts = [path for path in folder.files if re.fullmatch(r"(\w+/)?manage\.py|(tests/)?run_?tests\.py", path)]
    scripts = [path for path in scripts if not NOT_A_PROJECT.search(path) and "django" in folder.text(path).lower()]
    scripts = [path for path in scripts if not any(is_within(folder.locate(path), other) for other in others)]
    if not scripts or "django_settings_module" in str(pytest_settings(folder)).lower():
        return Invocation(folder, (*PYTEST, *_usual_targets(folder, files, others)), origin)
    script = min(scripts, key=lambda path: ("manage" in path, len(path)))
    origin = folder.locate(script)
    if files and folder.matching(r"^(import|from) pytest|^(async )?def test_", *files[:200]):
        module = re.search(r"""DJANGO_SETTINGS_MODULE["'], *["']([\w.]+)""", folder.text(script))
        options = [f"--ds={module[1]}"] if module and "/" not in script else []
        return Invocation(folder, (*PYTEST, *options, *_usual_targets(folder, files, others)), origin)
    if not script.endswith("manage.py"):
        return Invocation(folder, (script,), origin)
    place = posixpath.dirname(script)
    if all(is_within(file, place) for file in files):
        return Invocation(folder.at(place), ("manage.py", "test"), origin)
    return Invocation(folder, (script, "test"), origin)


def _usual_targets(folder: Folder, files: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return what pytest must be told so that it finds the project's tests, and no others."""
    settings = pytest_settings(folder)
    if "testpaths" in settings:
        return []
    foreign = [path for path in folder.files if is_collected(path, PYTHON) and "/" in path]
    tops = {top for path in foreign if NOT_A_PROJECT.match(top := f"{path.partition('/')[0]}/") and top[0] != "."}
    ignored = [] if "norecursedirs" in settings or "--doctest" in str(settings) else sorted(tops)
    ignored += [folder.relative(other) for other in others if is_within(other, folder.path)]
    words = [f"--ignore={name.rstrip('/')}" for name in ignored]
    missed = [path for path in files if not is_collected(path, PYTHON)]
    if "python_files" in settings or not missed:
        return words
    if len(missed) == len(files):
        return missed if len(missed) <= 3 else ["-o", f"python_files={' '.join(_patterns(missed))}", *words]
    plain = [path for path in missed if re.search(r"(^|/|_)tests\.py$", path)]
    return ["-o", "python_files=test_*.py *_test.py *tests.py", *words] if plain else words


def _patterns(files: Sequence[str]) -> list[str]:
    def pattern(path: str) -> str:
        name = posixpath.basename(path)
        return "*test*.py" if "test" in name else f"{posixpath.basename(posixpath.dirname(path))}/*.py"

    return sorted(set(map(pattern, files)))


def with_unittest(folder: Folder, origin: str) -> Invocation | None:
    """Return a call of the standard library's runner, but only where that would find all the tests."""
    if not folder.matching("TestCase", "*.py") or folder.matching("^(async )?def test|^(import|from) pytest", "*.py"):
        return None
    tops = sorted({path.partition("/")[0] for path in folder.files if re.match(r"tests?/", path)})
    start = [word for top in tops[-1:] if f"{top}/__init__.py" not in folder for word in ("-s", top)]
    return Invocation(folder, ("-m", "unittest", "discover", *start), origin)
