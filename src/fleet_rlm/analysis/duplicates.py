"""Finds functions that are nearly the same, in time that grows with the code and not with its square."""

import ast
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import FunctionNode, parse_or_empty

MIN_LINES, MIN_NODES, ALIKE = 5, 40, 0.7
_RUN, _KEYS, _COMPARED = 5, 6, 8


class Function(NamedTuple):
    path: str
    line: int
    name: str
    lines: int


def groups(code: Code, paths: Iterable[str]) -> list[list[Function]]:
    """Groups similar functions, longest first. Names of variables and the values of constants do not count."""
    found: list[tuple[frozenset[int], list[Function]]] = []
    index: dict[int, list[int]] = defaultdict(list)
    for path in paths:
        for node in _functions(parse_or_empty(code.files[path])):
            function = Function(path, node.lineno, node.name, (node.end_lineno or 0) - node.lineno + 1)
            if function.lines < MIN_LINES or not (shape := _shape(node)):
                continue
            keys = sorted(shape)[:_KEYS]  # Sets that are alike tend to share their smallest hashes.
            near = dict.fromkeys(at for key in keys for at in index[key][-_COMPARED:])
            if (same := next((at for at in near if _are_alike(shape, found[at][0])), None)) is not None:
                found[same][1].append(function)
                continue
            for key in keys:
                index[key].append(len(found))
            found.append((shape, [function]))
    repeated = [group for _, group in found if len(group) > 1]
    return sorted(repeated, key=lambda group: -sum(function.lines for function in group))


def _functions(scope: ast.Module | ast.ClassDef) -> Iterator[FunctionNode]:
    for node in scope.body:
        if isinstance(node, FunctionNode):
            yield node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node)


def _shape(function: FunctionNode) -> frozenset[int]:
    """Hashes each short run of the function's syntax nodes. Empty if it has too few."""
    words, stack = [], list[ast.AST](function.body[1:] if ast.get_docstring(function, clean=False) else function.body)
    while stack:
        node = stack.pop()
        words.append(node.attr if isinstance(node, ast.Attribute) else type(node).__name__)
        if not isinstance(node, ast.Name | ast.Constant):
            stack += ast.iter_child_nodes(node)
    runs = range(len(words) - _RUN + 1 if len(words) >= MIN_NODES else 0)
    return frozenset(zlib.crc32(" ".join(words[at : at + _RUN]).encode()) for at in runs)


def _are_alike(one: frozenset[int], other: frozenset[int]) -> bool:
    shared = len(one & other)
    return shared >= ALIKE * (len(one) + len(other) - shared)
