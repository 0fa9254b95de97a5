"""What a worker is told between steps."""

from collections import Counter
from collections.abc import Iterable, Sequence

from fleet_rlm.domain.step import Step
from fleet_rlm.domain.text import clip, count, one_line

BLANKED = "[Left out to save room. Run it again if you need it.]"
NO_VISION = "The image could not be shown to you. Go on without it."
AFTER_SUBMIT = "Not run: it came after submit."
NO_SANDBOX = "This tool needs a sandbox, and this agent has none."
RESTARTED = (
    "The sandbox was restarted. Your files are as they were after your last finished step, now as uncommitted "
    "changes. Background processes, ignored files and /tmp are gone."
)
SANDBOX_LOST = f"This call did not finish. {RESTARTED}"
STEP_LOST = "The sandbox went before your previous step was saved, so that step's edits are gone too."
NOTHING_TO_INSTALL = (
    "Nothing was installed. Either no dependency file has changed, or this repository allows no installs; "
    "if you need one, say so in your handoff."
)
LOOPING = (
    "You have made the same calls with the same results several times over. Try another way, or submit with "
    "successState failure and say what blocks you. To wait for something, use read_process with a long wait. "
    "If this goes on, the attempt ends."
)
FOR_FAULT = {
    None: "Your reply held no tool call. Call a tool to go on, or submit if you are done.",
    "garbled": "Your tool call was not valid JSON, so nothing was run. Send it again.",
    "truncated": "Your reply was cut off at the token limit, so nothing was run. Send it again, in smaller parts.",
}
_DIGEST_LINES, _DIGEST_MESSAGES = 60, 10


def assignment_changed(lines: Sequence[str]) -> str:
    return "These lines of your assignment are new or have changed:\n" + "\n".join(lines)


def updates(steps: Sequence[Step]) -> list[str]:
    """Return all that was added to the assignment during these steps."""
    return [update for step in steps for update in step.updates]


def untold(lines: Iterable[str], opening: str, steps: Sequence[Step]) -> list[str]:
    """Return the lines that an agent has not been sent. Repeats count, since the user may say a thing again."""
    told = Counter(line for text in (opening, *updates(steps)) for line in text.split("\n"))
    found = []
    for line in filter(str.strip, lines):
        told[line] -= 1
        if told[line] < 0:
            found.append(line)
    return found


def declined(reason: str) -> str:
    return f"The model declined to answer: {reason.rstrip('.')}. Reword the task, or use another model."


def image_follows(name: str) -> str:
    return f"The image {name} follows the results."


def steps_left(left: int) -> str:
    return f"You have {count(left, 'step')} left. Submit before they run out; if the work is not done, as partial."


def digest(steps: Sequence[Step]) -> str:
    lines = [
        f"- {call.name} {one_line(' '.join(map(str, call.args.values())), 100)} -> {one_line(result[-200:], 200)[-60:]}"
        for step in steps[-_DIGEST_LINES:]
        for call, result in zip(step.reply.calls, step.results, strict=True)
    ]
    heading = (
        f"# Earlier steps\nTo save room, your first {count(len(steps), 'step')} are left out; "
        "`git status` and `git diff` show your work. The latest of them:"
    )
    said = [step.message for step in steps if step.message][-_DIGEST_MESSAGES:]
    messages = [*(one_line(text, 300) for text in said[:-1]), *(clip(text, 4000) for text in said[-1:])]
    told = [*(f"The user said: {message}" for message in messages), *updates(steps)]
    return "\n".join([heading, *lines[-_DIGEST_LINES:], *told])


def installed(locks: Sequence[str]) -> str:
    updated = f" It updated {', '.join(locks)}." if locks else ""
    return f"Installed.{updated} The sandbox was restarted: background processes, ignored files and /tmp are gone."


def not_saved(problem: str) -> str:
    return f"[Some of your files cannot be saved or submitted. Remove or ignore them.]\n{problem}"


def install_failed(output: str) -> str:
    return f"The install failed, and your environment is unchanged:\n{output}"


def rejected(reason: str) -> str:
    return f"A reviewer, in the user's place, rejected an earlier change: {reason}"
