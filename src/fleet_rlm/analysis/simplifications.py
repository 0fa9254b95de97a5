"""Simplifications that a change has made possible. Each is only a hint for a worker, and none is applied."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fleet_rlm.analysis import import_errors, usage
from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import FunctionNode, parse_or_empty
from fleet_rlm.analysis.reading import bindings, dotted
from fleet_rlm.domain.test_files import serves_python_tests

Kind = Literal[
    "dead-branch",
    "orphaned-import",
    "collapsed-wrapper",
    "single-implementation",
    "unused-argument",
    "unused-definition",
]


class Simplification(NamedTuple):
    path: str
    kind: Kind
    what: str
    line: int


def newly_possible(old: Code, new: Code) -> list[Simplification]:
    changed = [path for path in new.changed_modules(old) if not serves_python_tests(path)]
    known = {hint[:3] for hint in _present(old, [path for path in changed if path in old.files])}
    found = [hint for hint in _present(new, changed) if hint[:3] not in known]
    lost: dict[str, dict[int, str]] = defaultdict(dict)
    for path, line, name in import_errors.newly_dangling(old, new):
        lost[path][line] = name
    for path in (path for path in lost if path.endswith(".py")):
        found += _orphans(path, parse_or_empty(new.files[path]), lost[path])
    return sorted(found)


def _present(code: Code, paths: list[str]) -> Iterator[Simplification]:
    for path in paths:
        for node in ast.walk(parse_or_empty(code.files[path])):
            if isinstance(node, FunctionNode):
                yield from _in_function(path, node)
            elif isinstance(node, ast.If) and isinstance(node.test, ast.Constant):
                yield Simplification(path, "dead-branch", f"`if {ast.unparse(node.test)}` never changes", node.lineno)
    yield from _single_implementations(code)
    for unused in usage.unused_definitions(code):
        if unused.is_sure:
            yield Simplification(unused.path, "unused-definition", f"nothing uses {unused.name}", unused.line)


def _in_function(path: str, node: FunctionNode) -> Iterator[Simplification]:
    body = node.body[1:] if ast.get_docstring(node) else node.body
    if node.decorator_list or node.name.startswith("__") or not body:
        return
    match body:
        case [ast.Return(ast.Call() as call) | ast.Expr(ast.Call() as call)]:
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            if (called := dotted(call.func)) and all(map(dotted, arguments)):
                yield Simplification(path, "collapsed-wrapper", f"{node.name} only calls {called}", node.lineno)
        case [ast.Pass() | ast.Raise() | ast.Expr(ast.Constant())]:
            return
    read = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)} | {"self", "cls"}
    for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        if argument.arg not in read and not argument.arg.startswith("_") and "locals" not in read:
            yield Simplification(path, "unused-argument", f"{node.name} does not use {argument.arg}", node.lineno)


def _single_implementations(code: Code) -> Iterator[Simplification]:
    def classes(paths: list[str]) -> list[tuple[str, ast.ClassDef]]:
        nodes = ((path, node) for path in paths for node in ast.walk(parse_or_empty(code.files[path])))
        return [(path, node) for path, node in nodes if isinstance(node, ast.ClassDef)]

    marks = {"ABC", "ABCMeta", "abstractmethod"}
    abstract = {
        node.name: (path, node.lineno)
        for path, node in classes([path for path in code.modules if marks & code.facts[path].words])
        if any(dotted(child).rpartition(".")[2] in marks for child in ast.walk(node))
    }
    children: dict[str, list[str]] = defaultdict(list)
    for _, node in classes([path for path in code.modules if abstract.keys() & code.facts[path].words]):
        for base in node.bases:
            children[dotted(base).rpartition(".")[2]].append(node.name)
    for name, (path, line) in abstract.items():
        if len(children[name]) == 1:
            yield Simplification(path, "single-implementation", f"only {children[name][0]} implements {name}", line)


def _orphans(path: str, tree: ast.Module, lines: dict[int, str]) -> Iterator[Simplification]:
    """Yields the imports and branches that need code which is gone. `lines` gives the lost name for each line."""
    nodes = list(ast.walk(tree))
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno in lines]
    for statement in imports:
        yield Simplification(path, "orphaned-import", f"{lines[statement.lineno]} is gone", statement.lineno)
    names = {name for node in imports for name in bindings(node)}
    for node in (node for node in nodes if isinstance(node, ast.If | ast.Try)):
        if any(getattr(child, "lineno", 0) in lines or getattr(child, "id", "") in names for child in ast.walk(node)):
            yield Simplification(path, "dead-branch", "a branch needs code that is gone", node.lineno)
