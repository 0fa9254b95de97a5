"""Reads the tests in a JavaScript or TypeScript file without running it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.python_source import TestBody
from fleet_rlm.verification.sources.syntax import SourceFile, field_text, text

_TEST = re.compile(r"[xf]?(?:(describe|context|suite)|it|test|specify)(\.(?!before|after)\w+)*(\(.*\))?", re.DOTALL)
_CHECKING_CALL = re.compile(
    r"assert|expect|should|verify|check|^t\.(?!pass|log|plan|end|test)|^(ok|(strict)?equal)$", re.I
)
_LITERALS = frozenset({"true", "false", "number", "string", "null", "undefined"})


class TestCall(NamedTuple):
    """A call that declares a test or a suite."""

    title: str
    is_suite: bool
    body: Node


def test_call(node: Node) -> TestCall | None:
    match = _TEST.fullmatch(field_text(node, "function")) if node.type == "call_expression" else None
    given = node.child_by_field_name("arguments")
    arguments = syntax.statements(given) if match and given else []
    callback = next((argument for argument in arguments if argument.type in syntax.FUNCTIONS), None)
    if not (match and callback and (body := callback.child_by_field_name("body"))):
        return None
    title = text(arguments[0])
    is_literal = arguments[0].type in ("string", "template_string")
    return TestCall(re.sub(r"\\(.)", r"\1", title[1:-1]) if is_literal else title, bool(match[1]), body)


def test_bodies(file: SourceFile) -> dict[str, TestBody]:
    """Return the file's tests, named as `suite::title`."""
    found = {}
    for node in syntax.find(file.root, ("call_expression",)):
        if (call := test_call(node)) and not call.is_suite:
            around = [outer.title for outer in map(test_call, syntax.ancestors(node)) if outer]
            found["::".join([*reversed(around), call.title])] = _body(call.body)
    return found


def _body(body: Node) -> TestBody:
    nodes = [node for statement in _until_return(body) for node in syntax.walk(statement)]
    calls = [node for node in nodes if node.type == "call_expression"]
    checking = [call for call in calls if _CHECKING_CALL.search(_callee(call))]
    checks = sum(map(_looks_at_a_value, checking)) + sum(
        node.type == "throw_statement" or (node.type == "property_identifier" and text(node) == "should")
        for node in nodes
    )
    others = frozenset(_callee(call).rpartition(".")[2] for call in calls if call not in checking)
    return TestBody(tuple(re.findall(r"\w+", " ".join(syntax.words(body)))) or ("",), checks, others)


def _until_return(body: Node) -> Iterator[Node]:
    for statement in syntax.statements(body) if body.type == "statement_block" else [body]:
        yield statement
        if statement.type == "return_statement":
            return


def _callee(call: Node) -> str:
    """Return what a call calls, without the arguments of the calls that it is chained to."""
    function = call.child_by_field_name("function") or call
    parts = syntax.walk(function, lambda node: node.type == "arguments")
    return ".".join(text(node) for node in parts if node.type in ("identifier", "property_identifier"))


def _looks_at_a_value(call: Node) -> bool:
    """Return whether a check is about more than literals, as `expect(true).toBe(true)` is not."""
    arguments = call.child_by_field_name("arguments")
    return any(argument.type not in _LITERALS for argument in (syntax.statements(arguments) if arguments else ()))
