"""The program inside a sandbox, on Pythons and in processes that differ from the test run's own."""

import os
import sys
from contextlib import ExitStack, closing

import pytest

from fleet_rlm.domain.errors import SandboxLostError
from fleet_rlm.integrations.sandbox.client import GUEST, Resources
from fleet_rlm.integrations.sandbox.local.sandbox import Launch, LocalSandbox

UNAVAILABLE = "def unavailable(*args, **options): raise NotImplementedError('unavailable on this platform')"


@pytest.fixture
def guest_after(tmp_path):
    """Starts the guest in a Python that has first run the given code."""
    with ExitStack() as stack:

        def start(code):
            program = (
                f"import os, runpy, signal\n{UNAVAILABLE}\n{code}\nrunpy.run_path({str(GUEST)!r}, None, '__main__')"
            )
            launch = Launch([sys.executable, "-ISc", program], str(tmp_path), str(tmp_path), {"PATH": os.defpath})
            return stack.enter_context(closing(LocalSandbox(launch, Resources(), tmp_path, lambda: None)))

        yield start


def test_a_command_leads_its_own_session_where_posix_spawn_cannot_start_one(guest_after):
    box = guest_after("os.posix_spawn = os.posix_spawnp = unavailable")  # As in conda-forge's builds.
    result = box.run(f"exec '{sys.executable}' -c 'import os; print(os.getsid(0) == os.getpid())'", timeout=60)
    assert (result.exit_code, result.output) == (0, "True\n")


def test_streams_that_have_ended_hold_no_descriptors(guest_after):
    box = guest_after("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))")
    for _ in range(32):
        assert box.stream("exec cat").kill().exit_code == 137
        assert box.stream("true").read_stdout(60) == b""


@pytest.mark.parametrize("broken", ["os.pipe", "os.waitstatus_to_exitcode"])
def test_an_error_in_any_of_its_threads_is_reported_by_name(guest_after, broken):
    with pytest.raises(SandboxLostError, match="raised NotImplementedError: unavailable on this platform"):
        guest_after(f"{broken} = unavailable").run("true", timeout=60)


def test_signals_that_our_own_process_ignores_or_blocks_still_end_a_command(guest_after):
    box = guest_after(
        "for number in signal.SIGHUP, signal.SIGINT, signal.SIGCHLD: signal.signal(number, signal.SIG_IGN)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])"
    )
    codes = [box.run(f"exec sh -c 'kill -{name} $$'", timeout=60).exit_code for name in ("HUP", "INT", "PIPE", "TERM")]
    assert codes == [129, 130, 141, 143]
