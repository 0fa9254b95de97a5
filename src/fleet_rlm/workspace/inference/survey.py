"""Finds all of a repository's projects, and takes a Makefile's or a justfile's gates wherever those can run here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.workspace.inference import compiled, javascript, javascript_tests, python, python_tests, recipes
from fleet_rlm.workspace.inference.folder import Folder, is_within
from fleet_rlm.workspace.inference.project import GO, JAVASCRIPT, PYTHON, RUST, Project, named_gates, rewrites_files
from fleet_rlm.workspace.inference.shell import in_folder
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, ShellStep, follow, needs_more_than_an_install
from fleet_rlm.workspace.inference.workflows import CiJob, workflow_jobs
from fleet_rlm.workspace.tree import Tree

MAX_PROJECTS = 12
"""How many projects with tests are set up. The others are named as not set up."""
MAX_FOLDERS = 100
"""How many folders of one language are looked at."""
_TOO_MANY = f"Only {MAX_PROJECTS} projects of a repository are set up by inference."
_LANGUAGES = {
    **dict.fromkeys(("python", "pytest", "py.test", "unittest", "coverage", "uv", "poetry", "django"), PYTHON),
    **dict.fromkeys(("node", "npx", *PACKAGE_MANAGERS), JAVASCRIPT),
    "go": GO,
    "cargo": RUST,
}
_STOPS_EARLY = re.compile(r"-[vsq]*x[vsq]*|--(maxfail.*|exitfirst|failfast)|setup\.py")
_PYTHON_CHECKERS = {"ruff", "flake8", "black", "isort", "mypy", "pylint", "pyright", "ty", "pycodestyle", "pyflakes"}
_PYTHON_CHECKERS |= {"pydocstyle", "bandit", "codespell", "pre-commit", "sphinx-build", "nosetests", "nose2", "nose"}


@dataclass(frozen=True)
class Survey:
    projects: tuple[Project, ...]
    """The projects that are worth installing."""
    gates: tuple[Gate, ...]
    workflows: tuple[CiJob, ...]
    spare: tuple[Project, ...] = ()
    """The projects without tests, beside others that have some."""


def survey(tree: Tree) -> Survey:
    """Find a tree's projects, and the gates that judge them."""
    root = Folder(tree)
    workflows = workflow_jobs(root)
    python_folders = _nearest(python.folders(root))
    found = [python.project(folder, python_folders, workflows) for folder in python_folders]
    found += [javascript.project(folder, workflows) for folder in _nearest(javascript.folders(root))]
    found += compiled.projects(root, is_alone=not found)
    found.sort(key=lambda project: len(root.at(project.folder).lineage))
    beyond = [project for project in found if project.has_tests and not project.obstacle][MAX_PROJECTS:]
    found = [_left_out(project) if project in beyond else project for project in found]

    wanted = [project for project in found if project.has_tests]
    if all(project.obstacle for project in wanted):  # Then they cost no other project anything.
        wanted = found = [replace(project, obstacle="") for project in found[:MAX_PROJECTS]]
    gates = _without_repeats([gate for project in wanted for gate in project.gates], found, root)
    for path in dict.fromkeys(["", *(project.folder for project in wanted if not project.obstacle)]):
        gates = _with_recipes(root.at(path), gates, found)
    used = used_by((gate.command for gate in gates if gate.name == TEST), found, root)
    projects = [project for project in found if project in wanted or project in used]
    spare = [project for project in found if project not in projects]
    return Survey(tuple(projects), tuple(gates), tuple(workflows), tuple(spare))


def _left_out(project: Project) -> Project:
    """Mark a project as not set up. Its test gate stays and cannot run, so that no change to it passes unseen."""
    gates = [replace(gate, probe="false", fallback=None) for gate in project.gates if gate.name == TEST]
    return replace(project, obstacle=_TOO_MANY, gates=tuple(gates))


def _nearest(folders: Sequence[Folder]) -> list[Folder]:
    return sorted(folders, key=lambda folder: len(folder.lineage))[:MAX_FOLDERS]


def used_by(commands: Iterable[str], projects: Sequence[Project], root: Folder) -> list[Project]:
    """Return the projects whose language's tools these commands start in their folders."""
    steps = [step for command in commands for step in follow(command, root)]
    return list(dict.fromkeys(filter(None, (_owner(step, projects) for step in steps))))


def _language(step: ShellStep) -> str | None:
    if javascript_tests.runs_tests(step):
        return JAVASCRIPT
    return _LANGUAGES.get(step.program) or _LANGUAGES.get("".join(step.launcher[:1]))


