"""Translates the test sessions of a noxfile into shell commands. The file is parsed, and never run."""

import ast
import re
import shlex
from collections.abc import Iterator

from fleet_rlm.analysis.facts import parse
from fleet_rlm.workspace.inference.folder import Folder

FILE = "noxfile.py"
_UNKNOWN = "$UNKNOWN"
_Names = dict[str, list[str]]


def scripts(folder: Folder) -> Iterator[tuple[str, str]]:
    """Yield the file and the script of each session that is named for tests, the shortest name first."""
    if not (module := parse(folder.text(FILE))):
        return
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    constants: _Names = {}
    for node in module.body:
        _remember(node, constants)
    for function in sorted(functions, key=lambda function: len(function.name)):
        if re.search(r"test|^unit|^cov", function.name):
            yield FILE, "\n".join(_lines(function, dict(constants)))


def _lines(function: ast.FunctionDef, names: _Names) -> Iterator[str]:
    """Yield a session's commands. An install under a condition is left out, since it serves some special case."""
    for statement in function.body:
        _remember(statement, names)
        for call in ast.walk(statement):
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
                continue
            words = shlex.join(word for argument in call.args for word in _words(argument, names))
            if call.func.attr == "install" and not isinstance(statement, ast.If):
                yield f"pip install {words}"
            elif call.func.attr in ("run", "run_always", "run_install"):
                yield " ".join([*_variables(call), words])
            elif call.func.attr in ("chdir", "cd"):
                yield f"cd {words}"


def _variables(call: ast.Call) -> Iterator[str]:
    for keyword in call.keywords:
        if keyword.arg == "env" and isinstance(keyword.value, ast.Dict):
            for name, value in zip(keyword.value.keys, keyword.value.values, strict=True):
                if isinstance(name, ast.Constant) and isinstance(value, ast.Constant):
                    yield shlex.quote(f"{name.value!s}={value.value!s}")


def _remember(node: ast.stmt, names: _Names) -> None:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name):
            names[target.id] = _words(node.value, names)[:200]


def _words(node: ast.expr, names: _Names) -> list[str]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.Starred(value=inner):
            return _words(inner, names)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [word for item in items for word in _words(item, names)]
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Attribute(attr="posargs"):
            return []
        case ast.BoolOp(values=[*_, default]):
            return _words(default, names)
        case ast.Call(func=ast.Attribute(attr="dependency_groups"), args=[_, *groups]):
            return [f"--group={name}" for group in groups for name in _words(group, names)]
    return [_UNKNOWN]
