"""Tools that know Python's imports. Only workers that refactor are offered them."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from functools import cache

from fleet_rlm.analysis import duplicates, import_errors, interface, simplifications
from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import Ref
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.test_files import serves_python_tests
from fleet_rlm.domain.text import decode, printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError, as_tool_error
from fleet_rlm.workspace.sources import code_of

_MOST = 60


@tool_fn
def find_references(context: ToolContext, module: str, name: str = "") -> str:
    """Who refers to a Python file or package (a path, or a dotted name), or to one name in it: by relative, string or
    dynamic import, or from configuration and docs."""
    code = code_of(context.trees()[1])
    paths = _files(code, module)

    @cache
    def lines_of(path: str) -> list[str]:
        return decode(code.files[path]).text.split("\n")

    if name:
        sources, word = {*paths, *code.reach_back(paths)}, re.compile(rf"\b{re.escape(name)}\b")
        places = {
            (path, number) for path in sources for number, line in enumerate(lines_of(path), 1) if word.search(line)
        }
    else:
        places = {(user.source, user.ref.line) for user in code.users_of(paths) if user.is_direct}
    found = [f"{path}:{line}: {lines_of(path)[line - 1].strip()[:160]}" for path, line in sorted(places)]
    return _sections({"References": found or ["None."], "May also load it": code.doubts(code.facts)})


@tool_fn
def move_module(context: ToolContext, source: str, target: str, merged: bool = False) -> str:
    """Move or rename a Python file or package, and rewrite every import, string and setting that names it. With merged,
    target exists and you have copied source's code into it: source is deleted, and its users are pointed at target."""
    from fleet_rlm.analysis import moving  # libcst is slow to import.

    context.visit(source, target)
    code, sandbox = code_of(context.trees()[1]), context.sandbox
    with as_tool_error(FleetError):
        renames, edits = ({}, moving.merge(code, source, target)) if merged else moving.move(code, source, target)
    old, new = (posixpath.normpath(path).removesuffix("/__init__.py") for path in (source, target))
    moves = [["mkdir", "-p", "--", posixpath.dirname(new) or "."], ["mv", "--", old, new]]
    commands = moves if renames else [["rm", "--", source]]
    if not (result := sandbox.run(" && ".join(map(shlex.join, commands)), timeout=60)).ok:
        raise ToolError(result.output)
    for path, data in edits.items():
        sandbox.write(path, data)
    left = import_errors.newly_dangling(code, code_of(context.trees()[1], code))
    return _sections({"Done. Rewritten": list(edits) or ["Nothing."], "Left for you to mend": left})


@tool_fn
def check_code(context: ToolContext) -> str:
    """What your change so far has done to the Python code: dangling imports and new cycles, which the verifier rejects,
    and changes to the public API, duplicates, and what can now be simplified."""
    start, now = context.trees()
    new = code_of(now, old := code_of(start))
    changed = set(new.changed_modules(old))
    sources = (path for path in new.modules if not serves_python_tests(path))
    alike = [group for group in duplicates.groups(new, sources) if changed & {copy.path for copy in group}]
    found: dict[str, Iterable[object]] = {
        "Dangling": import_errors.newly_dangling(old, new),
        "New cycles": map(", ".join, import_errors.new_cycles(old, new)),
        "Public API": interface.breakages(old, new),
        "Nearly the same": (", ".join(f"{copy.path}:{copy.line} {copy.name}" for copy in group[:8]) for group in alike),
        "Hints": (f"{hint.path}:{hint.line} {hint.what}" for hint in simplifications.newly_possible(old, new)),
    }
    return _sections(found) or "No dangling import, no new cycle, and no change to the public API."


def _files(code: Code, module: str) -> list[str]:
    path = posixpath.normpath(module)
    if not (path in code.modules or "/" in module) and code.holds("", Ref(module, 0, "import")):
        path = code.locate("", module)[0].place
    if found := [file for file in code.modules if file in (path, f"{path}.py") or file.startswith(f"{path}/")]:
        return found
    raise ToolError(f"{module} is no Python file or package here. For one that you have deleted, call check_code.")


def _sections(found: dict[str, Iterable[object]]) -> str:
    lines = []
    for title, entries in found.items():
        if items := list(entries):
            lines += [f"{title}:", *map(str, items[:_MOST])]
        if len(items) > _MOST:
            lines.append(f"[and {len(items) - _MOST:,} more]")
    return printable("\n".join(lines))
