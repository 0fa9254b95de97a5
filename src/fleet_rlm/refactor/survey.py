"""What the plan says of the code: at first, and again after each round."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fleet_rlm.analysis import duplicates, facts, import_errors, simplifications, usage
from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.refactoring import Analysis, Config, Module, RefactorPlan, Run, Size
from fleet_rlm.verification.change import matcher

_PRIORITIES = {"dead": 1, "support": 2, "core": 3, "unknown": 4}
_LISTED = 500


def size(code: Code) -> Size:
    return Size(files=len(code.modules), lines=sum(code.facts[it].lines for it in code.modules))


def named_in(code: Code, *commands: str | None) -> list[str]:
    """The Python files that shell commands start."""
    refs = [
        ref for command in commands for ref in facts.mentions(command or "", 1, "config") if re.search("[./]", ref.name)
    ]
    return list(dict.fromkeys(it.target for ref in refs for it in code.edges_of("", ref) if it.is_direct))


def model_files(code: Code, config: Config) -> list[str]:
    is_listed = matcher(config.model_files)
    return [
        it for it in code.modules if is_listed(it) or (code.facts[it].defines_a_model and not usage.TEST.search(it))
    ]


def modules(code: Code, analysis: Analysis) -> dict[str, Module]:
    evaluation = code.reach([*analysis.entry_points, *analysis.loaded], surely=True)
    training = code.reach(analysis.train_entry_points, surely=True)
    uses = usage.classify(
        code, [*analysis.entry_points, *analysis.train_entry_points], analysis.loaded, analysis.vouched
    )

    def module(path: str, use: usage.Use) -> Module:
        about = code.facts[path]
        is_empty = use.classification != "dead" and not (about.names or about.words)
        return Module(
            classification=use.classification,
            reason=use.reason,
            phase=2 if path in training and path not in evaluation else 1,
            priority=_PRIORITIES[use.classification],
            status="kept" if use.is_needed_beside or is_empty or use.classification == "unknown" else "pending",
            lines=about.lines,
        )

    return {path: module(path, use) for path, use in uses.items()}


def analysed(code: Code, analysis: Analysis) -> Analysis:
    alike = duplicates.groups(code, (it for it in code.modules if not usage.TEST.search(it)))[:_LISTED]
    unused = [
        f"{it.path}:{it.line} {it.name}{' (unknown)' * (not it.is_sure)}" for it in usage.unused_definitions(code)
    ]
    return analysis.replace(
        duplicate_groups=tuple(tuple(f"{it.path}:{it.line} {it.name}" for it in group[:50]) for group in alike),
        unused_definitions=tuple(unused[: _LISTED * 10]),
        cycles=tuple(map(tuple, import_errors.cycles(code))),
        dangling=tuple(map(str, import_errors.dangling(code)[:_LISTED])),
    )


def after_a_round(plan: RefactorPlan, run: Run, old: Code, new: Code) -> RefactorPlan:
    """A class that a person has set stays, unless the round has changed the facts."""
    before, after, targets = modules(old, plan.analysis), modules(new, plan.analysis), run.steps.plan_round.targets
    findings = defaultdict(list)
    for it in simplifications.unlocked(old, new):
        findings[it.path].append(f"{it.kind}, line {it.line}: {it.what}")
    found = {path: it if path in after else it.replace(status="deleted") for path, it in plan.modules.items()}
    for path, fresh in after.items():
        module = found.get(path) or fresh.replace(status="refactored")
        if path in targets and module.status != "kept":
            module = module.replace(status="refactored", findings=())
        if path in before and before[path].classification != fresh.classification:
            status = fresh.status if fresh.classification == "dead" or module.status == "pending" else module.status
            module = fresh.replace(status=status, discovered_after_round=run.round)
        if findings[path]:
            # What the round's own worker left is noted, and not sent round again.
            status = (
                "pending" if module.status == "refactored" and path not in targets and path in before else module.status
            )
            noted = tuple(dict.fromkeys([*module.findings, *findings[path]]))
            module = module.replace(status=status, findings=noted, discovered_after_round=run.round)
        found[path] = module.replace(lines=fresh.lines)
    return plan.replace(modules=found, analysis=analysed(new, plan.analysis))


def failed(plan: RefactorPlan, targets: Iterable[str]) -> RefactorPlan:
    pending = {it for it in targets if it in plan.modules and plan.modules[it].status == "pending"}
    return plan.replace(modules=plan.modules | {it: plan.modules[it].replace(status="failed") for it in pending})
