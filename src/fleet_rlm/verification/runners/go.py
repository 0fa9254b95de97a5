"""Reads the output of `go test -v`, or of `go test -json`."""

import contextlib
import json
import posixpath
import re
from collections.abc import Iterator

from fleet_rlm.domain.text import clip, printable
from fleet_rlm.verification.results import Case, CaseOutcome, RunBuilder
from fleet_rlm.workspace.tree import Tree

_OUTCOMES: dict[str, CaseOutcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_TEST = re.compile(r"(?:=== (?:RUN|CONT|NAME) +|--- (PASS|FAIL|SKIP): )(\S+)")
_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)")


def read(output: str, builder: RunBuilder, tree: Tree) -> None:
    """Add Go's results. It prints each package's tests together, and then the package's name."""
    outcomes: dict[str, CaseOutcome | None] = {}
    printed: dict[str, list[str]] = {}
    current, files = "", None
    for line in _plain(output):
        if test := _TEST.search(line):  # What a test prints may lack its newline.
            current = test[2]
            outcomes[current] = _OUTCOMES.get(test[1])
        elif package := _PACKAGE.match(line):
            files = tree.grep(r"^func ((Test|Example|Fuzz)\w*)", "*_test.go") if files is None else files
            builder.runners.add("go")
            for name, outcome in outcomes.items():
                builder.finished &= outcome is not None
                file = _file(files.get(f"func {name.partition('/')[0]}", []), package[2])
                detail = "" if outcome == "passed" else clip(printable("\n".join(printed.get(name, ()))), 1500)
                builder.add(f"{package[2]}::{name}", Case(outcome or "failed", file, detail, False, "go"))
            if package[1] == "FAIL" and "failed" not in outcomes.values():
                builder.add(package[2], Case("failed", "", clip(printable(output), 1500), True, "go", "load"))
            outcomes, printed, current = {}, {}, ""
        else:
            printed.setdefault(current, []).append(line)


def _file(candidates: list[str], package: str) -> str:
    inside = [path for path in candidates if package.endswith(posixpath.dirname(path))]
    return max(inside or candidates, key=len, default="")


def _plain(output: str) -> Iterator[str]:
    packages: dict[str, str] = {}
    for line in output.splitlines():
        if not line.startswith('{"'):
            yield line
            continue
        with contextlib.suppress(ValueError, TypeError, KeyError):
            event = json.loads(line)
            packages[event["Package"]] = packages.get(event["Package"], "") + event["Output"]
    for text in packages.values():
        yield from text.splitlines()
