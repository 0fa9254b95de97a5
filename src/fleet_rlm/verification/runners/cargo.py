"""Reads the output of `cargo test`."""

import re

from fleet_rlm.domain.text import clip, printable
from fleet_rlm.verification.results import Case, CaseOutcome, RunBuilder
from fleet_rlm.workspace.tree import Tree

_TARGET = re.compile(r"^ +(?:Running (?:unittests )?(\S+) \(.*?([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$", re.MULTILINE)
# With --nocapture, what a test prints may stand on either side of its name.
_TEST = re.compile(
    r"test ([\w:#]+|\S+ - .*?\(line \d+\))(?: - should panic| - compile(?: fail)?)? \.\.\. (ignored|FAILED)?"
)
_FAILED = re.compile(r"^failures:\n((?:    .+\n)+)", re.MULTILINE)
_FAILURE = re.compile(r"^---- (.+?) stdout ----\n(.*?)(?=^---- |^failures:)", re.MULTILINE | re.DOTALL)
_DOCTEST = re.compile(r"(\S+) - (.*?) ?\(line \d+\)")


def read(output: str, builder: RunBuilder, tree: Tree) -> None:
    targets = list(_TARGET.finditer(output))
    files = tree.grep(r"fn \w+\(\)", "*.rs") if targets else {}
    for target, following in zip(targets, [*targets[1:], None], strict=False):
        text = output[target.end() : following.start() if following else None]
        unit = f"{target[2]}/{target[1]}" if target[1] else f"{target[3]}/doc"
        details = dict(_FAILURE.findall(text))
        failed = {line.strip() for names in _FAILED.findall(text) for line in names.splitlines()}
        builder.runners.add("cargo")
        builder.finished &= not re.search(r"^running \d+ test", text, re.MULTILINE) or "\ntest result: " in text
        for name, word in _TEST.findall(text):
            outcome: CaseOutcome = "failed" if word == "FAILED" or name in failed else "skipped" if word else "passed"
            detail = clip(printable(details.get(name, "")).strip(), 1500)
            if doctest := _DOCTEST.fullmatch(name):  # Without its line, which any edit above it moves.
                file, name = doctest[1], doctest[2] or doctest[1]
            else:
                candidates = files.get(f"fn {name.rpartition('::')[2]}()", [])
                file = next((path for path in candidates if path.endswith(target[1] or "")), next(iter(candidates), ""))
            builder.add(f"{unit}::{name}", Case(outcome, file, detail, False, "cargo"))
