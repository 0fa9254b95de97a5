"""Reads the probes' lines, and the JSON reports of Jest and Vitest that they point to."""

import json
import posixpath
import re
from collections.abc import Callable
from typing import Any

from fleet_rlm.domain.text import clip, encodable, printable
from fleet_rlm.verification.results import Case, Outcome, Tally

_STATUSES: dict[str, Outcome] = {"passed": "passed", "failed": "failed"}
_MISSING_NAME = re.compile(r"is not a (function|constructor)|is not defined")


def read(data: bytes, tally: Tally, root: str, fetch: Callable[[str], bytes]) -> None:
    """The code under test can write to this file too, so a line that makes no sense spoils the run and no more."""
    runner, open_runs, unlisted, expected = "", 0, False, set[str]()
    for line in data.decode(errors="replace").splitlines():
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        match encodable(record) if "\\ud" in line else record:
            case ["case", str(name), "passed" | "failed" | "skipped" as outcome, str(detail), bool(weak)]:
                tally.add(name, Case(outcome, name.partition("::")[0], detail and printable(detail), weak, runner))
            case ["begin", str(runner)]:
                tally.runners.add(runner)
                open_runs, unlisted = open_runs + 1, runner != "node"
            case ["expect", list(names)]:
                expected.update(map(str, names))
                unlisted = False
            case ["end"]:
                open_runs -= 1
            case ["line", str(file), int(number)]:
                tally.lines.setdefault(file, set()).add(number)
            case ["patched", str(file), str(function)]:
                tally.patched[function] = file
            case ["json", str(program), str(path)]:
                tally.runners.add(program)
                try:
                    _read_jest(encodable(json.loads(fetch(path))), tally, root, program)
                except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
                    tally.finished = False
            case _:
                tally.finished = False
    if open_runs > 0 or (unlisted and not tally.cases) or not expected <= tally.cases.keys():
        tally.finished = False


def _read_jest(report: Any, tally: Tally, root: str, runner: str) -> None:
    for suite in report["testResults"]:
        file, tests = posixpath.relpath(suite["name"], root), suite["assertionResults"]
        if suite["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            tally.add(file, Case("failed", file, clip(printable(suite.get("message", "")), 1500), True, runner))
        for test in tests:
            name = "::".join([file, *filter(None, test["ancestorTitles"]), test["title"]])
            detail = re.sub(
                r"\n +at .*(node_modules|node:).*", "", printable("\n".join(test.get("failureMessages") or ()))
            )
            outcome = _STATUSES.get(test["status"], "skipped")
            tally.add(name, Case(outcome, file, clip(detail, 1500), bool(_MISSING_NAME.search(detail)), runner))
