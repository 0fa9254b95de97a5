"""The `eval` and `optimize` commands and their flags."""

from typing import Any

import click

from fleet_rlm.cli import flags, handlers
from fleet_rlm.cli.errors import GuardedGroup

group = GuardedGroup()


class _RunByDefault(GuardedGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_named = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["run", *args])


_trial_flags = flags.together(
    click.option(
        "--repo",
        "repos",
        multiple=True,
        metavar="PATH|URL",
        help="Where the tasks' commits are. Repeatable. Default: this folder, then GitHub.",
    ),
    click.option("--out", metavar="FOLDER", help="For the results. Default: one in the home, for this tasks file."),
    click.option("--limit", type=int, metavar="N", help="Only the first N tasks."),
    click.option("--workers", type=int, metavar="N", help="Trials at once. Default: 4."),
    click.option("--max-steps", type=int, metavar="N", help="Model replies in each trial. Default: 100."),
    click.option("--max-tokens", type=int, metavar="N", help="Pause after this many tokens in all."),
    click.option("--max-cost", type=float, metavar="USD", help="Pause after this many dollars in all."),
    flags.sandbox,
    flags.as_json,
)


@group.group("eval", cls=_RunByDefault)
def evaluate() -> None:
    """Measure skills, models and agents on tasks with hidden tests.

    `eval TASKS` is short for `eval run TASKS`.
    """


@evaluate.command()
@click.argument("tasks")
@click.option("--skill", "skills", multiple=True, metavar="NAME|PATH", help="Repeatable. Default: backend-worker.")
@click.option("--model", "models", multiple=True, metavar="PROVIDER/NAME", help="Repeatable. Default: FLEET_RLM_MODEL.")
@click.option(
    "--agent", "agents", multiple=True, metavar="NAME", help="Repeatable. Default: FLEET_RLM_AGENT, or react."
)
@_trial_flags
def run(sandbox: str | None, as_json: bool, **options: Any) -> None:
    """Try each skill with each model and agent on TASKS, a SWE-bench JSONL file. The same command resumes."""
    handlers.evaluation.run(options, sandbox, as_json)


@evaluate.command()
@click.option("--repo", default=".", metavar="PATH|URL", help="Default: this folder.")
@click.option("--ref", default="HEAD", metavar="REV", help="The newest commit to look at. Default: HEAD.")
@click.option("--out", default="tasks.jsonl", metavar="FILE", help="Default: tasks.jsonl.")
@click.option("--limit", type=int, default=50, metavar="N", help="Stop at this many tasks. Default: 50.")
@click.option("--commits", type=int, default=500, metavar="N", help="Look this far back. Default: 500.")
@flags.sandbox
@flags.as_json
def mine(sandbox: str | None, as_json: bool, **options: Any) -> None:
    """Make tasks from the commits whose tests go from red to green. It needs no model."""
    handlers.evaluation.mine(options, sandbox, as_json)


@group.command()
@click.argument("skill")
@click.option("--tasks", default="tasks.jsonl", metavar="FILE", help="From `eval mine`. Default: tasks.jsonl.")
@click.option("--model", metavar="PROVIDER/NAME", help="The workers'. Default: FLEET_RLM_MODEL.")
@click.option("--author", metavar="PROVIDER/NAME", help="The model that rewrites the skill. Default: the workers'.")
@click.option("--max-trials", type=int, default=150, metavar="N", help="Runs of a worker in all. Default: 150.")
@_trial_flags
def optimize(model: str | None, sandbox: str | None, as_json: bool, **options: Any) -> None:
    """Tune SKILL, a name or a path, to your repository with GEPA, and write the new one beside it."""
    handlers.evaluation.optimize(options, {"model": model, "sandbox": sandbox}, as_json)
