"""What the tests' two forges share: one repository, and a checkout of it from which a maintainer works.

`owner` and `writer` may push, `stranger` may not, and `bot` is the account of the token.
"""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.repos import LIGHT, Repo

LABEL = "fleet"


class Site:
    def make_checkout(self, folder, remote):
        self.folder, self.remote, self.checkout = folder, remote, Repo(folder / type(self).__name__, LIGHT)
        self.checkout.git("remote", "add", "origin", f"{self.url}.git")
        self.push("main")

    def signed_in(self, monkeypatch):
        monkeypatch.setenv("FLEET_RLM_FORGE_URL", self.forge)
        monkeypatch.setenv("FLEET_RLM_FORGE_TOKEN", self.tokens["bot"])
        (config := self.folder / "gitconfig").write_text("[user]\nname = The User\nemail = user@example.invalid\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        return self

    def push(self, refspec):
        self.checkout.git("push", "-q", self.remote, refspec)

    def tip(self, branch):
        """Fetch a branch, and return its commit, or None."""
        if not self.checkout.git("ls-remote", self.remote, f"refs/heads/{branch}"):
            return None
        self.checkout.git("fetch", "-q", self.remote, branch)
        return self.checkout.git("rev-parse", "FETCH_HEAD")

    def files(self, branch):
        return set(self.checkout.git("ls-tree", "-r", "--name-only", self.tip(branch)).split())

    def commit_on(self, branch, files, parent=None):
        """Push a commit as a maintainer would. With `parent`, it replaces what the branch had."""
        self.checkout.git("switch", "-q", "--detach", parent or self.tip(branch))
        commit = self.checkout.commit(files)
        self.checkout.git("switch", "-q", "main")
        self.push(f"{'+' if parent else ''}{commit}:refs/heads/{branch}")
        return commit

    def issue_url(self, number):
        return f"{self.url}/issues/{number}"

    def labelled(self, title="Add a", body="We need a.", by="owner"):
        self.label(number := self.issue(title, body, by))
        return number

    def ours(self, number):
        return [body for body in self.comments(number) if body.startswith("<!-- fleet-rlm:")]


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def web_server(pages=None):
    """Serve pages, each a status, headers and a body by its path. `seen` has each request's path and headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Page) as server:
        server.pages, server.seen, server.host = pages or {}, [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
