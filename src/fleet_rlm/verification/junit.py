"""Reads a test runner's JUnit XML."""

from xml.etree import ElementTree

from fleet_rlm.domain.text import clip
from fleet_rlm.verification.evidence import Case


def parse_junit(data: bytes) -> dict[str, Case] | None:
    """Results by test, or None for a report that cannot be read."""
    if b"<!ENTITY" in data.partition(b"<testsuite")[0]:
        return None
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
    cases: dict[str, Case] = {}
    for element in root.iter("testcase"):
        name = "::".join(filter(None, (element.get("classname"), element.get("name"))))
        if name not in cases or cases[name].outcome != "failed":
            cases[name] = _case(element)
    return cases


def _case(element: ElementTree.Element) -> Case:
    for child in element:
        if child.tag in ("failure", "error"):
            return Case("failed", clip(child.text or child.get("message", ""), 1500))
    skipped = element.find("skipped")
    return Case("passed") if skipped is None else Case("skipped", skipped.get("message", ""))
