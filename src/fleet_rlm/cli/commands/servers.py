"""The commands that serve until they are stopped."""

from typing import Any

import click

from fleet_rlm.cli import flags, handlers
from fleet_rlm.cli.errors import GuardedGroup

group = GuardedGroup()


@group.command()
@flags.server(8100)
@click.option("--no-open", is_flag=True, help="Only print the address.")
def web(**options: Any) -> None:
    """Open the Workbench, Volumes and Settings in a browser. It also serves the API."""
    handlers.servers.web(**options)


@group.command("serve-api")
@flags.server(8000)
def serve_api(**options: Any) -> None:
    """Serve missions, verdicts and chat over HTTP. Clients need FLEET_RLM_TOKEN, or the token that is printed."""
    handlers.servers.api(**options)


@group.command("serve-mcp")
@click.option(
    "--transport", type=click.Choice(["stdio", "streamable-http", "http"]), default="stdio", help="Default: stdio."
)
@flags.server(8001)
def serve_mcp(**options: Any) -> None:
    """Serve missions, verdicts and answers to an MCP client."""
    handlers.servers.mcp(**options)


@group.command()
@click.option("--workers", type=int, default=4, metavar="N", help="Attempts at once. Default: 4.")
@click.option("--model", metavar="PROVIDER/NAME", help="It takes only missions that use it. Default: FLEET_RLM_MODEL.")
@flags.sandbox
@flags.mcp_config
def worker(workers: int, **settings: Any) -> None:
    """Work on other machines' missions, through FLEET_RLM_DATABASE_URL."""
    handlers.missions.worker(workers, **settings)
