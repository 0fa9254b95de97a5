"""The `refactor` commands and their flags."""

from typing import Any

import click

from fleet_rlm.cli import flags, handlers
from fleet_rlm.cli.errors import GuardedGroup

group = GuardedGroup()


@group.group("refactor")
def subcommands() -> None:
    """Shrink a Python codebase round by round, while its metrics hold."""


@subcommands.command()
@click.argument("project")
@click.option("--repo", default=".", metavar="PATH|URL", help="It is copied, and not changed. Default: this folder.")
@flags.ref
@click.option(
    "--entry", "entries", multiple=True, required=True, metavar="FILE", help="What must keep working. Repeatable."
)
@click.option("--benchmark", required=True, metavar="CMD", help="Its last line is a JSON object of metrics.")
@click.option(
    "--metric", "metrics", multiple=True, metavar="NAME=VALUE", help="A target. Default: measure the original."
)
@click.option("--mini", metavar="CMD", help="The benchmark on a small subset.")
@click.option("--train", metavar="CMD", help="For phase 2: trains for {steps} steps, before the benchmark.")
@click.option("--train-entry", "train_entries", multiple=True, metavar="FILE", help="What --train starts.")
@click.option(
    "--vouch", "vouched", multiple=True, metavar="FILE", help="Its computed imports load none of your modules."
)
@click.option("--context", "context_paths", multiple=True, metavar="PATH", help="Data, to be found in $DATA_DIR.")
@click.option(
    "--tolerance", multiple=True, metavar="N|N%", help="Repeatable; the widest counts. Default: 0.3 and 0.5%."
)
@click.option("--train-tolerance", multiple=True, metavar="N|N%", help="The same for phase 2. Default: 1%.")
@click.option("--sandbox", metavar="local|daytona|none", help="Default: local.")
@flags.as_json
def init(sandbox: str | None, as_json: bool, **options: Any) -> None:
    """Make the folder PROJECT, with a copy of the code and a plan."""
    handlers.refactor.init(options, sandbox, as_json)


@subcommands.command()
@click.argument("project", required=False)
@click.option("--yes", is_flag=True, help="Take the safe answer to each question. It never allows a model file.")
@click.option("--target", "targets", multiple=True, metavar="PATH", help="In place of the plan's next files.")
@click.option("--allow", multiple=True, metavar="PATH", help="Let this model file change.")
@click.option("--decide", type=click.Choice(["accept", "revert", "investigate"]), help="If the round does not pass.")
@click.option("--full", is_flag=True, help="Run the full benchmark, even if this is no milestone.")
@click.option("--train-steps", type=int, metavar="N", help="For each comparison in phase 2.")
@click.option("--promote", multiple=True, metavar="STAGE", help="When no round is left: point this stage at the code.")
@flags.model
@click.option("--sandbox", metavar="local|daytona|none", help="Default: local.")
@click.option("--max-steps", type=int, metavar="N", help="Model replies. Default: 100.")
@click.option("--max-tokens", type=int, metavar="N", help="Stop after this many tokens.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop after this many dollars.")
@flags.as_json
def run(project: str | None, model: str | None, sandbox: str | None, as_json: bool, **options: Any) -> None:
    """Run one round, or go on with an unfinished one."""
    handlers.refactor.run(project, options, {"model": model, "sandbox": sandbox}, as_json)


@subcommands.command()
@click.argument("project", required=False)
@flags.as_json
def status(project: str | None, as_json: bool) -> None:
    """Show a project's progress."""
    handlers.refactor.status(project, as_json)


@subcommands.command()
@click.argument("project", required=False)
@flags.as_json
def report(project: str | None, as_json: bool) -> None:
    """Write an audit of the rounds, as one HTML file."""
    handlers.refactor.report(project, as_json)
