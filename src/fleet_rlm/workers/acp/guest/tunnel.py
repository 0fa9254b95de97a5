"""Carries connections from a sandbox's loopback to the host, over one process's input and output.

`listen` runs for as long as the agent does. `tools PORT` is the MCP server that the agent starts: it joins its own
input and output to one such connection. The host imports `Tunnel` too. This file needs only the standard library, and
works from Python 3.7.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable

HEADER = struct.Struct("!IBI")
"""A frame starts with its connection's number, its kind and the length of its data."""
OPEN, DATA, CLOSE = range(3)
CHUNK = 2**18


class Tunnel:
    def __init__(self, read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
        """`read` returns as many bytes as are asked for, or fewer at the end."""
        self._read, self._write, self._writing = read, write, threading.Lock()
        self.sockets: dict[int, socket.socket] = {}

    def send(self, number: int, kind: int, data: bytes = b"") -> None:
        with self._writing:
            self._write(HEADER.pack(number, kind, len(data)) + data)

    def attach(self, number: int, connection: socket.socket) -> None:
        """Send on all that comes from a socket, and give it all that comes for its number."""
        self.sockets[number] = connection
        threading.Thread(target=self._send_from, args=(number, connection), daemon=True).start()

    def _send_from(self, number: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            for data in iter(lambda: connection.recv(CHUNK), b""):
                self.send(number, DATA, data)
        self.sockets.pop(number, None)
        with contextlib.suppress(OSError):
            self.send(number, CLOSE)

    def receive(self, on_open: Callable[[int], None]) -> None:
        """Deliver frames until the other side ends, or sends something that is no frame."""
        while True:
            header = self._read(HEADER.size)
            if len(header) < HEADER.size or HEADER.unpack(header)[2] > CHUNK:
                break
            number, kind, length = HEADER.unpack(header)
            data = self._read(length)
            if kind == OPEN:
                on_open(number)
            with contextlib.suppress(KeyError, OSError):
                if kind == DATA:
                    self.sockets[number].sendall(data)
                elif kind == CLOSE:
                    self.sockets[number].shutdown(socket.SHUT_RDWR)
        for connection in list(self.sockets.values()):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def write_out(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def listen() -> None:
    server, tunnel = socket.socket(), Tunnel(sys.stdin.buffer.read, write_out)
    server.bind(("127.0.0.1", 0))
    server.listen(64)
    facts = {"port": server.getsockname()[1], "python": sys.executable, "home": os.environ["HOME"]}
    write_out(json.dumps(facts).encode() + b"\n")

    def accept() -> None:
        for number in itertools.count():
            connection = server.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            tunnel.sockets[number] = connection  # The host may answer before `attach`.
            tunnel.send(number, OPEN)
            tunnel.attach(number, connection)

    threading.Thread(target=accept, daemon=True).start()
    tunnel.receive(lambda _: None)


def tools(port: str, token: str) -> None:
    connection = socket.create_connection(("127.0.0.1", int(port)))
    connection.sendall(f"GET /tools HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n".encode())

    def send() -> None:
        for data in iter(lambda: os.read(0, CHUNK), b""):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=send, daemon=True).start()
    for data in iter(lambda: connection.recv(CHUNK), b""):
        write_out(data)


if __name__ == "__main__":
    if sys.argv[1] == "listen":
        listen()
    else:
        tools(*sys.argv[2:])
