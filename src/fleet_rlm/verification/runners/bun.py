"""Reads the output of `bun test`, which loads no probe."""

import re

from fleet_rlm.domain.text import clip, printable
from fleet_rlm.verification.results import Case, CaseOutcome, RunBuilder, numbered
from fleet_rlm.workspace.tree import Tree

_RUN = re.compile(r"^bun test v\d.*?(^Ran \d+ tests? across|\Z)", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"(?:::group::)?(\S.*\.[cm]?[jt]sx?):")
_TEST = re.compile(r"\((pass|fail|skip|todo)\) (.*?)(?: \[[\d.]+m?s\])?")
_SUMMARY = re.compile(r"\d+ tests? (skipped|todo|failed):")
_OUTCOMES: dict[str, CaseOutcome] = {"pass": "passed", "fail": "failed", "skip": "skipped", "todo": "skipped"}


def read(output: str, builder: RunBuilder, tree: Tree) -> None:
    for run in _RUN.finditer(printable(output)):
        builder.runners.add("bun")
        builder.finished &= bool(run[1])
        for name, case in numbered(_cases(run[0].splitlines(), tree)):
            builder.add(name, case)


def _cases(lines: list[str], tree: Tree) -> list[tuple[str, Case]]:
    """Read one run. Bun prints a file's name, and then each test's errors followed by its result."""
    cases: list[tuple[str, Case]] = []
    file, printed = "", list[str]()
    for position, line in enumerate(lines):
        if _SUMMARY.fullmatch(line):  # It repeats the results above.
            break
        if (heading := _FILE.fullmatch(line)) and (path := _in_tree(heading[1], tree)):
            file, printed = path, []
        elif line == "# Unhandled error between tests":
            detail = clip("\n".join(lines[position + 2 : position + 20]).partition("\n-----")[0], 1500)
            cases.append((file, Case("failed", file, detail, True, "bun", "load", detail)))
        elif test := _TEST.fullmatch(line):
            detail = clip("\n".join(printed).strip(), 1500) if test[1] == "fail" else ""
            is_hook = test[2].endswith("(unnamed)")
            error = "\n".join(re.findall(r"(?m)^\w*[eE]rror: .*", detail))
            case = Case(_OUTCOMES[test[1]], file, detail, is_hook, "bun", "setup" if is_hook else "", error)
            cases.append(("::".join([file, *test[2].split(" > ")]), case))
            printed = []
        else:
            printed.append(line)
    return cases


def _in_tree(printed: str, tree: Tree) -> str:
    """Return the path from the root of a file that Bun prints from the folder that it runs in."""
    if printed in tree:
        return printed
    return min((path for path in tree.entries if path.endswith(f"/{printed}")), key=len, default="")
