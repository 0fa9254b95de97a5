"""What every back end must do. A new one joins `BACK_ENDS`."""

import errno
import os
import threading
from contextlib import closing

import pytest
from support.repos import Repo
from support.waiting import processes_with, until

from fleet_rlm.domain.errors import Interrupted, SandboxLostError
from fleet_rlm.domain.sandbox import MAX_OUTPUT, Environment, WaitContext
from fleet_rlm.domain.threads import in_background

BACK_ENDS = ("local", "none", "daytona")


@pytest.fixture(params=BACK_ENDS)
def kind(request):
    if request.param == "daytona":
        request.getfixturevalue("daytona")
    return request.param


@pytest.fixture
def box(kind, open_sandbox):
    return open_sandbox(kind)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project")


def sh(box, command, timeout=60, **options):
    return box.run(command, timeout=timeout, **options)


def read_to_end(stream):
    return b"".join(iter(lambda: stream.read_stdout(60), b""))


def test_a_failing_command_is_a_result_with_both_streams(box):
    result = sh(box, "echo out; echo err >&2; exit 7")
    assert (result.exit_code, result.output, result.killed_for) == (7, "out\nerr\n", None)


def test_a_signal_shows_in_the_exit_code(box):
    assert sh(box, "kill -TERM $$").exit_code == 143


def test_each_command_starts_afresh_at_the_root_with_no_input(box):
    assert sh(box, "cd src; export LEFT=over; echo $GIVEN", env={"GIVEN": "a b"}).output == "a b\n"
    assert sh(box, "cat; echo $PWD $LEFT $GIVEN").output == f"{box.root}\n"


def test_a_command_has_the_variables_of_a_login(box):
    assert sh(box, '[ "$USER $LOGNAME" = "$(id -un) $(id -un)" ] && "$(printenv SHELL)" -c true').ok


def test_the_copy_is_a_usable_clean_repository(box):
    assert sh(box, "git status --porcelain; git log --format=%s").output == "Change\n"
    assert sh(box, "touch new && git add new && git commit -qm New").ok


def test_an_installed_environment_imports_the_copy(kind, back_end, mirror, repo):
    sandboxes, source, built = back_end(kind), mirror().source(repo.git("rev-parse", "HEAD")), Environment("key")
    install = "python3 -m venv --without-pip .venv && cp -r src/calc .venv/lib/python*/site-packages/"
    assert not sandboxes.has(source, built)
    assert sandboxes.install(
        source, built, install, credentials=False, wait_context=WaitContext()
    ).ok and sandboxes.has(source, built)
    with closing(sandboxes.open(source, built)) as box:
        box.write("src/calc/__init__.py", b"import sys; print('the copy', sys.prefix.endswith('.venv'))")
        assert sh(box, "cd / && python3 -c 'import calc'").output == "the copy True\n"


@pytest.mark.parametrize("local", ["local", "none"])
def test_the_checkouts_editable_install_imports_the_copy(open_sandbox, repo, local):
    repo.with_venv()
    (box := open_sandbox(local)).write("src/calc/__init__.py", b"print('the copy')")
    assert sh(box, "cd / && python3 -c 'import calc'").output == "the copy\n"


def test_long_output_keeps_its_start_and_its_end(box):
    output = sh(box, "echo first; yes | head -c 50000000; echo last").output
    assert output.startswith("first") and output.endswith("last\n") and "bytes left out" in output
    assert len(output) < MAX_OUTPUT + 100


def test_endless_output_is_stopped(box):
    assert sh(box, "yes", timeout=300).killed_for == "output"


def test_binary_output_is_text(box):
    assert sh(box, r"printf 'a\351\355\240\200z'").output.encode().decode().strip("az") == "\ufffd" * 4


def test_a_command_of_any_length_runs_and_one_with_nul_fails(box):
    assert sh(box, f"wc -c <<'END'\n{'x' * 300_000}\nEND").output.strip() == "300001"
    assert sh(box, "echo \0").exit_code == 126


def test_a_timeout_kills_all_that_the_command_started_and_no_more(box, token):
    bystander = box.start("sleep 600")
    escapes = f"(setsid sh -c 'sleep 600; : {token}' &); (env -i sh -c 'sleep 600; : {token}' &)"
    result = sh(box, f"trap '' TERM; {escapes}; echo started; sleep 600", timeout=2)
    assert (result.killed_for, result.output) == ("time", "started\n")
    until(lambda: not processes_with(token))
    assert bystander.read().exit_code is None


