"""Runs in a Daytona sandbox, between the guest and a connection that may drop or repeat anything.

A request has an id, and is done once however often it comes. Whatever is large travels as a file, since the process log
that carries the replies keeps only so much. It imports only the standard library.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

INLINE = 64_000


class Relay:
    def __init__(self, folder: Path) -> None:
        pipe, command = subprocess.PIPE, [sys.executable, "-I", "-S", str(folder / "guest.py")]
        self.folder, self.guest = folder, subprocess.Popen(command, stdin=pipe, stdout=pipe, env={})
        self.latest, self.answer = 0, ""

    def take(self, line: str) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            return
        if message["id"] == self.latest and self.answer:
            print(self.answer, flush=True)
        elif message["id"] > self.latest:
            self.latest, self.answer = message["id"], ""
            request = message.get("body") or json.loads((self.folder / "request").read_bytes())
            if "root" in request:
                request["env"]["PATH"] += os.pathsep + os.environ.get("PATH", os.defpath)
                # An image says in its variables where its toolchain is.
                image = {name: it for name, it in os.environ.items() if not name.startswith(("DAYTONA_", "PWD"))}
                request["env"] = {**image, **request["env"]}
            assert self.guest.stdin
            self.guest.stdin.write(json.dumps(request).encode() + b"\n")
            self.guest.stdin.flush()

    def pass_on_replies(self) -> None:
        assert self.guest.stdout
        for line in self.guest.stdout:
            if len(line) > INLINE:
                (self.folder / "reply").write_bytes(line)
            self.answer = "\n" + json.dumps(
                {"id": self.latest, "body": None if len(line) > INLINE else json.loads(line)}
            )
            print(self.answer, flush=True)
        os._exit(1)


def main() -> None:
    relay = Relay(Path(__file__).parent)
    for folder in sys.argv[1:]:
        Path(folder).mkdir(parents=True, exist_ok=True)
    threading.Thread(target=relay.pass_on_replies, daemon=True).start()
    for line in sys.stdin:
        relay.take(line)


if __name__ == "__main__":
    main()
