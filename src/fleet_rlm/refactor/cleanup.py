"""The mechanical pass over the files that a round has touched."""

import posixpath
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing

from fleet_rlm.analysis import import_errors
from fleet_rlm.analysis.facts import Facts, parse
from fleet_rlm.analysis.reading import all_bindings
from fleet_rlm.refactor.sandbox import ProjectSandbox
from fleet_rlm.workspace.tree import Edits

_REMOVERS = (
    ("autoflake --in-place --remove-all-unused-imports --remove-unused-variables --ignore-init-module-imports",),
    ("ruff check -q --fix",),
)
_FORMATTERS = (("isort -q --profile black",), ("ruff format -q", "black -q"))


def clean(project_sandbox: ProjectSandbox, before: str, commit: str) -> tuple[str, tuple[str, ...]]:
    """The commit after it, and what was done. The tools are the project's own, and a missing one is left out."""
    old, new, tree = (
        project_sandbox.analysed(before),
        project_sandbox.analysed(commit),
        project_sandbox.mirror.tree(commit),
    )
    touched = [it for it in new.modules if old.files.get(it) != new.files[it] and tree.entries[it].is_file]
    if not touched:
        return commit, ()
    done: list[str] = []
    with closing(project_sandbox.verifier.environments.open(commit)) as sandbox:

        def apply(tools: Sequence[Sequence[str]]) -> dict[str, bytes]:
            for choices in tools:
                if tool := next(
                    (it for it in choices if sandbox.run(f"command -v {it.split()[0]}", timeout=60).ok), None
                ):
                    sandbox.run(
                        f"{tool} {shlex.join(f'./{it}' for it in touched)}", timeout=600, stop=project_sandbox.stop
                    )
                    done.append(tool.partition(" -")[0])
            try:
                return {it: data for it in touched if done and (data := sandbox.read(it)) != new.files[it]}
            except OSError:
                return {}

        for path, data in apply(_REMOVERS).items():
            if _drops_a_side_effect(old.facts.get(path), new.files[path], data):
                sandbox.write(path, new.files[path])
        edits: Edits = dict(apply(_FORMATTERS))
    tidy = tree.edited(edits)
    code = project_sandbox.analysed(tidy.commit)
    if import_errors.newly_dangling(new, code) or import_errors.new_cycles(
        new, code
    ):  # An import that only looked unused.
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


def _drops_a_side_effect(earlier: Facts | None, source: bytes, tidied: bytes) -> bool:
    """An import that was not used before the round either may be there to register something."""
    used = {it.partition(".")[0] for it in earlier.reads} if earlier else set()
    dropped = set(all_bindings(parse(source))) - set(all_bindings(parse(tidied)))
    return any(name not in used and full.partition(".")[0] not in sys.stdlib_module_names for name, full in dropped)
