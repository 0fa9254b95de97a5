"""Summarises a mission: what landed, what did not, and what to type next."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleet_rlm.cli.display.questions import print_question
from fleet_rlm.cli.display.terminal import STYLES, plain, print_hanging, usage_text, used_text
from fleet_rlm.cli.display.timeline import findings_text
from fleet_rlm.domain.mission import FeatureState, Mission
from fleet_rlm.domain.text import count, flag, one_line
from fleet_rlm.domain.views import BaseStatus
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.workspace.repository import Repository

_MARKS = {"completed": "✓", "failed": "✗", "waiting": "?", "running": "▸"}
_OPEN = ("failed", "waiting", "running")
_MAX_SHOWN = 50


def print_mission(out: Console, mission: Mission, base: BaseStatus | None = None) -> None:
    landed = sum(bool(state.commit) for state in mission.features)
    out.print()
    heading = plain(f"Mission {mission.id} {mission.status}", f"bold {STYLES[mission.status]}")
    total = count(len(mission.features), "feature")
    out.print(Text.assemble(heading, f": {landed} of {total} landed on {mission.branch}."))
    if mission.reason:
        out.print(plain(mission.reason))
    if mission.pull_request:
        out.print(plain(f"Its pull request is {mission.pull_request}"), soft_wrap=True)
    if landed and (note := landing.deleted_branch_note(Repository(mission.repo), mission.id, _tip(mission))):
        out.print(plain(note, "yellow"))
    shown = _worth_showing(mission.features)
    for state in shown:
        print_hanging(out, _mark(state.status), Text("\n").join(_feature(state)))
    if rest := Counter(state.status for state in mission.features) - Counter(state.status for state in shown):
        out.print(f"  and {', '.join(f'{number:,} more {status}' for status, number in rest.items())}; --json has all.")
    for review in mission.reviews[-_MAX_SHOWN:]:
        added = f"  added {', '.join(review.added)}" if review.added else ""
        body = plain(review.id, "bold") + plain(f"{added}\n{one_line(review.reason or review.status, 500)}", "not bold")
        print_hanging(out, _mark(review.status), body)
    is_behind = bool(base and base.behind and landed and mission.status != "cancelled")
    if base and is_behind:
        out.print(plain(_behind(base), "yellow"))
    if mission.questions:
        print_question(out, mission.questions[0])
        out.print()
    if mission.usage.tokens:
        out.print(used_text(mission.usage))
    out.print()
    for label, command in _next_steps(mission, landed, is_behind=is_behind):
        out.print(Text.assemble((f"{label:<9}", "dim"), plain(command)), soft_wrap=True)


def _behind(base: BaseStatus) -> str:
    merge = f"would conflict in {one_line(', '.join(base.conflicts), 300)}" if base.conflicts else "would not conflict"
    return f"{base.branch} has moved on by {count(base.behind, 'commit')}. A merge {merge}."


def _mark(status: str) -> Text:
    return Text(f"  {_MARKS.get(status, '·')} ", STYLES[status])


def _tip(mission: Mission) -> str:
    """Return the last commit that landed. Features land in any order, so our own ref is asked first."""
    kept = mission.repo.is_dir() and Repository(mission.repo).find(landing.backup_ref(mission.id))
    return kept or [state.commit for state in mission.features if state.commit][-1]


def _worth_showing(features: Sequence[FeatureState]) -> list[FeatureState]:
    wanted = {state.id for state in sorted(features, key=lambda state: state.status not in _OPEN)[:_MAX_SHOWN]}
    return [state for state in features if state.id in wanted]


def _feature(state: FeatureState) -> Iterator[Text]:
    where = state.commit[:7] if state.commit else state.status
    after = f", after {state.attempts} attempts" if state.attempts > 1 else ""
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
            plain(f"Noticed: {one_line(issue.description, 300)}", "yellow") for issue in handoff.discovered_issues[:5]
        )


def _next_steps(mission: Mission, landed: int, *, is_behind: bool) -> Iterator[tuple[str, str]]:
    here = Path.cwd().resolve().is_relative_to(mission.repo)
    git = "git" if here else f"git -C {shlex.quote(str(mission.repo))}"
    if landed:
        yield "Review", f"{git} log -p {mission.base[:7]}..{mission.branch}"
        if mission.url:
            yield "Take", f"git fetch {shlex.quote(str(mission.repo))} {mission.branch}:{mission.branch}"
        else:
            yield "Take", f"{git} merge {mission.branch}"
        if mission.pull_request or mission.issue:
            yield "Publish", f"fleet-rlm pr {mission.id}"
    if is_behind and mission.status != "running":
        yield "Sync", f"fleet-rlm sync {mission.id}"
    for ref in [state.unlanded for state in mission.features if state.unlanded][:10]:
        yield "Unlanded", f"{git} show {ref}"
    if mission.questions:
        first = mission.questions[0]
        answer = f"fleet-rlm answer {mission.id}" + (f" --question {first.id}" if len(mission.questions) > 1 else "")
        if first.kind == "review":
            yield "Accept", f"{answer} accept"
            yield "Reject", f'{answer} "the reason"'
        else:
            yield "Answer", f'{answer} "your answer"'
    ids = [state.id for state in mission.features if state.status == "failed"]
    ids += [review.id for review in mission.reviews if review.status == "failed"]
    failed = next(map(shlex.quote, ids), None)
    if failed and mission.status != "cancelled":
        yield "Retry", f'fleet-rlm retry {mission.id} {failed} --note "what to do differently"'
        yield "Skip", f"fleet-rlm skip {mission.id} {failed}"
    raised = "".join(f" {flag(limit)} HIGHER" for limit in mission.limits_reached)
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
    for mission in missions:
        landed = f"{sum(bool(state.commit) for state in mission.features)}/{len(mission.features)}"
        started = f"{mission.created_at.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(
            mission.id,
            Text(mission.status, STYLES[mission.status]),
            landed,
            started,
            usage_text(mission.usage),
            plain(mission.repo.name),
        )
    out.print(table)
