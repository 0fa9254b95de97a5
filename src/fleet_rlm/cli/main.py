"""The command line's entry point. Whatever changes the whole process is set up here, and never in the library."""

import gc
import io
import sys

import click

from fleet_rlm.cli.commands import evaluation, forges, missions, refactor, servers, standalone

_MODULES = (missions, forges, standalone, servers, refactor, evaluation)


@click.group(
    commands=[command for module in _MODULES for command in module.group.commands.values()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="fleet-rlm")
def main() -> None:
    """Hand it a plan, get back a branch of verified commits.

    Start with `fleet-rlm demo`, which needs no key.
    """
    gc.set_threshold(300_000)  # Start-up makes about 200,000 objects, and collecting among them takes a tenth of it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal may not know UTF-8.
