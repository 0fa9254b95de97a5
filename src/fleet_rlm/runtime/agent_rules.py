"""Reads a repository's rules for agents: a folder's AGENTS.md or CLAUDE.md, and the files that it imports."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field

from fleet_rlm.domain.text import clip, decode, is_binary
from fleet_rlm.formats.rule_imports import MAX_HOPS, imported_names, is_document, without_punctuation
from fleet_rlm.workspace.tree import Tree

FILE_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
"""Of these, a folder's first that is not empty counts."""
MAX_DOCUMENT = 16_000
MAX_AT_ROOT, MAX_IN_FOLDER = 48_000, 12_000
"""Characters of a file together with its imports. A folder's rules must fit into a tool's result."""
_LEAST_PART = 1000
"""Less of a file than this is not worth showing."""


@dataclass
class AgentRules:
    texts: dict[str, str] = field(default_factory=dict)
    """By path: the rules' own file first, and then its imports, the nearest first."""
    left_out: list[str] = field(default_factory=list)
    """The imports that were too many or too deep."""
    warnings: list[str] = field(default_factory=list)
    """What the user should know of files that were cut, left out or not found."""


def read_rules(tree: Tree, folder: str = "", known: Collection[str] = ()) -> AgentRules:
    """Return the rules of a folder, or of the root. The files in `known` are not read again."""
    rules = AgentRules()
    if (first := _rules_file(tree, folder)) is None or first in known:
        return rules
    room = most = MAX_IN_FOLDER if folder else MAX_AT_ROOT
    seen, queue = {first, *known}, [(first, 0)]
    for path, hops in queue:
        if hops > MAX_HOPS or (room < _LEAST_PART and tree.entries[path].size > room):
            rules.left_out.append(path)
            continue
        if is_binary(data := tree.bytes(path)):
            rules.warnings.append(f"Agents are not given {path}: it is binary, or UTF-16 without a byte order mark.")
            continue
        text, limit = decode(data).text.strip(), min(room, MAX_DOCUMENT)
        rules.texts[path] = clip(text, limit)
        rules.warnings += cut_warnings(path, text, limit)
        room = max(room - len(rules.texts[path]) - len(path), 0)
        for name in imported_names(text):
            if (target := _imported_file(tree, path, name)) is None:
                rules.warnings += _not_found(path, without_punctuation(name))
            elif target not in seen:
                seen.add(target)
                queue.append((target, hops + 1))
    if rules.left_out:
        names = ", ".join(rules.left_out[:5]) + (", …" if len(rules.left_out) > 5 else "")
        rules.warnings.append(
            f"{first} and its imports may have {most:,} characters and go {MAX_HOPS} imports deep, so agents get "
            f"only the names of {names}. Shorten the rules, or import fewer files."
        )
    return rules


def cut_warnings(name: str, text: str, limit: int = MAX_DOCUMENT) -> list[str]:
    """Return a warning for the user if a document is too long to go into a prompt whole."""
    if len(text) <= limit:
        return []
    return [f"{name} has {len(text):,} characters. Agents get {limit:,} of them, without its middle. Shorten it."]


def _rules_file(tree: Tree, folder: str) -> str | None:
    files = (_file(tree, posixpath.join(folder, name)) for name in FILE_NAMES)
    return next((path for path in files if path and tree.entries[path].size), None)


def _imported_file(tree: Tree, importer: str, name: str) -> str | None:
    paths = (posixpath.join(posixpath.dirname(importer), form) for form in (name, without_punctuation(name)))
    return next(filter(None, (_file(tree, path) for path in paths)), None)


def _file(tree: Tree, path: str) -> str | None:
    real = tree.resolve(path)
    return real if real in tree.entries and tree.entries[real].is_file else None


def _not_found(importer: str, name: str) -> list[str]:
    """Warn only of what is plainly meant as a file, since `@someone` and `@scope/package` are common in prose."""
    if not is_document(name):
        return []
    return [f"{importer} imports {name[:200]}, which is no committed file of the repository, so agents do not get it."]
