"""The commands that work with pull requests."""

from typing import Any

import click

from fleet_rlm.cli import flags, handlers
from fleet_rlm.cli.errors import GuardedGroup

group = GuardedGroup()


@group.command()
@click.argument("id")
@click.option("--base", metavar="BRANCH", help="The branch to merge into. Default: the one that the mission began on.")
@click.option("--remote", metavar="NAME", help="For a checkout: where to push. Default: origin, or the only remote.")
@flags.as_json
def pr(id: str, base: str | None, remote: str | None, as_json: bool) -> None:
    """Push a mission's branch, and open or update its pull request."""
    handlers.forges.pull_request(id, base, remote, as_json)


@group.command()
@click.option("--repo", required=True, metavar="URL", help="A repository on GitHub, Gitea or Forgejo.")
@click.option("--label", required=True, metavar="NAME", help="The label by which a maintainer hands over an issue.")
@click.option("--ref", default="HEAD", metavar="BRANCH", help="The branch to build on. Default: the repository's.")
@click.option("--skill", default="backend-worker", metavar="NAME", help="The workers' skill.")
@click.option("--interval", type=float, default=60, metavar="SECONDS", help="Between looks at the forge. Default: 60.")
@click.option("--max-missions", type=int, default=2, metavar="N", help="Missions that run at once. Default: 2.")
@click.option("--once", is_flag=True, help="Do what there is to do now, and then exit.")
@flags.model
@flags.agent
@flags.sandbox
@flags.lending
@flags.mcp_config
@flags.limits
@flags.as_json
def watch(as_json: bool, **options: Any) -> None:
    """Turn labelled issues into pull requests, and tend those. It never merges.

    The limits hold for each issue, with all its follow-ups. --max-cost or --max-tokens is required.
    """
    settings = flags.take_settings(options)
    handlers.forges.watch(options, settings, as_json)
