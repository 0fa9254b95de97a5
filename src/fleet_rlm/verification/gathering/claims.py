"""Gathers the evidence on a handoff's commands: the worker's own log first, and else a repeat."""

from collections.abc import Mapping, Sequence

from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification.evidence import ClaimedCommand
from fleet_rlm.verification.runs import Runs, Side

MAX_REPEATS = 30
MIN_TIMEOUT = 60


def check(
    runs: Runs, head: Side, handoff: Handoff, log: Sequence[LoggedCommand], gates: Mapping[str, Result]
) -> tuple[ClaimedCommand, ...]:
    """Check each command's last entry, if it is a success. A failure may be a red phase or the expected result."""
    last = {LoggedCommand.plain(run.command): run for run in handoff.verification.commands_run}
    claimed = {plain: run.command for plain, run in last.items() if run.exit_code == 0 and plain}
    logged = {entry.command: entry for entry in log}
    known = {LoggedCommand.plain(command): result for command, result in gates.items()}

    def is_shown(plain: str) -> bool:
        entry = logged.get(LoggedCommand.key(plain))
        return entry is not None and entry.exit_code == 0 and entry.tree == head.tree.id

    unproven = {plain: command for plain, command in claimed.items() if not is_shown(plain)}
    timeout = min(runs.timeout, max([MIN_TIMEOUT, *(3 * result.seconds for result in gates.values())]))
    to_repeat = [command for plain, command in unproven.items() if plain not in known]
    repeats = runs.commands(head, to_repeat[:MAX_REPEATS], timeout)
    return tuple(
        ClaimedCommand(
            command,
            known.get(plain) or repeats.get(command),
            entry.exit_code if (entry := logged.get(LoggedCommand.key(plain))) else None,
            plain in known,
        )
        for plain, command in unproven.items()
    )
