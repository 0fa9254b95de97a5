"""Classifies and measures the code for the plan: at first, and again after each round."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fleet_rlm.analysis import duplicates, facts, import_errors, simplifications, usage
from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.refactoring import Analysis, Config, Module, RefactorPlan, Run, Size
from fleet_rlm.domain.test_files import serves_python_tests
from fleet_rlm.verification.patterns import matcher

_PRIORITIES = {"dead": 1, "support": 2, "core": 3, "unknown": 4}
_LISTED = 500


def size(code: Code) -> Size:
    return Size(files=len(code.modules), lines=sum(code.facts[path].lines for path in code.modules))


def named_in(code: Code, *commands: str | None) -> list[str]:
    """Lists the Python files that shell commands start."""
    refs = (ref for command in commands for ref in facts.mentions(command or "", 1, "config"))
    edges = (edge for ref in refs if re.search("[./]", ref.name) for edge in code.edges_of("", ref))
    return list(dict.fromkeys(edge.target for edge in edges if edge.is_direct))


def model_files(code: Code, config: Config) -> list[str]:
    is_listed = matcher(config.model_files)
    models = {path for path in code.modules if code.facts[path].defines_a_model and not serves_python_tests(path)}
    return [path for path in code.modules if is_listed(path) or path in models]


def modules(code: Code, analysis: Analysis) -> dict[str, Module]:
    evaluation = code.reach([*analysis.entry_points, *analysis.loaded], surely=True)
    training = code.reach(analysis.train_entry_points, surely=True)
    entries = [*analysis.entry_points, *analysis.train_entry_points]
    uses = usage.classify(code, entries, analysis.loaded, analysis.vouched)

    def module(path: str, use: usage.Use) -> Module:
        file_facts = code.facts[path]
        is_empty = use.classification != "dead" and not (file_facts.names or file_facts.words)
        return Module(
            classification=use.classification,
            reason=use.reason,
            phase=2 if path in training and path not in evaluation else 1,
            priority=_PRIORITIES[use.classification],
            status="kept" if use.is_needed_beside or is_empty or use.classification == "unknown" else "pending",
            lines=file_facts.lines,
        )

    return {path: module(path, use) for path, use in uses.items()}


def analysed(code: Code, analysis: Analysis) -> Analysis:
    alike = duplicates.groups(code, (path for path in code.modules if not serves_python_tests(path)))[:_LISTED]
    unused = [_place(name) + ("" if name.is_sure else " (unknown)") for name in usage.unused_definitions(code)]
    return analysis.replace(
        duplicate_groups=tuple(tuple(map(_place, group[:50])) for group in alike),
        unused_definitions=tuple(unused[: _LISTED * 10]),
        cycles=tuple(map(tuple, import_errors.cycles(code))),
        dangling=tuple(map(str, import_errors.dangling(code)[:_LISTED])),
    )


def _place(definition: usage.Unused | duplicates.Function) -> str:
    return f"{definition.path}:{definition.line} {definition.name}"


def after_a_round(plan: RefactorPlan, run: Run, old: Code, new: Code) -> RefactorPlan:
    """Updates the plan. A class that a person has set stays, unless the round has changed the facts."""
    before, after, targets = modules(old, plan.analysis), modules(new, plan.analysis), run.steps.plan_round.targets
    findings = defaultdict(list)
    for hint in simplifications.newly_possible(old, new):
        findings[hint.path].append(f"{hint.kind}, line {hint.line}: {hint.what}")
    found = plan.modules | {path: plan.modules[path].replace(status="deleted") for path in plan.modules.keys() - after}
    for path, fresh in after.items():
        module = found.get(path) or fresh.replace(status="refactored")
        if path in targets and module.status != "kept":
            module = module.replace(status="refactored", findings=())
        if path in before and before[path].classification != fresh.classification:
            status = fresh.status if fresh.classification == "dead" or module.status == "pending" else module.status
            module = fresh.replace(status=status, discovered_after_round=run.round)
        if findings[path]:
            # What the round's own worker left is noted, and not sent round again.
            is_reopened = module.status == "refactored" and path not in targets and path in before
            status = "pending" if is_reopened else module.status
            noted = tuple(dict.fromkeys([*module.findings, *findings[path]]))
            module = module.replace(status=status, findings=noted, discovered_after_round=run.round)
        found[path] = module.replace(lines=fresh.lines)
    return plan.replace(modules=found, analysis=analysed(new, plan.analysis))


def failed(plan: RefactorPlan, targets: Iterable[str]) -> RefactorPlan:
    pending = {path: module for path in targets if (module := plan.modules.get(path)) and module.status == "pending"}
    changed = {path: module.replace(status="failed") for path, module in pending.items()}
    return plan.replace(modules=plan.modules | changed)
