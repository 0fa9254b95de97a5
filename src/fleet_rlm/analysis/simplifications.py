"""Simplifications that a change has opened up. Each is a hint for a worker, and none is acted on unseen."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fleet_rlm.analysis import import_errors, usage
from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import parse
from fleet_rlm.analysis.reading import bindings, dotted

Kind = Literal[
    "dead-branch",
    "orphaned-import",
    "collapsed-wrapper",
    "single-implementation",
    "unused-argument",
    "unused-definition",
]
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Simplification(NamedTuple):
    path: str
    kind: Kind
    what: str
    line: int


def unlocked(old: Code, new: Code) -> list[Simplification]:
    changed = [it for it in new.modules if old.files.get(it) != new.files[it] and not usage.TEST.search(it)]
    known = {it[:3] for it in _standing(old, [it for it in changed if it in old.files])}
    found = [it for it in _standing(new, changed) if it[:3] not in known]
    lost: dict[str, list[import_errors.Dangling]] = defaultdict(list)
    for it in import_errors.newly_dangling(old, new):
        lost[it.path].append(it)
    for path in (it for it in lost if it.endswith(".py")):
        found += _orphans(path, parse(new.files[path]), lost[path])
    return sorted(found)


def _standing(code: Code, paths: list[str]) -> Iterator[Simplification]:
    for path in paths:
        for node in ast.walk(parse(code.files[path]) or ast.Pass()):
            if isinstance(node, _Function):
                yield from _in_function(path, node)
            elif isinstance(node, ast.If) and isinstance(node.test, ast.Constant):
                yield Simplification(path, "dead-branch", f"`if {ast.unparse(node.test)}` never changes", node.lineno)
    yield from _single_implementations(code)
    for it in (it for it in usage.unused_definitions(code) if it.is_sure):
        yield Simplification(it.path, "unused-definition", f"nothing uses {it.name}", it.line)


def _in_function(path: str, node: _Function) -> Iterator[Simplification]:
    body = node.body[bool(ast.get_docstring(node)) :]
    if node.decorator_list or node.name.startswith("__") or not body:
        return
    match body:
        case [ast.Return(ast.Call() as call) | ast.Expr(ast.Call() as call)]:
            if dotted(call.func) and all(map(dotted, [*call.args, *(it.value for it in call.keywords)])):
                yield Simplification(
                    path, "collapsed-wrapper", f"{node.name} only calls {dotted(call.func)}", node.lineno
                )
        case [ast.Pass() | ast.Raise() | ast.Expr(ast.Constant())]:
            return
    read = {it.id for it in ast.walk(node) if isinstance(it, ast.Name)} | {"self", "cls"}
    for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        if argument.arg not in read and not argument.arg.startswith("_") and "locals" not in read:
            yield Simplification(path, "unused-argument", f"{node.name} does not use {argument.arg}", node.lineno)


def _single_implementations(code: Code) -> Iterator[Simplification]:
    def classes(paths: list[str]) -> list[tuple[str, ast.ClassDef]]:
        trees = ((path, parse(code.files[path])) for path in paths)
        return [(path, it) for path, tree in trees if tree for it in ast.walk(tree) if isinstance(it, ast.ClassDef)]

    marks = {"ABC", "ABCMeta", "abstractmethod"}
    abstract = {
        node.name: (path, node.lineno)
        for path, node in classes([it for it in code.modules if marks & code.facts[it].words])
        if any(dotted(it).rpartition(".")[2] in marks for it in ast.walk(node))
    }
    children: dict[str, list[str]] = defaultdict(list)
    for _, node in classes([it for it in code.modules if abstract.keys() & code.facts[it].words]):
        for base in node.bases:
            children[dotted(base).rpartition(".")[2]].append(node.name)
    for name, (path, line) in abstract.items():
        if len(children[name]) == 1:
            yield Simplification(path, "single-implementation", f"only {children[name][0]} implements {name}", line)


def _orphans(path: str, tree: ast.Module | None, lost: list[import_errors.Dangling]) -> Iterator[Simplification]:
    lines, nodes = {it.line: it.name for it in lost}, list(ast.walk(tree or ast.Pass()))
    imports = [it for it in nodes if isinstance(it, ast.Import | ast.ImportFrom) and it.lineno in lines]
    yield from (Simplification(path, "orphaned-import", f"{lines[it.lineno]} is gone", it.lineno) for it in imports)
    names = {name for it in imports for name in bindings(it)}
    for node in (it for it in nodes if isinstance(it, ast.If | ast.Try)):
        if any(getattr(it, "lineno", 0) in lines or getattr(it, "id", "") in names for it in ast.walk(node)):
            yield Simplification(path, "dead-branch", "a branch needs code that is gone", node.lineno)
