"""What a file is to the verifier: code, a test, or configuration that decides how either is judged."""

import configparser
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.test_files import is_test_material
from fleet_rlm.verification.sources import inline_tests
from fleet_rlm.verification.sources.languages import CODE_SUFFIXES
from fleet_rlm.workspace.inference.folder import Folder, table
from fleet_rlm.workspace.inference.steps import follow, started_files
from fleet_rlm.workspace.tree import Tree

_SET_UP = re.compile(
    r"(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|pytest_plugins)\W*?[:=]\s*([\[(][^\])]*|\S+)|\s-p (\S+)"
)
_GO_HELPER = re.compile(r"\btesting\.TB?\b")
_MAX_DATA_FILES = 50
_CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|(site|user)customize\.py|[^/]*\.pth|\.coveragerc"
    r"|[^/]*\.(dist|egg)-info/entry_points\.txt|(GNUm|[Mm])akefile|[^/]*\.mk|[Jj]ustfile"
    r"|\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc|pyrightconfig\.json|\.pre-commit-config\.yaml"
    r"|\.eslint[^/]*|(eslint|jest|vitest|vite|babel)\.(config|setup|workspace)\.\w+|setupTests\.\w+|tsconfig[^/]*\.json"
    r"|\.mocharc[^/]*|mocha\.opts|ava\.config\.\w+|bunfig\.toml|\.npmrc|\.prettier[^/]*|biome\.jsonc?|\.golangci\.\w+|\.?clippy\.toml|\.cargo/config(\.toml)?)$"
    # A module with a tool's name is run in the tool's place.
    r"|^(src/)?(_?pytest|unittest|pluggy|ruff|mypy|flake8|coverage)(\.py$|/)"
)
_TOOLS = ("pytest", "coverage", "ruff", "mypy", "pyright", "flake8", "pylint", "black", "isort", "ty", "tox", "poe")
_SECTION = re.compile(rf"\[+\s*(tool[.:])?({'|'.join(_TOOLS)})\b")
_PACKAGE_KEYS = ("scripts", "jest", "mocha", "ava", "eslintConfig", "prettier")
MIXED = ("pyproject.toml", "setup.cfg", "package.json")
"""Files of which only some parts are configuration."""
_RUNNER_SETTINGS = re.compile(
    r"(tests?/)?conftest\.py|(jest|vitest|vite)\.config\.\w+|(pytest|tox)\.ini|" + "|".join(MIXED)
)


@dataclass(frozen=True)
class Roles:
    """Sorts a change's files into code, tests and configuration.

    Taking code for a test is as bad as the reverse: the base's tests would then run on the base's code.
    """

    hosts: frozenset[str]
    """Files in which the runner found tests."""
    gate_files: frozenset[str] = frozenset()
    """Files that a gate starts, that a runner is set to load, or that would be imported in the place of another."""
    helpers: frozenset[str] = frozenset()
    """Changed files that only serve the tests, though their names do not say so."""

    @classmethod
    def of(cls, base: Tree, head: Tree, changed: Sequence[str], gates: Sequence[Gate], hosts: frozenset[str]) -> Self:
        started = {path for gate in gates for path in started_files(follow(gate.command, Folder(base)))}
        started = {path for path in started if not is_test_material(path) and path not in hosts}
        roles = cls(hosts, frozenset({*started, *_loaded(base, changed), *_shadows(base, head, changed)}))
        doubtful = [path for path in changed if roles.is_code(path)]
        hosting = (path for path in doubtful if path in hosts)
        helpers = {path for path in hosting if not inline_tests.are_in(path, base.bytes(path) + head.bytes(path))}
        helpers |= {path for path in doubtful if path.endswith(".go") and _GO_HELPER.search(base.prose(path))}
        for path in [file for file in doubtful if file in base and not file.endswith(CODE_SUFFIXES)][:_MAX_DATA_FILES]:
            name, folder = posixpath.basename(path), posixpath.basename(posixpath.dirname(path))
            mentions = [name, *([f"{folder}/", f"'{folder}'", f'"{folder}"'] if folder else [])]
            users = [file for file in base.files_with("\n".join(mentions)) if file.endswith(CODE_SUFFIXES)]
            if users and not any(map(roles.is_code, users)):
                helpers.add(path)
        return replace(roles, helpers=frozenset(helpers))

    def is_configuration(self, path: str) -> bool:
        return path in self.gate_files or bool(_CONFIGURATION.search(path))

    def is_test(self, path: str) -> bool:
        """Return whether a file is a test. A source file that merely holds doctests or a Rust test module is not."""
        return (path in self.helpers or is_test_material(path)) and not self.is_configuration(path)

    def is_code(self, path: str) -> bool:
        return not (self.is_test(path) or self.is_configuration(path) or posixpath.basename(path) in MIXED)


def _loaded(base: Tree, changed: Sequence[str]) -> Iterator[str]:
    """Yield the changed files that the base's settings name as set-up files or plugins."""
    text = "\n".join(base.prose(path) for path in base.entries if _RUNNER_SETTINGS.fullmatch(path))
    names = re.findall(r"[\w./-]+", " ".join(map("".join, _SET_UP.findall(text))).replace("<rootDir>", ""))
    stems = {stem for name in names for stem in (name.lstrip("./"), name.replace(".", "/"))}
    for path in changed:
        if stems & {path, path.rpartition(".")[0], path.removeprefix("src/").rpartition(".")[0]}:
            yield path


def _shadows(base: Tree, head: Tree, changed: Sequence[str]) -> list[str]:
    """Return the files of new modules at the root that have the name of one under src/."""

    def modules(tree: Tree, folder: str) -> set[str]:
        pattern = re.compile(rf"{folder}(\w+)(/__init__)?\.py")
        return {match[1] for path in tree.entries if (match := pattern.fullmatch(path))}

    twice = (modules(head, "") & modules(head, "src/")) - modules(base, "")
    return [path for path in changed if path.partition("/")[0].removesuffix(".py") in twice]


def with_configuration_of(source: Tree, target: Tree, path: str) -> bytes | None:
    """Return `target`'s mixed file with the tools' settings of `source`, or None if those are the same."""
    if _settings(source, path) == _settings(target, path):
        return None
    if path.endswith(".json"):
        kept = {key: value for key, value in _package(target, path).items() if key not in _PACKAGE_KEYS}
        return json.dumps(kept | _settings(source, path)).encode()
    theirs, ours = (re.split(r"(?m)^(?=\[)", f"{tree.prose(path)}\n") for tree in (source, target))
    if any(part.startswith("[tool]") or re.search(r"(?m)^tool\.", part) for part in theirs + ours):
        return source.bytes(path)  # Settings as dotted keys cannot be told apart by their section.
    others = [section for section in ours if not _SECTION.match(section)]
    return "".join([*others, *filter(_SECTION.match, theirs)]).encode()


def _settings(tree: Tree, path: str) -> dict[str, Any]:
    if path.endswith(".json"):
        return {key: value for key, value in _package(tree, path).items() if key in _PACKAGE_KEYS}
    if path.endswith(".toml"):
        return {key: value for key, value in table(Folder(tree).toml(path), "tool").items() if key in _TOOLS}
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
