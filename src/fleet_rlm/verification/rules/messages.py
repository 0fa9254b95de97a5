"""Builds the findings and the pieces of their messages that several rules share."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.domain.text import clip, count, printable
from fleet_rlm.domain.verdict import Finding, Severity
from fleet_rlm.verification.results import Case, function_of, leaf_of, unit_of

MAX_DETAILED = 20
MAX_LISTED = 2000


def ending(result: Result) -> str:
    return f"is killed at the {result.killed_for} limit" if result.killed_for else f"exits {result.exit_code}"


def output(result: Result) -> str:
    return clip(printable(result.output).strip(), 4000)


def about_gate(gate: Gate, result: Result, rule: str, severity: Severity, what: str) -> Finding:
    details = {"gate": gate.name, "command": gate.shown_command, "evidence": output(result)}
    return Finding(rule=rule, severity=severity, message=f"The {gate.name} gate {what}.", **details)


def about_tests(
    cases: Mapping[str, Case], rule: str, severity: Severity, what: str, command: Callable[[str, Case], str]
) -> Iterator[Finding]:
    """Yield one finding for each test function, and past `MAX_DETAILED` of those, one that lists the rest."""
    functions: dict[str, list[str]] = {}
    for name in cases:
        functions.setdefault(function_of(name), []).append(name)
    for function, names in list(functions.items())[:MAX_DETAILED]:
        first = next((cases[name] for name in names if len(cases[name].detail) > 10), cases[names[0]])
        subject = names[0] if len(names) == 1 else f"{function} ({len(names):,} cases)"
        yield Finding(
            rule=rule,
            severity=severity,
            message=f"{clip(subject, 300)} {what}.",
            evidence=first.detail,
            test=names[0],
            path=first.file or None,
            gate=TEST,
            command=command(names[0], first),
        )
    if rest := list(functions)[MAX_DETAILED:]:
        message = f"The same holds for {count(len(rest), 'more test')}."
        yield Finding(rule=rule, severity=severity, message=message, evidence="\n".join(rest[:MAX_LISTED]), gate=TEST)


def command_for(gate: Gate) -> Callable[[str, Case], str]:
    """Return a function that gives the command with which a person runs one test."""
    match = re.search(r"(?:(?:uv|poetry|pdm) run )?\S*python[\d.]*(?= -m )", gate.command)
    python = match[0].replace("../", "") if match else "python"

    def command(name: str, case: Case) -> str:
        unit, leaf, quote = unit_of(name), leaf_of(name), shlex.quote
        match case.runner:
            case "pytest":
                return f"{python} -m pytest {quote(function_of(name))}"
            case "unittest" if unit.endswith(".py"):
                return f"{python} -m unittest {quote(name.replace('.py', '', 1).replace('::', '.').replace('/', '.'))}"
            case "vitest":
                return f"npx vitest run {quote(unit)}"
            case "jest" | "mocha" | "ava":
                return f"npx {case.runner} {quote(unit)}"
            case "bun":
                return f"bun test {quote(f'./{unit}')}"
            case "node":
                return f"node --test {quote(unit)}"
            case "go":
                return f"go test {quote(unit)}" + (f" -run {quote(f'^{leaf}$')}" if unit != name else "")
            case "cargo":
                return f"cargo test {quote(name.partition('::')[2])}"
        return gate.command

    return command
