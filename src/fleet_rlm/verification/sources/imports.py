"""Lists the packages that a Python, JavaScript or TypeScript file needs in order to run."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.syntax import SourceFile

_CATCHES_A_MISSING_MODULE = re.compile(r"except\s*:|except[^:]*\b(ImportError|ModuleNotFoundError|Exception)\b")
_PACKAGE = re.compile(r"(@[^/]+/)?[^/]*")


def at_run_time(source: SourceFile) -> list[tuple[str, int]]:
    """Return each imported package with its line. Imports of types, and those that may fail, are left out."""
    read = _from_python if source.is_python else _from_javascript
    found = ((package, node) for node in syntax.walk(source.root) for package in read(node))
    return [(package, syntax.line_of(node)) for package, node in found if package and not _is_optional(node)]


def _from_python(node: Node) -> Iterator[str]:
    if node.type == "import_from_statement":
        yield syntax.field_text(node, "module_name").partition(".")[0]
    elif node.type == "import_statement":
        yield from (re.split(r"[.\s]", syntax.text(name))[0] for name in node.children_by_field_name("name"))


def _from_javascript(node: Node) -> Iterator[str]:
    name = None
    if node.type in ("import_statement", "export_statement", "import_require_clause"):
        name = node.child_by_field_name("source")
        name = None if name is None or _names_only_types(node) else name
    elif node.type == "call_expression" and syntax.field_text(node, "function") in ("require", "import"):
        arguments = node.child_by_field_name("arguments")
        name = arguments.named_children[0] if arguments and arguments.named_children else None
    if name and name.type == "string" and (match := _PACKAGE.match(syntax.text(name)[1:-1])):
        yield match[0]


def _names_only_types(statement: Node) -> bool:
    def is_marked(node: Node) -> bool:
        return any(child.type == "type" for child in node.children)

    specifiers = list(syntax.find(statement, ("import_specifier", "export_specifier")))
    clauses = syntax.find(statement, ("import_clause",))
    has_others = any(child.type != "named_imports" for clause in clauses for child in clause.named_children)
    return is_marked(statement) or (bool(specifiers) and all(map(is_marked, specifiers)) and not has_others)


def _is_optional(node: Node) -> bool:
    """Return whether an import is only for a type checker, or is in a `try` that does without the package."""
    for block in syntax.ancestors(node):
        if not (holder := block.parent):
            break
        if holder.type == "if_statement" and block == holder.child_by_field_name("consequence"):
            if syntax.field_text(holder, "condition").rpartition(".")[2] == "TYPE_CHECKING":
                return True
        elif holder.type == "try_statement" and block == holder.child_by_field_name("body"):
            handlers = (child for child in holder.children if child.type == "except_clause")
            if holder.child_by_field_name("handler") or any(
                _CATCHES_A_MISSING_MODULE.match(syntax.text(handler)) for handler in handlers
            ):
                return True
    return False
