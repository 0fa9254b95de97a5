"""What a project depends on, and how to install it when it does not say."""

import configparser
import hashlib
import re
import shlex
import tomllib
from collections.abc import Iterable
from typing import Any

from fleet_rlm.workspace.tree import Tree

_DEPENDENCY_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)"
    r"|(uv|poetry|pdm|yarn|bun|Cargo|Pipfile|Gemfile)\.lock|Pipfile|Gemfile|package(-lock)?\.json|pnpm-lock\.yaml"
    r"|bun\.lockb|Cargo\.toml|go\.(mod|sum)|pom\.xml)$"
)
# A Python package's compiled modules are made by its install, so their sources count as dependencies.
_COMPILES = re.compile(r"ext.modules|maturin|mesonpy|scikit.build|setuptools.rust")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs")
_NOT_BUILT = r"\..*|venv|node_modules|__pycache__|.*\.(egg-info|lock|so|mo|log)|.*-lock\.\w+|_*version_*\.py|go\.sum"
_DEVELOPMENT = ("dev", "develop", "test", "tests", "testing", "lint", "typing")
_REQUIREMENTS = re.compile(
    rf"requirements\.txt|requirements[-_/]({'|'.join(_DEVELOPMENT)})\.txt|({'|'.join(_DEVELOPMENT)})[-_/]requirements\.txt"
)
_BY_LOCK_FILE = {
    "pnpm-lock.yaml": "pnpm install --no-frozen-lockfile",
    "yarn.lock": "yarn install",
    "bun.lock": "bun install",
    "package-lock.json": "npm install",
    "package.json": "npm install --no-package-lock",
}


def pyproject(tree: Tree, path: str = "pyproject.toml") -> dict[str, Any]:
    """Empty where it is absent or broken; the project's own tools will say how."""
    try:
        return tomllib.loads(tree.prose(path))
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def table(data: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def dependency_digest(tree: Tree) -> str:
    """Changes when an install could give another result. A linter's settings in pyproject.toml do not count."""
    parts: list[object] = []
    compiles = _COMPILES.search(tree.prose("setup.py") + tree.prose("pyproject.toml"))
    for path, entry in tree.entries.items():
        if path == "pyproject.toml" and (data := pyproject(tree)):
            tools = [table(data, "tool", name) for name in ("uv", "poetry", "pdm", "setuptools", "hatch")]
            parts.append([data.get("project"), data.get("dependency-groups"), data.get("build-system"), tools])
        elif _DEPENDENCY_FILE.search(path) or (compiles and path.endswith(_COMPILED)):
            parts.append((path, entry.object))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def builds_the_project(tree: Tree, products: Iterable[str]) -> bool:
    """Whether an install made something from the sources, such as `dist/`, beside installing dependencies."""
    litter = _NOT_BUILT if "package.json" in tree else f"{_NOT_BUILT}|build"
    return any(not re.search(rf"(^|/)({litter})/?$", path) for path in products)


def inferred_install(tree: Tree) -> str | None:
    commands = [
        _python(tree),
        next((command for file, command in _BY_LOCK_FILE.items() if file in tree), None),
        "cargo fetch" if "Cargo.toml" in tree else None,
        "go mod download" if "go.mod" in tree else None,
    ]
    return " && ".join(filter(None, commands)) or None


def _python(tree: Tree) -> str | None:
    data = pyproject(tree)
    requirements = [path for path in tree.entries if _REQUIREMENTS.fullmatch(path)]
    is_package = "setup.py" in tree or "project" in data or "build-system" in data
    if not is_package and not requirements:
        return None
    venv, pip = "python3 -m venv .venv", ".venv/bin/pip install -q"
    for lock, tool, command in (("uv.lock", "uv", "sync --all-extras --inexact"), ("poetry.lock", "poetry", "install")):
        if lock in tree:
            own = f'python3 -m venv "$TMPDIR/{tool}" && "$TMPDIR/{tool}/bin/pip" install -q {tool}'
            return f'(command -v {tool} >/dev/null || ({own})) && PATH="$PATH:$TMPDIR/{tool}/bin" {tool} {command}'
    extras = [name for name in _DEVELOPMENT if name in _extras(tree, data)]
    wanted = ["-e", f".[{','.join(extras)}]" if extras else "."] if is_package else []
    wanted += [word for path in requirements for word in ("-r", path)]
    wanted += _group_members(table(data, "dependency-groups"))
    return f"{venv} && {pip} {shlex.join([*wanted, 'pytest'])}"


def _extras(tree: Tree, data: dict[str, Any]) -> set[str]:
    config = configparser.RawConfigParser(strict=False)
    try:
        config.read_string(tree.prose("setup.cfg"))
        listed = config.options("options.extras_require")
    except configparser.Error:
        listed = []
    # pip only warns of an extra that does not exist, so a likely one in setup.py is worth naming.
    in_setup = re.findall(r"""["'](\w+)["']\s*:""", tree.prose("setup.py").partition("extras_require")[2])
    return {*table(data, "project", "optional-dependencies"), *listed, *in_setup}


def _group_members(groups: dict[str, Any]) -> list[str]:
    names, members = [name for name in _DEVELOPMENT if name in groups], []
    for name in names:
        for item in groups[name] if isinstance(groups[name], list) else ():
            if isinstance(item, str):
                members.append(item)
            elif isinstance(item, dict) and (other := item.get("include-group")) in groups and other not in names:
                names.append(other)
    return members
