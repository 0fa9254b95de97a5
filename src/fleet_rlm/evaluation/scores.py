"""Turns trials into figures, and into predictions for SWE-bench's harness."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from fleet_rlm.domain.evaluation import Score, Task
from fleet_rlm.domain.step import Usage
from fleet_rlm.evaluation.candidates import Candidate, slug
from fleet_rlm.evaluation.runner import TrialRunner
from fleet_rlm.formats.swe_bench import prediction_line
from fleet_rlm.integrations import folders


def score(runner: TrialRunner, candidate: Candidate, tasks: Sequence[Task]) -> Score:
    """Score the trials that have ended, and write their predictions."""
    trials = [trial for task in tasks if (trial := runner.result(candidate, task))]
    ran = [trial for trial in trials if trial.status != "error"]
    graded = [trial for trial in ran if trial.status != "ungraded"]
    resolved = sum(trial.status == "resolved" for trial in graded)
    name = f"{slug(candidate.skill.name)}.{slug(candidate.model)}.{candidate.digest[:6]}"
    file = runner.folder / "predictions" / f"{name}.{len(tasks)}.jsonl"
    folders.replace(file, "".join(prediction_line(trial, f"fleet-rlm.{name}") + "\n" for trial in ran).encode())
    return Score(
        skill=candidate.label,
        model=candidate.model,
        agent=candidate.agent,
        graded=len(graded),
        resolved=resolved,
        share=resolved / len(graded) if graded else None,
        interval=wilson(resolved, len(graded)) if graded else None,
        score=round(fmean(trial.score for trial in graded), 4) if graded else None,
        false_claims_caught=sum(trial.false_claims for trial in ran),
        wrongly_accepted=sum(trial.verdict == "accepted" and trial.status == "unresolved" for trial in graded),
        steps=fmean(trial.steps for trial in ran) if ran else None,
        usage=sum((trial.usage for trial in ran), Usage()),
        predictions=file,
        trials=tuple(trial.replace(patch="", actions=(), feedback="") for trial in trials),
    )


def wilson(hits: int, number: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval for a share."""
    z = NormalDist().inv_cdf(0.975)
    middle, spread = hits + z * z / 2, z * math.sqrt(hits * (number - hits) / number + z * z / 4)
    low, high = ((middle + sign * spread) / (number + z * z) for sign in (-1, 1))
    return round(max(0, low), 4), round(min(1, high), 4)


def sign_test(wins: int, losses: int) -> float:
    """Return the chance of a split at least this uneven, if neither side were better."""
    number = wins + losses
    return float(min(1, 2 * sum(math.comb(number, hits) for hits in range(min(wins, losses) + 1)) / 2**number))
