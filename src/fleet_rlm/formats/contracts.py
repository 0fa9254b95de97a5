"""validation-contract.md: assertions headed `VAL-AREA-001: title`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion, Feature
from fleet_rlm.formats.outline import Line, cells, fenced, joined, read_lines

CONTRACT = "validation-contract.md"
NO_ASSERTIONS = 'has no assertions. Head each one like "### VAL-AREA-001: title".'

_ID = r"(?:VAL(?:[-_.][^\W_]++)++|(?i:val)(?:-[A-Za-z][^\W_]*+)++-\d++)"
_OTHER_ID = r"[A-Z][A-Z0-9]*+(?:-[A-Z][A-Z0-9]*+)*+-\d++[a-z]?\b"
_REST = r"[`\]]?(?: ?(?P<mark>[:\uff1a]|[.\u2013\u2014-](?= ))|(?= |$)) ?(?P<title>.*)"
_HEADED = re.compile(rf"(?:[\d.]++ |Assertion:? )?\W{{0,4}}(?P<id>{_ID}|{_OTHER_ID}){_REST}")
_LISTED = re.compile(rf"[`\[]?(?P<id>{_ID}){_REST}")
_TRAILING = re.compile(rf"[(\[]`?(?P<id>{_ID})(?<=\d)`?[)\]]$")
_HEADING, _PARAGRAPH, _ITEM, _ROW = range(4)


class _Start(NamedTuple):
    """A line that may start an assertion. The lowest style wins."""

    style: int
    line: Line
    assertion: Assertion


def parse_contract(text: str, name: str) -> tuple[Assertion, ...]:
    """Reads the assertions. An id that appears twice is defined by its heading, else its paragraph, item or row."""
    lines = read_lines(text, name)
    code = fenced(lines)
    starts = [start for line in lines if line.number not in code and (start := _start(line))]
    ids = {start.assertion.id for start in starts}
    if any(id_.startswith("VAL") for id_ in ids):
        ids = {id_ for id_ in ids if id_.startswith("VAL") or id_.count("-") > 1}
    best: dict[str, _Start] = {}
    for start in (start for start in starts if start.assertion.id in ids):
        known = best.setdefault(id_ := start.assertion.id, start)
        if start.style < known.style:
            best[id_] = start
        elif start.style == known.style == _HEADING and known is not start:
            where = f"{name}, line {start.line.number}"
            raise FleetError(f"{where}: {id_} is already on line {known.line.number}. Give it its own id.")
    _check_fences(lines, ids, name)
    chosen = sorted(best.values(), key=lambda start: start.line.number)
    ends = [start.line.number - 1 for start in chosen[1:]] + [len(lines)]
    return tuple(
        assertion if style == _ROW else assertion.replace(body=_body(line, lines[line.number : end], code))
        for (style, line, assertion), end in zip(chosen, ends, strict=False)
    )


def _start(line: Line) -> _Start | None:
    if line.label.startswith("|"):
        first, *rest = cells(line.label)
        if rest and re.fullmatch(_ID, id_ := first.strip("`")):
            return _Start(_ROW, line, Assertion(id=id_, title=rest[0], body="\n".join(filter(None, rest[1:]))))
        return None
    match = (_HEADED if line.level else _LISTED).fullmatch(line.label)
    if line.level and not match and (last := _TRAILING.search(line.label)):
        return _Start(_PARAGRAPH, line, Assertion(id=last["id"], title=line.label[: last.start()].strip()))
    if not match or not (line.level or match["mark"] or "**VAL" in line.text or line.ticked is not None):
        return None
    style = _HEADING if line.level else _ITEM if line.bullet else _PARAGRAPH
    return _Start(style, line, Assertion(id=match["id"], title=match["title"]))


def _check_fences(lines: Sequence[Line], known: set[str], name: str) -> None:
    """Refuses a fence that hides an assertion because it never closes, or only after the next one opens."""
    fence, opener, hidden = None, 0, None
    for line in lines:
        if fence and line.level and (start := _start(line)) and start.assertion.id not in known:
            hidden = hidden or line
        after = fence.after(line.fence) if fence else line.fence
        if hidden and fence == after and line.fence and fence and line.fence.mark == fence.mark:
            break
        fence, opener, hidden = after, opener if fence else line.number, hidden if after else None
    if hidden:
        raise FleetError(f"{name}, line {opener}: this fence hides the assertion on line {hidden.number}. Close it.")


def _body(head: Line, lines: Sequence[Line], code: set[int]) -> str:
    ends = (at for at, line in enumerate(lines) if 0 < line.level <= (head.level or 6) and line.number not in code)
    body = joined(lines[: next(ends, len(lines))])
    quoted = all(line.startswith(">") for line in body.split("\n"))
    return re.sub(r"(?m)^> ?", "", body) if quoted else body


def contract_text(contract: Sequence[Assertion]) -> str:
    """Writes a contract. A body that could be taken for headings, fences or assertions becomes a quotation."""
    parts = ["# Validation contract"]
    for assertion in contract:
        head = " ".join(f"### {assertion.id}: {assertion.title}".split())
        body = "\n".join(line.text for line in read_lines(assertion.body.strip("\n"), CONTRACT))
        if re.search(r"(?m)^ {0,3}#|^>|```|~~~|(?i:val)[-_.]|^[-*_= \t]{3,}+$", body):
            body = "\n".join(f"> {line}".rstrip() for line in body.split("\n"))
        parts.append(f"{head}\n{body}".rstrip())
    return "\n\n".join(parts) + "\n"


def coverage(features: Sequence[Feature], contract: Sequence[Assertion]) -> Iterator[str]:
    """Yields warnings, unless every assertion is claimed by just one feature that is not cancelled."""
    claims: defaultdict[str, list[str]] = defaultdict(list)
    for feature in features:
        for id_ in dict.fromkeys(feature.fulfills if feature.closed_as != "cancelled" else ()):
            claims[id_].append(feature.id)
    if claims and not contract:
        yield f"Features name assertions such as {next(iter(claims))} in fulfills, but no {CONTRACT} has any."
        return
    known = {assertion.id for assertion in contract}
    for id_, claimants in claims.items():
        if id_ not in known:
            yield f"Feature {claimants[0]!r} fulfills {id_}, which is not in {CONTRACT}. Correct the id, or add it."
    for assertion in contract:
        if not (claimants := claims[assertion.id]):
            yield (
                f"No feature fulfills {assertion.id}. Add it to the fulfills of the one that completes it, or remove "
                "it. Otherwise it is tested at the end, and a fix may build it."
            )
        elif len(claimants) > 1:
            names = ", ".join(claimants[:5])
            yield f"{assertion.id} is claimed by more than one feature: {names}. Leave it to the last."
