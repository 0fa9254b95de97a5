"""What a mined task tells its worker: the commit's message, and the new names that its tests use."""

import ast
import re
from collections.abc import Iterator, Sequence

from fleet_rlm.domain.text import printable
from fleet_rlm.verification.change import Change

_TRAILERS = re.compile(r"(?im)^(?:[\w-]+-by|change-id|fleet-feature|\(cherry picked)\b.*\n?")


def statement(message: str, change: Change, code: Sequence[str], tests: Sequence[str]) -> str:
    added = "\n".join(line for path in tests for line in change.added_lines.get(path, {}).values())
    used = set(re.findall(r"\w+", added))
    lines = [line for path in code if path.endswith(".py") for line in _interface(change, path, used)]
    needed = "\n".join(["", "", "The change must provide:", *lines[:30]]) if lines else ""
    return _TRAILERS.sub("", printable(message)).strip() + needed


def _interface(change: Change, path: str, used: set[str]) -> Iterator[str]:
    old = dict(_definitions(change.base.bytes(path)))
    for name, words in _definitions(change.head.bytes(path)):
        called_as = name.removesuffix(".__init__").rpartition(".")[2]
        if called_as in used and (name not in old or (set(words) - set(old[name])) & used):
            yield f"- `{name}{'(' + ', '.join(words[1:]) + ')' if words[1:] else ''}` in {path}"


def _definitions(source: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yield each class and function, with its bare name and its parameters."""
    try:
        waiting = [("", node) for node in ast.parse(source).body]
    except (SyntaxError, ValueError, RecursionError):
        return
    for prefix, node in waiting:
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, [node.name]
            waiting += [(f"{prefix}{node.name}.", child) for child in node.body]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            given = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
            yield prefix + node.name, [node.name, *(arg.arg for arg in given if arg.arg not in ("self", "cls"))]
