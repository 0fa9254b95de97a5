"""Lists and starts the MCP server in `ticket_server.py`."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.waiting import processes_with

SCRIPT = str(Path(__file__).with_name("ticket_server.py"))
TOKEN = "the-tickets-token"


class Tickets:
    def __init__(self, folder):
        self.folder, self.file = folder / "tickets", folder / "tickets/mcp.json"
        self.folder.mkdir()
        self.entry = {"command": sys.executable, "args": ["-P", SCRIPT, str(self.folder)]}

    def listed(self, **fields):
        """Write a file that lists the server with these fields, and return its path."""
        return self.with_servers(tickets=({} if "url" in fields else self.entry) | fields)

    def with_servers(self, **servers):
        self.file.write_text(json.dumps({"mcpServers": servers}))
        return self.file

    @property
    def starts(self):
        return len(file.read_text().split()) if (file := self.folder / "starts").exists() else 0

    @property
    def processes(self):
        return processes_with(f"{SCRIPT}\0{self.folder}")

    @contextmanager
    def over_http(self):
        """Yield its URL. Once its process is gone, connections are refused."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
            command = [sys.executable, *self.entry["args"], str(descriptor)]
            child = subprocess.Popen(command, pass_fds=[descriptor], stdout=subprocess.DEVNULL)
        try:
            yield url
        finally:
            child.kill()
            child.wait()
