"""What the worker of a refactoring round is to build."""

from collections.abc import Sequence

from fleet_rlm.domain.refactoring import Planned, RefactorPlan
from fleet_rlm.domain.text import clip


def round_(plan: RefactorPlan, planned: Planned, benchmark: str, dangling: Sequence[object]) -> str:
    analysis, starts = plan.analysis, tuple(f"{path}:" for path in planned.targets)
    if planned.kind == "dead":
        lines = [
            "Dead files have been deleted. Remove what still refers to them, and nothing else:",
            *map(str, dangling[:50]),
        ]
    else:
        lines = ["Simplify these targets. Change other files only as far as that needs."]
        for path in planned.targets[:50]:
            module = plan.modules[path]
            lines += [
                f"{path} ({module.classification}): {module.reason}",
                *(f"  {finding}" for finding in module.findings[:20]),
            ]
        lines += [f"Unused: {unused}" for unused in analysis.unused_definitions if unused.startswith(starts)][:40]
        alike = [group for group in analysis.duplicate_groups if any(place.startswith(starts) for place in group)]
        lines += [f"Nearly the same: {', '.join(group[:6])}" for group in alike[:10]]
    entries = ", ".join([*analysis.entry_points, *analysis.train_entry_points])
    took = "" if plan.paper.seconds is None else f", and takes {plan.paper.seconds:.0f} s"
    lines.append(f"The entry points must keep their paths and flags: {entries}. `{benchmark}` is run after you{took}.")
    return clip("\n".join(lines), 12_000)
