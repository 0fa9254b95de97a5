"""The commands that run, steer and show missions."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from fleet_rlm.cli import flags, handlers
from fleet_rlm.cli.errors import GuardedGroup

group = GuardedGroup()


@group.command()
@click.argument("features", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--task", metavar="TEXT", help="One feature in words, in place of a file.")
@click.option("--issue", metavar="URL", help="An issue on GitHub, Gitea or Forgejo to resolve.")
@click.option("--goal", metavar="TEXT", help="Plan the features first, and run them once you approve.")
@click.option("--yes", is_flag=True, help="With --goal: run a plan that passes its checks without asking.")
@flags.repo
@click.option("--ref", default="HEAD", metavar="REV", help="The commit to start from. Default: HEAD.")
@click.option("--id", metavar="ID", help="Names the mission and its branch, fleet/ID.")
@click.option("--skill", default="backend-worker", metavar="NAME", help="For features that name none.")
@flags.model
@flags.agent
@flags.sandbox
@flags.lending
@flags.mcp_config
@flags.context
@click.option("--volume", metavar="NAME", help="Where workers save files. Default: the repository's own.")
@flags.batch_concurrency
@flags.mission_limits
@click.option("--record", metavar="FILE", help="Write the model's replies to a file.")
@click.option("--replay", metavar="FILE", help="Take the replies from such a file, and call no model.")
@flags.as_json
def run(goal: str | None, yes: bool, as_json: bool, **options: Any) -> None:
    """Build features, and land each verified one on a new branch.

    FEATURES is a features.json, a Markdown plan or a mission folder. Your working tree and branch are not touched.
    """
    settings = flags.take_settings(options)
    if goal is not None:
        if options["features"] or options["task"] is not None or options["replay"] or options["issue"] is not None:
            raise click.UsageError("--goal goes with none of FEATURES, --task, --issue and --replay.")
        options["features"] = handlers.plan.plan_and_confirm(goal, yes, options, settings, as_json)
    is_chosen = click.get_current_context().get_parameter_source("repo") is not ParameterSource.DEFAULT
    if is_chosen and options["repo"] == ".":
        options["repo"] = Path.cwd()  # The default would give way to an issue's own repository.
    handlers.missions.run(lambda fleet: fleet.run(**options), as_json, **settings)


@group.command()
@click.option("--live", is_flag=True, help="Use your model in place of the recording.")
@click.option("--sandbox", default="local", metavar="local|daytona|none", help="Default: local, whatever the settings.")
@flags.as_json
def demo(live: bool, sandbox: str, as_json: bool) -> None:
    """Run a small example mission. It needs no key."""
    handlers.missions.run(lambda fleet: fleet.demo(live=live), as_json, sandbox=sandbox)


@group.command()
@click.argument("id")
@click.option("--model", metavar="PROVIDER/NAME", help="Default: the mission's own.")
@flags.lending
@flags.mcp_config
@flags.mission_limits
@flags.as_json
def resume(id: str, as_json: bool, **options: Any) -> None:
    """Carry on with a mission from its last finished step."""
    settings = flags.take_settings(options)
    handlers.missions.run(lambda fleet: fleet.resume(id, **options), as_json, **settings)


@group.command()
@click.argument("id")
@click.option("--onto", metavar="REV", help="Default: the branch that the mission began on.")
@click.option("--model", metavar="PROVIDER/NAME", help="For conflicts. Default: the mission's own.")
@flags.lending
@flags.mcp_config
@flags.mission_limits
@flags.as_json
def sync(id: str, as_json: bool, **options: Any) -> None:
    """Bring a mission's branch up to date with its base.

    It rebases until the branch has been pushed, and merges after that. Conflicts go to workers.
    """
    settings = flags.take_settings(options)
    handlers.missions.run(lambda fleet: fleet.sync(id, **options), as_json, **settings)


@group.command()
@click.argument("id")
@click.argument("text")
@click.option("--question", metavar="ID", help="The question's id, or its feature's. Needed if several are open.")
@flags.as_json
def answer(id: str, text: str, question: str | None, as_json: bool) -> None:
    """Answer a question. To a review, TEXT is `accept` or the reason to reject."""
    handlers.missions.change(lambda fleet: fleet.answer(id, text, question=question), as_json)


@group.command()
@click.argument("id")
@click.argument("text")
@click.option("--feature", metavar="NAME", help="The feature whose workers it is for. Default: all.")
@flags.as_json
def steer(id: str, text: str, feature: str | None, as_json: bool) -> None:
    """Send a message to a mission's workers. It becomes part of the spec."""
    handlers.missions.change(lambda fleet: fleet.steer(id, text, feature=feature), as_json)


@group.command()
@click.argument("id")
@click.argument("features", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--task", metavar="TEXT", help="One new feature in words, in place of a file.")
@flags.as_json
def amend(id: str, features: Path | None, task: str | None, as_json: bool) -> None:
    """Add features to a mission, or reword those that have not landed.

    FEATURES is any plan that `run` takes. A new id is added, and a known one is reworded.
    """
    handlers.missions.change(lambda fleet: fleet.amend(id, features, task=task), as_json)


@group.command()
@click.argument("id")
@click.argument("feature")
@click.option("--note", default="", metavar="TEXT", help="What its next workers should know.")
@flags.as_json
def retry(id: str, feature: str, note: str, as_json: bool) -> None:
    """Give a failed feature its attempts anew."""
    handlers.missions.change(lambda fleet: fleet.retry(id, feature, note=note), as_json)


@group.command()
@click.argument("id")
@click.argument("feature")
@flags.as_json
def skip(id: str, feature: str, as_json: bool) -> None:
    """Go on without a feature, and let its dependants start."""
    handlers.missions.change(lambda fleet: fleet.skip(id, feature), as_json)


@group.command()
@click.argument("id")
@flags.as_json
def cancel(id: str, as_json: bool) -> None:
    """End a mission for good. What has landed stays."""
    handlers.missions.change(lambda fleet: fleet.cancel(id), as_json)


@group.command()
@click.argument("id", required=False)
@flags.as_json
def status(id: str | None, as_json: bool) -> None:
    """Show one mission, or list them all."""
    handlers.missions.status(id, as_json)


@group.command()
@click.argument("id")
@click.option("--full", is_flag=True, help="With each call's arguments and output, and the verifier's evidence.")
@click.option("--follow", "-f", is_flag=True, help="Go on while it runs, with the live board in a terminal.")
@flags.as_json
def log(id: str, full: bool, follow: bool, as_json: bool) -> None:
    """Show what happened in a mission, step by step."""
    handlers.missions.log(id, full, follow, as_json)


@group.command()
@click.argument("id")
@click.argument("feature", required=False)
@click.option("--json", "as_json", is_flag=True, flag_value=True, default=True, hidden=True)
def transcript(id: str, feature: str | None, as_json: bool) -> None:
    """Print each attempt's prompt, steps, handoff and verdict as JSON."""
    handlers.missions.transcript(id, feature)


@group.command()
@click.argument("id")
@flags.as_json
def report(id: str, as_json: bool) -> None:
    """Print a mission in Markdown, for a pull request."""
    handlers.missions.report(id, as_json)


@group.command()
@click.argument("id")
@click.option("--out", metavar="FOLDER", help="Default: ID-export.")
@flags.as_json
def export(id: str, out: str | None, as_json: bool) -> None:
    """Write a mission's features and handoffs in Factory's form."""
    handlers.missions.export(id, out, as_json)
