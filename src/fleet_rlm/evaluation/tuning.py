"""`optimize`: splits the tasks, searches on some, judges on the others, and writes the new skill."""

import difflib
import hashlib
import itertools
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from fleet_rlm.domain.errors import BudgetSpent, FleetError
from fleet_rlm.domain.evaluation import Score, Task, Tuning
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.text import count, one_line
from fleet_rlm.domain.threads import ContextPool
from fleet_rlm.evaluation import scores
from fleet_rlm.evaluation.candidates import Candidate, slug
from fleet_rlm.evaluation.runner import TrialRunner
from fleet_rlm.evaluation.search import Search
from fleet_rlm.formats.skills import skill_text
from fleet_rlm.integrations import folders
from fleet_rlm.runtime.model.protocol import Model

MIN_TASKS = 6


def tune(
    runner: TrialRunner, old: Candidate, author: Model, tasks: Sequence[Task], max_trials: int, beside: Path
) -> Tuning:
    """Search for a better procedure, and write it as a new skill in the folder `beside`."""
    usable = sorted(_gradable(runner, old, tasks), key=_age)
    if len(usable) < MIN_TASKS:
        raise FleetError(
            f"Only {count(len(usable), 'task')} can be graded here, and {MIN_TASKS} are the least for training and a "
            "fair test. `fleet-rlm eval mine` makes more."
        )
    # The newest are held out, since a later task's repository holds the solutions of earlier ones.
    older, held_out = usable[: -(len(usable) // 3)], usable[-(len(usable) // 3) :]
    train, val = older[0::2], older[1::2]
    if max_trials < (least := 2 * len(held_out) + len(val) + Search.trials_per_round(train, val)):
        raise FleetError(f"With {len(usable)} tasks, one proposal takes up to {least} trials. Raise --max-trials.")
    search = Search(runner, old, author, train, val)

    def result(status: str, conclusion: str, **more: object) -> Tuning:
        more |= {"trained_on": _ids([*train, *val]), "held_out": _ids(held_out), "proposals": search.proposals}
        return Tuning(status=status, conclusion=conclusion, folder=runner.folder, usage=runner.budget.usage, **more)

    try:
        runner.run([(old, task) for task in held_out])
        before = scores.score(runner, old, held_out)
        new = search.best(max_trials - 2 * len(held_out), len(held_out), _mean(before.usage, len(held_out)))
        runner.run([(new, task) for task in held_out])
    except BudgetSpent as spent:
        return result("waiting", runner.budget.refusal() or str(spent))
    if (shortfall := search.shortfall) and not search.proposals:
        need = f"{shortfall.tokens:,} more tokens" + (f" or ${shortfall.cost:.2f}" if shortfall.cost else "")
        return result("waiting", f"One round needs about {need}. Run the command again with a higher budget.")
    if new is old:
        why = (
            f"none of {count(search.proposals, 'proposal')} did better on the training tasks"
            if search.proposals
            else "it resolved every training task, so there was nothing to learn from"
        )
        return result("completed", f"No gain: {why}. The skill stays as it is.", old=before)
    after = scores.score(runner, new, held_out)
    is_better, conclusion = _compared(before, after)
    file, diff = _write(old, new, beside, conclusion)
    after = after.replace(skill=file.parent.name)
    return result("completed", conclusion, old=before, new=after, is_better=is_better, file=file, diff=diff)


def _ids(tasks: Sequence[Task]) -> list[str]:
    return [task.instance_id for task in tasks]


def _gradable(runner: TrialRunner, candidate: Candidate, tasks: Sequence[Task]) -> list[Task]:
    def is_gradable(task: Task) -> bool:
        try:
            problem = runner.expected(candidate, task).problem
        except FleetError as error:
            problem = str(error)
        if problem:
            runner.on_note(f"{task.instance_id} is left out. {one_line(problem, 200)}")
        return not problem

    runner.on_note(f"Checking that the hidden tests of {count(len(tasks), 'task')} run here.")
    with ContextPool(runner.limits.workers) as pool:
        return list(itertools.compress(tasks, list(pool.map(is_gradable, tasks))))


def _age(task: Task) -> tuple[float, bytes]:
    """Return a key that sorts tasks by age. Those with no time come first, in a fixed but arbitrary order."""
    try:
        time = datetime.fromisoformat(task.created_at).timestamp()
    except (ValueError, OverflowError):
        time = 0
    return time, hashlib.sha256(task.instance_id.encode()).digest()


def _mean(usage: Usage, number: int) -> Usage:
    return Usage(input_tokens=usage.tokens // number, cost=usage.cost and usage.cost / number)


def _compared(old: Score, new: Score) -> tuple[bool, str]:
    pairs = [(before.score, after.score) for before, after in zip(old.trials, new.trials, strict=True)]
    wins, losses = sum(before < after for before, after in pairs), sum(before > after for before, after in pairs)
    figures = (
        f"on {count(len(pairs), 'task')} that it did not train on, the new skill scores {new.score:.2f} and resolves "
        f"{new.resolved}; the old scores {old.score:.2f} and resolves {old.resolved}."
    )
    if (new.score or 0) <= (old.score or 0):
        return False, f"No gain: {figures} Keep the old one."
    chance = scores.sign_test(wins, losses)
    weight = "which could well be chance" if chance > 0.05 else "which is unlikely to be chance"
    return True, f"A gain: {figures} It did better on {wins} and worse on {losses}, {weight} (p = {chance:.2g})."


def _write(old: Candidate, new: Candidate, beside: Path, conclusion: str) -> tuple[Path, str]:
    """Write the skill under a name that is free or already holds it. The diff goes outside, so no worker gets it."""
    stem = re.sub(r"-tuned(-\d+)?$", "", slug(old.skill.name))
    for name in (f"{stem}-tuned-{number}" if number > 1 else f"{stem}-tuned" for number in itertools.count(1)):
        file, text = beside / name / "SKILL.md", skill_text(new.skill, name)
        if not file.parent.exists() or (file.is_file() and file.read_bytes() == text.encode()):
            break
    for path, read in new.skill.files.items():
        folders.replace(file.parent / path, read())
    folders.replace(file, text.encode())
    lines = (f"{side.rstrip()}\n".splitlines(keepends=True) for side in (old.skill.text, text))
    diff = "".join(difflib.unified_diff(next(lines), next(lines), f"{old.skill.name}/SKILL.md", f"{name}/SKILL.md"))
    folders.replace(beside / f"{name}.diff", f"{conclusion}\nThe new text is model-written.\n\n{diff}".encode())
    return file, diff
