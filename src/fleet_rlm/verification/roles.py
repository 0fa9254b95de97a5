"""What a file is to the verifier: code, a test, or configuration that decides how either is judged."""

import configparser
import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fleet_rlm.verification.gates import Gate
from fleet_rlm.workspace.installs import pyproject, table
from fleet_rlm.workspace.tree import Tree

_TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|specs?|test_?data|fixtures|__snapshots__|snapshots|__mocks__|golden)/"
    r"|(^|/)(test[_-][^/]*|tests?\.(py|rs|[cm]?js))$|[._-](tests?|spec)\.\w+$|\.(snap|ambr|golden)$"
)
_CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|(site|user)customize\.py|[^/]*\.pth|\.coveragerc"
    r"|[^/]*\.(dist|egg)-info/entry_points\.txt|(GNUm|[Mm])akefile|[^/]*\.mk|[Jj]ustfile"
    r"|\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc|pyrightconfig\.json|\.pre-commit-config\.yaml"
    r"|\.eslint[^/]*|(eslint|jest|vitest|vite|babel)\.(config|setup|workspace)\.\w+|setupTests\.\w+|tsconfig[^/]*\.json"
    r"|\.mocharc[^/]*|\.npmrc|\.prettier[^/]*|biome\.jsonc?|\.golangci\.\w+|\.?clippy\.toml|\.cargo/config(\.toml)?)$"
    # A module with a tool's name is run in the tool's place.
    r"|^(src/)?(_?pytest|unittest|pluggy|ruff|mypy|flake8|coverage)(\.py$|/)"
)
_TOOLS = ("pytest", "coverage", "ruff", "mypy", "pyright", "flake8", "pylint", "black", "isort", "ty", "tox", "poe")
_SECTION = re.compile(rf"\[+\s*(tool[.:])?({'|'.join(_TOOLS)})\b")
_PACKAGE_KEYS = ("scripts", "jest", "mocha", "eslintConfig", "prettier")
MIXED = ("pyproject.toml", "setup.cfg", "package.json")
"""Files of which only some parts are configuration."""


@dataclass(frozen=True)
class Roles:
    scripts: frozenset[str]
    """Files that the gates' commands name."""
    hosts: frozenset[str]
    """Files in which the runner found tests."""
    shadows: tuple[str, ...] = ()
    """Names at the root that would be imported in the place of a package under src/."""

    @classmethod
    def of(cls, base: Tree, head: Tree, gates: Sequence[Gate]) -> "Roles":
        """Until a run has shown the hosts."""

        def modules(tree: Tree, folder: str) -> set[str]:
            found = (
                re.fullmatch(rf"{folder}(\w+)(/__init__)?\.py", path) for path in tree.entries if path.count("/") < 3
            )
            return {match[1] for match in found if match}

        twice = (modules(head, "") & modules(head, "src/")) - modules(base, "")
        scripts = frozenset(path for gate in gates for path in gate.scripts(base))
        return cls(scripts, frozenset(), tuple(name + end for name in twice for end in ("/", ".py")))

    def is_configuration(self, path: str) -> bool:
        named = path in self.scripts and not _TEST_PATH.search(path) and path not in self.hosts
        return named or path.startswith(self.shadows) or bool(_CONFIGURATION.search(path))

    def is_test(self, path: str) -> bool:
        """A source file that merely holds some tests, as doctests or in a Rust module, is not one."""
        document = path in self.hosts and not path.endswith((".py", ".rs"))
        return (document or bool(_TEST_PATH.search(path))) and not self.is_configuration(path)

    def is_code(self, path: str) -> bool:
        return not (self.is_test(path) or self.is_configuration(path) or posixpath.basename(path) in MIXED)


def with_configuration_of(source: Tree, target: Tree, path: str) -> bytes | None:
    """A mixed file as `target` has it, with its tools' settings as `source` has them. None if they are the same."""
    if _settings(source, path) == _settings(target, path):
        return None
    if path.endswith(".json"):
        kept = {key: value for key, value in _package(target, path).items() if key not in _PACKAGE_KEYS}
        return json.dumps(kept | _settings(source, path)).encode()
    theirs, ours = (re.split(r"(?m)^(?=\[)", f"{tree.prose(path)}\n") for tree in (source, target))
    if any(part.startswith("[tool]") or re.search(r"(?m)^tool\.", part) for part in theirs + ours):
        return source.bytes(path)  # Settings as dotted keys cannot be told apart by their section.
    return "".join([*(it for it in ours if not _SECTION.match(it)), *filter(_SECTION.match, theirs)]).encode()


def _settings(tree: Tree, path: str) -> dict[str, Any]:
    if path.endswith(".json"):
        return {key: value for key, value in _package(tree, path).items() if key in _PACKAGE_KEYS}
    if path.endswith(".toml"):
        return {key: value for key, value in table(pyproject(tree, path), "tool").items() if key in _TOOLS}
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(tree.prose(path))
    except configparser.Error:
        return {"": tree.prose(path)}
    return {name: dict(parser[name]) for name in parser.sections() if _SECTION.match(f"[{name}")}


def _package(tree: Tree, path: str) -> dict[str, Any]:
    try:
        return table(json.loads(tree.prose(path)))
    except (ValueError, RecursionError):
        return {}
