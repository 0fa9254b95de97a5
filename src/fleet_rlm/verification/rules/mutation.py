"""Rules on whether the tests prove the changed code: that they run it, and notice when it is wrong."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from fleet_rlm.domain.gate import TEST
from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import Finding, Severity
from fleet_rlm.verification.evidence import Location, Mutations
from fleet_rlm.verification.rules.messages import MAX_DETAILED

_UNTESTED = {
    "stub": ("function-stub", "is a stub: it does no work on its input. Implement it, or say why it is right."),
    "not-run": ("function-not-run", "is run by no test that passes. Add a test that calls it and checks the result."),
    "unnoticed": ("function-unchecked", "is not checked: the tests still pass if {}. Assert on its result or effect."),
}


def findings(mutations: Mutations) -> Iterator[Finding]:
    for place, name, why, what in mutations.untested[:MAX_DETAILED]:
        rule, problem = _UNTESTED[why]
        subject = f"The new function {name}" if name else "The new callback"
        yield _at(place, rule, "review", f"{subject} in {place.path}, line {place.line}, {problem.format(what)}")
    if mutations.problem:
        message = f"Nothing shows that the new tests notice the changed code. {mutations.problem}"
        yield Finding(rule="mutants-not-run", severity="review", message=message, gate=TEST)
    if mutations.is_noticed is False and not mutations.untested:
        message = (
            "The new tests notice none of the changed code: no passing one fails when that code is gutted or altered. "
            "Add a test that runs it and checks the result."
        )
        yield Finding(rule="code-unnoticed", severity="review", message=message, gate=TEST)
    if mutations.has_no_code:
        message = "The feature changes only comments, docstrings or layout, so no test can show that it works."
        yield Finding(rule="code-unnoticed", severity="review", message=message, gate=TEST)

    severity: Severity = "review" if mutations.is_strict else "note"
    for place, what in mutations.survivors[:MAX_DETAILED]:
        message = f"{place.path}, line {place.line}: the tests that were tried still pass if {what}."
        yield _at(place, "mutant-survived", severity, message)
    blocks = list(_adjacent(sorted(set(mutations.lines_not_run))))
    subject = "No test" if mutations.has_tried_old_tests else "No new test"
    for block in blocks[:MAX_DETAILED]:
        first, last = block[0], block[-1]
        lines = f"line {first.line}" if first == last else f"lines {first.line}-{last.line}"
        quoted = first._replace(what="\n".join(place.what for place in block[:10]))
        yield _at(quoted, "lines-not-run", severity, f"{subject} ran {first.path}, {lines}.")
    if rest := sum(map(len, blocks[MAX_DETAILED:])):
        message = f"{subject} ran {count(rest, 'more changed line')}."
        yield Finding(rule="lines-not-run", severity=severity, message=message, gate=TEST)


def _at(place: Location, rule: str, severity: Severity, message: str) -> Finding:
    path, line, quoted = place
    return Finding(rule=rule, severity=severity, message=message, evidence=quoted, path=path, line=line, gate=TEST)


def _adjacent(places: Sequence[Location]) -> Iterator[list[Location]]:
    for _, group in groupby(enumerate(places), key=lambda pair: (pair[1].path, pair[1].line - pair[0])):
        yield [place for _, place in group]
