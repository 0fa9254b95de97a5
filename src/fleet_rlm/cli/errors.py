"""Turns errors and signals into a message and an exit code, for every command."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import click

from fleet_rlm.domain.errors import FleetError, Outage

BAD_INPUT, INTERRUPTED = 2, 130
EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 1, "waiting": 3, "running": 3}
EXIT_CODES |= {"accepted": 0, "rejected": 1, "error": BAD_INPUT, "needs-review": 3}


def on_termination(handler: Callable[..., object]) -> None:
    """Handle a plain `kill` and a closed terminal. A signal that is ignored, as under nohup, stays so."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


class GuardedCommand(click.Command):
    """Prints an error as one message, and treats a closed terminal or a plain `kill` as Ctrl-C."""

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A script's `&` starts us with it ignored.
        on_termination(signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except (FleetError, Outage, OSError) as error:
            from fleet_rlm.cli.display.terminal import print_error

            print_error(error, as_json=ctx.params.get("as_json", False))
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


class GuardedGroup(click.Group):
    command_class, group_class = GuardedCommand, type
