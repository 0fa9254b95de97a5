"""The commands that need no mission."""

from pathlib import Path
from typing import Any

import click

from fleet_rlm.cli import flags, handlers
from fleet_rlm.cli.errors import GuardedGroup

group = GuardedGroup()


@group.command()
@flags.repo
@click.option("--explore", is_flag=True, help="Have a worker write the manifest, and a program prove it.")
@click.option("--adopt", is_flag=True, help="Use the last draft. With --explore: use the new one if it is proven.")
@click.option("--home", is_flag=True, help="Keep the manifest in fleet-rlm's home, and not in the repository.")
@click.option("--claude", is_flag=True, help="Also write skills, agents and an MCP entry for Claude Code.")
@flags.lending
@click.option("--model", metavar="PROVIDER/NAME", help="For --explore. Default: FLEET_RLM_MODEL.")
@flags.sandbox
@click.option("--max-steps", type=int, metavar="N", help="For --explore: model replies. Default: 100.")
@click.option("--max-tokens", type=int, metavar="N", help="For --explore: stop after this many tokens.")
@click.option("--max-cost", type=float, metavar="USD", help="For --explore: stop after this many dollars.")
@flags.as_json
def init(repo: str, explore: bool, adopt: bool, home: bool, claude: bool, as_json: bool, **settings: Any) -> None:
    """Write the manifest, which says how the repository is installed and tested.

    With --explore it exits 0 once the manifest is adopted, 3 if it waits for you, and 1 if it is unproven or dropped.
    """
    limits = flags.take(settings, "max_steps", "max_tokens", "max_cost")
    if claude and (explore or adopt):
        raise click.UsageError("--claude goes with neither --explore nor --adopt. Run `init --claude` on its own.")
    if not explore and any(value is not None for value in (settings["model"], *limits.values())):
        raise click.UsageError("--model and the limits are for --explore.")
    command = handlers.init.Init(repo, settings, as_json)
    if explore:
        command.explore(limits, adopt=adopt or home, home=home)
    elif adopt:
        command.adopt(home=home)
    else:
        command.infer(claude=claude, home=home)


@group.command()
@click.argument("goal", required=False)
@click.option(
    "--from", "features", metavar="FILE", help="Change this plan as GOAL says, or else find its dependencies."
)
@flags.repo
@flags.ref
@click.option("--out", "folder", metavar="FOLDER", help="Default: a new one in the home, out of the workers' sight.")
@flags.model
@flags.sandbox
@flags.context
@flags.lending
@flags.mcp_config
@click.option("--max-steps", type=int, metavar="N", help="Model replies. Default: 100.")
@flags.budget
@flags.as_json
def plan(as_json: bool, **options: Any) -> None:
    """Turn a goal into a mission folder for you to edit and run."""
    if options["goal"] and not options["features"] and handlers.plan.names_a_file(options["goal"]):
        options["goal"], options["features"] = None, options["goal"]
    settings = flags.take_settings(options)
    handlers.plan.plan(options, settings, as_json)


@group.command()
@click.option("--repo", metavar="PATH|URL", help="A git checkout or URL. Default: this folder.")
@click.option("--ref", metavar="REV", help="The commit to start from. Default: HEAD.")
@click.option(
    "--continue",
    "-c",
    "id",
    is_flag=False,
    flag_value="",
    metavar="[ID]",
    help="Pick up a chat. Default: this repository's last.",
)
@click.option("--list", "listing", is_flag=True, help="List the stored chats.")
@click.option("--model", metavar="PROVIDER/NAME", help="Default: the chat's own, or FLEET_RLM_MODEL.")
@flags.sandbox
@flags.context
@flags.lending
@flags.mcp_config
@click.option("--volume", metavar="NAME", help="Where it saves files. Default: the repository's own.")
@flags.batch_concurrency
@click.option("--max-steps", type=int, default=50, metavar="N", help="Model replies in each turn. Default: 50.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop once the chat has cost this many dollars.")
@flags.as_json
def chat(listing: bool, as_json: bool, **options: Any) -> None:
    """Talk with an agent that works on a sandboxed copy of a repository.

    /help lists its commands. Piped lines are taken as messages, one by one.
    """
    from fleet_rlm.cli.chat import loop

    if options["id"] is not None and (options["ref"] or options["volume"] or options["sandbox"]):
        raise click.UsageError("A chat keeps its --ref, --volume and --sandbox. Leave them out, or begin a new one.")
    if listing:
        loop.list_chats(as_json)
    else:
        loop.run(as_json=as_json, **options)


