"""Reads JUnit XML, from any runner."""

from functools import cache
from xml.etree import ElementTree

from fleet_rlm.domain.text import clip, printable
from fleet_rlm.verification.results import Case, CaseOutcome, RunBuilder, Stage
from fleet_rlm.workspace.tree import Tree


def read(data: bytes, builder: RunBuilder, tree: Tree) -> None:
    """Add a report's results, unless it cannot be read. A file that another runner has reported on is left out."""
    if b"<!ENTITY" in data.partition(b"<testsuite")[0]:
        return
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError):
        return
    builder.runners.add("junit")
    heard = {case.file for case in builder.cases.values() if case.runner != "junit"}

    @cache
    def file_of(dotted: str) -> str:
        """Return the file whose path a class's name spells, such as tests/test_a.py for tests.test_a.TestB."""
        parts = dotted.split(".")
        for stem in ("/".join(parts[:length]) for length in range(len(parts), 0, -1)):
            for path in tree.entries:
                if stem in path and (path == stem or f"/{path.rpartition('.')[0]}".endswith(f"/{stem}")):
                    return path
        return ""

    for element in root.iter("testcase"):
        suite, title = element.get("classname", ""), element.get("name", "")
        file = path if (path := element.get("file", "")) in tree else file_of(suite or title)
        outcome, detail = _outcome(element)
        name = title if not suite and file and outcome != "passed" else f"{suite}::{title}"
        error = element.find("error")
        is_setup = error is not None and error.get("message", "").startswith("failed on setup")
        stage: Stage = "load" if "::" not in name else "setup" if is_setup else ""
        if not file or file not in heard:
            builder.add(name, Case(outcome, file, clip(printable(detail), 1500), "::" not in name, "junit", stage))


def _outcome(element: ElementTree.Element) -> tuple[CaseOutcome, str]:
    for child in element:
        if child.tag in ("failure", "error"):
            return "failed", child.text or child.get("message", "")
    skipped = element.find("skipped")
    return ("passed", "") if skipped is None else ("skipped", skipped.get("message", ""))
