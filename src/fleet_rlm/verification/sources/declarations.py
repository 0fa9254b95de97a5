"""Splits a file into its declarations, so that two versions can be compared by what each declares."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tree_sitter import Node

from fleet_rlm.verification.sources import javascript_source, syntax
from fleet_rlm.verification.sources.syntax import SourceFile, field_text, text

Kind = Literal["import", "function", "scope", "variable", "test", "other"]


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    """A `scope` is the heading of a Python class or of a JavaScript suite, whose members follow it."""
    scope: tuple[str, ...]
    name: str
    tokens: tuple[str, ...]
    node: Node = field(compare=False)


@dataclass(frozen=True)
class Comparison:
    """Two versions of a file."""

    old: SourceFile
    new: SourceFile

    @cached_property
    def _before(self) -> list[Declaration]:
        return list(declarations(self.old.root))

    @cached_property
    def after(self) -> list[Declaration]:
        return list(declarations(self.new.root))

    @property
    def is_readable(self) -> bool:
        return not any(file.root.has_error or len(file.content) > syntax.MAX_BYTES for file in (self.old, self.new))

    @cached_property
    def removed(self) -> list[Declaration]:
        """The declarations that are gone, which includes the old form of each that was edited."""
        return list(Counter(self._before) - Counter(self.after))

    @cached_property
    def added(self) -> list[Declaration]:
        return list(Counter(self.after) - Counter(self._before))

    def is_in_an_old_scope(self, declaration: Declaration) -> bool:
        return not declaration.scope or declaration.scope in self._old_scopes

    def takes_an_old_name(self, declaration: Declaration) -> bool:
        """Return whether an added declaration could change what a name means to the old code."""
        return self.is_in_an_old_scope(declaration) and declaration.name in self._old_words

    @cached_property
    def _old_scopes(self) -> set[tuple[str, ...]]:
        return {(*scope.scope, scope.name) for scope in self._before if scope.kind == "scope"}

    @cached_property
    def _old_words(self) -> set[str]:
        return set(syntax.words(self.old.root))


def declarations(block: Node, scope: tuple[str, ...] = ()) -> Iterator[Declaration]:
    for node in syntax.statements(block):
        inner = node.child_by_field_name("definition") or node.child_by_field_name("declaration") or node
        inner = inner.named_children[0] if inner.type == "expression_statement" else inner
        call = javascript_source.test_call(inner)
        body = inner.child_by_field_name("body") if inner.type == "class_definition" else None
        body = call.body if call and call.is_suite and call.body.type == "statement_block" else body
        if body:
            name = call.title if call else field_text(inner, "name")
            heading = (node.text or b"")[: body.start_byte - node.start_byte].decode(errors="replace")
            yield Declaration("scope", scope, name, tuple(heading.split()), node)
            yield from declarations(body, (*scope, name))
        elif call:
            yield Declaration("test", scope, call.title, syntax.tokens(node), node)
        elif bindings := _imported(inner):
            yield from (Declaration("import", scope, name, (origin,), node) for name, origin in bindings)
        else:
            kind, name = _declared(inner)
            yield Declaration(kind, scope, name, syntax.tokens(node), node)


def _imported(node: Node) -> list[tuple[str, str]]:
    """Return each name that an import or a `require` binds, with the words that say where it comes from."""
    if node.type in syntax.IMPORTS and (names := node.children_by_field_name("name")):
        module = field_text(node, "module_name")
        return [(field_text(name, "alias") or text(name).partition(".")[0], f"{module} {text(name)}") for name in names]
    origin = node.child_by_field_name("source") if node.type == "import_statement" else None
    if node.type in ("lexical_declaration", "variable_declaration") and node.named_child_count == 1:
        value = node.named_children[0].child_by_field_name("value")
        origin = value if text(value).startswith("require(") else None
    if origin is None:
        return []
    identifiers = syntax.find(node, ("identifier", "shorthand_property_identifier_pattern"))
    return [(text(name), text(origin)) for name in identifiers if name.start_byte < origin.start_byte]


def _declared(node: Node) -> tuple[Kind, str]:
    if node.type in syntax.FUNCTIONS | syntax.CLASSES:
        return "function", field_text(node, "name")
    if node.type in ("lexical_declaration", "variable_declaration") and node.named_child_count == 1:
        name = field_text(node.named_children[0], "name")
    else:
        name = field_text(node, "left") if node.type in ("assignment", "assignment_expression") else ""
    name = name.removeprefix("module.").removeprefix("exports.") if name != "module.exports" else ""
    return ("variable", name) if name.isidentifier() else ("other", "")
