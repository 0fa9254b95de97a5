"""A Temporal server of the test run's own, on loopback."""

import asyncio
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress

import pytest
from anyio.from_thread import start_blocking_portal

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


@contextmanager
def tls_in_front(port, context):
    """Yield a port that speaks TLS and passes all on to another, since the development server has no TLS."""

    async def pump(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, inner_writer), pump(inner_reader, writer))

    with start_blocking_portal() as portal:
        server = portal.call(lambda: asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        yield server.sockets[0].getsockname()[1]
        portal.call(server.close)