@group.command()
@flags.checkout
@click.option("--base", metavar="REV", help="What the change is to be merged into. Default, without --head: HEAD.")
@click.option("--head", metavar="REV", help="The change. Default: the working tree.")
@click.option("--handoff", metavar="FILE", help="Check this handoff's claims too.")
@click.option("--feature", metavar="FILE", help="The spec: its kind, offLimits, mayChangeTests and acceptance.")
@click.option("--coverage", is_flag=True, help="Try every affected test on the changed lines, however slow.")
@flags.sandbox
@flags.lending
@click.option("--markdown", is_flag=True, help="Print Markdown for a pull request.")
@flags.as_json
def verify(as_json: bool, markdown: bool, **options: Any) -> None:
    """Judge anyone's change, with no model and no key.

    Exits 0 for accepted, 1 for rejected, 3 for needs-review and 2 for an error.
    """
    if as_json and markdown:
        raise click.UsageError("Give either --json or --markdown.")
    settings = flags.take_settings(options)
    handlers.standalone.verify(options, settings, as_json, markdown)


@group.command()
@click.argument("question")
@click.argument("paths", nargs=-1)
@flags.model
@flags.sandbox
@flags.batch_concurrency
@click.option("--max-steps", type=int, default=20, metavar="N", help="Pieces of code that it may run. Default: 20.")
@flags.budget
@flags.as_json
def ask(question: str, paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Answer a question from documents or a repository, with checked quotations.

    PATHS are PDF, DOCX, HTML or text files, or folders of them. Default: this folder.
    """
    limits = flags.take(options, "max_steps", "max_tokens", "max_cost")
    handlers.standalone.ask(question, paths, limits, as_json, **options)


@group.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@flags.as_json
def inspect(file: Path, as_json: bool) -> None:
    """Show how a plan, mission folder, skill, manifest, contract or handoff is read."""
    handlers.inspect.inspect(file, as_json)


@group.command()
@click.argument("name", required=False)
@click.argument("path", default="")
@click.option("--download", metavar="FOLDER", help="Copy the files there.")
@flags.sandbox
@flags.as_json
def volumes(name: str | None, path: str, download: str | None, sandbox: str | None, as_json: bool) -> None:
    """List the volumes, or the files that workers saved in one."""
    if download and name is None:
        raise click.UsageError("--download needs the volume's NAME.")
    handlers.standalone.volumes(name, path, download, sandbox, as_json)


@group.command()
@flags.checkout
@flags.agent
@flags.sandbox
@flags.lending
@flags.mcp_config
@flags.as_json
def doctor(repo: str, as_json: bool, **settings: Any) -> None:
    """Try git, the model, the sandbox, any agent or MCP server, and the gates."""
    handlers.standalone.check(lambda fleet: fleet.doctor(repo), as_json, **settings)


@group.command("daytona-smoke")
@click.option("--repo", required=True, metavar="URL|PATH", help="A repository to send in.")
@flags.ref
@flags.as_json
def daytona_smoke(repo: str, ref: str, as_json: bool) -> None:
    """Try your Daytona account: key, create, clone, run, interpreter, volume and delete."""
    handlers.standalone.check(lambda fleet: fleet.daytona_smoke(repo, ref), as_json)


@group.command("gc")
@click.option("--older-than", type=float, default=30, metavar="DAYS", help="Default: 30.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@flags.as_json
def collect(older_than: float, dry_run: bool, as_json: bool) -> None:
    """Remove old finished missions, chats and caches. Branches stay."""
    handlers.standalone.gc(older_than, dry_run, as_json)
