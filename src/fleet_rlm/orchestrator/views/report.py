"""A mission in Markdown for a pull request: what is open, what landed, the evidence and the cost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fleet_rlm.domain.feature import DEFAULT_AGENT
from fleet_rlm.domain.mission import SKIPPED, FeatureState, Mission, UserDecision
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.review import Item, Trial
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import MAX_MARKDOWN, count, folded, span
from fleet_rlm.domain.verdict import Finding
from fleet_rlm.orchestrator.views import status

_MAX_LINE_NOTES = 20


def markdown(tx: MissionTransaction) -> str:
    mission, is_live = status.view(tx), status.is_running(tx)
    rows = [row.replace(state=status.shown(row.state, is_live=is_live)) for row in tx.rows()]
    landed, usage = [state for state in mission.features if state.commit], mission.usage
    cost = "an unknown price" if usage.cost is None else f"${usage.cost:,.{4 if 0 < usage.cost < 0.1 else 2}f}"
    spent = f"{count(tx.state.steps, 'model call')}, {count(usage.tokens, 'token')}"
    ended = (state for state in mission.features if state.status in ("completed", "cancelled") and not state.commit)
    closed = [state for state in ended if tx.spec(state.id).closed_as]
    wanted = count(len(mission.features) - len(closed) - sum(bool(row.replaced_by) for row in rows), "feature")
    others = f" The plan marks {len(closed)} more as done or cancelled." if closed else ""
    head = (
        f"# Mission {span(mission.id)}: {mission.status}\n\n{len(landed)} of {wanted} "
        f"landed on {span(mission.branch)}, from {mission.base[:12]}.{others} It took {spent} and "
        f"{tx.state.seconds / 60:,.1f} minutes, at {cost}. Summaries and reviews are model-written."
    )
    sections = {
        "Open": list(_open_entries(mission, rows, tx)) or ["Nothing."],
        "Decisions": list(map(_decision, mission.decisions)),
        "Landed": [_landed(state, tx.config.agent_for(tx.spec(state.id))) for state in landed],
        "Syncs": [_sync(row) for row in rows if row.sync and row.state.status == "completed"],
        "Reviews": list(_reviews(mission)),
        "Lines to look at": list(filter(None, map(_noted_lines, landed))),
    }
    parts, room = [head], MAX_MARKDOWN - 1000
    for title, entries in sections.items():
        if entries:
            parts.append(f"## {title}")
        for position, entry in enumerate(entries):
            if len(entry) > room:
                parts.append(f"{len(entries) - position:,} more did not fit. `fleet-rlm status --json` has all.")
                break
            parts.append(entry)
            room -= len(entry) + 2
    return "\n\n".join(parts) + "\n"


def _open_entries(mission: Mission, rows: Sequence[FeatureRow], tx: MissionTransaction) -> Iterator[str]:
    by_id = {row.id: row for row in rows}
    for state in (
        state for state in mission.features if state.status != "completed" and not by_id[state.id].replaced_by
    ):
        if state.reason == SKIPPED:
            yield f"- {span(state.id)} was skipped."
        elif state.status != "cancelled" or not tx.spec(state.id).closed_as:
            yield f"- {span(state.id)} {_status_phrase(state)}{f': {span(state.reason)}' if state.reason else '.'}"
    yield from (
        f"- Question {question.id}, from {span(question.feature)}: {span(question.text)}"
        for question in mission.questions
    )
    yield from (_item(item, "is undecided") for row in rows for item in row.untriaged_items if item.kind != "failure")
    for row in rows:
        yield from _left_open_by(row, by_id)
    tried = {item.id for row in rows if row.review_spec and row.opinion for item in row.review_spec.items}
    if untried := [assertion.id for assertion in tx.attachments().contract if assertion.id not in tried]:
        yield f"- No tester has tried {count(len(untried), 'assertion')}: {span(', '.join(untried))}"
    if unseen := [row.id for row in rows if row.state.commit and not row.handled]:
        why = ", since review was off" if tx.config.review == "off" else ""
        yield f"- No reviewer has looked at {count(len(unseen), 'landed feature')}{why}."


def _status_phrase(state: FeatureState) -> str:
    if state.reason == SKIPPED:
        return "was skipped"
    return "has failed" if state.status == "failed" else f"is {state.status}"


def _left_open_by(review: FeatureRow, rows: Mapping[str, FeatureRow]) -> Iterator[str]:
    if not (review_spec := review.review_spec):
        return
    items, opinion = {item.id: item for item in review_spec.items}, review.opinion
    if not opinion:
        subjects = span(", ".join(review_spec.subjects))
        yield f"- {span(review.id)} {_status_phrase(review.state)}, and has not looked at {subjects}."
        yield from (_item(item, "is undecided") for item in review_spec.items if review_spec.role == "steward")
        return
    mended = {feature for feature, fix in review.fixes.items() if _has_landed(fix, rows)}
    for fault in (fault for fault in opinion.faults if fault.feature not in mended):
        yield f"- A fault in {span(fault.feature)}: {span(fault.problem)}"
    for trial in opinion.trials:
        if trial.result == "untested":
            yield _item(items[trial.item], f"is untested ({span(trial.observed, 300)})")
        elif trial.result == "failed" and (items[trial.item].feature or "") not in mended:
            yield _item(items[trial.item], f"failed ({span(trial.observed, 300)})")
    for decision in (
        decision for decision in opinion.decisions if decision.action != "dismiss" and decision.item not in review.built
    ):
        item = items[decision.item]
        if item.kind != "failure" or not _has_landed(str(item.feature), rows):
            yield _item(item, f"is left ({span(decision.reason, 300)})")


def _has_landed(feature: str, rows: Mapping[str, FeatureRow]) -> bool:
    parts = rows[feature].replaced_by
    return all(_has_landed(part, rows) for part in parts) if parts else bool(rows[feature].state.commit)


def _item(item: Item, state: str) -> str:
    return f"- {span(item.id)} {state}: {span(item.text, 500)}"


def _decision(decision: UserDecision) -> str:
    about = span(", ".join(decision.features), 300) if decision.features else "All features"
    asked = f"\n  - The question: {span(decision.question, 500)}" if decision.question else ""
    return f"- {about}: {span(decision.summary)}{asked}"


def _sync(row: FeatureRow) -> str:
    conflicts = f" Conflicts took {count(row.state.attempts, 'attempt')} of a worker." if row.state.attempts else ""
    return f"- {span(row.id)}: {span(row.state.reason or '')}{conflicts}"


def _landed(state: FeatureState, agent: str) -> str:
    summary = span(state.handoff.salient_summary) if state.handoff else ""
    lines = [f"- {span(state.id)} as {(state.commit or '')[:12]}: {summary}"]
    if agent != DEFAULT_AGENT:
        lines.append(f"  - The agent {span(agent)} built it.")
    if verdict := state.verdict:
        depth = {"test-by-test": verdict.tally or "no test passed", "exit-code": "judged by exit code alone"}
        ruling = "it asked for a review, which accepted the change" if verdict.objections else verdict.verdict
        lines.append(f"  - Verifier: {ruling}; {depth.get(verdict.depth, 'no test ran')}.")
        others = [finding for finding in verdict.findings if not _is_line_note(finding)]
        lines += [f"  - {finding.rule}: {span(finding.message, 300)}" for finding in others[:5]]
    return "\n".join(lines)


def _noted_lines(state: FeatureState) -> str:
    notes = list(filter(_is_line_note, state.verdict.findings)) if state.verdict else []
    lines = [f"- {span(state.id)}", *map(_line_note, notes[:_MAX_LINE_NOTES])]
    if len(notes) > _MAX_LINE_NOTES:
        lines.append(f"  - And {count(len(notes) - _MAX_LINE_NOTES, 'more note')}.")
    return "\n".join(lines) if notes else ""


def _is_line_note(finding: Finding) -> bool:
    return finding.severity == "note" and bool(finding.path and finding.line)


def _line_note(note: Finding) -> str:
    first = note.evidence.partition("\n")[0]
    quoted = f" {span(first, 200)}" if first.strip() else ""
    return f"  - {note.rule}: {span(note.message, 300)}\n    - {span(f'{note.path}:{note.line}', 200)}{quoted}"


def _reviews(mission: Mission) -> Iterator[str]:
    for review in mission.reviews:
        if not (opinion := review.opinion):
            continue
        results = Counter(trial.result for trial in opinion.trials)
        tally = ", ".join(f"{number} {result}" for result, number in results.items())
        gist = opinion.ruling or tally or (count(len(opinion.faults), "fault") if review.role == "reviewer" else "")
        subjects = span(", ".join(review.subjects))
        lines = [f"- {span(review.id)} on {subjects}{f' ({gist})' if gist else ''}: {span(opinion.summary)}"]
        lines += [
            f"  - {span(fault.feature)}: {span(fault.problem)} {span(fault.evidence, 300)}" for fault in opinion.faults
        ]
        lines += [
            f"  - {span(decision.item)}: {decision.action}, {span(decision.reason, 300)}"
            for decision in opinion.decisions
        ]
        if review.added:
            lines.append(f"  - It added {span(', '.join(review.added))}.")
        yield "\n".join(lines)
        if opinion.trials:
            yield folded("Evidence", "\n".join(map(_evidence, opinion.trials)), 8000)


def _evidence(trial: Trial) -> str:
    run = f"$ {trial.command}\n{trial.output}\n" if trial.output else ""
    return f"{trial.item}: {trial.result}. {trial.observed}\n{run}"
