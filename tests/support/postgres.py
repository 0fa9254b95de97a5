"""A PostgreSQL server of the test run's own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

PASSWORD = "not-for-any-log"


def programs():
    """Returns the folder of the server's programs, or skips the test."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL is not installed")
    return Path(found).parent


class Server:
    def __enter__(self):
        self._programs, self._folder = programs(), Path(tempfile.mkdtemp(prefix="fleet-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run("initdb", "-U", "fleet", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "-w", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k ''", "start")

    def stop(self):
        """Stop at once, as a crash would."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def url(self, name="postgres"):
        return f"postgresql://fleet:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *args):
        command = [self._programs / program, "-D", "data", *args]
        subprocess.run(command, cwd=self._folder, user=self._user, env={"LC_ALL": "C"}, check=True, capture_output=True)