def test_what_a_command_leaves_running_lives_until_the_close(box, token):
    assert sh(box, f"setsid sh -c 'while :; do echo {token}; sleep 0.1; done' & echo launched").ok
    until(lambda: processes_with(token))
    box.close()
    assert not processes_with(token)


def test_a_background_process_is_read_in_parts_and_killed(box):
    process = box.start("echo one; until test -e go; do sleep 0.05; done; echo two; sleep 600")
    until(lambda: process.read(0.05).output == "one\n")
    box.write("go", b"")
    until(lambda: process.read(0.05).output == "two\n")
    assert process.kill().exit_code == 137
    assert box.start("echo done; exit 3").read(60).exit_code == 3


def test_a_stream_carries_exact_bytes_both_ways_at_once(box):
    stream, data = box.stream("cat"), bytes(range(256)) + b"\r\n\xff" + os.urandom(3_000_000)
    echoed = in_background(lambda: read_to_end(stream))
    assert stream.write_stdin(data, 60) == len(data)
    stream.close_stdin()
    assert echoed.result(120) == data and stream.read(60).exit_code == 0


def test_a_stream_loses_and_repeats_nothing_when_the_connection_drops(daytona, open_sandbox, monkeypatch):
    monkeypatch.setattr("fleet_rlm.integrations.sandbox.daytona.sandbox.REPEAT_AFTER", 0.3)
    stream = open_sandbox("daytona").stream("cat; exit 5")
    daytona.become_unreliable()
    parts = [os.urandom(size) for size in (1, 100, 5000, 1, 300_000, 7, 2000)]
    echoed = in_background(lambda: read_to_end(stream))
    assert [stream.write_stdin(part, 60) for part in parts] == list(map(len, parts))
    stream.close_stdin()
    assert echoed.result(120) == b"".join(parts) and stream.read(60).exit_code == 5


def test_a_stream_keeps_its_error_output_and_exit_status_apart(box):
    stream = box.stream('yes | head -c 500000 >&2; echo last >&2; printf "$GIVEN"; exit 7', {"GIVEN": "out"})
    result = stream.read(60)
    assert result.exit_code == 7 and result.output.endswith("y\nlast\n") and len(result.output) < MAX_OUTPUT + 100
    assert read_to_end(stream) == b"out" and stream.read_stdout(0) == b""


def test_a_read_of_a_stream_times_out_and_holds_up_no_other_call(box):
    stream = box.stream("cat")
    with pytest.raises(TimeoutError):
        stream.read_stdout(0.2)
    waiting = in_background(lambda: stream.read_stdout(600))
    assert sh(box, "sleep 0.2; echo meanwhile").output == "meanwhile\n" and not waiting.done()
    stream.write_stdin(b"x", 60)
    assert waiting.result(60) == b"x"


def test_a_stream_holds_back_whichever_side_is_too_fast(box):
    stream, data = box.stream("cat"), os.urandom(2_000_000)
    written = stream.write_stdin(data, 0.3)
    assert 0 < written < len(data)  # Nobody reads, so `cat` is blocked.
    stream.close_stdin()
    assert stream.read(0.1).exit_code is None and read_to_end(stream) == data[:written]


def test_a_stream_refuses_input_once_either_side_has_closed_it(box):
    ours, theirs = box.stream("sleep 600"), box.stream("exec <&-; echo closed; sleep 600")
    ours.close_stdin()
    assert theirs.read_stdout(60) == b"closed\n"
    for stream in (ours, theirs):
        with pytest.raises(BrokenPipeError):
            stream.write_stdin(b"x", 60)


def test_a_stream_ends_with_its_process_and_a_kill_ends_what_that_started(box, token):
    stream = box.stream(f"sh -c 'sleep 600; : {token}' <&0 & echo done")
    assert read_to_end(stream) == b"done\n"
    until(lambda: processes_with(token))  # A process has no command line while it is in exec().
    with pytest.raises(BrokenPipeError):
        stream.write_stdin(b"x", 60)
    assert stream.kill().exit_code == 0
    until(lambda: not processes_with(token))


