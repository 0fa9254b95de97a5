"""Finds the commands by which a repository judges itself."""

import re
from collections.abc import Container, Iterator

from fleet_rlm.formats.manifest import MANIFEST, parse_commands, parse_junit_path
from fleet_rlm.verification.gates import TEST, Gate
from fleet_rlm.verification.wiring import package_scripts
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.recipes import MAKEFILES, make_rules
from fleet_rlm.workspace.installs import pyproject, table
from fleet_rlm.workspace.tree import Tree

_SPELLINGS = {
    TEST: ("test", "tests"),
    "lint": ("lint",),
    "typecheck": ("typecheck", "type-check", "type_check", "check-types", "mypy"),
}
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_PYTEST = "python3 -m pytest"
_HAS_PYTEST = """python3 -c 'import importlib.util as it; exit(not it.find_spec("pytest"))'"""


def find_gates(tree: Tree) -> list[Gate]:
    """A manifest that names a gate is the whole list. Otherwise each gate comes from the first file that has it."""
    commands = parse_commands(tree.text(MANIFEST))
    junit = parse_junit_path(tree.text(MANIFEST))
    found = [
        Gate(name, commands[key], MANIFEST, junit=junit if name == TEST else None) for name, key in _named(commands)
    ]
    found = found or [*_makefile(tree), *_python(tree), *_node(tree), *_compiled(tree)]
    return [gate for name in _SPELLINGS if (gate := next((it for it in found if it.name == name), None))]


def _named(keys: Container[str]) -> Iterator[tuple[str, str]]:
    for name, spellings in _SPELLINGS.items():
        yield from ((name, key) for key in spellings if key in keys)


def _makefile(tree: Tree) -> Iterator[Gate]:
    for file in MAKEFILES:
        for name, target in _named(make_rules(Folder(tree)) if file in tree else ()):
            yield Gate(name, f"make {target}", file, "command -v make")


def _python(tree: Tree) -> Iterator[Gate]:
    tools = table(pyproject(tree), "tool")
    origin = "pyproject.toml" if "pyproject.toml" in tree else "the Python files"
    if "pytest" in tools or "pytest.ini" in tree or any(_PYTHON_TEST.search(path) for path in tree.entries):
        yield Gate(TEST, _PYTEST, origin, _HAS_PYTEST, fallback=_unittest(tree, origin))
    if "ruff" in tools or "ruff.toml" in tree or ".ruff.toml" in tree:
        yield Gate("lint", "ruff check .", origin, "command -v ruff")
    if "mypy" in tools or "mypy.ini" in tree:
        has_targets = {"files", "packages", "modules"} & set(table(tools, "mypy"))
        yield Gate("typecheck", "mypy" if has_targets else "mypy .", origin, "command -v mypy")


def _unittest(tree: Tree, origin: str) -> Gate | None:
    """Only where it would find all the tests."""
    if not tree.holds("TestCase") or tree.grep("^(async )?def test|^(import|from) pytest", "*.py"):
        return None
    folders = {path.partition("/")[0] for path in tree.entries if re.match(r"tests?/", path)}
    start = "".join(f" -s {it}" for it in sorted(folders)[-1:] if f"{it}/__init__.py" not in tree)
    return Gate(TEST, f"python3 -m unittest discover{start}", origin, "command -v python3")


def _node(tree: Tree) -> Iterator[Gate]:
    scripts = package_scripts(tree)
    managers = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
    manager = next((manager for lock, manager in managers.items() if lock in tree), "npm")
    for name, script in _named(scripts):
        if "no test specified" not in str(scripts[script]):  # What `npm init` writes.
            yield Gate(name, f"{manager} run {script}", "package.json", f"command -v {manager}")


def _compiled(tree: Tree) -> Iterator[Gate]:
    if "Cargo.toml" in tree:
        yield Gate(TEST, "cargo test --no-fail-fast", "Cargo.toml", "command -v cargo")
    if "go.mod" in tree:
        yield Gate(TEST, "go test ./...", "go.mod", "command -v go")
