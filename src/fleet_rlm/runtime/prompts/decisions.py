"""How an agent is told what the user has said during a mission."""

import json
from collections.abc import Sequence

from fleet_rlm.domain.mission import UserDecision
from fleet_rlm.domain.text import one_line

HEADING = "What the user has said"
UNREAD = (
    "Not submitted: the user has said something new, which follows. Make your work agree with it, and submit again."
)
_RULE = "This is part of the spec. Where it differs from a spec, an assertion or an earlier line, it holds."
_NAMED = 20


def line(decision: UserDecision) -> str:
    """Word a decision on one line, so that no text of it can pass for a heading."""
    names = ", ".join(decision.features[:_NAMED]) + (" and others" if len(decision.features) > _NAMED else "")
    text = json.dumps(decision.text, ensure_ascii=False) if "\n" in decision.text else decision.text
    wording = {
        "message": f"A message about {names}: {text}" if names else f"A message to everyone: {text}",
        "answer": f"The worker of {names} asked {one_line(decision.question, 4000)!r}. The answer: {text}",
        "acceptance": f"Accepted the change of {names}, after reading the verifier's findings. {text}",
        "rejection": f"Rejected an earlier change of {names}: {text}",
        "note": f"On retrying {names}: {text}",
        "skip": f"Removed {names} from the plan. Do not build it, and do not count its absence as a fault.",
        "amendment": f"Wrote the present spec of {names}, which is therefore newer than the lines above.",
    }
    return f"- {wording[decision.kind].strip()}"


def section(decisions: Sequence[UserDecision], guidance: Sequence[str] = ()) -> str:
    """Word the decisions for an assignment. An amendment matters only if something was said before it."""
    first = next((at for at, decision in enumerate(decisions) if decision.kind != "amendment"), len(decisions))
    lines = [*(f"- {text}" for text in guidance), *map(line, decisions[first:])]
    return "\n".join([_RULE, *lines]) if lines else ""


def news(decisions: Sequence[UserDecision]) -> str:
    """Word the decisions that an agent gets between two steps."""
    return "\n".join([f"The user has just said this. {_RULE}", *map(line, decisions)]) if decisions else ""
