"""Commands and their flags. Anything slow to import is imported inside a command, so that help is instant."""

import gc
import io
import sys
from pathlib import Path
from typing import Any

import click

from fleet_rlm.cli.eval_flags import evaluate, optimize
from fleet_rlm.cli.flags import batch_flag, json_flag, lend_flags, limit_flags, repo_flag, sandbox_flag, server_flags
from fleet_rlm.cli.init_flags import init
from fleet_rlm.cli.refactor import refactor


@click.group(
    commands=[init, refactor, evaluate, optimize],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="fleet-rlm")
def main() -> None:
    """Hand it a plan, get back a branch of verified commits.

    Start with `fleet-rlm demo`, which needs no key.
    """
    gc.set_threshold(50_000)  # At the default, collections during the imports take a tenth of the start-up.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal may not know UTF-8.


@main.command()
@click.argument("features", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--task", metavar="TEXT", help="One feature in words, in place of a file.")
@click.option("--goal", metavar="TEXT", help="Plan the features first, and run them once you approve.")
@click.option("--yes", is_flag=True, help="With --goal: run a plan that passes its checks without asking.")
@click.option("--repo", default=".", metavar="PATH|URL", help="A git checkout or URL. Default: this folder.")
@click.option("--ref", default="HEAD", metavar="REV", help="The commit to start from. Default: HEAD.")
@click.option("--id", metavar="ID", help="Names the mission and its branch, fleet/ID.")
@click.option("--skill", default="backend-worker", metavar="NAME", help="For features that name none.")
@click.option("--model", metavar="PROVIDER/NAME", help="Default: FLEET_RLM_MODEL.")
@sandbox_flag()
@lend_flags()
@click.option("--context", "context_paths", multiple=True, metavar="PATH", help="A file or folder for workers to read.")
@click.option("--volume", metavar="NAME", help="Where workers save files. Default: the repository's own.")
@batch_flag()
@limit_flags
@click.option("--record", metavar="FILE", help="Write the model's replies to a file.")
@click.option("--replay", metavar="FILE", help="Take the replies from such a file, and call no model.")
@json_flag()
def run(goal: str | None, yes: bool, as_json: bool, **options: Any) -> None:
    """Build features, and land each verified one on a new branch.

    FEATURES is a features.json, a Markdown plan or a mission folder. Your working tree and branch are not touched.
    """
    from fleet_rlm.cli import actions

    settings = {name: options.pop(name) for name in ("model", "sandbox", "volume", "batch_concurrency", "copy", "env")}
    if goal is not None:
        from fleet_rlm.cli import planning

        if options["features"] or options["task"] is not None or options["replay"]:
            raise click.UsageError("--goal goes with none of FEATURES, --task and --replay.")
        options["features"] = planning.approved(goal, yes, options, settings, as_json)
    actions.drive(lambda fleet: fleet.run(**options), as_json, **settings)


@main.command()
@click.argument("id")
@click.option("--model", metavar="PROVIDER/NAME", help="Default: the mission's own.")
@lend_flags()
@limit_flags
@json_flag()
def resume(id: str, as_json: bool, **limits: Any) -> None:
    """Carry on with a mission from its last finished step."""
    from fleet_rlm.cli import actions

    settings = {name: limits.pop(name) for name in ("model", "copy", "env")}
    actions.drive(lambda fleet: fleet.resume(id, **limits), as_json, **settings)


@main.command()
@click.argument("id")
@click.argument("text")
@click.option("--question", metavar="ID", help="The question's id, or its feature's. Needed if several are open.")
@json_flag()
def answer(id: str, text: str, question: str | None, as_json: bool) -> None:
    """Answer a question. To a review, TEXT is `accept` or the reason to reject."""
    from fleet_rlm.cli import actions

    actions.steer(lambda fleet: fleet.answer(id, text, question=question), as_json)


@main.command()
@click.argument("id")
@click.argument("feature")
@click.option("--note", default="", metavar="TEXT", help="What its next workers should know.")
@json_flag()
def retry(id: str, feature: str, note: str, as_json: bool) -> None:
    """Give a failed feature its attempts anew."""
    from fleet_rlm.cli import actions

    actions.steer(lambda fleet: fleet.retry(id, feature, note=note), as_json)


@main.command()
@click.argument("id")
@click.argument("feature")
@json_flag()
def skip(id: str, feature: str, as_json: bool) -> None:
    """Go on without a feature, and let its dependants start."""
    from fleet_rlm.cli import actions

    actions.steer(lambda fleet: fleet.skip(id, feature), as_json)


@main.command()
@click.argument("id")
@json_flag()
def cancel(id: str, as_json: bool) -> None:
    """End a mission for good. What has landed stays."""
    from fleet_rlm.cli import actions

    actions.steer(lambda fleet: fleet.cancel(id), as_json)


@main.command()
@click.option("--workers", type=int, default=4, metavar="N", help="Attempts at once. Default: 4.")
@click.option("--model", metavar="PROVIDER/NAME", help="It takes only missions that use it. Default: FLEET_RLM_MODEL.")
@sandbox_flag()
def worker(workers: int, **settings: Any) -> None:
    """Work on other machines' missions, through FLEET_RLM_DATABASE_URL."""
    from fleet_rlm.cli import actions

    actions.worker(workers, **settings)


@main.command("gc")
@click.option("--older-than", type=float, default=30, metavar="DAYS", help="Default: 30.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@json_flag()
def collect(older_than: float, dry_run: bool, as_json: bool) -> None:
    """Remove old finished missions, chats and caches. Branches stay."""
    from fleet_rlm.cli import actions

    actions.gc(older_than, dry_run, as_json)


@main.command()
@click.argument("id")
@click.argument("feature", required=False)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def transcript(id: str, feature: str | None) -> None:
    """Print each attempt's prompt, steps, handoff and verdict as JSON."""
    from fleet_rlm.cli import actions

    actions.transcript(id, feature)


@main.command()
@repo_flag()
@click.option("--base", metavar="REV", help="What the change is to be merged into. Default, without --head: HEAD.")
@click.option("--head", metavar="REV", help="The change. Default: the working tree.")
@click.option("--handoff", metavar="FILE", help="Check this handoff's claims too.")
@click.option("--feature", metavar="FILE", help="The spec: its kind, offLimits, mayChangeTests and acceptance.")
@click.option("--coverage", is_flag=True, help="Report the changed Python lines that no test ran.")
@sandbox_flag()
@lend_flags()
@click.option("--markdown", is_flag=True, help="Print Markdown for a pull request.")
@json_flag()
def verify(as_json: bool, markdown: bool, **options: Any) -> None:
    """Judge anyone's change, with no model and no key.

    Exits 0 for accepted, 1 for rejected, 3 for needs-review and 2 for an error.
    """
    from fleet_rlm.cli import actions

    if as_json and markdown:
        raise click.UsageError("Give either --json or --markdown.")
    settings = {name: options.pop(name) for name in ("sandbox", "copy", "env")}
    actions.verify(options, settings, as_json, markdown)


@main.command()
@click.option("--live", is_flag=True, help="Use your model in place of the recording.")
@click.option("--sandbox", default="local", metavar="local|daytona|none", help="Default: local, whatever the settings.")
@json_flag()
def demo(live: bool, sandbox: str, as_json: bool) -> None:
    """Run a small example mission. It needs no key."""
    from fleet_rlm.cli import actions

    actions.drive(lambda fleet: fleet.demo(live=live), as_json, sandbox=sandbox)


@main.command()
@click.argument("id", required=False)
@json_flag()
def status(id: str | None, as_json: bool) -> None:
    """Show one mission, or list them all."""
    from fleet_rlm.cli import actions

    actions.status(id, as_json)


@main.command()
@click.argument("id")
@click.option("--full", is_flag=True, help="With each call's arguments and output, and the verifier's evidence.")
@click.option("--follow", "-f", is_flag=True, help="Go on while it runs, with the live board in a terminal.")
@json_flag()
def log(id: str, full: bool, follow: bool, as_json: bool) -> None:
    """Show what happened in a mission, step by step."""
    from fleet_rlm.cli import actions

    actions.log(id, full, follow, as_json)


@main.command()
@repo_flag()
@sandbox_flag()
@lend_flags()
@json_flag()
def doctor(repo: str, as_json: bool, **settings: Any) -> None:
    """Try git, the model, the sandbox and the gates."""
    from fleet_rlm.cli import actions

    actions.check(lambda fleet: fleet.doctor(repo), as_json, **settings)


@main.command("daytona-smoke")
@click.option("--repo", required=True, metavar="URL|PATH", help="A repository to send in.")
@click.option("--ref", default="HEAD", metavar="REV", help="Default: HEAD.")
@json_flag()
def daytona_smoke(repo: str, ref: str, as_json: bool) -> None:
    """Try your Daytona account: key, create, clone, run, interpreter, volume and delete."""
    from fleet_rlm.cli import actions

    actions.check(lambda fleet: fleet.daytona_smoke(repo, ref), as_json)


@main.command()
@click.argument("question")
@click.argument("paths", nargs=-1)
@click.option("--model", metavar="PROVIDER/NAME", help="Default: FLEET_RLM_MODEL.")
@sandbox_flag()
@batch_flag()
@click.option("--max-steps", type=int, default=20, metavar="N", help="Pieces of code that it may run. Default: 20.")
@click.option("--max-tokens", type=int, metavar="N", help="Give up after this many tokens.")
@click.option("--max-cost", type=float, metavar="USD", help="Give up after this many dollars.")
@json_flag()
def ask(question: str, paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Answer a question from documents or a repository, with checked quotations.

    PATHS are PDF, DOCX, HTML or text files, or folders of them. Default: this folder.
    """
    from fleet_rlm.cli import reading

    limits = {name: options.pop(name) for name in ("max_steps", "max_tokens", "max_cost")}
    reading.ask(question, paths, limits, as_json, **options)


@main.command()
@click.argument("name", required=False)
@click.argument("path", default="")
@click.option("--download", metavar="FOLDER", help="Copy the files there.")
@sandbox_flag()
@json_flag()
def volumes(name: str | None, path: str, download: str | None, sandbox: str | None, as_json: bool) -> None:
    """List the volumes, or the files that workers saved in one."""
    from fleet_rlm.cli import reading

    if download and name is None:
        raise click.UsageError("--download needs the volume's NAME.")
    reading.volumes(name, path, download, sandbox, as_json)


@main.command()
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
@sandbox_flag()
@click.option("--context", "context_paths", multiple=True, metavar="PATH", help="A file or folder for it to read.")
@lend_flags()
@click.option("--volume", metavar="NAME", help="Where it saves files. Default: the repository's own.")
@batch_flag()
@click.option("--max-steps", type=int, default=50, metavar="N", help="Model replies in each turn. Default: 50.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop once the chat has cost this many dollars.")
@json_flag()
def chat(listing: bool, as_json: bool, **options: Any) -> None:
    """Talk with an agent that works on a sandboxed copy of a repository.

    /help lists its commands. Piped lines are taken as messages, one by one.
    """
    from fleet_rlm.cli.chat import program

    if options["id"] is not None and (options["ref"] or options["volume"] or options["sandbox"]):
        raise click.UsageError("A chat keeps its --ref, --volume and --sandbox. Leave them out, or begin a new one.")
    if listing:
        program.list_chats(as_json)
    else:
        program.run(as_json=as_json, **options)


@main.command("serve-api")
@server_flags(8000)
def serve_api(**options: Any) -> None:
    """Serve missions, verdicts and chat over HTTP. Clients need FLEET_RLM_TOKEN, or the token that is printed."""
    from fleet_rlm.cli import servers

    servers.api(**options)


@main.command()
@server_flags(8100)
@click.option("--no-open", is_flag=True, help="Only print the address.")
def web(**options: Any) -> None:
    """Open the Workbench, Volumes and Settings in a browser. It also serves the API."""
    from fleet_rlm.cli import servers

    servers.web(**options)


@main.command("serve-mcp")
@click.option(
    "--transport", type=click.Choice(["stdio", "streamable-http", "http"]), default="stdio", help="Default: stdio."
)
@server_flags(8001)
def serve_mcp(**options: Any) -> None:
    """Serve missions, verdicts and answers to an MCP client."""
    from fleet_rlm.cli import servers

    servers.mcp(**options)


@main.command()
@click.argument("goal", required=False)
@click.option("--from", "features", metavar="FILE", help="In place of a goal: find this serial plan's dependencies.")
@click.option("--repo", default=".", metavar="PATH|URL", help="A git checkout or URL. Default: this folder.")
@click.option("--ref", default="HEAD", metavar="REV", help="Default: HEAD.")
@click.option("--out", "folder", metavar="FOLDER", help="Default: a new one in the home, out of the workers' sight.")
@click.option("--model", metavar="PROVIDER/NAME", help="Default: FLEET_RLM_MODEL.")
@sandbox_flag()
@click.option("--context", "context_paths", multiple=True, metavar="PATH", help="A file or folder for it to read.")
@lend_flags()
@click.option("--max-steps", type=int, metavar="N", help="Model replies. Default: 100.")
@click.option("--max-tokens", type=int, metavar="N", help="Give up after this many tokens.")
@click.option("--max-cost", type=float, metavar="USD", help="Give up after this many dollars.")
@json_flag()
def plan(as_json: bool, **options: Any) -> None:
    """Turn a goal into a mission folder for you to edit and run."""
    from fleet_rlm.cli import planning

    if options["goal"] and not options["features"] and planning.names_a_file(options["goal"]):
        options["goal"], options["features"] = None, options["goal"]
    settings = {name: options.pop(name) for name in ("model", "sandbox", "copy", "env")}
    planning.plan(options, settings, as_json)


@main.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@json_flag()
def inspect(file: Path, as_json: bool) -> None:
    """Show how a plan, mission folder, skill, manifest, contract or handoff is read."""
    from fleet_rlm.cli import inspecting

    inspecting.inspect(file, as_json)


@main.command()
@click.argument("id")
@json_flag()
def report(id: str, as_json: bool) -> None:
    """Print a mission in Markdown, for a pull request."""
    from fleet_rlm.cli import actions

    actions.report(id, as_json)


@main.command()
@click.argument("id")
@click.option("--out", metavar="FOLDER", help="Default: ID-export.")
@json_flag()
def export(id: str, out: str | None, as_json: bool) -> None:
    """Write a mission's features and handoffs in Factory's form."""
    from fleet_rlm.cli import actions

    actions.export(id, out, as_json)