def test_a_kill_or_a_close_ends_a_read_in_another_thread(box):
    killed, other = box.stream("cat"), box.stream("cat")
    first, second = in_background(lambda: killed.read_stdout(600)), in_background(lambda: other.read_stdout(600))
    assert killed.kill().exit_code == 137 and first.result(60) == b""
    box.close()
    assert isinstance(second.exception(60), SandboxLostError) or second.result() == b""  # Its process may end first.


def test_stop_interrupts_a_read_of_a_stream(box):
    threading.Timer(0.2, (stop := threading.Event()).set).start()
    with pytest.raises(Interrupted):
        box.stream("cat").read_stdout(600, stop)


def test_files_round_trip_and_keep_their_mode(box):
    data, name = bytes(range(256)) * 9000, "new folder/it's $HOME é"
    box.write(name, data)
    assert box.read(name) == box.read(f"{box.root}/{name}") == data
    sh(box, "touch tool && chmod +x tool")
    box.write("tool", b"#!/bin/sh\necho ran")
    assert sh(box, "./tool").output == "ran\n"


@pytest.mark.parametrize(
    ("path", "number"),
    [
        ("absent", errno.ENOENT),
        ("src", errno.EISDIR),
        ("pipe", errno.EINVAL),
        ("/dev/zero", errno.EINVAL),
        ("big", errno.EFBIG),
    ],
)
def test_what_cannot_be_read_is_an_os_error(box, path, number):
    sh(box, "mkfifo pipe; head -c 2000 /dev/zero > big")
    with pytest.raises(OSError) as raised:
        box.read(path, limit=1000)
    assert raised.value.errno == number


def test_scratch_is_writable_and_outside_the_copy(box):
    box.write(f"{box.scratch}/note", b"kept")
    assert box.read(f"{box.scratch}/note") == b"kept" and not sh(box, "git status --porcelain").output


def test_no_variable_of_the_host_is_inherited(kind, open_sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-secret")
    seen = sh(open_sandbox(kind), "env").output
    assert "dummy-secret" not in seen and "DAYTONA" not in seen


def test_stop_interrupts_a_command(box, token):
    stop = threading.Event()
    threading.Thread(target=lambda: (until(lambda: processes_with(token)), stop.set())).start()
    with pytest.raises(Interrupted):
        sh(box, f"sleep 600; : {token}", timeout=600, stop=stop)
    assert not processes_with(token)


def test_a_closed_sandbox_is_lost_and_leaves_no_file(box, tmp_path):
    sh(box, "mkdir -p locked/in && chmod 0 locked/in locked")
    box.close()
    box.close()
    with pytest.raises(SandboxLostError):
        sh(box, "true")
    assert not list(tmp_path.rglob("locked"))


@pytest.mark.parametrize("kind", ["local", "daytona"], indirect=True)
def test_package_managers_are_told_that_there_is_no_network(box):
    assert box.run("echo $UV_OFFLINE $CARGO_NET_OFFLINE $GOPROXY", timeout=60).output == "1 true off\n"
    assert box.run("npm config get fetch-retries", timeout=60).output == "0\n"


def test_no_write_to_the_checkout_goes_unnoticed(box):
    assert box.touched_paths() is None
    for command, paths in (
        ("mkdir -p a/b; echo 1 > a/b/new", ["a/b/new"]),
        ("echo 1 > a/b/c", ["a/b/c"]),
        ("mv a d", None),
        ("echo 2 >> d/b/c", ["d/b/c"]),
        ("chmod +x d/b/c", ["d/b/c"]),
        ("mv d/b/new 'é 1'", ["d/b/new", "é 1"]),
        ("ln d/b/c link; echo 3 >> link; rm link", None),
        ("ln d/b/c link", None),
        ("rm -r d link", ["d/b/c", "link"]),
        ("mkdir many; cd many; touch $(seq 600)", None),
        ("for n in $(seq 9000); do : > many/1; : > many/2; done; mkdir late", None),
        ("touch late/file", ["late/file"]),
    ):
        assert sh(box, f"cat .gitignore; git log; echo 1 > {box.scratch}/elsewhere").ok and box.touched_paths() == []
        assert sh(box, command).ok and box.touched_paths() == paths, command
    assert sh(box, "git add late").ok and ".git/index" in (box.touched_paths() or [".git/index"])
