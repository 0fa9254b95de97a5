"""The flags that several commands share."""

import re
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_SETTINGS = ("model", "agent", "sandbox", "volume", "batch_concurrency", "copy", "env", "mcp_config")


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
checkout = click.option("--repo", default=".", metavar="PATH", help="The git checkout. Default: this folder.")
repo = click.option("--repo", default=".", metavar="PATH|URL", help="A git checkout or URL. Default: this folder.")
ref = click.option("--ref", default="HEAD", metavar="REV", help="Default: HEAD.")
model = click.option("--model", metavar="PROVIDER/NAME", help="Default: FLEET_RLM_MODEL.")
agent = click.option(
    "--agent", metavar="NAME", help="Who builds: react, claude, codex, gemini, opencode or your own. Default: react."
)
sandbox = click.option(
    "--sandbox", metavar="local|daytona|none", help="Where commands run. none has no isolation. Default: local."
)
context = click.option(
    "--context", "context_paths", multiple=True, metavar="PATH|URL", help="A file, folder or web page for it to read."
)
batch_concurrency = click.option("--batch-concurrency", type=int, metavar="N", help="Sub-calls at once. Default: 8.")
lending = together(
    click.option("--copy", multiple=True, metavar="PATH", help="Lend an ignored file or folder. Workers can read it."),
    click.option("--env", multiple=True, metavar="NAME[=VALUE]", help="Lend a variable. Workers can read it."),
)
mcp_config = click.option("--mcp-config", metavar="FILE", help="MCP servers that give tools, in the form of .mcp.json.")
budget = together(
    click.option("--max-tokens", type=int, metavar="N", help="Give up after this many tokens."),
    click.option("--max-cost", type=float, metavar="USD", help="Give up after this many dollars."),
)
limits = together(
    click.option("--workers", type=int, metavar="N", help="Features built at once on this machine. Default: 4."),
    click.option("--attempts", type=int, metavar="N", help="Fresh workers for each feature. Default: 2."),
    click.option("--max-steps", type=int, metavar="N", help="Model replies in each attempt. Default: 100."),
    click.option("--attempt-tokens", type=int, metavar="N", help="End an attempt after this many tokens."),
    click.option("--attempt-cost", type=float, metavar="USD", help="End an attempt after this many dollars."),
    click.option("--attempt-minutes", type=float, metavar="N", help="End an attempt after this long."),
    click.option("--max-total-steps", type=int, metavar="N", help="Pause the mission after this many replies."),
    click.option("--max-tokens", type=int, metavar="N", help="Pause the mission after this many tokens."),
    click.option("--max-cost", type=float, metavar="USD", help="Pause the mission after this many dollars."),
    click.option("--max-minutes", type=float, metavar="N", help="Pause the mission after this much work."),
    click.option("--review-rounds", type=int, metavar="N", help="Fixes in a row for one feature. Default: 2."),
    click.option("--max-added-features", type=int, metavar="N", help="Beyond the plan's own. Default: 10."),
)
mission_limits = together(
    limits, click.option("--push", is_flag=True, help="For a URL: publish the branch whenever the run ends or waits.")
)


def server(port: int) -> Decorator:
    fetch_help = "Clients may name issues and pages on this host."
    root_help = "Clients reach no path outside. Default: this folder."
    return together(
        click.option("--port", type=click.IntRange(0, 65535), default=port, metavar="N", help=f"Default: {port}."),
        click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Default: 127.0.0.1, this machine alone."),
        click.option("--allow-host", multiple=True, metavar="NAME", help="Another name by which clients reach it."),
        click.option("--allow-fetch", multiple=True, metavar="HOST[:PORT]", help=fetch_help),
        click.option("--root", type=Path, default=".", metavar="FOLDER", help=root_help),
        model,
        sandbox,
        mcp_config,
    )


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove the named options, and return them."""
    return {name: options.pop(name) for name in names}


def take_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options that are arguments of `Fleet` itself, and return them."""
    return take(options, *(name for name in _SETTINGS if name in options))


def typed_arguments(options: Mapping[str, Any]) -> list[str]:
    """Repeat those of these single-valued options that the user typed, for a command that is printed."""
    running, words = click.get_current_context(), []
    for option in running.command.params:
        if option.name in options and running.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            value = options[option.name]
            words += [option.opts[0]] if value is True else [option.opts[0], str(value)]
    return words


def lending_arguments(options: Mapping[str, Any]) -> list[str]:
    """Repeat --copy, --env and --mcp-config for a command that is printed. A value is never shown."""
    words = [word for path in options["copy"] for word in ("--copy", path)]
    words += ["--mcp-config", options["mcp_config"]] if options.get("mcp_config") else []
    return words + [word for entry in options["env"] for word in ("--env", re.sub("(?s)=.*", "=VALUE", entry))]
