"""Builds the commands that install a Python project into `.venv`, with the tool that the project uses."""

import shlex
from collections.abc import Callable, Iterable

from fleet_rlm.workspace.inference import python_needs
from fleet_rlm.workspace.inference.folder import Folder, strings, table
from fleet_rlm.workspace.inference.python_needs import EVERY, Needs, conventional, package_name, provided

_VENV, _PIP = "python3 -m venv .venv", ".venv/bin/pip install -q"
BARE = "python3 -m venv --system-site-packages .venv && .venv/bin/pip install -q"
"""The install for a project that names no dependency: whatever it needs can only be in the user's own Python."""
_MAX_SPELLED_OUT = 3
"""Groups with more members are installed by name, for which pip must be upgraded first."""


def is_package(folder: Folder) -> bool:
    data = folder.toml()
    poetry = table(data, "tool", "poetry")
    if poetry.get("package-mode") is False or table(data, "tool", "uv").get("package") is False:
        return False
    has_backend = "build-system" in data and "poetry" not in str(data["build-system"])
    has_programs = {"scripts", "entry-points"}.intersection(table(data, "project"))
    if "setup.py" in folder or has_backend or has_programs or table(data, "tool", "setuptools"):
        return True
    # An application often lists its dependencies in pyproject.toml, and has nothing that could be built.
    module = package_name(str((poetry | table(data, "project")).get("name", ""))).replace("-", "_")
    has_module = bool(module) and any(map(folder.exists, (module, f"{module}.py")))
    return bool("project" in data or poetry) and (has_module or "packages" in poetry or folder.exists("src"))


def commands(folder: Folder, stated: Needs, tools: list[str], linters: list[str]) -> list[str]:
    """Return the installs, from the fullest to the smallest. `tools` are the packages without which no test runs."""
    for_tests = conventional(folder, python_needs.FOR_TESTS) | Needs(files=python_needs.runtime_files(folder))
    for_tests |= Needs(packages=[] if stated else python_needs.tests_require(folder))
    for_development = conventional(folder, python_needs.FOR_DEVELOPMENT)
    if stated.files:  # Files that the project does not install together may well contradict each other.
        for_tests.files = for_tests.files if not is_package(folder) and len(for_tests.files) == 1 else []
        for_development.files = []
    smaller = (stated | for_tests) if stated else for_tests
    is_enough = bool(stated) and "pytest" in provided(folder, smaller)
    fullest = smaller if is_enough else smaller | for_development
    fullest |= Needs() if stated or not linters else conventional(folder, python_needs.FOR_CHECKS)
    least = Needs(files=[] if is_package(folder) else python_needs.runtime_files(folder) or fullest.files[:1])

    def completed(needs: Needs, packages: Iterable[str]) -> Needs:
        there = provided(folder, needs)
        return needs | Needs(packages=[name for name in packages if name not in there])

    found = []
    if manager := _manager(folder):
        default = Needs(groups=["dev"] if manager is _uv else [EVERY])
        managed = Needs(extras=fullest.extras, groups=fullest.groups, packages=stated.packages, files=stated.files)
        all_extras = manager is _uv and not stated and "conflicts" not in table(folder.toml(), "tool", "uv")
        attempts = [managed | Needs(extras=[EVERY])] if all_extras else []
        found = [manager(folder, completed(needs | default, [*tools, *linters])) for needs in [*attempts, managed]]
        smaller = fullest | Needs(groups=["dev"])
    else:
        found.append(_pip(folder, completed(fullest, [*tools, *linters]), by_name=True))
    found += [_pip(folder, completed(needs, tools), by_name=False) for needs in (smaller, least)]
    if "setup.py" not in folder:  # Its dependencies can be had even if the project itself does not build.
        found.insert(-1, _pip(folder, completed(smaller, tools), by_name=False, builds=False))
    return list(dict.fromkeys(found))


def _manager(folder: Folder) -> Callable[[Folder, Needs], str] | None:
    data = folder.toml()
    tools = table(data, "tool")
    uses_uv = {"workspace", "sources", "dev-dependencies"}.intersection(table(tools, "uv"))
    if data and ("uv.lock" in folder or uses_uv):
        return _uv
    if data and ("poetry.lock" in folder or {"dependencies", "group"}.intersection(table(tools, "poetry"))):
        return _poetry
    if data and "pdm.lock" in folder:
        return _pdm
    return _pipenv if "Pipfile" in folder and not (is_package(folder) or "requirements.txt" in folder) else None


