"""`init` and its flags."""

from typing import Any

import click

from fleet_rlm.cli.flags import json_flag, lend_flags, sandbox_flag

_LIMITS = ("max_steps", "max_tokens", "max_cost")


@click.command()
@click.option("--repo", default=".", metavar="PATH|URL", help="A git checkout or URL. Default: this folder.")
@click.option("--explore", is_flag=True, help="Have a worker write the manifest, and a program prove it.")
@click.option("--adopt", is_flag=True, help="Use the last draft. With --explore: use the new one if it is proven.")
@click.option("--home", is_flag=True, help="Keep the manifest in fleet-rlm's home, and not in the repository.")
@click.option("--claude", is_flag=True, help="Also write skills, agents and an MCP entry for Claude Code.")
@lend_flags()
@click.option("--model", metavar="PROVIDER/NAME", help="For --explore. Default: FLEET_RLM_MODEL.")
@sandbox_flag()
@click.option("--max-steps", type=int, metavar="N", help="For --explore: model replies. Default: 100.")
@click.option("--max-tokens", type=int, metavar="N", help="For --explore: stop after this many tokens.")
@click.option("--max-cost", type=float, metavar="USD", help="For --explore: stop after this many dollars.")
@json_flag()
def init(repo: str, explore: bool, adopt: bool, home: bool, claude: bool, as_json: bool, **settings: Any) -> None:
    """Write the manifest, which says how the repository is installed and tested.

    With --explore it exits 0 once the manifest is adopted, 3 if it waits for you, and 1 if it is unproven or dropped.
    """
    from fleet_rlm.cli.initializing import Init

    limits = {name: settings.pop(name) for name in _LIMITS}
    if claude and (explore or adopt):
        raise click.UsageError("--claude goes with neither --explore nor --adopt. Run `init --claude` on its own.")
    if not explore and any(value is not None for value in (settings["model"], *limits.values())):
        raise click.UsageError("--model and the limits are for --explore.")
    command = Init(repo, settings, as_json)
    if explore:
        command.explore(limits, adopt=adopt or home, home=home)
    elif adopt:
        command.adopt(home=home)
    else:
        command.infer(claude=claude, home=home)
