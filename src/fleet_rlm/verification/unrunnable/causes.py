"""Tells a test that fails its own assertion from one that cannot run here, and says what the latter lacks."""

import re
from dataclasses import dataclass

from fleet_rlm.domain.text import one_line
from fleet_rlm.verification.results import Case, GateRun


@dataclass(frozen=True)
class Cause:
    problem: str
    """What is wrong, as a clause."""
    fix: str


_EXPLORE = "`fleet-rlm init --explore` can work out the set-up."
MACHINE = Cause("the machine ran out of disk, memory or open files", "Make room, and try again.")
MODULE = Cause("a module is missing", "Add it to the project's test dependencies, or to `commands.install`.")
PROGRAM = Cause("a program is missing", "Install it on this machine, or with `commands.install`.")
ABSENT = Cause(
    "they skip themselves for something that is missing",
    "Add it to the project's test dependencies, or install it on this machine.",
)
SERVER = Cause("a server does not answer", f"Start it under `services` in the manifest. {_EXPLORE}")
VARIABLE = Cause("a variable is not set", "Lend it with --env, or set it under `env` in the manifest.")
FILE = Cause("a file is missing", "Lend an ignored file with --copy, or build it in `commands.test`.")
ACCESS = Cause("the sandbox does not allow what they do", "Have them write only to the repository or to $TMPDIR.")
LOAD = Cause("they do not load", f"Mend the error that is shown. {_EXPLORE}")
SETUP = Cause("their set-up fails", f"Mend the error that is shown. {_EXPLORE}")
ERROR = Cause("an error ends them before they check anything", f"Mend the error that is shown. {_EXPLORE}")
INSTALL = Cause("their dependencies are not installed", f"Name the `commands` in a manifest. {_EXPLORE}")
BROWSER = Cause("they need a browser", "Name the test command in a manifest, with or without them.")
COMMAND = Cause("their command fails before they have all run", f"Correct `commands.test`. {_EXPLORE}")
UNREPORTED = Cause(
    "their runner reports no results that we can read",
    "Have it write JUnit XML, and name that file under `commands.test.junit` in the manifest.",
)
MASKED = Cause(
    "a test that fails in the same gate hides that command's result",
    "Mend that test, or move the command to `commands.lint`, which is judged by its own exit code.",
)

_SIGNS = {
    MACHINE: r"No space left on device|Disk quota exceeded|disk is full|disk I/O error|Input/output error"
    r"|Cannot allocate memory|Too many open files|can't start new thread|\b(MemoryError|ENOSPC|EDQUOT|ENOMEM|EMFILE)\b",
    PROGRAM: r"command not found|: not found$|spawn\w* \S+ ENOENT|Executable doesn't exist|executable file not found"
    r"|is not installed|CommandNotFound|exit status 127\b",
    MODULE: r"No module named|ModuleNotFoundError|PackageNotFoundError|Cannot find (module|package)|MODULE_NOT_FOUND"
    r"|Failed to (resolve|load) (import|url|entry)|cannot open shared object|no required module provides"
    r"|fixture '.*' not found|async def functions are not natively supported",
    SERVER: r"Connection ?(refused|Error|reset)|ConnectError|\b(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH)\b"
    r"|Network is unreachable|name resolution|Name or service not known|could not connect|can't connect|dial tcp"
    r"|connection (to server .*)?failed|fetch failed|gaierror|ServerSelection|\bURLError|DockerException"
    r"|is not (running|reachable|listening)",
    VARIABLE: r"environment variable|env(ironment)? var\b|\benviron\b|\bgetenv\b|process\.env|ImproperlyConfigured"
    r"|validation errors? for \w*(Settings|Config)|NoCredentials|\b(?-i:[A-Z][A-Z_]{2,}) (is not|must be) set",
    FILE: r"No such file or directory|FileNotFoundError|\bENOENT\b|unable to open database file"
    r"|False = .*\b(exists|is_?file|is_?dir)\b",
    ACCESS: r"Read-only file system|Permission denied|Operation not permitted|\b(EROFS|EACCES)\b",
}
_SKIPPED_FOR = {
    VARIABLE: r"\b(not set|unset|not configured)|env(ironment)? ?var|\b(?-i:[A-Z]+_[A-Z_]*(URL|KEY|TOKEN|DSN))",
    SERVER: r"not (running|reachable|responding|listening)|unreachable|(cannot|can't|could not|unable to) connect"
    r"|\b(no|needs?|requires?|without) (an? )?(\w+ )?(server|database|network|internet|docker|redis|postgres\w*)\b",
    MODULE: r"could not import|No module named|not importable",
    FILE: r"\bno \S+ (file|folder|directory)\b|does not exist",
    ABSENT: r"not (install(ed|able)|found|available|present)|be installed|unavailable|\b(required|needed|missing)\b"
    r"|\b(needs?|requires?) (?!--|to |more |(a )?(fix|updat|rewrit|rework|investigat))",
}
_FOR_ANOTHER_SYSTEM = re.compile(r"\b(windows|win32|winreg|msvcrt|mac ?os|darwin|pypy)", re.IGNORECASE)
_BY_CHOICE = re.compile(
    r"^Expected to fail\.|\bplatform|\b(c?python|py|node) ?(version )?[<>=]* ?v?\d+\b", re.IGNORECASE
)
"""No set-up can make a test pass that is expected to fail, or that is meant for another version."""
_PLAINLY_MISSING = re.compile(r"could not import|No module named|not (installed|running)", re.IGNORECASE)
_OWN_FAULTS = (
    *("AssertionError", "ArithmeticError", "AttributeError", "IndexError", "KeyError", "NameError", "OverflowError"),
    *("NotImplementedError", "RecursionError", "StopIteration", "TypeError", "UnboundLocalError", "ValueError"),
    "ZeroDivisionError",
)
"""What a repository's code raises when it is merely wrong. Any other, or one from a dependency, is in doubt."""
_NOTHING_GIVEN = re.compile(
    r"NoneType|of (undefined|null)|time(d )?out|missing (?!\d+ required)|not (found|set|configured|available)"
    r"|is required|does not exist|must be set|(?-i:KeyError: '[A-Z_]+')",
    re.IGNORECASE,
)
"""A value that was never given, or a wait that never ended, mostly comes from something that this machine lacks."""
_JAVASCRIPT_FRAME = re.compile(r"(?m)^[ >]+(at |\d* ?\|).*")
"""A line of a stack trace, or of the numbered source that is quoted with it."""


