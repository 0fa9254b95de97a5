from fleet_rlm.domain.attempt import LoggedCommand
from fleet_rlm.domain.sandbox import Result
from fleet_rlm.runtime.session.sandbox import MAX_LOGGED, CommandLog


def test_the_log_keeps_the_commands_that_ran_last():
    log = CommandLog((), "tree")
    for number in range(2 * MAX_LOGGED):
        log.add(f"echo {number}", Result(0, ""))
        log.add("make test", Result(number % 2, ""))
    log.set_tree("tree")
    assert len(log.entries) == MAX_LOGGED and log.entries[-1].exit_code == 1
    assert [entry.command for entry in log.entries[-2:]] == [
        LoggedCommand.key(command) for command in (f"echo {2 * MAX_LOGGED - 1}", "make test")
    ]
