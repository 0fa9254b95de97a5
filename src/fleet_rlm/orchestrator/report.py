"""A mission in Markdown for a pull request: what is open, what landed, the evidence and the cost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fleet_rlm.domain.markdown import MAX_MARKDOWN, folded, span
from fleet_rlm.domain.mission import FeatureState, Mission
from fleet_rlm.domain.progress import Track
from fleet_rlm.domain.review import Item
from fleet_rlm.domain.store import Ledger
from fleet_rlm.domain.text import count
from fleet_rlm.orchestrator import status


def markdown(ledger: Ledger) -> str:
    mission, is_live = status.view(ledger), status.is_running(ledger)
    tracks = [it.but(state=status.shown(it.state, is_live=is_live)) for it in ledger.tracks()]
    landed, usage = [it for it in mission.features if it.commit], mission.usage
    cost = "an unknown price" if usage.cost is None else f"${usage.cost:,.2f}"
    spent = f"{count(ledger.standing.steps, 'model call')}, {count(usage.tokens, 'token')}"
    wanted = count(len(mission.features) - sum(bool(it.replaced_by) for it in tracks), "feature")
    head = (
        f"# Mission {span(mission.id)}: {mission.status}\n\n{len(landed)} of {wanted} "
        f"landed on {span(mission.branch)}, from {mission.base[:12]}. It took {spent} and "
        f"{ledger.standing.seconds / 60:,.1f} minutes, at {cost}. Summaries and reviews are model-written."
    )
    sections = {
        "Open": list(_open(mission, tracks, ledger)) or ["Nothing."],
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


def _open(mission: Mission, tracks: Sequence[Track], ledger: Ledger) -> Iterator[str]:
    by_id = {it.id: it for it in tracks}
    for state in (it for it in mission.features if it.status != "completed" and not by_id[it.id].replaced_by):
        if state.status != "cancelled" or not ledger.spec(state.id).closed_as:
            yield f"- {span(state.id)} is {state.status}{f': {span(state.reason)}' if state.reason else '.'}"
    yield from (f"- Question {it.id}, from {span(it.feature)}: {span(it.text)}" for it in mission.questions)
    yield from (_item(item, "is undecided") for it in tracks for item in it.loose_ends if item.kind != "failure")
    for track in tracks:
        yield from _left_by(track, by_id)
    tried = {item.id for it in tracks if it.mandate and it.opinion for item in it.mandate.items}
    if untried := [it.id for it in ledger.papers().contract if it.id not in tried]:
        yield f"- No tester has tried {count(len(untried), 'assertion')}: {span(', '.join(untried))}"
    if unseen := [it.id for it in tracks if it.state.commit and not it.handled]:
        why = ", since review was off" * (ledger.order.review == "off")
        yield f"- No reviewer has looked at {count(len(unseen), 'landed feature')}{why}."


def _left_by(review: Track, tracks: Mapping[str, Track]) -> Iterator[str]:
    if not (mandate := review.mandate):
        return
    items, opinion = {it.id: it for it in mandate.items}, review.opinion
    if not opinion:
        subjects = span(", ".join(mandate.subjects))
        yield f"- {span(review.id)} is {review.state.status}, and has not looked at {subjects}."
        yield from (_item(it, "is undecided") for it in mandate.items if mandate.role == "steward")
        return
    mended = {feature for feature, fix in review.fixes.items() if _has_landed(fix, tracks)}
    for fault in (it for it in opinion.faults if it.feature not in mended):
        yield f"- A fault in {span(fault.feature)}: {span(fault.problem)}"
    for trial in opinion.trials:
        if trial.result == "untested":
            yield _item(items[trial.item], f"is untested ({span(trial.observed, 300)})")
        elif trial.result == "failed" and (items[trial.item].feature or "") not in mended:
            yield _item(items[trial.item], f"failed ({span(trial.observed, 300)})")
    for decision in (it for it in opinion.decisions if it.action != "dismiss" and it.item not in review.built):
        item = items[decision.item]
        if item.kind != "failure" or not _has_landed(str(item.feature), tracks):
            yield _item(item, f"is left ({span(decision.reason, 300)})")


def _has_landed(feature: str, tracks: Mapping[str, Track]) -> bool:
    parts = tracks[feature].replaced_by
    return all(_has_landed(it, tracks) for it in parts) if parts else bool(tracks[feature].state.commit)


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