def cause_of(case: Case) -> Cause | None:
    """Return why a test cannot run here, or None if it passed, failed its own check, or is skipped by choice."""
    if case.outcome == "passed":
        return None
    if case.outcome == "skipped":
        return _cause_of_skip(case.detail)
    cause = cause_in(case.error or _without_source(case.detail))
    if case.stage:
        return cause or (LOAD if case.stage == "load" else SETUP)
    if "DID NOT RAISE" in case.error or "not raised" in case.error:  # It names the exception that it expected.
        return None
    if cause:
        return cause
    kind = case.error.partition(":")[0]
    if "Assertion" in kind or "expect(" in case.error:
        return None
    is_foreign = case.runner in ("pytest", "unittest") and kind and kind not in _OWN_FAULTS
    return ERROR if is_foreign or _NOTHING_GIVEN.search(case.error) else None


def cause_in(text: str) -> Cause | None:
    """Return what an error's text shows to be lacking."""
    return _first_match(_SIGNS, text)


def most_relevant_line(text: str, cause: Cause) -> str:
    """Return the line of an error that shows its cause best."""
    said = _JAVASCRIPT_FRAME.sub("", _without_source(text))
    lines = [line.removeprefix("E ").strip() for line in said.splitlines() if line.strip()] or [""]
    marked = [line for line in lines if re.search(_SIGNS.get(cause, r"\w(Error|Exception)\b"), line, re.IGNORECASE)]
    plain = [line for line in marked if not line.startswith(("raise ", "throw ", "code:", "except "))]
    return one_line((plain or marked or lines)[-1], 200)


def is_machine_failure(run: GateRun) -> bool:
    """Return whether the machine itself failed during a run."""
    failures = [case.error or case.detail for case in run.cases.values() if case.outcome == "failed"]
    texts = failures if run.result.ok or (failures and run.finished) else [*failures, run.result.output]
    return any(cause_in(text) is MACHINE for text in texts)


def _cause_of_skip(reason: str) -> Cause | None:
    if _FOR_ANOTHER_SYSTEM.search(reason) or (_BY_CHOICE.search(reason) and not _PLAINLY_MISSING.search(reason)):
        return None
    return _first_match(_SKIPPED_FOR, reason) or cause_in(reason)


def _first_match(signs: dict[Cause, str], text: str) -> Cause | None:
    return next((cause for cause, sign in signs.items() if re.search(sign, text, re.IGNORECASE | re.MULTILINE)), None)


def _without_source(detail: str) -> str:
    """Keep only the lines that pytest marks with an E, if there are any, and drop the code around them."""
    return "\n".join(re.findall(r"(?m)^E .*", detail)) or detail
