"""Reads the source of tests, to tell one that was renamed from one that was lost."""

import re
from collections.abc import Iterable
from functools import cache

from fleet_rlm.verification.results import GateRun, function_of, leaf_of
from fleet_rlm.verification.sources import python_source
from fleet_rlm.verification.sources.python_source import TestBody
from fleet_rlm.workspace.tree import Tree

_MAX_LOOKED_UP = 500


def bodies(tree: Tree, changed_tests: Iterable[str], run: GateRun, other: GateRun) -> dict[str, TestBody]:
    """Return every test in the changed Python files, and in other languages those that the other side's run lacks."""
    files = [path for path in changed_tests if path.endswith(".py")]
    found = {
        f"{file}::{name}": body for file in files for name, body in python_source.test_bodies(tree.bytes(file)).items()
    }
    unmatched = [name for name, case in run.cases.items() if name not in other.cases and not case.file.endswith(".py")]
    prose = cache(tree.prose)
    for name in unmatched[:_MAX_LOOKED_UP]:
        if words := _block(prose(run.cases[name].file), leaf_of(name)):
            found[function_of(name)] = TestBody(words)
    return found


def _block(text: str, title: str) -> tuple[str, ...]:
    """Return the words from a test's title to the end of its indented lines."""
    match = re.search(rf"(?m)^([ \t]*).*?(?<!\w){re.escape(title)}(?!\w)(.*(?:\n(?:\1[ \t].*)?$)*)", text)
    return tuple(re.findall(r"\w+", match[2])) or ("",) if match else ()
