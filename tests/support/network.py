"""Runs a program in a network namespace of its own, joined to ports of ours by a link that can be cut.

Inside, each port is relayed to a Unix socket, and outside, each socket to the real port. So no privilege is needed.
"""

import contextlib
import fcntl
import os
import socket
import struct
import sys
import tempfile
import threading
import time
from collections import Counter

_SIOCSIFFLAGS, _UP = 0x8914, 0x1


def _relay(listener, connect, before_sending=lambda size, is_reply: None):
    def pump(source, target, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                before_sending(len(data), is_reply)
                target.sendall(data)
        before_sending(0, is_reply)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                try:
                    server = connect()
                except OSError:
                    client.close()
                    continue
                for end in (end for end in (client, server) if end.family == socket.AF_INET):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _unix(path):
    (end := socket.socket(socket.AF_UNIX)).connect(path)
    return end


class Link:
    def __init__(self, *ports):
        self._folder, self._ports, self._listeners = tempfile.TemporaryDirectory(prefix="fleet-link-"), ports, []
        self.up = threading.Event()
        """While it is clear, nothing passes in either direction, not even the end of a connection."""
        self.up.set()
        self.sent, self.received = Counter(), Counter()
        """The bytes from and to the namespace, by port."""
        for port in ports:

            def carry(size, is_reply, port=port):
                self.up.wait()
                (self.received if is_reply else self.sent)[port] += size

            self._listeners.append(socket.create_server(f"{self._folder.name}/{port}", family=socket.AF_UNIX))
            _relay(self._listeners[-1], lambda port=port: socket.create_connection(("127.0.0.1", port)), carry)

    def command(self, *words):
        ports = ",".join(map(str, self._ports))
        return ["unshare", "--map-root-user", "--net", sys.executable, "-I", __file__, self._folder.name, ports, *words]

    def close(self):
        self.up.set()
        for listener in self._listeners:
            # Closing alone leaves a thread in accept(), which a signal restarts on the next socket with that number.
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self._folder.cleanup()


def _inside(folder, ports, *command):
    """Become the command, so that signals reach it. A child relays the ports for as long as that lives."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", _UP))
    listeners = {port: socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",")}
    parent = os.getpid()
    if os.fork():
        os.execvp(command[0], command)
    os.closerange(1, 3)
    for port, listener in listeners.items():
        _relay(listener, lambda port=port: _unix(f"{folder}/{port}"))
    while os.getppid() == parent:
        time.sleep(0.1)


if __name__ == "__main__":
    _inside(*sys.argv[1:])
