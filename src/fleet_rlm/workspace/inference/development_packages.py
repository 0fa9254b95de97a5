"""Finds the packages that a project declares only for its developers, by the names that import them."""

import posixpath
import re
import sys

from fleet_rlm.workspace.inference import python_needs
from fleet_rlm.workspace.inference.folder import Folder, strings, table

_PURPOSES = (*python_needs.FOR_TESTS, *python_needs.FOR_DEVELOPMENT, *python_needs.FOR_CHECKS, "docs", "doc")
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt", "requirements/base.txt")
_FOR_USERS = ("dependencies", "peerDependencies", "optionalDependencies")
_MODULES = {
    "attrs": ("attr", "attrs"),
    "beautifulsoup4": ("bs4",),
    "djangorestframework": ("rest_framework",),
    "factory-boy": ("factory",),
    "gitpython": ("git",),
    "ipython": ("IPython",),
    "opencv-python": ("cv2",),
    "pillow": ("PIL",),
    "pyjwt": ("jwt",),
    "pytest": ("pytest", "_pytest"),
    "pyyaml": ("yaml",),
    "scikit-learn": ("sklearn",),
    "setuptools": ("setuptools", "pkg_resources"),
}
"""Well-known distributions whose modules have other names."""


def project_of(root: Folder, path: str) -> Folder | None:
    """Return the nearest folder above a source file that declares dependencies in the file's language."""
    files = _PYTHON_FILES if path.endswith(".py") else ("package.json",)
    return next((folder for folder in root.at(posixpath.dirname(path)).lineage if folder.first(*files)), None)


def only_for_development(project: Folder, is_python: bool) -> set[str]:
    return _python(project) if is_python else _javascript(project)


def _javascript(project: Folder) -> set[str]:
    """Read a package and the workspaces that hold it, whose packages it can import too."""
    packages = [folder.json() for folder in project.lineage if "package.json" in folder]
    for_users = {name for package in packages for key in _FOR_USERS for name in table(package, key)}
    return {name for package in packages for name in table(package, "devDependencies")} - for_users


def _python(project: Folder) -> set[str]:
    needs, data = python_needs.conventional(project, _PURPOSES), project.toml()
    extras = python_needs.extras_of(project)
    needs.groups = [python_needs.EVERY]
    for_developers = python_needs.provided(project, needs) | set(
        map(python_needs.package_name, python_needs.tests_require(project))
    )
    for_users = python_needs.Needs(
        extras=[name for name in extras if name not in _PURPOSES and name != "all"],
        files=python_needs.runtime_files(project),
        packages=[
            *table(data, "tool", "poetry", "dependencies"),
            *table(project.toml("Pipfile"), "packages"),
            *project.ini("setup.cfg").get("options", {}).get("install_requires", "").split("\n"),
            *strings(table(data, "project").get("name")),
            *_install_requires(project.text("setup.py")),
        ],
    )
    modules = _modules(for_developers) - _modules(python_needs.provided(project, for_users)) - sys.stdlib_module_names
    return {name for name in modules if not _is_own(project, name)}


def _install_requires(setup: str) -> list[str]:
    """Return the strings in `install_requires`, or all of those in the file where it is not a plain list."""
    listed = re.search(r"(?s)install_requires *= *\[(.*?)\](?![\"'<>=])", setup)
    return re.findall(r"""["']([^"'\n]+)["']""", listed[1] if listed else setup if "install_requires" in setup else "")


def _modules(distributions: set[str]) -> set[str]:
    usual = {name: (name.removeprefix("python-").replace("-", "_"),) for name in distributions if name}
    return {module for name, modules in usual.items() for module in _MODULES.get(name, modules)}


def _is_own(project: Folder, module: str) -> bool:
    return bool(project.first(*(f"{place}{module}{end}" for place in ("", "src/") for end in (".py", "/__init__.py"))))
