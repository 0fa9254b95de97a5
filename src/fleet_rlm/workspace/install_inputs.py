"""Finds the files that decide what an install gives, and the install command of a repository that names none."""

import hashlib
import posixpath
import re
from collections.abc import Iterable

from fleet_rlm.workspace.inference.folder import Folder, is_within, table
from fleet_rlm.workspace.inference.project import Project
from fleet_rlm.workspace.inference.survey import survey
from fleet_rlm.workspace.tree import Tree

_DEPENDENCY_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)"
    r"|(uv|poetry|pdm|yarn|bun|Cargo|Pipfile|Gemfile)\.lock|Pipfile|Gemfile|package(-lock)?\.json"
    r"|pnpm-(lock|workspace)\.yaml|npm-shrinkwrap\.json|\.yarnrc\.yml|patches/[^/]+\.patch"
    r"|\.(python|node)-version|\.nvmrc|bun\.lockb|Cargo\.toml|go\.(mod|sum)|pom\.xml)$"
)
_FOR_JAVASCRIPT = re.compile(r"(^|/)(package(-lock)?\.json|pnpm-[^/]*|(yarn|bun)\.lockb?|\.nvmrc|\.node-version)$")
# A Python package's compiled modules are made by its install, so their sources count as dependencies.
_COMPILES = re.compile(r"ext.modules|maturin|mesonpy|scikit.build|setuptools.rust")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs")
_LOCKED_FILE = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock"), "pyproject.toml"),
    **dict.fromkeys(("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"), "package.json"),
    "Pipfile.lock": "Pipfile",
    "Cargo.lock": "Cargo.toml",
    "go.sum": "go.mod",
}


def dependency_digest(tree: Tree, *, with_javascript: bool = True) -> str:
    """Hashes all that could change an install's result. A linter's settings in pyproject.toml do not count."""
    parts: list[object] = []
    compiling = compiling_folders(tree)
    for path, entry in tree.entries.items():
        if not with_javascript and _FOR_JAVASCRIPT.search(path):
            continue
        if path.count("/") <= 2 and posixpath.basename(path) == "pyproject.toml" and (data := Folder(tree).toml(path)):
            tools = [table(data, "tool", name) for name in ("uv", "poetry", "pdm", "setuptools", "hatch")]
            parts.append([path, data.get("project"), data.get("dependency-groups"), data.get("build-system"), tools])
        elif _DEPENDENCY_FILE.search(path) or (
            path.endswith(_COMPILED) and any(is_within(path, folder) for folder in compiling)
        ):
            parts.append((path, entry.object))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def compiling_folders(tree: Tree) -> set[str]:
    """Returns the folders of the Python packages that have compiled modules."""
    files = Folder(tree).matching(_COMPILES.pattern, "*setup.py", "*pyproject.toml")
    return set(map(posixpath.dirname, files))


def unchanged_locks(base: Tree, tree: Tree) -> list[str]:
    """Returns the lock files that an install has no reason to rewrite, since what they lock is as on the base."""
    changed = tree.changed_since(base)
    return [
        lock
        for lock in tree.entries
        if (locked := _LOCKED_FILE.get(posixpath.basename(lock)))
        and not any(posixpath.basename(path) == locked and is_within(path, posixpath.dirname(lock)) for path in changed)
    ]


def inferred_install(tree: Tree) -> str | None:
    """Returns one command for all the projects, as a person would write it into a manifest."""
    return joined_install(survey(tree).projects)


def joined_install(projects: Iterable[Project]) -> str | None:
    installed = [project for project in projects if project.installs and not project.obstacle]
    if len(installed) == 1:
        return installed[0].installs[0]
    commands = (f"({project.installs[0]})" if project.folder else project.installs[0] for project in installed)
    return " && ".join(commands) or None
