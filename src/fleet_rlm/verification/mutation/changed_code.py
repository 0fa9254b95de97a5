"""The functions and statements that a change adds or edits, apart from those that it only moves or reformats."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from fleet_rlm.verification.change import Change
from fleet_rlm.verification.mutation.functions import Function, functions, is_logging
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.syntax import SourceFile

_NOT_THE_PRODUCT = re.compile(
    r"(^|/)(docs?|examples?|bench(marks?)?|migrations|vendor|_vendor|third_party|node_modules|dist|\.[^/]+)/"
    r"|(^|/)setup\.py$|\.(config|d|min|stories)\.[cm]?[jt]sx?$|_pb2(_grpc)?\.py$"
)
_EMPTY_CLASS = re.compile(r"class\w*(\{\}|(\((object)?\))?:(pass|\.\.\.)?)")
_BOOKKEEPING = re.compile(r"__\w+__\s*[:+]?=|if (typing\.|t\.)?TYPE_CHECKING\b|if __name__ ==")


@dataclass(frozen=True)
class ChangedFile:
    file: SourceFile
    added_lines: Collection[int]
    functions: tuple[Function, ...]
    """The functions that are new or edited, and that a test should check."""
    new_functions: tuple[Function, ...]
    exempt: frozenset[Node]
    """The functions and top-level statements that the base has too, or that need no test."""
    old_words: Collection[str] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes that start on an added line and do something, other than imports and logging."""

        def is_left_out(node: Node) -> bool:
            if syntax.is_inert(node) or node in self.exempt or node.type in syntax.IMPORTS or is_logging(node):
                return True
            return node.type.endswith("_statement") and bool(_BOOKKEEPING.match(syntax.text(node)[:80]))

        found = syntax.walk(self.file.root, is_left_out)
        return [node for node in found if node.parent and syntax.line_of(node) in self.added_lines]

    @property
    def adds_an_empty_class(self) -> bool:
        """Whether it adds a class that has nothing in it, and inherits nothing."""
        classes = (node for node in self.nodes if node.type in syntax.CLASSES and node.is_named)
        return any(_EMPTY_CLASS.fullmatch("".join(syntax.words(node))) for node in classes)

    @property
    def unreadable_line(self) -> int | None:
        """The first added line that the parser does not understand."""
        if len(self.file.content) > syntax.MAX_BYTES:
            return min(self.added_lines, default=None)
        errors = (node for node in syntax.walk(self.file.root, lambda node: not node.has_error) if node.is_error)
        return next((line for node in errors for line in syntax.lines_of(node) if line in self.added_lines), None)


def changed_files(change: Change, roles: Roles) -> list[ChangedFile]:
    """Read the Python, JavaScript and TypeScript files of the product that a change adds to."""
    paths = [path for path in change.paths if syntax.can_parse(path) and roles.is_code(path)]
    paths = [path for path in paths if not _NOT_THE_PRODUCT.search(path)]
    old = {path: change.compare(path).old for path in paths}
    old_functions = [function for file in old.values() for function in functions(file)]
    old_code = {function.tokens for function in old_functions}
    old_code |= {syntax.tokens(node) for file in old.values() for node in syntax.statements(file.root)}

    present = [path for path in paths if path in change.head and change.head.entries[path].is_file]
    new = [change.compare(path).new for path in present]
    is_new = _newness(old_functions, [function for file in new for function in functions(file)], change)
    found = []
    for file in new:
        exempt = {node for node in syntax.statements(file.root) if syntax.tokens(node) in old_code}
        changed: list[Function] = []
        for function in functions(file):
            is_a_test = file.path in roles.hosts and function.own_name.startswith("test")
            is_inside_exempt = not exempt.isdisjoint(syntax.ancestors(function.node))
            if function.tokens in old_code or is_a_test or is_inside_exempt or function.is_exempt(change.head):
                exempt.add(function.node)
            else:
                changed.append(function)
        added = change.added_lines.get(file.path, {}).keys()
        found.append(
            ChangedFile(
                file,
                added,
                tuple(changed),
                tuple(filter(is_new, changed)),
                frozenset(exempt),
                set(syntax.words(old[file.path].root)),
            )
        )
    return found


def _newness(old: list[Function], new: list[Function], change: Change) -> Callable[[Function], bool]:
    """Return a test of whether a function is new. One that was renamed, or moved with edits, is not."""

    def places(found: list[Function]) -> Iterator[tuple[str, str]]:
        return ((function.file.path, function.name) for function in found if not function.is_stub)

    kept = {(function.file.path, function.name) for function in new}
    gone = [function for function in old if (function.file.path, function.name) not in kept and not function.is_stub]
    gone_names, gone_bodies = {function.name for function in gone}, {syntax.tokens(function.body) for function in gone}
    before = set(places(old))

    def is_new(function: Function) -> bool:
        if not function.name:
            return set(syntax.lines_of(function.node)) <= change.added_lines.get(function.file.path, {}).keys()
        is_moved = function.name in gone_names or syntax.tokens(function.body) in gone_bodies
        return (function.file.path, function.name) not in before and not is_moved

    return is_new
