"""What every back end must do. A new one joins `BACK_ENDS`."""

import errno
import threading
import uuid
from contextlib import closing

import pytest
from support.repos import Repo
from support.waiting import processes_with, until

from fleet_rlm.domain.errors import Interrupted, SandboxLostError
from fleet_rlm.domain.sandbox import MAX_OUTPUT, Environment, WaitContext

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


@pytest.fixture
def token():
    return uuid.uuid4().hex


def sh(box, command, timeout=60, **options):
    return box.run(command, timeout=timeout, **options)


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


def test_no_write_to_the_checkout_goes_unnoticed(box):
    assert box.is_touched()
    for command in (
        "mkdir -p a/b",
        "echo 1 > a/b/c",
        "mv a d",
        "echo 2 >> d/b/c",
        "chmod +x d/b/c",
        "git add d",
        "rm -r d",
    ):
        assert sh(box, f"cat .gitignore; git log; echo 1 > {box.scratch}/elsewhere").ok and not box.is_touched()
        assert sh(box, command).ok and box.is_touched(), command
