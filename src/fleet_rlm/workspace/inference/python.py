"""Finds a repository's Python projects, each with its install and its gates."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from fleet_rlm.domain.gate import LINT, TEST, TYPECHECK, Gate, find_test_gate
from fleet_rlm.domain.test_files import is_inside_tests
from fleet_rlm.workspace.inference import hatch, nox, python_install, python_needs, python_tests, recipes, tox
from fleet_rlm.workspace.inference.folder import Folder, is_within, strings, table
from fleet_rlm.workspace.inference.preparation import generates_files
from fleet_rlm.workspace.inference.project import NOT_A_PROJECT, PYTHON, Project
from fleet_rlm.workspace.inference.python_needs import Needs
from fleet_rlm.workspace.inference.python_tests import Invocation
from fleet_rlm.workspace.inference.shell import in_folder
from fleet_rlm.workspace.inference.steps import ShellStep, follow
from fleet_rlm.workspace.inference.workflows import CiJob

_MARKER = re.compile(
    r"(?:(.*?)/)??(pyproject\.toml|setup\.py|Pipfile|manage\.py|(\w+[-_])?requirements([-_]\w+)?\.txt"
    r"|requirements/[^/]+\.txt)"
)
_FOR_TOOLING = re.compile(r"(^|/)(requirements|ci)/")
_TASKS = ("test", "tests", "pytest", "test-unit", "unit", "unittest", "coverage")
_HAS_PYTEST = """python3 -c 'import importlib.util as util; exit(not util.find_spec("pytest"))'"""


def folders(root: Folder) -> list[Folder]:
    """Return the folders with an install of their own, each before the ones inside it."""
    paths = {match[1] or "" for path in root.files if (match := _MARKER.fullmatch(path))}
    found: list[Folder] = []
    for path in sorted(paths):
        if NOT_A_PROJECT.search(f"{path}/") or _FOR_TOOLING.search(f"{path}/") or is_inside_tests(path, PYTHON):
            continue
        folder, outer = root.at(path), [above for above in found if is_within(path, above.path)]
        if not outer:
            is_project = _names_dependencies(folder) or "manage.py" in folder
        elif "__init__.py" in folder or any(folder in recipes.uv_members(above) for above in outer):
            is_project = False
        else:
            is_named = "project" in folder.toml() or python_install.is_package(folder)
            stands_alone = is_named or not python_install.is_package(outer[-1])
            is_project = stands_alone and _names_dependencies(folder) and bool(python_tests.find_test_files(folder, []))
        found += [folder] if is_project else []
    others = [folder.path for folder in found]
    if "" not in others and (python_tests.find_test_files(root, others) or (not found and _has_settings(root))):
        found.insert(0, root)
    return found


def _names_dependencies(folder: Folder) -> bool:
    data = folder.toml()
    if "setup.py" in folder and "__init__.py" in folder:  # A module that happens to have this name.
        return False
    purposes = python_needs.FOR_TESTS + python_needs.FOR_DEVELOPMENT
    return bool(
        python_install.is_package(folder)
        or {"project", "dependency-groups"}.intersection(data)
        or table(data, "tool", "poetry")
        or table(data, "tool", "uv", "workspace")
        or "Pipfile" in folder
        or python_needs.runtime_files(folder)
        or python_needs.conventional(folder, purposes).files
    )


def _has_settings(folder: Folder) -> bool:
    return bool(python_needs.pytest_settings(folder) or "pytest.ini" in folder or list(_linters(folder)))


def project(folder: Folder, all_folders: Sequence[Folder], workflows: Sequence[CiJob]) -> Project:
    """Infer a project. The members of a uv workspace share its install, and each is tested from its own folder."""
    nested = [other.path for other in all_folders if other != folder and is_within(other.path, folder.path)]
    members = [member for member in recipes.uv_members(folder) if not NOT_A_PROJECT.search(f"{member.path}/")]
    listed = " ".join(strings(python_needs.pytest_settings(folder).get("testpaths"))).split()
    tested_from_root = [member for member in members if any(_overlaps(folder, path, member) for path in listed)]
    apart = [member for member in members if member not in tested_from_root]
    gates: list[Gate] = []
    stated, tools, linters = Needs(), list[str](), list[str]()
    for place in [folder, *apart]:
        others = [path for path in (*nested, *(member.path for member in apart)) if not is_within(place.path, path)]
        every_job = [*workflows, *_own_jobs(place, workflows)]
        jobs = [job for job in every_job if any(python_tests.runs_tests_of(step, place, others) for step in job.steps)]
        stated |= _stated(folder, jobs)
        files = python_tests.find_test_files(place, others)
        if files or (not members and (jobs or python_needs.pytest_settings(place) or "pytest.ini" in place)):
            invocation = python_tests.choose(place, jobs, files, others)
            gates.append(_test_gate(folder, place, invocation))
            tools += _tools(place, invocation, jobs)
        for name, command, origin in _linters(place):
            linters.append(tool := command.split()[0])
            text, probe = _with_venv(folder, place, command), _with_venv(folder, place, f"command -v {tool}")
            gates.append(Gate(name, text, place.locate(origin), probe, place.path, PYTHON))
    there = {name for member in members for name in python_needs.provided(member, Needs(groups=["dev"]))}
    tools, linters = ([name for name in dict.fromkeys(names) if name not in there] for names in (tools, linters))
    has_dependencies = _names_dependencies(folder) or bool(stated)
    if has_dependencies:
        is_untested = find_test_gate(gates) is None  # A worker may write its first test.
        installs = python_install.commands(folder, stated, ["pytest"] if is_untested else tools, linters)
    elif "pytest" in tools and not any(gate.fallback for gate in gates):
        installs = [f"{python_install.BARE} {' '.join(names)}" for names in (tools + linters, tools)]
    else:
        installs = []
    commands = tuple(dict.fromkeys(in_folder(folder.path, command) for command in installs))
    return Project(folder.path, PYTHON, commands, tuple(gates), has_dependencies=has_dependencies)


def _overlaps(folder: Folder, test_path: str, member: Folder) -> bool:
    path = folder.locate(test_path.partition("*")[0])
    return is_within(path, member.path) or is_within(member.path, path)


def _own_jobs(folder: Folder, workflows: Sequence[CiJob]) -> Iterator[CiJob]:
    for tool, read in (("tox", tox.scripts), ("nox", nox.scripts), ("hatch", hatch.scripts)):
        lead_in = _steps_before(tool, folder, workflows)
        yield from (CiJob(folder.locate(file), (*lead_in, *follow(script, folder))) for file, script in read(folder))
    callers = [
        ("pyproject.toml", "pdm run", recipes.python_tasks(folder, "pdm")),
        ("pyproject.toml", "poe", recipes.python_tasks(folder, "poe")),
        ("pyproject.toml", "task", recipes.python_tasks(folder, "task")),
        ("Pipfile", "pipenv run", recipes.python_tasks(folder, "pipenv")),
        (folder.first(*recipes.JUSTFILES) or "", "just", recipes.just_recipes(folder)),
        (folder.first(*recipes.MAKEFILES) or "", "make", recipes.make_rules(folder)),
    ]
    for file, caller, known in callers:
        tasks = [f"{caller} {name}" for name in ("install", "setup") if name in known]
        for name in [name for name in _TASKS if name in known][:2]:
            yield CiJob(folder.locate(file), tuple(follow("\n".join([*tasks, f"{caller} {name}"]), folder)))
    if script := folder.first("scripts/test.sh", "scripts/test", "script/test", "run_tests.sh", "runtests.sh"):
        yield CiJob(folder.locate(script), tuple(follow(folder.text(script), folder)))


def _steps_before(tool: str, folder: Folder, workflows: Sequence[CiJob]) -> list[ShellStep]:
    """Return the steps with which CI generates files before it leaves the tests to a tool such as tox."""
    for job in workflows:
        calls = [index for index, step in enumerate(job.steps) if step.program == tool and step.folder == folder]
        if calls and not job.is_unusual and not re.search(r"lint|typ|style", job.steps[calls[-1]].text):
            earlier = [step for step in job.steps[: calls[-1]] if step not in job.conditional]
            return [step for step in earlier if step.program == "cp" or generates_files(step, by_name=True)]
    return []


def _stated(folder: Folder, jobs: Sequence[CiJob]) -> Needs:
    """Return what the first job that installs anything installs."""
    for job in sorted(jobs, key=lambda job: job.is_unusual):
        if needs := python_needs.stated(folder, (step for step in job.steps if step not in job.conditional)):
            return needs
    return Needs()


def _tools(folder: Folder, invocation: Invocation, jobs: Sequence[CiJob]) -> list[str]:
    """Return the packages that the test command needs, and that `make test` needs in case that is the gate."""
    steps = [step for job in jobs if posixpath.basename(job.origin) in recipes.MAKEFILES for step in job.steps]
    tools = ["coverage"] if any("coverage" in step.words[:3] for step in steps) else []
    options = [" ".join(step.call) for step in steps if step.program == "pytest"]
    if not invocation.is_pytest and not options:
        return tools
    settings = python_needs.pytest_settings(folder)
    return ["pytest", *python_needs.plugins(" ".join([str(settings), *invocation.arguments, *options])), *tools]


def _test_gate(project: Folder, place: Folder, invocation: Invocation) -> Gate:
    def gate(chosen: Invocation, probe: str, fallback: Gate | None = None) -> Gate:
        command = _with_venv(project, chosen.folder, *(chosen.preparation or _static_files(chosen.folder)), chosen.text)
        return Gate(TEST, command, chosen.origin, _with_venv(project, place, probe), place.path, PYTHON, fallback)

    if not invocation.is_pytest:
        return gate(invocation, "command -v python3")
    plain = python_tests.with_unittest(place, invocation.origin)
    return gate(invocation, _HAS_PYTEST, gate(plain, "command -v python3") if plain else None)


def _static_files(folder: Folder) -> list[str]:
    """Return the command that collects Django's static files, without which a manifest storage renders no template."""
    if "manage.py" in folder and folder.matching("^[^#]*ManifestStaticFilesStorage", "*settings*.py"):
        return ["python3 manage.py collectstatic --noinput"]
    return []


