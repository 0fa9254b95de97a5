"""Runs formatters and removers of unused imports over the files that a round has touched."""

import posixpath
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing

from fleet_rlm.analysis import import_errors
from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import Facts, parse, parse_or_empty
from fleet_rlm.analysis.reading import all_bindings
from fleet_rlm.refactor.context import ProjectContext
from fleet_rlm.workspace.tree import Edits

_REMOVERS = (
    ("autoflake --in-place --remove-all-unused-imports --remove-unused-variables --ignore-init-module-imports",),
    ("ruff check -q --fix",),
)
_FORMATTERS = (("isort -q --profile black",), ("ruff format -q", "black -q"))


def clean(context: ProjectContext, before: str, commit: str) -> tuple[str, tuple[str, ...]]:
    """Returns the cleaned commit and what was done. The tools are the project's own, and a missing one is left out."""
    old, new, tree = context.code_at(before), context.code_at(commit), context.mirror.tree(commit)
    touched = [path for path in new.changed_modules(old) if tree.entries[path].is_file]
    if not touched:
        return commit, ()
    done: list[str] = []
    with closing(context.verifier.environments.open(commit)) as sandbox:

        def apply(tools: Sequence[Sequence[str]]) -> dict[str, bytes]:
            for choices in tools:
                installed = (tool for tool in choices if sandbox.run(f"command -v {tool.split()[0]}", timeout=60).ok)
                if tool := next(installed, None):
                    sandbox.run(f"{tool} {shlex.join(f'./{path}' for path in touched)}", timeout=600, stop=context.stop)
                    done.append(tool.partition(" -")[0])
            try:
                return {path: data for path in touched if done and (data := sandbox.read(path)) != new.files[path]}
            except OSError:
                return {}

        for path, data in apply(_REMOVERS).items():
            if _drops_a_side_effect(old.facts.get(path), new.files[path], data):
                sandbox.write(path, new.files[path])
        edits: Edits = dict(apply(_FORMATTERS))
    tidy = tree.edited(edits)
    code = context.code_at(tidy.commit)
    if import_errors.newly_dangling(new, code) or import_errors.new_cycles(new, code):
        tidy, code, done = tree, new, []  # An import only looked unused.
    empty = [path for path in touched if path in old.files and _is_empty_and_unused(code, path)]
    return tidy.edited(dict.fromkeys(empty)).commit, (*done, *(f"removed the empty {path}" for path in empty))


def _is_empty_and_unused(code: Code, path: str) -> bool:
    if not (module := parse(code.files[path])) or module.body or code.users_of([path]):
        return False
    folder = f"{posixpath.dirname(path)}/"
    return not path.endswith("__init__.py") or sum(file.startswith(folder) for file in code.files) == 1


def _drops_a_side_effect(earlier: Facts | None, source: bytes, tidied: bytes) -> bool:
    """Says whether tidying drops an import that was unused before the round too: it may register something."""
    used = {chain.partition(".")[0] for chain in earlier.reads} if earlier else set()
    dropped = set(all_bindings(parse_or_empty(source))) - set(all_bindings(parse_or_empty(tidied)))
    return any(name not in used and full.partition(".")[0] not in sys.stdlib_module_names for name, full in dropped)
