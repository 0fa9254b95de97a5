"""A client of the API, and a server for it in this process."""

import json
import re
import socket
import threading
from contextlib import contextmanager

import httpx
from websockets.sync.client import connect

from fleet_rlm import Fleet
from fleet_rlm.api.app import create_app
from fleet_rlm.serving.auth import AuthMiddleware
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.host import HttpServer

TOKEN = "a-token-for-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


class Api(httpx.Client):
    def __init__(self, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}/api/v1", headers=AUTHORIZED, timeout=120, trust_env=False)
        self.port = port

    def json(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()

    def events(self, mission="m", **options):
        lines = self.get(f"/missions/{mission}/events", **options).text.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data:")]

    def connect(self, headers=AUTHORIZED, **options):
        return connect(f"ws://127.0.0.1:{self.port}/api/v1/ws/chat", additional_headers=headers, proxy=None, **options)

    @contextmanager
    def chat(self, **start):
        with self.connect() as connection:
            (made := Socket(connection)).send("start", **start)
            made.ready = made.next()
            yield made


class Socket:
    def __init__(self, connection):
        self.connection, self.frames = connection, []

    def send(self, type_, **fields):
        self.connection.send(json.dumps({"type": type_, **fields}))
        return self

    def next(self):
        self.frames.append(json.loads(self.connection.recv(120)))
        return self.frames[-1]

    def until(self, kind="turn_ended"):
        """Return the next event or frame of this kind, or the next error."""
        while True:
            frame = self.next()
            found = frame["event"]["data"] if frame["type"] == "event" else frame
            if frame["type"] == "error" or kind in (found.get("kind"), frame["type"]):
                return found


@contextmanager
def serving(
    root,
    *,
    guard=lambda server: AuthMiddleware(create_app(server), TOKEN, ["fleet.example"]),
    port=0,
    fetch_hosts=(),
    **settings,
):
    server = ServerContext(Fleet(**settings), root, lambda _: None, fetch_hosts)
    http = HttpServer(guard(server), server)
    with socket.create_server(("127.0.0.1", port)) as listener, server.open(), Api(listener.getsockname()[1]) as api:
        (thread := threading.Thread(target=http.run, args=([listener],))).start()
        try:
            yield api
        finally:
            server.closing.set()
            http.should_exit = True
            thread.join()


def port_of(child):
    """Read the port of a server that was started with `--port 0`."""
    while not (found := re.match(r"Serving http://[^/]+:(\d+)", line := child.stderr.readline())):
        assert line, "the server ended"
    return int(found[1])
