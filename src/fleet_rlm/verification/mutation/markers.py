"""Adds markers to the changed functions, which tell the probes what ran and what kind of value was returned.

Markers in the source work alike in every language, and behind any compiler that a project's tests go through.
"""

import json

from tree_sitter import Node

from fleet_rlm.verification.mutation.changed_code import ChangedFile
from fleet_rlm.verification.mutation.mutants import Edit, before, edited
from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.syntax import SourceFile

# Each falls back to a function that does nothing, in a process that has no probe.
_PYTHON = 'getattr(__import__("sys"), "fleet_mark", lambda _, value=None: value)'
_JAVASCRIPT = "((globalThis.process || {}).fleetMark || ((_, value) => value))"
_BLOCKS = ("block", "statement_block", "switch_case", "switch_default")
_NEVER_RUN = ("global_statement", "nonlocal_statement", "empty_statement", "pass_statement", "case_clause")


def marker(file: SourceFile, node: Node) -> str:
    """Name the marker of a function or a statement."""
    return f"{file.path}:{node.start_byte}:{node.type}"


def marked_statement(node: Node) -> Node | None:
    """Return the innermost statement of a function that holds a node, and that can have a marker before it."""
    around = [node, *syntax.ancestors(node)]
    for position, candidate in enumerate(around):
        is_statement = candidate.type.endswith(("_statement", "_declaration")) and candidate.type not in _NEVER_RUN
        if is_statement and candidate.parent and candidate.parent.type in _BLOCKS:
            scope = next((outer for outer in around[position + 1 :] if outer.type in syntax.FUNCTIONS), None)
            return candidate if scope and candidate.type not in syntax.FUNCTIONS else None
        if candidate.type in _NEVER_RUN or candidate.type == "function_definition":
            return None
    return None


def statements_of(changed: ChangedFile) -> dict[Node, set[int]]:
    """Map each statement that gets a marker to its added lines."""
    found: dict[Node, set[int]] = {}
    for node in changed.nodes:
        if node.is_named and node.type not in _BLOCKS and (statement := marked_statement(node)):
            found.setdefault(statement, set()).add(syntax.line_of(node))
    return found


def with_markers(changed: ChangedFile) -> bytes:
    file, openings, closings = changed.file, list[Edit](), list[Edit]()

    def call(node: Node) -> str:
        return f"{_PYTHON if file.is_python else _JAVASCRIPT}({json.dumps(marker(file, node))}"

    def wrap(value: Node, function: Node) -> None:
        openings.append(Edit(value.start_byte, value.start_byte, f" {call(function)}, ("))
        closings.append(Edit(value.end_byte, value.end_byte, "))"))

    for function in changed.functions:
        if function.statements == [function.body]:
            wrap(function.body, function.node)
        elif function.statements:
            openings.append(before(file, function.statements[0], f"{call(function.node)})"))
            for node in function.own_nodes():
                if node.type == "return_statement" and (values := syntax.statements(node)):
                    wrap(values[0], function.node)
    openings += [before(file, statement, f"{call(statement)})") for statement in statements_of(changed)]
    return edited(file, [*closings, *openings])
