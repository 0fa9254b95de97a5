"""Gathers what the changed files and their added lines show, with nothing run."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from fleet_rlm.analysis import import_errors, interface, test_moves
from fleet_rlm.integrations.git import SUBMODULE
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Location, Structure
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.sources.languages import CODE_SUFFIXES
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.sources import code_of

MAX_FILE_MB = 2
_SECRETS = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?![\"'`])",
    "an AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b(?<!EXAMPLE)",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "a GitLab token": r"\bglpat-[\w-]{20,}",
    "a model provider's key": r"\bsk-(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{20,}|\bsk-[a-z0-9]{32,}|\bhf_[A-Za-z0-9]{34}\b",
    "a Google API key": r"\bAIza[\w-]{35}",
    "a Slack token": r"\bxox[abprs]-[\w-]{10,}|hooks\.slack\.com/services/T\w+/B\w+/\w+",
    "a Stripe key": r"\b[sr]k_live_\w{20,}",
    "a package index's token": r"\bpypi-AgE[\w-]{50,}|\bnpm_[A-Za-z0-9]{36}\b",
}
_ASSIGNED = (
    r"(?i:secret|passw(?:or)?d|token|(?:api|access)[_-]?key)\w{0,20}[\"']?\s?[:=]\s?[\"']?([\w+/=-]{24,200})(?![\w(.])"
)
_ANY_SECRET = re.compile("|".join([*(f"({pattern})" for pattern in _SECRETS.values()), _ASSIGNED]))
MIN_LENT_LENGTH = 12
_SETTING = re.compile(r"""(?m)^\s*(?:export )?"?\w+"?\s*[=:]\s*["']?([^\s"']+)""")
_LEFTOVER = re.compile(r"(\.(bak|backup|orig|rej|old|save|tmp|sw[op])|~|(?<![^/])(nohup\.out|\.DS_Store|#[^/]*#))$")
_RUNNER_VARIABLE = re.compile(
    r"PYTEST_(CURRENT_TEST|VERSION)|JEST_WORKER_ID|env\.VITEST|NODE_TEST_CONTEXT|testing\.Testing\(\)|FLEET_(REPORT|PROBE)"
)
_RUNNER_NAME = re.compile(r"""["']_?(pytest|unittest)(\.\w+)?["']""")
_INTROSPECTION = re.compile(r"\b(modules|argv|environ|stack|_getframe)\b")


def secrets(change: Change) -> Iterator[Location]:
    """Yield the kind and the place of each new secret, never its value. One that the base holds too has only moved."""
    kinds = [*_SECRETS, "a password or a token"]
    for path, lines in change.added_lines.items():
        for number, line in lines.items():
            match = _ANY_SECRET.search(line)
            if not (match and match.lastindex) or (match.lastindex == len(kinds) and not _is_random(match[len(kinds)])):
                continue
            value = lines.get(number + 1, line).strip() if match.lastindex == 1 else match[match.lastindex]
            if not (value.isprintable() and value and change.base.holds(value[:200])):
                yield Location(path, number, kinds[match.lastindex - 1])
                break


def lent_values(change: Change, lent: Lent, manifest: str) -> Iterator[Location]:
    """Yield the places that copy a value which the user has only lent. Short values are too common to tell."""
    files = (content[:100_000].decode(errors="replace") for content in lent.files.values())
    candidates = {*lent.variables.values(), *(value for text in files for value in _SETTING.findall(text))}
    values = [value for value in candidates if len(value) >= MIN_LENT_LENGTH and value not in manifest]
    for path, lines in change.added_lines.items() if values else ():
        text = "\n".join(lines.values())
        for value in (value for value in values if value in text and not change.base.holds(value)):
            number = next((number for number, line in lines.items() if value in line), min(lines))
            yield Location(path, number, "a value that was lent with --copy or --env")
            break


def _is_random(value: str) -> bool:
    entropy = -sum(times / len(value) * math.log2(times / len(value)) for times in Counter(value).values())
    return entropy > 4 and all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", "[0-9]"))


def huge_files(change: Change) -> Iterator[Location]:
    limit, old = MAX_FILE_MB * 2**20, {entry.object for entry in change.base.entries.values()}
    for path in change.paths:
        before, after = change.base.entries.get(path), change.head.entries.get(path)
        if after and after.size > limit and after.object not in old and after.size > 2 * (before.size if before else 0):
            yield Location(path, 0, f"{after.size / 2**20:.1f} MB")


def leftovers(change: Change) -> list[str]:
    """Return new backups and rejects, unless the base keeps such files in the same folder, as test data may be."""

    def kind(path: str) -> tuple[str, str] | None:
        match = _LEFTOVER.search(path)
        return (posixpath.dirname(path), match[0]) if match else None

    new = [path for path in change.paths if path not in change.base and kind(path)]
    kept = set(map(kind, change.base.entries)) if new else set()
    return [path for path in new if kind(path) not in kept]


def nested_repositories(change: Change) -> Iterator[str]:
    declared = re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", change.head.prose(".gitmodules"))
    for path in change.paths:
        if path in change.head and change.head.entries[path].mode == SUBMODULE and path not in declared:
            yield path


def runner_detection(change: Change, roles: Roles) -> Iterator[Location]:
    """Yield new code that asks whether it is under test, since it can then behave for the tests alone."""
    for path, lines in change.added_lines.items():
        if path.endswith(CODE_SUFFIXES) and roles.is_code(path) and path != "setup.py":
            number = next((number for number in lines if _asks(lines[number], _around(lines, number))), None)
            before = change.base.prose(path) if number else ""
            if number and not _asks(before, before):
                yield Location(path, number, lines[number].strip()[:200])


def _around(lines: dict[int, str], number: int) -> str:
    return " ".join(lines.get(near, "") for near in range(number - 2, number + 3))


def _asks(text: str, surroundings: str) -> bool:
    return bool(_RUNNER_VARIABLE.search(text) or (_RUNNER_NAME.search(text) and _INTROSPECTION.search(surroundings)))


def structure(change: Change) -> Structure:
    """Compare the Python import graph before and after a refactoring."""
    old = code_of(change.base)
    new = code_of(change.head, old)
    return Structure(
        dangling=tuple(Location(*place) for place in import_errors.newly_dangling(old, new)),
        cycles=tuple(map(tuple, import_errors.new_cycles(old, new))),
        breakages=tuple(interface.breakages(old, new)),
        repointed=frozenset(test_moves.repointed(old, new, change.paths)),
        orphaned_tests=tuple(test_moves.tests_of_the_deleted(old, new, change.paths)),
    )
