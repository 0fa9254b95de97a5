"""Daytona's service on loopback, for its unpatched SDK. Bodies both ways are checked against the SDK's own models.

A sandbox is a folder, and its processes run in our local sandbox with that folder as /home/daytona.
"""

import base64
import email
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from fleet_rlm.integrations import folders
from fleet_rlm.integrations.sandbox.local import accounts, bubblewrap, toolchains
from fleet_rlm.integrations.sandbox.local.layout import Layout, guest_command

KEY = "dtn_test_0123456789"
_NOW, _LATER, _HOME = "2026-01-01T00:00:00Z", "2999-01-01T00:00:00Z", Path("/home/daytona")
_DEFAULT_CORES, _MOST_CORES = 16, 64
_NEEDS = {
    "POST /sandboxes": ("write", "sandboxes"),
    "PATCH /sandboxes/*/lifecycle-policy": ("write", "sandboxes"),
    "DELETE /sandboxes/*": ("delete", "sandboxes"),
    "POST /sandboxes/*/images": ("write", "images"),
    "POST /images": ("write", "images"),
    "POST /volumes": ("write", "volumes"),
}


def checked(name, body):
    """`name` is like `api.Sandbox`. A field that the model does not have is an error."""
    part, _, title = name.partition(".")
    model = getattr(
        import_module(f"daytona.v2._gen.{part}.models.{re.sub(r'(?<!^)(?=[A-Z])', '_', title).lower()}"), title
    )
    assert set(body) <= {info.alias or key for key, info in model.model_fields.items()}, (name, body)
    model.from_dict(body)
    return body


class Refusal(Exception):
    """Status 0 drops the connection."""

    def __init__(self, status, code, **more):
        self.status, self.body = status, {"code": code, "message": f"It is {code}", "source": "DAYTONA_API", **more}


