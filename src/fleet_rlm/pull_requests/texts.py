"""All that we write on a forge.

Text from a model or a stranger is put in code marks, where no mention, link or closing keyword takes effect. The
reason for a halt is never posted, since it may name the host's paths and endpoints.
"""

import re
from collections.abc import Sequence

from fleet_rlm.domain.mission import FeatureState, Mission, Question
from fleet_rlm.domain.text import count, flag, folded, one_line, span
from fleet_rlm.integrations.forges.addresses import IssueAddress, RepoAddress
from fleet_rlm.orchestrator.start.issues import MARKER

_START, _END = f"{MARKER}report -->", f"{MARKER}end -->"
_REFERENCE = re.compile(r"([@#!]|\bGH-|/(?:issues|pulls?)/)(?=\w)", re.IGNORECASE)


def marker(key: str) -> str:
    return f"{MARKER}{key} -->"


def title(text: str) -> str:
    """A title has no code marks, and a squash makes it a commit's subject. A word joiner breaks each reference."""
    return one_line(_REFERENCE.sub("\\1\u2060", one_line(text, 200)), 200)


def body(old: str, report: str, link: str) -> str:
    """Replace our part of a pull request's description, and keep what people have written around it."""
    before, _, rest = old.partition(_START)
    after = rest.rpartition(_END)[2] if _END in rest else ""
    return "\n\n".join(filter(None, (before.strip(), _START, link, report.strip(), _END, after.strip())))


def issue_link(url: str | None, repo: RepoAddress, *, closes: bool) -> str:
    if not url or (issue := IssueAddress.parse(url)).repo.forge != repo.forge:
        return f"This is for {url}" if url else ""
    place = "" if repo.is_same(issue.repo) else f"{issue.repo.owner}/{issue.repo.name}"
    return f"{'Closes' if closes else 'Part of'} {place}#{issue.number}"


def started(mission: Mission, label: str) -> str:
    return (
        f"fleet-rlm is working on this issue, as the mission {span(mission.id)}. People with write access can steer it "
        f"with comments here, or stop it by removing the label {span(label)}."
    )


def not_a_writer(label: str) -> str:
    return (
        f"fleet-rlm has not started, since whoever added the label {span(label)} is not known to have write access. "
        "Someone who has it can remove the label and add it again."
    )


def changed_since(label: str) -> str:
    return (
        f"fleet-rlm has not started, since this issue has changed after it got the label {span(label)}, and its author "
        "has no write access. Please read it again, and then remove the label and add it again."
    )


def question(asked: Question) -> str:
    diff = f"\n\n{folded('The change', asked.diff, 20_000)}" if asked.diff else ""
    return (
        f"fleet-rlm has a question about {span(asked.feature)}. The next comment here by someone with write access is "
        f"taken as the answer.\n\n{_shown('The question, model-written', asked.text)}{diff}"
    )


def refused(url: str, reason: str) -> str:
    return f"fleet-rlm could not act on {_link(url, 'this comment')}.\n\n{_shown('The reason', reason)}"


def opened(url: str) -> str:
    return f"fleet-rlm has opened {_link(url, 'a pull request')}. Comments and reviews there are addressed from now on."


def failed(states: Sequence[FeatureState]) -> str:
    reasons = "\n".join(f"{state.id}: {state.reason}" for state in states)
    return (
        "fleet-rlm could not finish this. Someone with write access can comment here with a hint, and it will try "
        f"again.\n\n{_shown('The reason, model-written', reasons)}"
    )


def followed_up(state: FeatureState, cause: str) -> str:
    summary = state.handoff.salient_summary if state.handoff else ""
    what = _link(cause, "the comment") if cause else "the failing checks"
    if state.commit:
        return f"fleet-rlm has addressed {what} in {state.commit}.\n\n{_shown('The summary, model-written', summary)}"
    return f"fleet-rlm has made no change for {what}.\n\n{_shown('The reason, model-written', state.reason or summary)}"


def sync_failed(state: FeatureState) -> str:
    return (
        "fleet-rlm could not bring this branch up to date, and leaves it as it was. It tries again when there are new "
        f"commits.\n\n{_shown('The reason', state.reason or '')}"
    )


def checks_still_fail(tries: int) -> str:
    return f"Checks are failing, and fleet-rlm has used its {count(tries, 'follow-up')} for that. A review still works."


def paused(mission: Mission) -> str:
    if mission.spent_budgets:
        limits = span(", ".join(map(flag, mission.spent_budgets)))
        return f"fleet-rlm has paused, since its budget is spent. Whoever runs it can raise {limits}."
    return f"fleet-rlm has paused. Whoever runs it can see why with {span(f'fleet-rlm status {mission.id}')}."


def stopped(reason: str) -> str:
    return f"fleet-rlm has stopped working on this, since {reason}."


def _link(url: str, text: str) -> str:
    return f"[{text}]({url})" if re.fullmatch(r"https?://[\w./:#~%\[\]-]+", url) else text


def _shown(heading: str, text: str) -> str:
    return folded(heading, text, 10_000).replace("<details>", "<details open>", 1)
