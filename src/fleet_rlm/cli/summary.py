"""A mission at a glance: what landed, what did not, and what to type next."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleet_rlm.cli.terminal import STYLES, hanging, plain, spend
from fleet_rlm.cli.timeline import findings_text
from fleet_rlm.domain.mission import FeatureState, Mission
from fleet_rlm.domain.text import count, one_line

_MARKS = {"completed": "✓", "failed": "✗", "waiting": "?", "running": "▸"}


def print_mission(out: Console, mission: Mission) -> None:
    landed = sum(bool(state.commit) for state in mission.features)
    out.print()
    heading = plain(f"Mission {mission.id} {mission.status}", f"bold {STYLES[mission.status]}")
    total = count(len(mission.features), "feature")
    out.print(Text.assemble(heading, f": {landed} of {total} landed on {mission.branch}."))
    if mission.reason:
        out.print(plain(mission.reason))
    for state in mission.features:
        hanging(
            out, Text(f"  {_MARKS.get(state.status, '·')} ", STYLES[state.status]), Text("\n").join(_feature(state))
        )
    if mission.usage.tokens:
        out.print(f"Used {spend(mission.usage)}{'; the price is unknown' * (mission.usage.cost is None)}.")
    out.print()
    for label, command in _next_steps(mission, landed):
        out.print(Text.assemble((f"{label:<9}", "dim"), plain(command)), soft_wrap=True)


def _feature(state: FeatureState) -> Iterator[Text]:
    where = state.commit[:7] if state.commit else state.status
    after = f", after {state.attempts} attempts" * (state.attempts > 1)
    yield Text.assemble(plain(state.id, "bold"), (f"  {where}{after}", "dim"))
    if state.reason:
        yield plain(one_line(state.reason, 1000))
    elif state.handoff:
        yield plain(one_line(state.handoff.salient_summary, 500))
    if state.verdict and state.verdict.findings:
        yield findings_text(state.verdict, evidence=False)
    if state.commit and (handoff := state.handoff):
        if handoff.what_was_left_undone.strip():
            yield plain(f"Left undone: {one_line(handoff.what_was_left_undone, 500)}", "yellow")
        yield from (
            plain(f"Noticed: {one_line(it.description, 300)}", "yellow") for it in handoff.discovered_issues[:5]
        )


def _next_steps(mission: Mission, landed: int) -> Iterator[tuple[str, str]]:
    here = Path.cwd().resolve().is_relative_to(mission.repo)
    git = "git" if here else f"git -C {shlex.quote(str(mission.repo))}"
    if landed:
        yield "Review", f"{git} log -p {mission.base[:7]}..{mission.branch}"
        yield "Take", f"{git} merge {mission.branch}"
    yield from (("Unlanded", f"{git} show {state.unlanded}") for state in mission.features if state.unlanded)
    if mission.questions:
        yield "Accept", f"fleet-rlm answer {mission.id} accept"
        yield "Reject", f'fleet-rlm answer {mission.id} "the reason"'
    if mission.status == "waiting":
        yield "Go on", f"fleet-rlm resume {mission.id}"
    yield "Details", f"fleet-rlm log {mission.id} --full"


def print_list(out: Console, missions: Sequence[Mission]) -> None:
    if not missions:
        out.print("No missions yet. Try `fleet-rlm demo`.")
        return
    table = Table("ID", "Status", "Landed", "Started", "Used", "Repository", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for it in missions:
        landed = f"{sum(bool(state.commit) for state in it.features)}/{len(it.features)}"
        started = f"{it.created_at.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(it.id, Text(it.status, STYLES[it.status]), landed, started, spend(it.usage), plain(it.repo.name))
    out.print(table)
