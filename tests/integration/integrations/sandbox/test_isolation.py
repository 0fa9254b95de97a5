"""What the local sandbox keeps in and out."""

import os
import shutil
import socket
import threading
from pathlib import Path

import pytest
from support import postgres
from support.repos import Repo

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.gate import Service
from fleet_rlm.workspace.services import ServiceSupervisor


def out(box, command):
    return box.run(command, timeout=60).output


def test_the_users_files_are_out_of_sight(open_sandbox, repo, tmp_path, monkeypatch):
    home = tmp_path / "home"
    for name in (".ssh/id", ".cargo/credentials.toml", ".cargo/bin/tool"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("toolchain" if "bin" in name else "dummy-secret")
    monkeypatch.setenv("HOME", str(home))
    repo.write({"settings.local": "dummy-secret", "staged.txt": "dummy-secret"})
    repo.git("add", "staged.txt")
    box = open_sandbox()
    seen = out(box, f"grep -rh . {tmp_path} --exclude-dir=.venv -I; git cat-file --batch-all-objects --batch")
    assert "toolchain" in seen and "dummy-secret" not in seen
    assert not box.run("test -e /etc/shadow", timeout=60).ok


def test_nothing_outside_the_copy_changes(open_sandbox, repo, tmp_path):
    box = open_sandbox()
    for place in (".venv/x", "/usr/x", "/x", f"{tmp_path}/state/mirror.git/objects/x"):
        assert "Read-only" in out(box, f"touch '{place}'"), place
    out(box, f"touch {tmp_path}/outside; echo broken > src/calc/__init__.py; ln -s {tmp_path}/linked link")
    box.write("link", b"through a link")
    assert not (tmp_path / "outside").exists() and not (tmp_path / "linked").exists()
    assert not repo.git("status", "--porcelain")


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_when_allowed(open_sandbox, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        dial = f"exec 3<> /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert open_sandbox(network=network).run(dial, timeout=60).ok is network


def test_a_command_can_use_its_own_loopback(open_sandbox):
    code = "import socket as s; a = s.create_server(('localhost', 8123)); s.create_connection(('localhost', 8123))"
    assert open_sandbox().run(f'python3 -c "{code}"', timeout=60).ok


def test_commands_run_as_an_ordinary_user_with_the_usual_folders(open_sandbox):
    box = open_sandbox()
    uid, name, group, home = out(box, 'id -u; id -un; id -gn; getent passwd "$USER" | cut -d: -f6').splitlines()
    assert uid != "0" and not group.isdigit() and out(box, "echo $LOGNAME $HOME") == f"{name} {home}\n"
    assert out(box, "touch {/var/tmp,/var/run,/var/lock,/dev/shm}/file && git status --porcelain") == ""
    assert "Permission denied" in out(box, "touch locked && chmod 0 locked && cat locked")


def test_postgresql_runs_as_a_service_with_its_default_settings(open_sandbox, monkeypatch):
    postgres.programs()
    if Path("/usr/lib/postgresql").exists():
        monkeypatch.setenv("PATH", os.defpath)  # Debian keeps initdb out of these folders.
    box = open_sandbox()
    start = 'initdb --no-sync -D "$TMPDIR/db" && postgres -D "$TMPDIR/db"'
    services = ServiceSupervisor(
        box, {"db": Service(start=start, healthcheck="pg_isready", timeout=120)}, threading.Event()
    )
    services.start()
    assert services.problems == {}
    assert out(box, "createdb && psql -Atc 'select 6 * 7' && psql -h localhost -Atc 'select 7'") == "42\n7\n"


def test_no_command_can_kill_the_sandbox(open_sandbox):
    box = open_sandbox()
    out(box, "kill -INT 1; kill -9 1; kill -9 -1; echo junk > /proc/1/fd/1")
    assert out(box, "echo alive") == "alive\n"


def test_memory_is_limited(open_sandbox):
    box = open_sandbox(memory_mb=100)
    result = box.run("python3 -c \"import time; x = b'x' * 300_000_000; time.sleep(600)\"", timeout=60)
    assert result.killed_for == "memory" and out(box, "echo alive") == "alive\n"


def test_processes_are_limited(open_sandbox):
    box = open_sandbox(processes=20)
    result = box.run("for n in $(seq 60); do sleep 600 & done; wait", timeout=60)
    assert result.killed_for == "processes" and out(box, "echo alive") == "alive\n"


def test_without_bubblewrap_there_is_no_silent_fallback(open_sandbox, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(FleetError, match="needs bubblewrap"):
        open_sandbox()


def test_a_bubblewrap_that_apparmor_stops_gets_its_fix(open_sandbox, tmp_path, monkeypatch):
    program = Path(tmp_path, "bin/bwrap")
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    with pytest.raises(FleetError, match=r"uid map.*bwrap-userns-restrict"):
        open_sandbox()


def test_tags_submodules_and_generated_versions_are_there(open_sandbox, repo, tmp_path):
    library = Repo(tmp_path / "library", {"lib.txt": "from the submodule\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "vendor/lib")
    repo.commit({".gitignore": ".venv/\n_version.py\n", "src/calc/_version.py": "generated\n"})
    repo.git("tag", "-am", "Release", "v1.2")
    command = "git describe; cat vendor/lib/lib.txt src/calc/_version.py; git status --porcelain"
    assert out(open_sandbox(), command) == "v1.2\nfrom the submodule\ngenerated\n"


def test_a_folder_on_the_path_does_not_bring_its_neighbours(open_sandbox, tmp_path, monkeypatch):
    (tmp_path / "dotfiles/bin").mkdir(parents=True)
    (tmp_path / "dotfiles/bin/node").symlink_to(shutil.which("true"))
    (tmp_path / "dotfiles/secrets.env").write_text("dummy-secret")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}/dotfiles/bin")
    assert out(open_sandbox(), f"ls {tmp_path}/dotfiles") == "bin\n"
