"""Parses Python, JavaScript and TypeScript with tree-sitter, which reads any version of them and keeps every byte."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

MAX_BYTES = 1_000_000
"""A larger source file is taken to be generated, and is not parsed."""
_GRAMMARS: dict[str, Callable[[], object]] = {
    ".py": tree_sitter_python.language,
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx"), tree_sitter_javascript.language),
    **dict.fromkeys((".ts", ".cts", ".mts"), tree_sitter_typescript.language_typescript),
    ".tsx": tree_sitter_typescript.language_tsx,
}
FUNCTIONS = frozenset({
    "function_definition", "function_declaration", "function_expression", "generator_function",
    "generator_function_declaration", "arrow_function", "method_definition", "lambda",
})  # fmt: skip
CLASSES = frozenset({"class_definition", "class_declaration", "abstract_class_declaration", "class"})
IMPORTS = frozenset({"import_statement", "import_from_statement", "future_import_statement"})
_TYPES = frozenset({
    "type", "type_annotation", "type_arguments", "type_parameters", "type_alias_statement", "type_alias_declaration",
    "interface_declaration", "ambient_declaration", "function_signature", "method_signature",
    "abstract_method_signature", "literal_type", "object_type", "union_type",
})  # fmt: skip
_LAYOUT = frozenset({",", ";", "(", ")", ":", "->", "\\", "'", '"'})


def can_parse(path: str) -> bool:
    return posixpath.splitext(path)[1] in _GRAMMARS


@cache
def _language(suffix: str) -> Language:
    return Language(_GRAMMARS[suffix]())


@dataclass(frozen=True)
class SourceFile:
    """A file for which `can_parse` holds."""

    path: str
    content: bytes

    @cached_property
    def root(self) -> Node:
        content = self.content if len(self.content) <= MAX_BYTES else b""
        return Parser(_language(posixpath.splitext(self.path)[1])).parse(content).root_node

    @property
    def is_python(self) -> bool:
        return self.path.endswith(".py")

    def quote(self, number: int) -> str:
        """Return a line by its number, without its indentation."""
        return self._lines[number - 1].decode(errors="replace").strip()[:200]

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.content.split(b"\n")


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def field_text(node: Node, name: str) -> str:
    return text(node.child_by_field_name(name))


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def lines_of(node: Node) -> range:
    return range(node.start_point[0] + 1, node.end_point[0] + 2)


def ancestors(node: Node) -> Iterator[Node]:
    """Yield the nodes that hold this one, from the inside out."""
    while node.parent:
        node = node.parent
        yield node


def is_remark(node: Node) -> bool:
    """Return whether a node is a comment, a docstring or a directive."""
    if node.type == "expression_statement":
        return node.named_child_count == 1 and node.named_children[0].type in ("string", "concatenated_string")
    return node.type == "comment"


def is_inert(node: Node) -> bool:
    """Return whether a node is a remark or a type, and so has nothing in it to run."""
    return is_remark(node) or (node.is_named and node.type in _TYPES)


def walk(root: Node, skip: Callable[[Node], bool] = is_inert) -> Iterator[Node]:
    """Yield a node and all that it holds, in the order of the source, except the subtrees that `skip` picks."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += [child for child in reversed(node.children) if not skip(child)]


def find(root: Node, types: Collection[str]) -> Iterator[Node]:
    return (node for node in walk(root) if node.is_named and node.type in types)


def statements(block: Node) -> list[Node]:
    return [child for child in block.named_children if not is_inert(child)]


def words(root: Node) -> list[str]:
    """Return the names, keywords, literals and signs in a node, without its remarks and types."""
    return [text(node) for node in walk(root) if not node.child_count]


def tokens(root: Node, skip: Callable[[Node], bool] = is_inert) -> tuple[str, ...]:
    """Return a node's structure and text, in a form that a formatter cannot change, without what `skip` picks."""
    found = []
    for node in walk(root, skip):
        is_layout = node.type in _LAYOUT and not (node.parent and node.parent.type == "slice")
        if node.type == "string_content" or not (node.child_count or is_layout):
            found.append(text(node).strip("'\"") if node.type in ("string_start", "string_end") else text(node))
        elif node.child_count and "parameter" not in node.type and node.type != "parenthesized_expression":
            found.append(f"<{node.type} {sum(not skip(child) for child in node.named_children)}>")
    return tuple(found)
