"""Finds the comments and attributes that a change adds to turn a check off."""

import re
from collections import Counter

from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Location
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.languages import CODE_SUFFIXES
from fleet_rlm.workspace.tree import Tree

_CODES = r"(?:[:=] ?[\w/@-]+(?:, ?[\w/@-]+)*| ?\[[\w, -]*\])?"
_AFTER_A_HASH = (
    r"(?i:(?:(?:ruff|flake8): ?)?noqa)|(?:type|pyright|ty|pyrefly|ruff): ?(?:ignore|disable)|pyre-(?:ignore|fixme)"
    r"|mypy: ?(?:ignore-errors|disable-error-code)|(?i:pragma:? ?no ?(?:cover|branch|mutate))|nosec|nosemgrep"
    r"|pylint: ?(?:disable(?:-next)?|skip-file)|fmt: ?(?:off|skip)|isort: ?(?:off|skip(?:_file)?)|rubocop:disable"
)
_AFTER_A_SLASH = (
    r"(?:es|ox)lint-disable(?:-next-line|-line)?(?: [\w/@][\w/@-]*(?:, ?[\w/@-]+)*)?"
    r"|@ts-(?:ignore|expect-error|nocheck)"
    r"|(?:istanbul|c8|v8) ignore|node:coverage (?:ignore|disable)|(?:biome|prettier|deno-lint)-ignore|tslint:disable"
    r"|Stryker disable|nolint|lint:(?:file-)?ignore|#nosec|nosemgrep|NOLINT(?:NEXTLINE|BEGIN)?|NOSONAR"
)
_SUPPRESSION = re.compile(
    rf"(?:# ?(?:{_AFTER_A_HASH})|(?://|/\*\*?|<!--) ?(?:{_AFTER_A_SLASH}))\b{_CODES}"
    r"|#!?\[(?:cfg_attr\([^\n]{0,200}?)?(?:allow|expect)\([^)\n]{0,200}|@SuppressWarnings\([^)\n]{0,200}"
)
_SUFFIXES = (*CODE_SUFFIXES, ".cts", ".mts", ".vue", ".svelte")
_MAX_QUOTE = 200


def added(change: Change, roles: Roles) -> list[Location]:
    """Return the new suppressions in code and tests. One that the change removes elsewhere has only moved."""
    paths = [path for path in change.paths if path.endswith(_SUFFIXES) and not roles.is_configuration(path)]
    candidates = [
        (kind, place)
        for path in paths
        if any(map(_SUPPRESSION.search, change.added_lines.get(path, {}).values()))
        for kind, place in _in_file(change.head, path)
        if place.line in change.added_lines[path]
    ]
    if not candidates:
        return []
    removed_lines = Change(change.head, change.base).added_lines
    removed = [
        (kind, place)
        for path in paths
        if any(map(_SUPPRESSION.search, removed_lines.get(path, {}).values()))
        for kind, place in _in_file(change.base, path)
        if place.line in removed_lines[path]
    ]
    # A line that has moved is paired first. What is left of the removed ones may be on lines that were edited.
    candidates, removed = _unmoved(candidates, removed), _unmoved(removed, candidates)
    edited, found = Counter(kind for kind, _ in removed), []
    for kind, place in candidates:
        edited[kind] -= 1
        if edited[kind] < 0:
            found.append(place)
    return list(dict.fromkeys(found))


def _unmoved(found: list[tuple[str, Location]], others: list[tuple[str, Location]]) -> list[tuple[str, Location]]:
    available, left = Counter((kind, place.what) for kind, place in others), []
    for kind, place in found:
        available[kind, place.what] -= 1
        if available[kind, place.what] < 0:
            left.append((kind, place))
    return left


def _in_file(tree: Tree, path: str) -> list[tuple[str, Location]]:
    """Return each suppression with its line. Where the file can be parsed, words in a string do not count."""
    content = tree.bytes(path)
    lines = content.decode(errors="replace").split("\n")
    texts = list(enumerate(lines, 1))
    if syntax.can_parse(path):
        nodes = syntax.walk(syntax.SourceFile(path, content).root, skip=lambda _: False)
        texts = [(syntax.line_of(node), syntax.text(node)) for node in nodes if node.type == "comment"]
    return [
        (match[0].replace(" ", ""), Location(path, number, lines[number - 1].strip()[:_MAX_QUOTE]))
        for number, text in texts
        for match in _SUPPRESSION.finditer(text.partition("\n")[0])
    ]
