"""Opens pull requests, and watches a repository."""

import time
from contextlib import suppress
from typing import Any

from fleet_rlm.cli.display.terminal import console, plain, print_json, print_result
from fleet_rlm.fleet import Fleet


def pull_request(id: str, base: str | None, remote: str | None, as_json: bool) -> None:
    pull = Fleet().pull_request(id, base=base, remote=remote)
    print_result(pull, f"{'Opened' if pull.created else 'Updated'} {pull.url}", as_json=as_json)


def watch(options: dict[str, Any], settings: dict[str, Any], as_json: bool) -> None:
    def note(text: str) -> None:
        with suppress(OSError, SystemExit):  # The work outlives whoever was reading about it.
            errors.print(plain(f"{time.strftime('%X')} {text}"), soft_wrap=True)

    errors = console(stderr=True)
    with Fleet(**settings) as fleet:
        missions = fleet.watch(**options, on_note=note)
    if as_json:
        print_json({"missions": missions})
