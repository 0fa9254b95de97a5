"""Tells the new errors from the old ones, in a lint or type gate that fails both before and after a change.

An error that may be an old one is never called new, since a new error rejects the change.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification import diagnostics
from fleet_rlm.verification.diagnostics import Diagnostic

_CUT = re.compile(r"^\[\.\.\. [\d,]+ bytes left out \.\.\.\]$|: too many errors$", re.MULTILINE)
_TOO_MANY = "there are too many errors for all of them to be printed and kept"
_STOPPED = re.compile(r"errors prevented further checking|could not compile `[^`]*`(?: \(.*?\))?", re.MULTILINE)
"""What a tool says when it has not checked everything."""
_STOPPING = re.compile(r"(?i)syntax|parsing error|\bE999\b|\bE0001\b|\bTS1\d{3}\b")
"""The errors that keep a tool from checking the rest of a file or a project."""
_ABOUT_A_NAME = re.compile(r"(?i)unused import|imported but|undefined|not defined|undeclared|cannot find name")
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'""")
_BUILT_IN = re.compile(r"int|str|float|bool|bytes|None|string|number|boolean|null|undefined|void")
_GOLANGCI_LINTER = re.compile(r" \((\w+)\)$")
_GOLANGCI_SAME, _GOLANGCI_FROM_ONE = 3, 50
"""How many errors golangci-lint prints with the same text, and from one linter."""


@dataclass(frozen=True)
class Comparison:
    new: tuple[Diagnostic, ...] = ()
    lookalikes: tuple[Diagnostic, ...] = ()
    """Errors that cannot be told from a new one in the same file, so that either of them may be the old one."""
    doubtful: tuple[Diagnostic, ...] = ()
    """Errors that the base does not show, but that it may have had in other words or not have reached."""
    old: int = 0
    obstacle: str = ""
    """Why a new error might not show."""


def compare(base: Result, head: Result, changed: Sequence[str]) -> Comparison:
    """Compare two failed runs of a gate. `changed` has the paths that differ between them."""
    if base.killed_for or head.killed_for:
        return Comparison(obstacle="a run did not end by itself")
    if _CUT.search(base.output):
        return Comparison(obstacle=_TOO_MANY)
    before, after = diagnostics.read(base.output), _whole_errors(head.output)
    if not (before and (after or _CUT.search(head.output))):
        side = "after" if before else "before"
        return Comparison(obstacle=f"the output {side} the change lists no errors in a known format")
    if _is_capped(before):
        return Comparison(obstacle="the tool prints only some errors of each kind")
    is_changed = cache(partial(changed_path, changed=changed))
    # Of errors that are alike, the last ones are left unpaired, and those should be in the changed files.
    gone, added = before, sorted(after, key=lambda error: bool(is_changed(error.path)))
    for key in _SAME:
        gone, added = _unpaired(gone, added, key)
    old, unexplained, unfixed = len(after) - len(added), added, gone
    for key in (_without_names, _place):
        unfixed, unexplained = _unpaired(unfixed, unexplained, key)
    stops_before, stops_after = (set(_STOPPED.findall(result.output)) for result in (base, head))
    if stops_before - stops_after or any(map(_stops_the_tool, gone)):  # More is checked now than on the base.
        unexplained = []
    elif stops_before and stops_after != stops_before:  # Chance decides which crates Cargo starts before it stops.
        unexplained = [error for error in unexplained if is_changed(error.path)]
    # `a && b` does not start `b` while `a` fails, so mending the one shows the old errors of the other.
    tools, remaining = {error.tool for error in before}, {error.tool for error in set(before) - set(unfixed)}
    if remaining != tools:
        unexplained = [
            error
            for error in unexplained
            if error.tool in remaining or (error.tool in tools and is_changed(error.path))
        ]
    new, kinds = set(unexplained), set(map(_in_its_file, unexplained))
    return Comparison(
        new=tuple(unexplained),
        lookalikes=tuple(error for error in after if error not in new and _in_its_file(error) in kinds),
        doubtful=tuple(error for error in added if error not in new),
        old=old,
        obstacle=_TOO_MANY if _CUT.search(head.output) else "",
    )


def changed_path(printed: str, changed: Sequence[str]) -> str | None:
    """Return the changed file that a tool means by a path, which may be absolute or count from a sub-folder."""
    if printed in changed:
        return printed
    if posixpath.isabs(printed):
        return max((path for path in changed if printed.endswith(f"/{path}")), key=len, default=None)
    return next((path for path in changed if path.endswith(f"/{printed}")), None)


def _whole_errors(output: str) -> list[Diagnostic]:
    """Read an output without the errors on each side of a cut, whose halves would read like new errors."""
    start, *ends = _CUT.split(output)
    errors = diagnostics.read(start)
    return errors[:-1] + diagnostics.read(ends[-1])[1:] if ends else errors


def _unpaired(
    before: list[Diagnostic], after: list[Diagnostic], key: Callable[[Diagnostic], Hashable]
) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Pair errors that have the same key, and return those that are left on each side."""

    def without(errors: list[Diagnostic], others: list[Diagnostic]) -> list[Diagnostic]:
        available, left = Counter(map(key, others)), []
        for error in errors:
            available[kind := key(error)] -= 1
            if available[kind] < 0:
                left.append(error)
        return left

    return without(before, after), without(after, before)


def _wording(error: Diagnostic) -> tuple[str, str, str]:
    """Return what an error says, without the line numbers, lengths and paths that moving code changes."""
    return error.tool, error.code, re.sub(r"[\w.@-]*/[\w./@-]*|\b\d+\b", "#", error.message)


def _in_its_file(error: Diagnostic) -> Hashable:
    return error.path, error.tool, error.code, error.message


_SAME: tuple[Callable[[Diagnostic], Hashable], ...] = (
    lambda error: error,
    lambda error: error._replace(line=0),
    _in_its_file,
    lambda error: (posixpath.basename(error.path), _wording(error)),
    _wording,
)
"""The ways in which two errors are the same one, from the strictest. The last finds it in code that has moved."""


def _without_names(error: Diagnostic) -> Hashable:
    """Return what is left of an error if the things that it names are renamed or moved."""
    tool, code, message = _wording(error)
    if _ABOUT_A_NAME.search(message):
        return tool, code, re.sub(r"\.*\b(\w+\.)+|(?<=[`'\"])\.+", "", message)
    return tool, code, _QUOTED.sub(lambda name: name[0] if _BUILT_IN.fullmatch(name[0][1:-1]) else "#", message)


def _place(error: Diagnostic) -> Hashable:
    return error if _ABOUT_A_NAME.search(error.message) else error._replace(column=0, message="")


def _stops_the_tool(error: Diagnostic) -> bool:
    return (error.tool in ("cargo", "go") and bool(error.code)) or bool(
        _STOPPING.search(f"{error.code} {error.message}")
    )


def _is_capped(errors: Sequence[Diagnostic]) -> bool:
    named = [
        (match[1], error.message)
        for error in errors
        if error.tool == "go" and (match := _GOLANGCI_LINTER.search(error.message))
    ]
    same, from_one = Counter(named), Counter(linter for linter, _ in named)
    return _GOLANGCI_SAME in same.values() or _GOLANGCI_FROM_ONE in from_one.values()