def _chosen(names: list[str], known: Iterable[str]) -> list[str]:
    wanted = set(map(package_name, names))
    return [name for name in known if EVERY in names or package_name(name) in wanted]


def _flags(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def _additions(installer: str, needs: Needs) -> str:
    words = [*_flags("-r", needs.files), *needs.packages]
    return f" && {installer} {shlex.join(words)}" if words else ""


def _uv(folder: Folder, needs: Needs) -> str:
    words = ["uv", "sync"] + (["--all-packages"] if "workspace" in table(folder.toml(), "tool", "uv") else [])
    extras = _chosen(needs.extras, python_needs.extras_of(folder))
    words += ["--all-extras"] if EVERY in needs.extras else _flags("--extra", extras)
    groups = [name for name in _chosen(needs.groups, table(folder.toml(), "dependency-groups")) if name != "dev"]
    words += ["--all-groups"] if EVERY in needs.groups else _flags("--group", groups)
    if strings(table(folder.toml(), "tool", "uv").get("default-groups")) and "dev" in python_needs.groups_of(folder):
        words += [] if EVERY in needs.groups else ["--group", "dev"]
    return shlex.join(words) + _additions("uv pip install -q", needs)


def _poetry(folder: Folder, needs: Needs) -> str:
    groups = table(folder.toml(), "tool", "poetry", "group")
    named = [name for name in needs.groups if name != EVERY]
    optional = [name for name in _chosen(named, groups) if table(groups, name).get("optional")]
    extras = _chosen(needs.extras, python_needs.extras_of(folder))
    words = ["poetry", "install", *(["--all-extras"] if EVERY in needs.extras else _flags("-E", extras))]
    install = shlex.join([*words, *_flags("--with", optional), *([] if is_package(folder) else ["--no-root"])])
    refresh = "(poetry check -q --lock || poetry lock) && " if "poetry.lock" in folder else ""
    return f"{_VENV} && {refresh}{install}{_additions(_PIP, needs)}"


def _pdm(folder: Folder, needs: Needs) -> str:
    extras = _chosen(needs.extras, python_needs.extras_of(folder))
    return f"{_VENV} && {shlex.join(['pdm', 'install', *_flags('-G', extras)])}{_additions(_PIP, needs)}"


def _pipenv(_: Folder, needs: Needs) -> str:
    return f"{_VENV} && pipenv install --dev{_additions(_PIP, needs)}"


def _pip(folder: Folder, needs: Needs, *, by_name: bool, builds: bool = True) -> str:
    """Return pip's install. `by_name` lets it name groups, and without `builds` it leaves out the project itself."""
    data, known_extras, known_groups = folder.toml(), python_needs.extras_of(folder), python_needs.groups_of(folder)
    extras = _chosen(needs.extras, known_extras)
    extras += [name for name in needs.extras if name not in (*extras, EVERY) and "setup.py" in folder]
    if builds and is_package(folder):
        words = ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        words = strings(table(data, "project").get("dependencies"))
        words += [member for name in extras for member in known_extras.get(name, [])]
        words += python_needs.from_table(table(data, "tool", "poetry", "dependencies"))
    if not python_needs.runtime_files(folder):
        words += python_needs.from_table(table(folder.toml("Pipfile"), "packages"))
    words += [*_flags("-e", needs.folders), *_flags("-r", needs.files), *_flags("-c", needs.constraints)]
    groups = _chosen(needs.groups, known_groups)
    members = list(dict.fromkeys(member for name in groups for member in known_groups[name] if member[:1] != "-"))
    if by_name and len(members) > _MAX_SPELLED_OUT and set(groups) <= set(table(data, "dependency-groups")):
        return f"{_VENV} && {_PIP} -U pip && {_PIP} {shlex.join([*words, *_flags('--group', groups), *needs.packages])}"
    words += dict.fromkeys(members + needs.packages)
    return f"{_VENV} && {_PIP} {shlex.join(words)}" if words else _VENV