def _with_venv(project: Folder, place: Folder, *commands: str) -> str:
    """Join commands, and put the project's `.venv` on their PATH. The sandbox does that only for the root's."""
    if not project.path:
        return in_folder(place.path, " && ".join(commands))
    path = f'PATH="$PWD"/{shlex.quote(place.relative(project.locate(".venv/bin")))}:"$PATH"'
    path = path.replace('"$PWD"/.venv/bin:"$PATH"', '"$PWD/.venv/bin:$PATH"')
    return in_folder(place.path, f"{path} {commands[0]}" if len(commands) == 1 else " && ".join([path, *commands]))


def _linters(folder: Folder) -> Iterator[tuple[str, str, str]]:
    """Yield the name, command and origin of each gate that the project has settings for."""
    tools = table(folder.toml(), "tool")
    ruff_file = folder.first(".ruff.toml", "ruff.toml")
    in_ini = {name: folder.ini(name) for name in (".flake8", "mypy.ini", ".mypy.ini", "setup.cfg", "tox.ini")}
    if ruff_file or "ruff" in tools:
        fixes = (folder.toml(ruff_file) if ruff_file else table(tools, "ruff")).get("fix")
        yield LINT, "ruff check --no-fix ." if fixes else "ruff check .", ruff_file or "pyproject.toml"
    elif file := next((name for name, sections in in_ini.items() if "flake8" in sections), None):
        yield LINT, "flake8 --extend-exclude .venv,venv", file
    settings = {name: sections["mypy"] for name, sections in in_ini.items() if "mypy" in sections}
    settings |= {"pyproject.toml": table(tools, "mypy")} if "mypy" in tools else {}
    for file, options in list(settings.items())[:1]:
        yield TYPECHECK, "mypy" if options.keys() & {"files", "packages", "modules"} else "mypy .", file
