"""A port on the sandbox's loopback, whose connections are served on the host."""

import json
import shlex
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.workers.acp.guest import tunnel
from fleet_rlm.workers.acp.streams import Pipes

MAX_CONNECTIONS = 64


class LoopbackPort:
    def __init__(self, sandbox: Sandbox, serve: Callable[[socket.socket], object]) -> None:
        """`serve` is called for each connection, in a thread of its own."""
        self._serve, script = serve, f"{sandbox.scratch}/tunnel.py"
        sandbox.write(script, Path(tunnel.__file__).read_bytes())
        self._pipes = Pipes(sandbox.stream(f"exec python3 -I -S {shlex.quote(script)} listen"))
        try:
            facts = json.loads(self._pipes.output.readline(10_000))
            self.number, self.home = int(facts["port"]), str(facts["home"])
        except (ValueError, LookupError, TypeError):
            ended = self._pipes.kill(1)
            sandbox.run("true", timeout=60)  # It raises if the sandbox is what went.
            said = one_line(ended.output, 300) if ended else ""
            raise FleetError(f"An agent needs python3 in the sandbox, and it did not start there. {said}") from None
        self.tools_command = [str(facts["python"]), "-I", "-S", script, "tools", str(self.number)]
        """With the token as a further argument, this starts an MCP server that the host answers for."""
        self._tunnel = tunnel.Tunnel(self._pipes.output.read, self._pipes.write)
        self._receiving = in_background(lambda: self._tunnel.receive(self._open))

    @property
    def is_open(self) -> bool:
        return not self._receiving.done()

    def _open(self, number: int) -> None:
        if len(self._tunnel.sockets) >= MAX_CONNECTIONS or number in self._tunnel.sockets:
            with suppress(OSError):
                self._tunnel.send(number, tunnel.CLOSE)
            return
        near, far = socket.socketpair()
        self._tunnel.attach(number, near)

        def serve() -> None:
            with far, suppress(OSError):
                self._serve(far)

        in_background(serve)

    def close(self) -> None:
        self._pipes.kill()
