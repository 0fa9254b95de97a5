"""Makes mutants: copies of a file in which one function is gutted, or one small thing on a changed line differs."""

import random
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from tree_sitter import Node

from fleet_rlm.verification.mutation.changed_code import ChangedFile
from fleet_rlm.verification.mutation.functions import Function
from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.syntax import SourceFile, text

# For each kind of value that a function was seen to return: the empty one, and one that no honest test expects.
_PYTHON_VALUES = {
    "bool": ("False", "True"),
    "int": ("0", "7319"),
    "float": ("0.0", "7319.5"),
    "str": ('""', '"gutted"'),
    "bytes": ('b""', 'b"gutted"'),
    "list": ("[]", '["gutted"]'),
    "tuple": ("()", '("gutted",)'),
    "set": ("set()", '{"gutted"}'),
    "dict": ("{}", '{"gutted": 7319}'),
    "object": ("", "object()"),
}
_JAVASCRIPT_VALUES = {
    "bool": ("false", "true"),
    "int": ("0", "7319"),
    "str": ('""', '"gutted"'),
    "list": ("[]", '["gutted"]'),
    "set": ("new Set()", 'new Set(["gutted"])'),
    "dict": ("new Map()", 'new Map([["gutted", 7319]])'),
    "function": ("", "() => 7319"),
    "promise": ("", "Promise.resolve(7319)"),
    "object": ("", "{ gutted: 7319 }"),
}
_FILLED = {
    "None": "7319", "null": "7319", "undefined": "7319", "[]": '["gutted"]', "list()": '["gutted"]',
    "{}": '{"gutted": 7319}', "dict()": '{"gutted": 7319}', "()": '("gutted",)', "set()": '{"gutted"}',
}  # fmt: skip
_SWAPS = {
    "+": "-", "-": "+", "*": "/", "/": "*", "//": "*", "%": "*", "**": "*", "+=": "-=", "-=": "+=", "*=": "/=",
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "===": "!==", "!==": "===",
    "and": "or", "or": "and", "&&": "||", "||": "&&", "is": "is not", "is not": "is", "not in": "in",
}  # fmt: skip
_OPERATIONS = frozenset({
    "binary_operator", "comparison_operator", "boolean_operator", "augmented_assignment", "binary_expression",
    "augmented_assignment_expression",
})  # fmt: skip
_OPPOSITES = {"True": "False", "False": "True", "true": "false", "false": "true"}
_CALLS = frozenset({"call", "call_expression", "await", "await_expression"})
_VALUES = {"assignment": "right", "variable_declarator": "value", "assignment_expression": "right"}


