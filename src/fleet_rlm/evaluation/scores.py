"""From trials to figures, and to predictions for SWE-bench's harness."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from fleet_rlm.domain.evaluation import Score, Task
from fleet_rlm.domain.step import Usage
from fleet_rlm.evaluation.candidates import Candidate, slug
from fleet_rlm.evaluation.runner import TrialRunner
from fleet_rlm.formats.tasks import prediction_line
from fleet_rlm.integrations import folders


def score(runner: TrialRunner, candidate: Candidate, tasks: Sequence[Task]) -> Score:
    """Of the trials that have ended."""
    trials = [it for task in tasks if (it := runner.result(candidate, task))]
    ran = [it for it in trials if it.status != "error"]
    graded = [it for it in ran if it.status != "ungraded"]
    resolved = sum(it.status == "resolved" for it in graded)
    name = f"{slug(candidate.skill.name)}.{slug(candidate.model)}.{candidate.digest[:6]}"
    file = runner.folder / "predictions" / f"{name}.{len(tasks)}.jsonl"
    folders.replace(file, "".join(prediction_line(it, f"fleet-rlm.{name}") + "\n" for it in ran).encode())
    return Score(
        skill=candidate.label,
        model=candidate.model,
        graded=len(graded),
        resolved=resolved,
        share=resolved / len(graded) if graded else None,
        interval=wilson(resolved, len(graded)) if graded else None,
        score=round(fmean(it.score for it in graded), 4) if graded else None,
        false_claims_caught=sum(it.false_claims for it in ran),
        wrongly_accepted=sum(it.verdict == "accepted" and it.status == "unresolved" for it in graded),
        steps=fmean(it.steps for it in ran) if ran else None,
        usage=sum((it.usage for it in ran), Usage()),
        predictions=file,
        trials=tuple(it.replace(patch="", actions=(), feedback="") for it in trials),
    )


def wilson(hits: int, number: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(0.975)
    middle, spread = hits + z * z / 2, z * math.sqrt(hits * (number - hits) / number + z * z / 4)
    low, high = ((middle + sign * spread) / (number + z * z) for sign in (-1, 1))
    return round(max(0, low), 4), round(min(1, high), 4)


def sign_test(wins: int, losses: int) -> float:
    """The chance of a split at least this uneven, if neither were better."""
    number = wins + losses
    return float(min(1, 2 * sum(math.comb(number, it) for it in range(min(wins, losses) + 1)) / 2**number))
