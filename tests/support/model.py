"""A model server on loopback that plays a script, in each provider's own dialect, and refuses what they would."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import rules, streams
from support.replies import whole_reply

KEY = "sk-test-0123456789abcdef"
_DIALECTS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    "awPredict": "anthropic",
    "enerateContent": "gemini",
}


@dataclass
class Say:
    calls: list = field(default_factory=list)
    """Pairs of a tool and its arguments; arguments that are a string go out as they are."""
    text: str = ""
    cut: bool = False
    hold: threading.Event | None = None
    stall: threading.Event | None = None
    """A stream of chat completions stops halfway until this is set."""
    refusal: str = ""
    ending: str = ""
    """The provider's own word for why the reply ended."""
    usage: dict = field(default_factory=dict)
    """Counts to add or change, by the provider's own names."""
    edit: Callable[[list], list] = list
    """Changes the events of a stream."""


@dataclass
class Fail:
    """Status 0 drops the connection."""

    status: int
    body: object = "It went wrong"
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    data: bytes = field(default=b"", repr=False)
    """The body as it came, in a request that is signed over it."""

    @property
    def dialect(self):
        return next(name for ending, name in _DIALECTS.items() if self.path.partition("?")[0].endswith(ending))

    @property
    def model(self):
        return self.body.get("model") or re.search(r"/models/(.*):", self.path)[1]

    @property
    def service(self):
        """Whose rules apply. Many serve chat completions, and there the model's name tells them apart."""
        if self.dialect != "chat":
            return "openai" if self.dialect == "responses" else self.dialect
        if self.model.startswith(("anthropic/", "google/")):
            return "openrouter"
        return "openai" if self.model.startswith(("gpt-", "openai.")) else "self-hosted"

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def results(self):
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def assignment(self):
        return next(message["content"] for message in self.body["messages"] if message["role"] == "user")

    @property
    def feature(self):
        return json.loads(re.search(r'"id": (".*"),', self.assignment)[1])

    @property
    def role(self):
        """By what it has to submit."""
        fields = self.body["tools"][-1]["function"]["parameters"]["properties"]
        roles = {"faults": "reviewer", "trials": "tester", "decisions": "steward", "ruling": "arbiter"}
        return next((role for field, role in roles.items() if field in fields), None)

    @property
    def step(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])


def call(tool, **args):
    return Say([(tool, args)])


def bash(command, **args):
    return call("bash", command=command, **args)


def held(command="true"):
    """A reply that comes once its `hold` is set."""
    return Say(bash(command).calls, hold=threading.Event())


def respond(text):
    return call("submit", assistant_response=text)


def submit(**fields):
    return call("submit", handoff={"salientSummary": "Added it, with a test."} | fields)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.path, headers, json.loads(data), data if "x-amz-date" in headers else b"")
        status, headers, data = self.server.answer(seen)
        if not status:
            self.close_connection = True
            return
        self.send_response(status)
        parts = [data] if isinstance(data, bytes) else data
        length = sum(len(part) for part in parts if isinstance(part, bytes))
        for name, value in {"Content-Type": "application/json", "Content-Length": length, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in parts:
            self.wfile.write(part) if isinstance(part, bytes) else part.wait(120)

    def log_message(self, *args):
        pass


class ModelServer(ThreadingHTTPServer):
    """Each request takes the next reply of the script, or its feature's own, unless `refuse` gives a failure for it."""

    request_queue_size, can_stream = 128, True

    def __init__(self, *, strict=True):
        """Without `strict` no request is checked, which spares a benchmark the time."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.seen, self.plays = [], [], {}
        self.strict, self.faults = strict, []
        """Why requests were refused as their provider would. The `model` fixture fails a test that leaves any."""
        self.refuse = lambda seen: None
        self.mind = None
        """A function of the request, in the place of any script."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def play(self, *replies):
        self.script = list(replies)

    def feature(self, id_, *replies, later=None, **fields):
        """A spec whose workers get these replies by step, and the last one from then on. `later` is for a retry."""
        self.plays[id_] = replies, later or replies
        return {"id": id_, "description": f"Build {id_}.", "dependsOn": []} | fields

    def asked(self, feature, step=None):
        return [seen for seen in self.seen if seen.feature == feature and step in (None, seen.step)]

    def _next(self, seen):
        if self.mind:
            return self.mind(seen)
        if self.plays:
            replies = self.plays[seen.feature]["# The last attempt" in seen.assignment]
            return replies[min(seen.step, len(replies) - 1)]
        return self.script.pop(0) if self.script else Fail(401, "The script has ended")

    def _check(self, seen):
        try:
            fault = self.strict and rules.fault(seen)
        except Exception as error:  # noqa: BLE001 - It would otherwise pass for a dropped connection.
            fault = f"The stand-in cannot read this request: {error!r}"
        if not fault:
            return None
        self.faults.append(fault)
        return Fail(400, rules.error_body(seen.service, fault))

    def answer(self, seen):
        fault = self._check(seen)  # The first one is slow. A test that has seen a request may at once cause the next.
        self.seen.append(seen)
        reply = fault or self.refuse(seen) or self._next(seen)
        if isinstance(reply, Fail):
            body = {"error": {"message": reply.body}} if isinstance(reply.body, str) else reply.body
            return reply.status, reply.headers, body if isinstance(body, bytes) else json.dumps(body).encode()
        calls = [(f"id_{len(self.seen)}_{n}", name, args) for n, (name, args) in enumerate(reply.calls)]
        if reply.hold:
            reply.hold.wait(120)
        whole = whole_reply(reply, calls, seen)
        if not (self.can_stream and (seen.body.get("stream") or ":stream" in seen.path)):
            return 200, {}, json.dumps(whole).encode()
        parts = [streams.encoded(event) for event in reply.edit(streams.events(seen.dialect, whole))]
        parts[len(parts) // 2 : len(parts) // 2] = filter(None, [reply.stall])
        return 200, {"Content-Type": "text/event-stream"}, parts

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""