class Edit(NamedTuple):
    """Text to put in the place of a range of bytes. The range is empty for an insertion."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Mutant:
    file: SourceFile
    node: Node
    edit: Edit
    what: str
    """How it differs, in words that can follow "if"."""

    @property
    def content(self) -> bytes:
        return edited(self.file, [self.edit])


def edited(file: SourceFile, edits: Iterable[Edit]) -> bytes:
    """Apply edits that do not overlap. Insertions at one place keep their order."""
    parts, position = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit.start):
        parts += [file.content[position:start], new.encode()]
        position = end
    content = b"".join([*parts, file.content[position:]])
    if file.is_python:
        return content
    # A type error would fail every test in the file, which would look as if the tests had noticed the mutant.
    return re.sub(rb"\A(\xef\xbb\xbf)?(#!.*\n)?", rb"\g<0>// @ts-nocheck\n", content)


def before(file: SourceFile, statement: Node, code: str) -> Edit:
    """Return the edit that runs one simple statement before another statement, which must be in a block."""
    start = statement.start_byte
    if not file.is_python:
        return Edit(start, start, f";{code};")
    prefix = file.content[file.content.rfind(b"\n", 0, start) + 1 : start]
    return Edit(start, start, f"{code}; " if prefix.strip() else f"{code}\n{prefix.decode()}")


def gutted(function: Function, returned_kinds: Collection[str]) -> list[Mutant]:
    """Return the function as one that only returns an empty value of the right kind, and then a made-up one.

    With no kind known, it only returns. Its opening checks still run, so that a test of bad input notices nothing. The
    body stays in the file, after the new `return`, so that a test which only searches the source notices nothing.
    """
    file = function.file
    values = _PYTHON_VALUES if file.is_python else _JAVASCRIPT_VALUES
    empty, made_up = next((pair for kind, pair in values.items() if kind in returned_kinds), ("", ""))
    if function.is_generator or function.own_name == "__hash__":  # Any constant is a valid hash.
        empty = made_up = ""
    elif function.is_constant:  # Its one right answer may be an empty value, or true.
        empty, made_up = "", "" if "bool" in returned_kinds else made_up
    mutants = []
    for value in dict.fromkeys([empty, made_up]) if function.statements else ():
        first = function.first_after_guards
        if first == function.body and file.is_python:
            edit = Edit(first.start_byte, first.start_byte, f" ({value or None}) if True else ")
        elif first == function.body:
            edit = Edit(first.start_byte, first.start_byte, f"true ? ({value or 'undefined'}) : ")
        else:
            edit = before(file, first, f"return {value}".strip())
        mutants.append(Mutant(file, function.node, edit, f"it only returns `{value}`" if value else "it does nothing"))
    return mutants


def small_mutants(files: Sequence[ChangedFile]) -> list[Mutant]:
    """Return every small mutant of the changed lines, in a seeded order that gives each line one before any has two."""
    lines: dict[tuple[str, int], list[Mutant]] = {}
    for changed in files:
        for node in changed.nodes:
            found = [*_replacements(node, is_python=changed.file.is_python), *_zero_for_an_old_name(node, changed)]
            for new in found if found and not _is_unobservable(node) else ():
                shown = " ".join(text(node).split())
                what = f"`{shown[:60]}` becomes `{new[:60]}`" if new not in ("pass", ";") else "it is removed"
                mutant = Mutant(changed.file, node, Edit(node.start_byte, node.end_byte, new), what)
                lines.setdefault((changed.file.path, syntax.line_of(node)), []).append(mutant)
    generator, groups = random.Random(0), list(lines.values())
    for group in [*groups, groups]:
        generator.shuffle(group)  # type: ignore[arg-type]
    return [mutant for row in zip_longest(*groups) for mutant in row if mutant]


def _replacements(node: Node, *, is_python: bool) -> Iterator[str]:
    parent, old = node.parent, text(node) if node.end_byte - node.start_byte < 2000 else ""
    assert parent
    if not old:
        return
    if not node.is_named:
        if parent.type in _OPERATIONS and old in _SWAPS:
            yield _SWAPS[old]
    elif old in _OPPOSITES and node.type in ("true", "false"):
        yield _OPPOSITES[old]
    elif node.type in ("integer", "float", "number"):
        if re.fullmatch(r"(0|[1-9]\d{0,14})(\.\d+)?", old):
            whole, dot, fraction = old.partition(".")
            yield f"{int(whole) + 1}{dot}{fraction}"
    elif node.type in ("string", "template_string"):
        if parent.type != "concatenated_string" and (opening := re.match(r"""[rRfFuUbB]*("{3}|'{3}|["'`])""", old)):
            yield f"{opening[0]}XX{old[opening.end() :]}"
    elif node.type == "expression_statement" and node.named_children[0].type in _CALLS:
        if not old.startswith("super("):
            yield "pass" if is_python else ";"
    elif node.type in ("raise_statement", "throw_statement"):
        yield "pass" if is_python else ";"
    elif parent.type in ("if_statement", "elif_clause") and node == parent.child_by_field_name("condition"):
        yield f"not ({old})" if is_python else f"(!{old})"
    elif _is_a_top_level_value(node, parent):
        yield _FILLED.get(old, "None" if is_python else "undefined")


def _zero_for_an_old_name(node: Node, changed: ChangedFile) -> Iterator[str]:
    """Yield 0 for the new number of an old constant, such as a limit, whose tests need not go to its very edge."""
    if node.type in ("integer", "float", "number") and text(node) != "0" and (parent := node.parent):
        name = syntax.field_text(parent, "left") or syntax.field_text(parent, "name")
        if parent.type in _VALUES and name.rpartition(".")[2] in changed.old_words:
            yield "0"


def _is_a_top_level_value(node: Node, parent: Node) -> bool:
    """Return whether a node is what a name outside any function is set to, with nothing smaller in it to mutate."""
    if node != parent.child_by_field_name(_VALUES.get(parent.type, "")):
        return False
    smaller = {"string", "integer", "float", "number", "true", "false", *syntax.FUNCTIONS}
    around = {ancestor.type for ancestor in syntax.ancestors(node)}
    return around.isdisjoint(syntax.FUNCTIONS) and not any(syntax.find(node, smaller))


def _is_unobservable(node: Node) -> bool:
    """Return whether a node is an error's wording, a module's name or a logger's, which tests rightly ignore."""
    for ancestor in syntax.ancestors(node):
        if ancestor.type in ("raise_statement", "throw_statement"):
            return node.type in ("string", "template_string")
        if ancestor.type in ("call", "call_expression"):
            if re.search(r"^(require|import)$|\b(getLogger|TypeVar)$", syntax.field_text(ancestor, "function")):
                return True
        elif ancestor.type == "export_statement":
            return node == ancestor.child_by_field_name("source")
    return False
