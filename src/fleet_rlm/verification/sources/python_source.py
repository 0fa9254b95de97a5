"""Reads and rewrites Python without running it. What this interpreter cannot parse is left as it is."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fleet_rlm.analysis.facts import FunctionNode, parse

Scope = ast.Module | ast.ClassDef | FunctionNode
_CHECKING_CALLS = ("assert", "raises", "warns", "fail", "check", "verify", "expect")


@dataclass(frozen=True)
class TestBody:
    words: tuple[str, ...]
    """Its source without its name, to tell a test that was renamed."""
    checks: int = 0
    calls: frozenset[str] = frozenset()


def scopes(node: Scope | None, prefix: str = "") -> Iterator[tuple[str, Scope]]:
    """Yield the classes and functions in a module or class, named as `Class::method`."""
    pending: list[ast.AST] = list(reversed(node.body)) if node else []
    while pending:
        child = pending.pop()
        if isinstance(child, ast.ClassDef | FunctionNode):
            yield prefix + child.name, child
            if isinstance(child, ast.ClassDef):
                yield from scopes(child, f"{prefix}{child.name}::")
        elif isinstance(child, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            pending += reversed(list(ast.iter_child_nodes(child)))


def test_bodies(source: bytes) -> dict[str, TestBody]:
    return {name: _body(node) for name, node in scopes(parse(source)) if isinstance(node, FunctionNode)}


def _body(function: FunctionNode) -> TestBody:
    statements: list[ast.stmt] = []
    for statement in function.body:
        if isinstance(statement, ast.Return) and statement.value is None:
            break
        statements.append(statement)
    nodes = [node for statement in statements for node in ast.walk(statement)]
    calls = [ast.unparse(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)]
    asserts = [
        node
        for node in nodes
        if isinstance(node, ast.Assert) and not (isinstance(node.test, ast.Constant) and node.test.value)
    ]
    text = " ".join(map(ast.unparse, [*function.decorator_list, *function.body]))
    words = "".join(character if character.isalnum() else " " for character in text).split()
    checks = len(asserts) + sum(any(word in call.lower() for word in _CHECKING_CALLS) for call in calls)
    return TestBody(tuple(words), checks, frozenset(calls))


def with_tests_of(source: bytes, target: bytes, tests: Collection[str]) -> bytes | None:
    """Return `target` with the doctests and these test functions of `source`, or None if they are the same."""
    old, new = parse(source), parse(target)
    if old is None or new is None:
        return None
    before, theirs = ast.dump(new), {"": old, **dict(scopes(old))}
    for name, node in [("", new), *scopes(new)]:
        other = theirs.get(name)
        has = ast.get_docstring(node, clean=False)
        wanted = (ast.get_docstring(other, clean=False) if other else "") or ""
        if name in tests and isinstance(node, FunctionNode) and isinstance(other, FunctionNode):
            node.body, node.decorator_list, node.args = other.body, other.decorator_list, other.args
        elif (has or "") != wanted and ">>>" in wanted + (has or ""):
            node.body[: 0 if has is None else 1] = [ast.Expr(ast.Constant(wanted))]
    return None if ast.dump(new) == before else ast.unparse(ast.fix_missing_locations(new)).encode()
