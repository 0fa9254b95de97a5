"""A mission in Markdown for a pull request: what is open, what landed, the evidence and the cost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fleet_rlm.domain.markdown import MAX_MARKDOWN, folded, span
from fleet_rlm.domain.mission import FeatureState, Mission
from fleet_rlm.domain.progress import FeatureRow
from fleet_rlm.domain.review import Item
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.domain.text import count
from fleet_rlm.orchestrator.views import status


def markdown(tx: MissionTransaction) -> str:
    mission, is_live = status.view(tx), status.is_running(tx)
    rows = [it.replace(state=status.shown(it.state, is_live=is_live)) for it in tx.rows()]
    landed, usage = [it for it in mission.features if it.commit], mission.usage
    cost = "an unknown price" if usage.cost is None else f"${usage.cost:,.2f}"
    spent = f"{count(tx.state.steps, 'model call')}, {count(usage.tokens, 'token')}"
    wanted = count(len(mission.features) - sum(bool(it.replaced_by) for it in rows), "feature")
    head = (
        f"# Mission {span(mission.id)}: {mission.status}\n\n{len(landed)} of {wanted} "
        f"landed on {span(mission.branch)}, from {mission.base[:12]}. It took {spent} and "
        f"{tx.state.seconds / 60:,.1f} minutes, at {cost}. Summaries and reviews are model-written."
    )
    sections = {
        "Open": list(_open(mission, rows, tx)) or ["Nothing."],
        "Landed": list(map(_landed, landed)),
        "Reviews": list(_reviews(mission)),
    }
    parts, room = [head], MAX_MARKDOWN - 1000
    for title, entries in ((title, it) for title, it in sections.items() if it):
        parts.append(f"## {title}")
        for position, entry in enumerate(entries):
            if len(entry) > room:
                parts.append(f"{len(entries) - position:,} more did not fit. `fleet-rlm status --json` has all.")
                break
            parts.append(entry)
            room -= len(entry) + 2
    return "\n\n".join(parts) + "\n"


def _open(mission: Mission, rows: Sequence[FeatureRow], tx: MissionTransaction) -> Iterator[str]:
    by_id = {it.id: it for it in rows}
    for state in (it for it in mission.features if it.status != "completed" and not by_id[it.id].replaced_by):
        if state.status != "cancelled" or not tx.spec(state.id).closed_as:
            yield f"- {span(state.id)} is {state.status}{f': {span(state.reason)}' if state.reason else '.'}"
    yield from (f"- Question {it.id}, from {span(it.feature)}: {span(it.text)}" for it in mission.questions)
    yield from (_item(item, "is undecided") for it in rows for item in it.loose_ends if item.kind != "failure")
    for row in rows:
        yield from _left_by(row, by_id)
    tried = {item.id for it in rows if it.review_spec and it.opinion for item in it.review_spec.items}
    if untried := [it.id for it in tx.attachments().contract if it.id not in tried]:
        yield f"- No tester has tried {count(len(untried), 'assertion')}: {span(', '.join(untried))}"
    if unseen := [it.id for it in rows if it.state.commit and not it.handled]:
        why = ", since review was off" * (tx.config.review == "off")
        yield f"- No reviewer has looked at {count(len(unseen), 'landed feature')}{why}."


def _left_by(review: FeatureRow, rows: Mapping[str, FeatureRow]) -> Iterator[str]:
    if not (review_spec := review.review_spec):
        return
    items, opinion = {it.id: it for it in review_spec.items}, review.opinion
    if not opinion:
        subjects = span(", ".join(review_spec.subjects))
        yield f"- {span(review.id)} is {review.state.status}, and has not looked at {subjects}."
        yield from (_item(it, "is undecided") for it in review_spec.items if review_spec.role == "steward")
        return
    mended = {feature for feature, fix in review.fixes.items() if _has_landed(fix, rows)}
    for fault in (it for it in opinion.faults if it.feature not in mended):
        yield f"- A fault in {span(fault.feature)}: {span(fault.problem)}"
    for trial in opinion.trials:
        if trial.result == "untested":
            yield _item(items[trial.item], f"is untested ({span(trial.observed, 300)})")
        elif trial.result == "failed" and (items[trial.item].feature or "") not in mended:
            yield _item(items[trial.item], f"failed ({span(trial.observed, 300)})")
    for decision in (it for it in opinion.decisions if it.action != "dismiss" and it.item not in review.built):
        item = items[decision.item]
        if item.kind != "failure" or not _has_landed(str(item.feature), rows):
            yield _item(item, f"is left ({span(decision.reason, 300)})")


def _has_landed(feature: str, rows: Mapping[str, FeatureRow]) -> bool:
    parts = rows[feature].replaced_by
    return all(_has_landed(it, rows) for it in parts) if parts else bool(rows[feature].state.commit)


def _item(item: Item, state: str) -> str:
    return f"- {span(item.id)} {state}: {span(item.text, 500)}"


def _landed(state: FeatureState) -> str:
    summary = span(state.handoff.salient_summary) if state.handoff else ""
    lines = [f"- {span(state.id)} as {(state.commit or '')[:12]}: {summary}"]
    if verdict := state.verdict:
        depth = {
            "test-by-test": verdict.tally or "no test passed",
            "exit-code": "judged by exit code alone",
        }
        lines.append(f"  - Verifier: {verdict.verdict}; {depth.get(verdict.depth, 'no test ran')}.")
        lines += [f"  - {it.rule}: {span(it.message, 300)}" for it in verdict.findings[:5]]
    return "\n".join(lines)


def _reviews(mission: Mission) -> Iterator[str]:
    for review in mission.reviews:
        if not (opinion := review.opinion):
            continue
        tally = ", ".join(
            f"{number} {result}" for result, number in Counter(it.result for it in opinion.trials).items()
        )
        gist = opinion.ruling or tally or (count(len(opinion.faults), "fault") if review.role == "reviewer" else "")
        subjects = span(", ".join(review.subjects))
        lines = [f"- {span(review.id)} on {subjects}{f' ({gist})' * bool(gist)}: {span(opinion.summary)}"]
        lines += [f"  - {span(it.feature)}: {span(it.problem)} {span(it.evidence, 300)}" for it in opinion.faults]
        lines += [f"  - {span(it.item)}: {it.action}, {span(it.reason, 300)}" for it in opinion.decisions]
        lines += [f"  - It added {span(', '.join(review.added))}."] * bool(review.added)
        yield "\n".join(lines)
        if evidence := [
            f"{it.item}: {it.result}. {it.observed}\n" + f"$ {it.command}\n{it.output}\n" * bool(it.output)
            for it in opinion.trials
        ]:
            yield folded("Evidence", "\n".join(evidence), 8000)
