"""Runs in a Daytona sandbox, between the guest and a connection that may drop or repeat anything.

Each request is carried out once, however often it comes, and its reply is kept until the host no longer lists it as
pending. A large request or reply travels as a file, since the process log that carries the replies keeps only so much.
This file imports only the standard library.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import zlib
from pathlib import Path

MAX_INLINE = 64_000
MAX_REPEATED = 1000  # A log that has lost part of a long reply may do so again.


def checksum(reply: str) -> str:
    return f"crc32:{zlib.crc32(reply.encode(errors='replace'))}"


class Relay:
    def __init__(self, folder: Path) -> None:
        pipe, command = subprocess.PIPE, [sys.executable, "-I", "-S", str(folder / "guest.py")]
        self.folder, self.guest = folder, subprocess.Popen(command, stdin=pipe, stdout=pipe, env={})
        self.seen: set[int] = set()
        self.replies: dict[int, str] = {}
        self.lock = threading.Lock()

    def forward_request(self, line: str) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            return
        id_ = message["id"]
        with self.lock:
            # A message that comes late knows nothing of the requests after it.
            for finished in {number for number in self.replies if number < id_} - set(message["pending"]):
                del self.replies[finished]
                (self.folder / f"reply-{finished}").unlink(missing_ok=True)
            if id_ in self.replies:
                self.send(id_, MAX_REPEATED)
        if id_ in self.seen:
            return
        self.seen.add(id_)
        if not (request := message["request"]):
            request = json.loads((file := self.folder / f"request-{id_}").read_bytes())
            file.unlink()
        if request["op"] == "configure":
            request["env"]["PATH"] += os.pathsep + os.environ.get("PATH", os.defpath)
            # An image says in its variables where its toolchain is.
            image = {name: value for name, value in os.environ.items() if not name.startswith(("DAYTONA_", "PWD"))}
            request["env"] = {**image, **request["env"]}
        assert self.guest.stdin
        self.guest.stdin.write(json.dumps(request).encode() + b"\n")
        self.guest.stdin.flush()

    def forward_replies(self) -> None:
        assert self.guest.stdout
        for line in self.guest.stdout:
            id_ = json.loads(line)["id"]
            with self.lock:
                self.replies[id_] = line.decode().strip()
                self.send(id_, MAX_INLINE)
        os._exit(1)

    def send(self, id_: int, limit: int) -> None:
        if len(self.replies[id_]) > limit:
            (self.folder / f"reply-{id_}").write_text(self.replies[id_])
            self.replies[id_] = json.dumps({"id": id_, "in_file": True})
        # It starts a new line, since the log may have cut off the one before.
        print(f"\n{checksum(self.replies[id_])} {self.replies[id_]}", flush=True)


def main() -> None:
    relay = Relay(Path(__file__).parent)
    for folder in sys.argv[1:]:
        Path(folder).mkdir(parents=True, exist_ok=True)
    threading.Thread(target=relay.forward_replies, daemon=True).start()
    for line in sys.stdin:
        relay.forward_request(line)


if __name__ == "__main__":
    main()
