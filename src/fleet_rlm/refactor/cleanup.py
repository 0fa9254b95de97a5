"""The mechanical pass over the files that a round has touched."""

import posixpath
import shlex
from contextlib import closing, suppress

from fleet_rlm.analysis import faults
from fleet_rlm.analysis.facts import parse
from fleet_rlm.refactor.lab import Lab
from fleet_rlm.workspace.tree import Edits

_TOOLS = (
    ("autoflake --in-place --remove-all-unused-imports --remove-unused-variables --ignore-init-module-imports",),
    ("isort -q --profile black",),
    ("ruff check -q --fix",),
    ("ruff format -q", "black -q"),
)


def clean(lab: Lab, before: str, commit: str) -> tuple[str, tuple[str, ...]]:
    """The commit after it, and what was done. The tools are the project's own, and a missing one is left out."""
    old, new, tree = lab.analysed(before), lab.analysed(commit), lab.mirror.tree(commit)
    touched = [it for it in new.modules if old.files.get(it) != new.files[it] and tree.entries[it].is_file]
    if not touched:
        return commit, ()
    done: list[str] = []
    edits: Edits = {}
    with closing(lab.verifier.environments.open(commit)) as sandbox:
        for choices in _TOOLS:
            if tool := next((it for it in choices if sandbox.run(f"command -v {it.split()[0]}", timeout=60).ok), None):
                sandbox.run(f"{tool} {shlex.join(f'./{it}' for it in touched)}", timeout=600, stop=lab.stop)
                done.append(tool.partition(" -")[0])
        for path in touched if done else ():
            with suppress(OSError):
                edits |= {path: data} if (data := sandbox.read(path)) != new.files[path] else {}
    tidy = tree.edited(edits)
    code = lab.analysed(tidy.commit)
    if faults.newly_dangling(new, code) or faults.new_cycles(new, code):  # An import that only looked unused.
        tidy, code, done = tree, new, []
    empty = [
        it
        for it in touched
        if it in old.files and (module := parse(code.files[it])) and not module.body and not code.users_of([it])
    ]
    empty = [
        it
        for it in empty
        if not it.endswith("__init__.py")
        or sum(path.startswith(f"{posixpath.dirname(it)}/") for path in code.files) == 1
    ]
    return tidy.edited(dict.fromkeys(empty)).commit, (*done, *(f"removed the empty {it}" for it in empty))
