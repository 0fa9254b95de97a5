"""A Temporal server of the test run's own, on loopback."""

import shutil
import socket
import subprocess
import tempfile

import pytest

from support.waiting import until


class Temporal:
    def __enter__(self):
        if not shutil.which("temporal"):
            pytest.skip("temporal is not installed")
        self._folder = tempfile.TemporaryDirectory(prefix="fleet-temporal-")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self, *, keep_data=True):
        data = ["--db-filename", f"{self._folder.name}/data.db"] if keep_data else []
        command = [
            "temporal",
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self.port),
            *data,
        ]
        self._server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        until(lambda: self.cli("operator", "namespace", "describe", "-n", "default").returncode == 0, 120)

    def stop(self):
        """Stop at once, as a crash would."""
        self._server.kill()
        self._server.wait()

    def cli(self, *args):
        return subprocess.run(["temporal", *args, "--address", self.address], capture_output=True, text=True)
