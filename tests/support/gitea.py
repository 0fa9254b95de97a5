"""A Gitea server of the test run's own, on loopback, and people who use it through its API."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from support.forges import LABEL, Site
from support.waiting import until

PASSWORD = "a-password-for-tests"
_CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 5
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""
"""Its pages hold five items, so that most lists have several."""


class GiteaServer:
    def __enter__(self):
        if not shutil.which("gitea"):
            pytest.skip("Gitea is not installed")
        self._folder, self._numbers = Path(tempfile.mkdtemp(prefix="fleet-gitea-")), itertools.count(1)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (config := self._folder / "app.ini").write_text(_CONFIG.format(folder=self._folder, port=port))
        command, env = ["gitea", "-c", config], {"PATH": os.environ["PATH"], "HOME": str(self._folder)}
        options = {"cwd": self._folder, "env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([*command, "migrate"], check=True, **options)
        account = ["--username=root", f"--password={PASSWORD}", "--email=root@example.com"]
        subprocess.run([*command, "admin", "user", "create", "--admin", *account], check=True, **options)
        self._process, self.url = subprocess.Popen([*command, "web"], **options), f"http://127.0.0.1:{port}"
        self._http = httpx.Client(base_url=f"{self.url}/api/v1", timeout=120, trust_env=False)
        until(self._is_up, 120)
        self.tokens = {}
        for name in ("owner", "writer", "stranger", "bot"):
            person = {"username": name, "password": PASSWORD, "email": f"{name}@example.com"}
            self._basic("root", "/admin/users", person | {"must_change_password": False})
            self.tokens[name] = self.token(name, "all")
        self.tokens["bot"] = self.token("bot", "write:repository", "write:issue", "read:user")
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def token(self, name, *scopes):
        return self._basic(name, f"/users/{name}/tokens", {"name": f"t{next(self._numbers)}", "scopes": scopes})["sha1"]

    def api(self, by, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        reply = self._http.request(method, path, json=body or None, headers=headers).raise_for_status()
        return reply.json() if reply.content else None

    def new_site(self, folder, *, in_organization=False):
        owner, name = f"org{next(self._numbers)}" if in_organization else "owner", f"repo{next(self._numbers)}"
        if in_organization:
            self.api("owner", "POST", "/orgs", username=owner)
        self.api("owner", "POST", f"/orgs/{owner}/repos" if in_organization else "/user/repos", name=name, private=True)
        return GiteaSite(self, folder, owner, name)

    def _basic(self, name, path, body):
        return self._http.post(path, json=body, auth=(name, PASSWORD)).raise_for_status().json()

    def _is_up(self):
        assert self._process.poll() is None, "Gitea has exited"
        with suppress(httpx.TransportError):
            return self._http.get("/version").is_success


class GiteaSite(Site):
    def __init__(self, server, folder, owner, name):
        self.server, self.forge, self.tokens, self.owner = server, server.url, server.tokens, owner
        self._path, self.url = f"/repos/{owner}/{name}", f"{server.url}/{owner}/{name}"
        for person, permission in {"writer": "write", "bot": "write", "stranger": "read"}.items():
            self.api("owner", "PUT", f"/collaborators/{person}", permission=permission)
        self._label = self.api("owner", "POST", "/labels", name=LABEL, color="#000000")["id"]
        self.make_checkout(folder, self.url.replace("//", f"//owner:{self.tokens['owner']}@") + ".git")
        until(lambda: not self.api("owner", "GET", "")["empty"])

    def api(self, by, method, path, **body):
        return self.server.api(by, method, self._path + path, **body)

    def revoke(self, person):
        self.api("owner", "PUT", f"/collaborators/{person}", permission="read")

    def issue(self, title="Add a", body="We need a.", by="owner"):
        return self.api(by, "POST", "/issues", title=title, body=body)["number"]

    def edit(self, number, by, **fields):
        self.api(by, "PATCH", f"/issues/{number}", **fields)

    def label(self, number, by="owner"):
        self.api(by, "POST", f"/issues/{number}/labels", labels=[self._label])

    def unlabel(self, number, by="owner"):
        self.api(by, "DELETE", f"/issues/{number}/labels/{self._label}")

    def comment(self, number, body, by="owner"):
        self.api(by, "POST", f"/issues/{number}/comments", body=body)

    def comments(self, number):
        return [comment["body"] for comment in self.api("owner", "GET", f"/issues/{number}/comments")]

    def pulls(self):
        found = self.api("owner", "GET", "/pulls?state=all")
        return sorted((pull | {"base": pull["base"]["ref"]} for pull in found), key=lambda pull: pull["number"])

    def review(self, number, body, lines=(), by="owner", state="COMMENT"):
        comments = [{"path": path, "new_position": 1, "body": text} for path, text in lines]
        event = {"CHANGES": "REQUEST_CHANGES"}.get(state, state)
        self.api(by, "POST", f"/pulls/{number}/reviews", body=body, event=event, comments=comments)

    def check(self, commit, name, output, passes=False):
        state = "success" if passes else "failure"
        self.api("owner", "POST", f"/statuses/{commit}", state=state, context=name, description=output)

    def merge(self, number):
        def is_merged():
            with suppress(httpx.HTTPStatusError):  # It refuses while it is still testing the merge.
                return self.api("owner", "POST", f"/pulls/{number}/merge", Do="merge") is None

        until(is_merged)
