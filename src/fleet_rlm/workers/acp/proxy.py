"""Answers what an agent asks of its loopback port. It is the agent's only way out of the sandbox."""

import json
import secrets
import selectors
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase
from typing import Any

from fleet_rlm.domain.threads import in_background
from fleet_rlm.runtime.model.apis import Api
from fleet_rlm.runtime.model.relay import RelayedCall

MAX_REQUEST = 64 * 2**20
KEEP_ALIVE = 20.0
"""Seconds between the blank lines that keep an agent waiting for a slow reply."""
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")


@dataclass(frozen=True)
class Proxy:
    api: Api | None
    """The API of the user's model. It is None for an agent that signs in to its vendor."""
    hosts: Sequence[str]
    """Where an agent that signs in may connect. A host without a port stands for port 443."""
    relay: Callable[[RelayedCall], None]
    """Makes a model call and sets its response, or leaves that unset to refuse it."""
    serve_tools: Callable[[BufferedIOBase, BufferedIOBase], None]
    on_refusal: Callable[[str], None]
    token: str = field(default_factory=lambda: f"fleet-{secrets.token_hex(16)}")
    """What the agent sends in the place of a key. Some sandboxes share their loopback with this machine's users."""

    def serve(self, connection: socket.socket) -> None:
        _Handler(self, connection)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, proxy: Proxy, connection: socket.socket) -> None:
        self._proxy = proxy
        super().__init__(connection, ("sandbox", 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: the mission's events say what matters."""

    def do_GET(self) -> None:
        if self.path == "/tools" and self._has_token():
            self.close_connection = True
            self._proxy.serve_tools(self.rfile, self.wfile)
        else:
            self._refuse(404, "Only the model's own route is served.")

    def do_POST(self) -> None:
        api, length = self._proxy.api, self.headers.get("content-length", "")
        if not (length.isdecimal() and len(length) < 12 and int(length) <= MAX_REQUEST):
            return self._refuse(413, f"A request must give its length, which may be up to {MAX_REQUEST:,} bytes.")
        body = self.rfile.read(int(length))
        if not self._has_token():
            return self._refuse(401, "Send the key that fleet-rlm gave the agent.")
        if not (api and api.serves(self.path)):
            return self._refuse(404, "Only the model's own route is served.")
        try:
            call = RelayedCall(api, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        except ValueError as error:
            return self._refuse(400, str(error))
        return self._relay(call)

    def _relay(self, call: RelayedCall) -> None:
        """Send the reply once it is whole and counted, so that the agent never acts on one that was not."""
        future, has_begun = in_background(lambda: self._proxy.relay(call)), False
        while not wait([future], KEEP_ALIVE).done:
            if call.is_streamed:
                if not has_begun:
                    self._begin(200, "text/event-stream")
                self.wfile.write(b"\n\n")
                has_begun = True
        future.result()
        if has_begun:  # After an error the stream just ends, and the agent asks again.
            self.wfile.write(call.response.body if call.response and call.response.status == 200 else b"")
        elif call.response:
            self._begin(call.response.status, call.response.content_type, len(call.response.body))
            self.wfile.write(call.response.body)
        else:
            self._refuse(400, "fleet-rlm has ended this turn.")

    def do_CONNECT(self) -> None:
        allowed = {(host if ":" in host else f"{host}:443").lower() for host in self._proxy.hosts}
        if self.path.lower() not in allowed:
            self._proxy.on_refusal(self.path)
            return self._refuse(403, "The sandbox may not connect there.")
        host, _, port = self.path.rpartition(":")
        try:
            vendor = socket.create_connection((host, int(port)), timeout=30)
        except OSError as error:
            return self._refuse(502, f"{self.path} cannot be reached: {error}")
        with vendor:
            self.close_connection = True
            self.send_response_only(200)
            self.end_headers()
            return _join(self.connection, vendor)

    def _has_token(self) -> bool:
        sent = (self.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS)
        return any(secrets.compare_digest(key.encode(errors="replace"), self._proxy.token.encode()) for key in sent)

    def _begin(self, status: int, content_type: str, length: int | None = None) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Connection", "close")
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()

    def _refuse(self, status: int, message: str) -> None:
        error = {"type": "invalid_request_error", "code": status, "message": message}
        body = json.dumps({"type": "error", "error": error}).encode()
        self._begin(status, "application/json", len(body))
        self.wfile.write(body)


def _join(one: socket.socket, other: socket.socket) -> None:
    """Pass bytes both ways until either side closes."""
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, (one, other))
        selector.register(other, selectors.EVENT_READ, (other, one))
        while True:
            for source, target in (key.data for key, _ in selector.select()):
                if not (data := source.recv(2**16)):
                    return
                target.sendall(data)