def _owner(step: ShellStep, projects: Sequence[Project]) -> Project | None:
    """Return the innermost project of the step's language that holds its folder, or else a path that it names."""
    if step.is_followed:
        return None
    alike = [project for project in projects if project.language == _language(step)]
    for path in (step.folder.path, *map(step.folder.locate, step.words)):
        if holders := [project for project in alike if is_within(path, project.folder)]:
            return max(holders, key=lambda project: len(project.folder))
    return None


def _runs_tests(step: ShellStep) -> bool:
    is_compiled = step.call[:2] in (("go", "test"), ("cargo", "test"))
    return is_compiled or javascript_tests.runs_tests(step) or python_tests.runner_arguments(step) is not None


def _tested_by(steps: Iterable[ShellStep], projects: Sequence[Project]) -> set[tuple[str, str]]:
    owners = (_owner(step, projects) for step in steps if _runs_tests(step))
    return {(owner.folder, owner.language) for owner in owners if owner}


def _without_repeats(gates: list[Gate], projects: Sequence[Project], root: Folder) -> list[Gate]:
    """Drop gates that run the same tests: a package's test script may run other projects' too, or do nothing else."""
    for gate in [gate for gate in gates if gate.name == TEST and gate.language == JAVASCRIPT]:
        tested, own = _tested_by(follow(gate.command, root), projects), (gate.folder, gate.language)
        others = [other for other in gates if other.name == TEST and (other.folder, other.language) in tested - {own}]
        if gate in gates and others:
            repeats = others if own in tested or len(others) < len(tested) else [gate]
            gates = [other for other in gates if other not in repeats]
    return gates


def _with_recipes(folder: Folder, gates: list[Gate], projects: Sequence[Project]) -> list[Gate]:
    """Let a folder's targets take the place of the gates that we would infer, unless those are likelier to run."""
    for recipe in _recipe_gates(folder):
        steps = follow(recipe.command, folder.root)
        same_kind = [gate for gate in gates if gate.name == recipe.name]
        tested = _tested_by(steps, projects) if recipe.name == TEST else set()
        rivals = [gate for gate in same_kind if (gate.folder, gate.language) in tested]
        rivals = rivals or [gate for gate in same_kind if gate.folder == folder.path]
        if recipe.name != TEST and (rewrites_files(steps) or needs_more_than_an_install(steps)):
            continue
        if (rivals or same_kind) and not _is_preferred(recipe, steps, rivals, projects):
            continue
        if len(rivals) == 1:
            recipe = replace(recipe, folder=rivals[0].folder, language=rivals[0].language)
        gates = [recipe, *(gate for gate in gates if gate not in rivals)]
    return gates


def _is_preferred(
    recipe: Gate, steps: Sequence[ShellStep], rivals: Sequence[Gate], projects: Sequence[Project]
) -> bool:
    if not recipe.origin.endswith(recipes.MAKEFILES) or needs_more_than_an_install(steps):
        return False
    if any(step.launcher[:1] in (("uv",), ("poetry",), ("pdm",), ("pipenv",), ("rye",)) for step in steps):
        return False
    owners = {owner for step in steps if (owner := _owner(step, projects))}
    if any(owner.language == PYTHON and owner.folder for owner in owners):  # Its .venv is not on the PATH.
        return False
    if recipe.name != TEST:
        return not recipe.folder
    tested = _tested_by(steps, projects)
    has_linters = any(step.program in _PYTHON_CHECKERS for step in steps)
    is_fragile = any(_is_fragile(step) for step in steps if _runs_tests(step))
    lacks_build = any(project.build for project in projects if (project.folder, project.language) in tested)
    is_repeat = bool(tested) and not rivals
    return len(tested) <= 1 and not (has_linters or is_fragile or lacks_build or is_repeat or recipe.folder)


def _is_fragile(runner: ShellStep) -> bool:
    """Return whether a test command stops at the first failure, or starts a program that our install lacks."""
    program = runner.words[0]
    is_elsewhere = ("/" in program and program not in runner.folder) or re.fullmatch(r"python(2|\d\.\d+)", program)
    return bool(is_elsewhere) or any(map(_STOPS_EARLY.fullmatch, runner.call))


def _recipe_gates(folder: Folder) -> Iterator[Gate]:
    for name, target in named_gates(recipes.make_rules(folder)):
        origin = folder.locate(folder.first(*recipes.MAKEFILES) or "")
        yield Gate(name, in_folder(folder.path, f"make {target}"), origin, "command -v make", folder.path)
    for name, target in named_gates(recipes.just_recipes(folder)):
        origin = folder.locate(folder.first(*recipes.JUSTFILES) or "")
        if script := recipes.without_just(folder, target):
            yield Gate(name, in_folder(folder.path, script), origin, "true", folder.path)
