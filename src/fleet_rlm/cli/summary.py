"""A mission at a glance: what landed, what did not, and what to type next."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleet_rlm.cli.questions import print_question
from fleet_rlm.cli.terminal import STYLES, hanging, plain, spend
from fleet_rlm.cli.timeline import findings_text
from fleet_rlm.domain.mission import FeatureState, Mission
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.workspace.repository import Repository

_MARKS = {"completed": "✓", "failed": "✗", "waiting": "?", "running": "▸"}
_OPEN = ("failed", "waiting", "running")
_MOST = 50


def print_mission(out: Console, mission: Mission) -> None:
    landed = sum(bool(state.commit) for state in mission.features)
    out.print()
    heading = plain(f"Mission {mission.id} {mission.status}", f"bold {STYLES[mission.status]}")
    total = count(len(mission.features), "feature")
    out.print(Text.assemble(heading, f": {landed} of {total} landed on {mission.branch}."))
    if mission.reason:
        out.print(plain(mission.reason))
    if landed and (note := landing.deleted_branch_note(Repository(mission.repo), mission.id, _tip(mission))):
        out.print(plain(note, "yellow"))
    shown = _worth_showing(mission.features)
    for state in shown:
        hanging(
            out, Text(f"  {_MARKS.get(state.status, '·')} ", STYLES[state.status]), Text("\n").join(_feature(state))
        )
    if rest := Counter(it.status for it in mission.features) - Counter(it.status for it in shown):
        out.print(f"  and {', '.join(f'{number:,} more {status}' for status, number in rest.items())}; --json has all.")
    for review in mission.reviews[-_MOST:]:
        added = f"  added {', '.join(review.added)}" * bool(review.added)
        body = plain(review.id, "bold") + plain(f"{added}\n{one_line(review.reason or review.status, 500)}", "not bold")
        hanging(out, Text(f"  {_MARKS.get(review.status, '·')} ", STYLES[review.status]), body)
    if mission.questions:
        print_question(out, mission.questions[0])
        out.print()
    if mission.usage.tokens:
        out.print(f"Used {spend(mission.usage)}{'; the price is unknown' * (mission.usage.cost is None)}.")
    out.print()
    for label, command in _next_steps(mission, landed):
        out.print(Text.assemble((f"{label:<9}", "dim"), plain(command)), soft_wrap=True)


def _tip(mission: Mission) -> str:
    """Features land in any order, so the last commit is the one that our own ref keeps."""
    kept = mission.repo.is_dir() and Repository(mission.repo).find(landing.backup_ref(mission.id))
    return kept or [state.commit for state in mission.features if state.commit][-1]


def _worth_showing(features: Sequence[FeatureState]) -> list[FeatureState]:
    wanted = {it.id for it in sorted(features, key=lambda it: it.status not in _OPEN)[:_MOST]}
    return [it for it in features if it.id in wanted]


def _feature(state: FeatureState) -> Iterator[Text]:
    where = state.commit[:7] if state.commit else state.status
    after = f", after {state.attempts} attempts" * (state.attempts > 1)
    tally = f", {state.verdict.tally}" if state.verdict and state.verdict.tally else ""
    yield Text.assemble(plain(state.id, "bold"), (f"  {where}{after}{tally}", "dim"))
    if state.reason:
        yield plain(one_line(state.reason, 1000))
    elif state.handoff:
        yield plain(one_line(state.handoff.salient_summary, 500))
    if state.verdict and state.verdict.findings and state.status != "waiting":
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
        if mission.url:
            yield "Take", f"git fetch {shlex.quote(str(mission.repo))} {mission.branch}:{mission.branch}"
        else:
            yield "Take", f"{git} merge {mission.branch}"
    for ref in [it.unlanded for it in mission.features if it.unlanded][:10]:
        yield "Unlanded", f"{git} show {ref}"
    if mission.questions:
        first = mission.questions[0]
        answer = f"fleet-rlm answer {mission.id}" + f" --question {first.id}" * (len(mission.questions) > 1)
        if first.kind == "review":
            yield "Accept", f"{answer} accept"
            yield "Reject", f'{answer} "the reason"'
        else:
            yield "Answer", f'{answer} "your answer"'
    ids = [it.id for it in mission.features if it.status == "failed"] + [
        it.id for it in mission.reviews if it.status == "failed"
    ]
    failed = next(map(shlex.quote, ids), None)
    if failed and mission.status != "cancelled":
        yield "Retry", f'fleet-rlm retry {mission.id} {failed} --note "what to do differently"'
        yield "Skip", f"fleet-rlm skip {mission.id} {failed}"
    raised = "".join(f" --{it.replace('_', '-')} HIGHER" for it in mission.limits_reached)
    if mission.status == "waiting" or (raised and mission.status == "failed"):
        yield "Go on", f"fleet-rlm resume {mission.id}{raised}"
    if mission.status == "running":
        yield "Watch", f"fleet-rlm log {mission.id} --follow"
    yield "Report", f"fleet-rlm report {mission.id}"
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