class Process:
    def __init__(self, argv, env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.child = subprocess.Popen(argv, env=env, bufsize=0, start_new_session=True, **pipes)
        self.frames, self.open, self.changed = [], 2, threading.Condition()
        for channel in ("stdout", "stderr"):
            threading.Thread(target=self._read, args=(channel,), daemon=True).start()

    def _read(self, channel):
        while data := getattr(self.child, channel).read(4096):
            with self.changed:
                frame = {
                    "channel": channel,
                    "cursor": str(len(self.frames) + 1),
                    "data": data.decode(),
                    "timestamp": 0,
                }
                self.frames.append(checked("toolbox.LogFrameDto", frame))
                self.changed.notify_all()
        with self.changed:
            self.open -= 1
            self.changed.notify_all()


@dataclass
class Box:
    id: str
    key: str
    request: dict
    layout: Layout
    processes: list = field(default_factory=list)
    renewals: int = 0

    def path(self, inside):
        return self.layout.copy / Path(inside).relative_to(_HOME)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        self.query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.body = json.loads(self.data) if self.data and "json" in self.headers["Content-Type"] else {}
        route = f"{self.command} {url.path}"
        try:
            server.before(route)
            reply = server.route(route, self)
            server.after(route)
            status = 200
        except Refusal as refusal:
            status, reply = refusal.status, refusal.body
        except (AssertionError, ValueError, KeyError) as error:
            server.faults.append(f"{route}: {error}")
            status, reply = 400, Refusal(400, "BAD_REQUEST").body
        if not status:
            self.close_connection = True
        elif isinstance(reply, dict | bytes):
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        else:
            self.close_connection = True
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
            for event, data in reply:
                self.wfile.write(f"event: {event}\ndata: {json.dumps(data)}\n\n".encode())

    def do_POST(self):
        self.do_GET()

    def do_PATCH(self):
        self.do_GET()

    def do_DELETE(self):
        self.do_GET()

    def log_message(self, *args):
        pass


class DaytonaServer(ThreadingHTTPServer):
    """`before` and `after` may raise a `Refusal` for a route.

    `frame_action` says what happens to a log frame: "send" it, "lose" it, or "cut" the connection before it.
    `permissions` are the key's, and `disabled` names the kinds of thing that the account may not make. No Dockerfile is
    really built: it is kept in `dockerfiles`, and its image ends as `builds_end` says.
    """

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.boxes, self.created, self.images, self.volumes, self.faults = {}, [], {}, {}, []
        self.quota, self.lock = 100, threading.RLock()
        self.before = self.after = lambda route: None
        self.frame_action = lambda frame: "send"
        self.permissions, self.disabled = set(_NEEDS.values()), set()
        self.dockerfiles, self.builds_end = {}, "ready"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def env(self):
        return {"DAYTONA_API_KEY": KEY, "DAYTONA_V2_API_URL": self.url, "DAYTONA_SANDBOX_EVENTS": "0"}

    def become_unreliable(self):
        """Refuses some requests, drops the connection after others, and cuts and loses parts of the log."""
        refusals = itertools.cycle([None, None, (429, "RATE_LIMITED"), None, (502, "BAD_GATEWAY"), None, None])
        drops = itertools.cycle([None, None, (0, "DROPPED"), None, None])
        actions = itertools.cycle(["cut", "send", "lose", "send", "send", "send", "send"])

        def refuse(faults):
            if fault := next(faults):
                raise Refusal(*fault)

        self.before, self.after = lambda _: refuse(refusals), lambda _: refuse(drops)
        self.frame_action = lambda _: next(actions)

    def close(self):
        for id_ in list(self.boxes):
            self.delete(None, id_)
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def route(self, route, request):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        for pattern, action in self.ROUTES.items():
            if match := re.fullmatch(pattern.replace("*", "([^/]+)"), route):
                if token != (f"token-{match[1]}" if "/toolbox/" in route else KEY):
                    raise Refusal(401, "UNAUTHORIZED")
                if pattern in _NEEDS and _NEEDS[pattern] not in self.permissions:
                    raise Refusal(403, "FORBIDDEN")
                if pattern in _NEEDS and _NEEDS[pattern][1] in self.disabled:
                    raise Refusal(403, "FEATURE_NOT_ENABLED", feature=_NEEDS[pattern][1])
                return action(self, request, *match.groups())
        raise AssertionError("no such route")

    def box(self, id_):
        if id_ not in self.boxes:
            raise Refusal(404, "NOT_FOUND")
        return self.boxes[id_]

    def create(self, request):
        body, id_ = checked("api.CreateSandboxRequest", request.body), f"sbx_{uuid.uuid4().hex}"
        cores = body.setdefault("cores_max", max(_DEFAULT_CORES, body["cpu"]))
        if cores % 0.5 or not body["cpu"] <= cores <= _MOST_CORES:
            raise Refusal(400, "BAD_REQUEST")
        with self.lock:
            box = next(
                (other for other in self.boxes.values() if other.key == request.headers["Idempotency-Key"]), None
            )
            if not box:
                if len(self.boxes) >= self.quota:
                    raise Refusal(429, "LIMIT_EXCEEDED", limit="max_concurrent_sandboxes")
                if body["image"] not in self.images:
                    raise Refusal(404, "IMAGE_NOT_FOUND")
                assert self.images[body["image"]] == "ready"
                layout = Layout(
                    self.folder / id_,
                    _HOME,
                    readable=tuple(toolchains.folders([Path.home(), self.folder], _HOME)),
                    env=toolchains.variables(),
                    network=not body["network_policy"]["block_all"],
                    volume=next((self.folder / mount["volume"] for mount in body.get("volumes", ())), None),
                )
                shutil.copytree(self.folder / body["image"], layout.copy, symlinks=True)
                for part in (layout.home, layout.tmp, layout.scratch):
                    part.mkdir()
                box = self.boxes[id_] = Box(id_, request.headers["Idempotency-Key"], body, layout)
                self.created.append(box)
        reply = {"id": box.id, "name": box.id, "status": "booting", "wait_cap_seconds": 0}
        reply |= {"access_token": f"token-{box.id}", "access_token_expires_at": _LATER}
        return checked("api.SandboxCreateOperation", reply | {"toolbox_proxy_url": f"{self.url}/toolbox"})

    def get(self, _, id_):
        about = {
            "id": id_,
            "name": id_,
            "class": "linux",
            "status": "running",
            "labels": self.box(id_).request["labels"],
        }
        about |= {"port_map": [], "region_id": "here"}
        size = {name: self.box(id_).request[name] for name in ("cpu", "cores_max", "disk_mib", "memory_mib")}
        return checked("api.Sandbox", about | size | {"toolbox_proxy_url": f"{self.url}/toolbox"})

    def get_many(self, request):
        return {"sandboxes": [self.get(None, id_) for id_ in request.query["ids"].split(",") if id_ in self.boxes]}

    def search(self, request):
        with self.lock:
            wanted = json.loads(request.query["labels"]).items()
            found = [
                self.get(None, box.id) | {"cursor": "c"}
                for box in self.boxes.values()
                if wanted <= box.request["labels"].items()
            ]
        return checked("api.SandboxSearchPage", {"sandboxes": found, "total": len(found), "total_relation": "eq"})

    def delete(self, _, id_):
        with self.lock:
            box = self.boxes.pop(self.box(id_).id)
            for process in box.processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.child.pid, signal.SIGKILL)
                process.child.wait()
                with process.changed:
                    process.changed.wait_for(lambda process=process: not process.open, 10)
            folders.remove(box.layout.folder)
        return checked("api.AsyncOperation", {"id": id_, "status": "deleted"})

    def renew(self, request, id_):
        self.box(id_).renewals += 1
        policy = checked("api.UpdateSandboxLifecyclePolicyRequest", request.body) | {"wake_on_request": False}
        return checked("api.SandboxLifecyclePolicy", {"id": id_, "lifecycle_policy": policy})

    def create_image(self, request):
        body = checked("api.CreateImageRequest", request.body)
        assert ("source" in body) != ("dockerfile" in body)
        if dockerfile := body.get("dockerfile"):
            assert not re.search(r"^(COPY|ADD) (?!--from=)", dockerfile, re.MULTILINE), "it has no local files"
            id_ = f"img_{uuid.uuid5(uuid.NAMESPACE_OID, dockerfile).hex}"
            self.dockerfiles[id_], self.images[id_] = dockerfile, self.builds_end
        else:
            id_ = f"img_{body['name']}"
            self.images[id_] = "failed" if "missing" in json.dumps(body) else "ready"
        (self.folder / id_).mkdir(parents=True, exist_ok=True)
        return checked("api.AsyncOperation", {"id": id_, "status": "pending"})

    def capture(self, request, id_):
        checked("api.CreateSandboxImageRequest", request.body)
        shutil.copytree(self.box(id_).layout.copy, self.folder / f"img_{id_}", symlinks=True)
        self.images[f"img_{id_}"] = "ready"
        return checked("api.AsyncOperation", {"id": f"img_{id_}", "status": "pending"})

    def image(self, _, id_):
        if id_ not in self.images:
            raise Refusal(404, "IMAGE_NOT_FOUND")
        about = {"id": id_, "status": self.images[id_], "class": "linux", "origin": "capture", "retention": "idle"}
        about |= dict.fromkeys(("anonymous", "default", "deprecated", "format_outdated", "platform"), False)
        about |= {"format_version": 1, "region_id": "here", "region_ids": [], "created_at": _NOW, "updated_at": _NOW}
        return checked("api.Image", about)

    def create_volume(self, request):
        name = checked("api.CreateVolumeRequest", request.body)["name"]
        self.volumes[name] = f"vol_{uuid.uuid4().hex}"
        (self.folder / self.volumes[name]).mkdir(parents=True)
        return self.volume(None, name)

    def volume(self, _, name):
        if name not in self.volumes:
            raise Refusal(404, "NOT_FOUND")
        about = {"id": self.volumes[name], "name": name, "status": "ready", "type": "bucket"}
        return checked("api.Volume", about | {"created_at": _NOW, "updated_at": _NOW})

    def search_volumes(self, _):
        found = [self.volume(None, name) | {"cursor": "c"} for name in self.volumes]
        return checked("api.VolumeSearchPage", {"volumes": found, "total": len(found), "total_relation": "eq"})

    def start(self, request, id_):
        with self.lock:
            body, box = checked("toolbox.CreateProcessRequest", request.body), self.box(id_)
            launch = bubblewrap.launch(box.layout, accounts.Account("root", 0, "root", 0))
            argv = [argument for argument in launch.argv[: -len(guest_command())] if argument != "--as-pid-1"]
            box.processes.append(Process([*argv, *body["argv"]], launch.env))
        about = {"id": str(len(box.processes) - 1), "kind": "exec", "state": "running", "stdin": body["stdin"]}
        return checked(
            "toolbox.ProcessDto", about | {"cwd": "/", "keepLogs": "none", "createdAt": _NOW, "truncatedHead": False}
        )

    def stdin(self, request, id_, number):
        body = checked("toolbox.StdinRequest", request.body)
        data = base64.b64decode(body["data"]) if body.get("encoding") == "base64" else body["data"].encode()
        try:
            self.box(id_).processes[int(number)].child.stdin.write(data)
        except BrokenPipeError:
            raise Refusal(409, "PROCESS_TERMINAL") from None
        return {}

    def logs(self, request, id_, number):
        process = self.box(id_).processes[int(number)]

        def events(position):
            while True:
                with process.changed:
                    process.changed.wait_for(lambda at=position: len(process.frames) > at or not process.open)
                if len(process.frames) <= position:
                    yield "eof", {"cursor": str(position + 1)}
                    return
                if (action := self.frame_action(frame := process.frames[position])) == "cut":
                    return
                if action == "send":
                    yield "log", frame
                position += 1

        return events(int(request.query.get("cursor", 0)))

    def upload(self, request, id_):
        boundary = email.message_from_string(f"Content-Type: {request.headers['Content-Type']}").get_boundary()
        data = request.data.partition(b"\r\n\r\n")[2].rpartition(f"\r\n--{boundary}--".encode())[0]
        with self.lock:
            (path := self.box(id_).path(request.query["path"])).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return checked("toolbox.UploadedFile", {"path": request.query["path"], "bytes": len(data)})

    def download(self, request, id_):
        with self.lock:
            return self.box(id_).path(request.query["path"]).read_bytes()

    ROUTES = {  # noqa: RUF012
        "POST /sandboxes": create,
        "GET /sandboxes/search": search,
        "GET /sandboxes/batch-wait": get_many,
        "GET /sandboxes/*": get,
        "DELETE /sandboxes/*": delete,
        "PATCH /sandboxes/*/lifecycle-policy": renew,
        "POST /sandboxes/*/images": capture,
        "POST /images": create_image,
        "GET /images/*": image,
        "POST /volumes": create_volume,
        "GET /volumes/search": search_volumes,
        "GET /volumes/*": volume,
        "POST /toolbox/*/processes": start,
        "POST /toolbox/*/processes/*/stdin": stdin,
        "GET /toolbox/*/processes/*/logs": logs,
        "POST /toolbox/*/files/upload": upload,
        "GET /toolbox/*/files/download": download,
    }
