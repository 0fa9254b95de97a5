"""Reads the probes' lines, and the JSON reports of Jest and Vitest that they point to."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any, get_args

from fleet_rlm.domain.text import clip, encodable, printable
from fleet_rlm.verification.results import Case, CaseOutcome, RunBuilder, Stage, numbered, unit_of

_STATUSES: dict[str, CaseOutcome] = {"passed": "passed", "failed": "failed"}
_LIST_THEIR_TESTS = ("pytest", "unittest")
_IN_A_HOOK = re.compile(r"\n +at (_callCircusHook|callSuiteHook|runHook) ")
_MISSING_NAME = re.compile(r"is not a (function|constructor)|is not defined")


def read(data: bytes, builder: RunBuilder, root: str, fetch: Callable[[str], bytes]) -> None:
    """Add the probes' results. The code under test can write here too, so a bad line only marks the run unfinished."""
    runner, open_runs, unlisted, expected = "", 0, False, set[str]()
    for line in data.decode(errors="replace").splitlines():
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        match encodable(record) if "\\ud" in line else record:
            case ["case", str(name), outcome, str(detail), bool(is_weak), stage, str(error)] if outcome in get_args(
                CaseOutcome
            ) and stage in get_args(Stage):
                detail, error = detail and printable(detail), error and printable(error)
                builder.add(name, Case(outcome, unit_of(name), detail, is_weak, runner, stage, error))
            case ["begin", str(runner)]:
                builder.runners.add(runner)
                open_runs, unlisted = open_runs + 1, runner in _LIST_THEIR_TESTS
            case ["expect", list(names)]:
                expected.update(map(str, names))
                unlisted = False
            case ["end"]:
                open_runs -= 1
            case ["reach", str(file), list(functions)]:
                builder.reach.setdefault(file, set()).update(map(str, functions))
            case ["mark", str(marker), str(test)]:
                builder.marks.setdefault(marker, set()).add(test)
            case ["patched", str(file), str(function)]:
                builder.patched[function] = file
            case ["json", str(program), str(path)]:
                builder.runners.add(program)
                try:
                    for name, case in numbered(_jest_cases(encodable(json.loads(fetch(path))), root, program)):
                        builder.add(name, case)
                except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
                    builder.finished = False
            case _:
                builder.finished = False
    if open_runs > 0 or (unlisted and not builder.cases) or not expected <= builder.cases.keys():
        builder.finished = False


def _jest_cases(report: Any, root: str, runner: str) -> Iterator[tuple[str, Case]]:
    for suite in report["testResults"]:
        file, tests = posixpath.relpath(suite["name"], root), suite["assertionResults"]
        if suite["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            yield file, Case("failed", file, clip(printable(suite.get("message", "")), 1500), True, runner, "load")
        for test in tests:
            name = "::".join([file, *filter(None, test["ancestorTitles"]), test["title"]])
            messages = printable("\n".join(test.get("failureMessages") or ()))
            detail = clip(re.sub(r"\n +at .*(node_modules|node:).*", "", messages), 1500)
            outcome = _STATUSES.get(test["status"], "skipped")
            stage: Stage = "setup" if _IN_A_HOOK.search(messages) else ""
            error = clip(re.sub(r"\n +at .*", "", messages), 800)
            yield name, Case(outcome, file, detail, bool(_MISSING_NAME.search(detail)), runner, stage, error)
