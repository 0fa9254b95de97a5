"""A stand-in for GitHub Enterprise Server on loopback, with one private repository that real git serves.

Its routes, the queries and bodies that it takes, and its replies are all checked against GitHub's published types.
The one GraphQL query is not, since githubkit has no types for that.
"""

import base64
import hashlib
import itertools
import json
import os
import re
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from pydantic import ValidationError

from support.forges import LABEL, Site
from support.github_types import API_VERSION, make, model, operation, unknown_fields

PAGE = 5
_BODIES = {
    "issues.create_comment": "ReposOwnerRepoIssuesIssueNumberCommentsPostBody",
    "pulls.create": "ReposOwnerRepoPullsPostBody",
    "pulls.update": "ReposOwnerRepoPullsPullNumberPatchBody",
}
_OPERATIONS = (
    *_BODIES, "users.get_authenticated", "repos.get", "repos.get_collaborator_permission_level", "issues.get",
    "issues.list_for_repo", "issues.list_comments", "issues.list_events", "pulls.get", "pulls.list",
    "pulls.list_reviews", "pulls.list_review_comments", "repos.get_combined_status_for_ref", "checks.list_for_ref",
    "actions.download_job_logs_for_workflow_run",
)  # fmt: skip


class ReplyError(Exception):
    def __init__(self, status, message="", headers=None):
        self.status, self.body, self.headers = status, {"message": message}, headers or {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, (path, _, query) = self.server.site, self.path.partition("?")
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if (path := re.sub(r"^/acme/app(?=/(info/refs|git-))", "/acme/app.git", path)).startswith("/acme/app.git/"):
            status, headers, content = site.serve_git(self.command, path, query, self.headers, data)
        else:
            with site.lock:
                status, headers, content = site.serve_api(self.command, path, query, self.headers, data)
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "X-GitHub-Request-Id": "1", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def log_message(self, *args):
        pass


class GitHubSite(Site):
    def __init__(self, folder):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.site, self._server.handle_error, self.lock = self, lambda *_: None, threading.RLock()
        self.forge = f"http://127.0.0.1:{self._server.server_port}"
        self.url, self._bare, self._ids = f"{self.forge}/acme/app", folder / "github/acme/app.git", itertools.count(1)
        self.roles = {"owner": "admin", "writer": "write", "bot": "write", "stranger": "read"}
        self.tokens = {name: f"ghp_{name}0123456789abcdef" for name in self.roles}
        self.faults, self.seen, self.logs, self.link_host = [], [], {}, self.forge
        """`seen` has the name and the status of each operation. `logs` has the address of each job's log."""
        self.before = self.after = lambda name: None
        """Called around each operation. They may raise `ReplyError`."""
        self._issues, self._checks = {}, {}
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self._bare], check=True)
        self.make_checkout(folder, str(self._bare))
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    # What people do.

    def revoke(self, person):
        self.roles[person] = "read"

    def issue(self, title="Add a", body="We need a.", by="owner", **pull):
        lists = {name: [] for name in ("labels", "comments", "events", "reviews", "lines")}
        number = len(self._issues) + 1
        fields = {"number": number, "title": title, "body": body, "user": _user(by), "state": "open"}
        self._issues[number] = {"fields": fields, "edited": None, "merged": None, "pull": pull, **lists}
        return number

    def edit(self, number, by, **fields):
        issue = self._issues[number]
        issue["fields"] |= fields
        if "body" in fields:
            issue["edited"] = self._now()
        if "title" in fields:
            self._event(number, by, "RenamedIssueEvent", "renamed")
        if fields.get("state") == "closed":
            self._event(number, by, "IssueEvent", "closed")

    def label(self, number, by="owner"):
        self._issues[number]["labels"] = [{"name": LABEL}]
        self._event(number, by, "LabeledIssueEvent", "labeled", label={"name": LABEL, "color": "000000"})

    def unlabel(self, number, by="owner"):
        self._issues[number]["labels"] = []
        self._event(number, by, "UnlabeledIssueEvent", "unlabeled", label={"name": LABEL, "color": "000000"})

    def comment(self, number, body, by="owner"):
        comment = make("IssueComment", **self._said(number, body, by), updated_at=self._now())
        self._issues[number]["comments"].append(comment)
        return comment

    def comments(self, number):
        return [comment["body"] for comment in self._issues[number]["comments"]]

    def pulls(self):
        return [issue["fields"] | {"base": issue["pull"]["base"]} for issue in self._issues.values() if issue["pull"]]

    def review(self, number, body, lines=(), by="owner", state="COMMENT"):
        state = {"COMMENT": "COMMENTED", "CHANGES": "CHANGES_REQUESTED"}.get(state, state)
        review = make("PullRequestReview", **self._said(number, body, by), state=state)
        self._issues[number]["reviews"].append(review)
        for path, text in lines:
            place = {"path": path, "diff_hunk": "@@ -0,0 +1 @@\n+VALUE = 1", "pull_request_review_id": review["id"]}
            self._issues[number]["lines"].append(make("ReviewComment", **self._said(number, text, by), **place))

    def check(self, commit, name, output, passes=False):
        app = make("Integration", slug="github-actions", owner=_user("github"))
        result = {"status": "completed", "conclusion": "success" if passes else "failure", "app": app}
        run = make("CheckRun", id=next(self._ids), name=name, output={"summary": output}, **result)
        self._checks.setdefault(commit, {})[name] = run
        return run["id"]

    def merge(self, number):
        issue = self._issues[number]
        self.push(f"{self.tip(issue['pull']['head'])}:refs/heads/{issue['pull']['base']}")
        issue["merged"], issue["fields"]["state"] = self._now(), "closed"

    def _now(self):
        """Its clock moves on by a second whenever it is read."""
        return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self._ids))).isoformat()

    def _said(self, number, body, by):
        id_ = next(self._ids)
        return {"id": id_, "body": body, "user": _user(by), "html_url": f"{self.issue_url(number)}#comment-{id_}"}

    def _event(self, number, by, type_name, event, **fields):
        fields |= {"id": next(self._ids), "actor": _user(by), "event": event, "created_at": self._now()}
        self._issues[number]["events"].append(make(type_name, **fields))

    # What it serves.

    def serve_git(self, method, path, query, headers, data):
        given = base64.b64decode((headers["Authorization"] or "").removeprefix("Basic ")).decode().partition(":")[2]
        if given not in self.tokens.values():
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        env = {
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(self._bare.parents[1]), "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone", "REQUEST_METHOD": method, "PATH_INFO": path, "QUERY_STRING": query,
            "CONTENT_TYPE": headers["Content-Type"] or "", "HTTP_CONTENT_ENCODING": headers["Content-Encoding"] or "",
        }  # fmt: skip
        printed = subprocess.run(["git", "http-backend"], input=data, env=env, capture_output=True).stdout
        if path.endswith("receive-pack"):
            self.after("git.push")
        head, _, content = printed.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().split("\r\n")), content

    def serve_api(self, method, path, query, headers, data):
        name, query = path, dict(parse_qsl(query))
        try:
            self._caller = next(
                (by for by, token in self.tokens.items() if headers["Authorization"] == f"Bearer {token}"), None
            )
            if not self._caller:
                raise ReplyError(401, "Bad credentials") if headers["Authorization"] else ReplyError(404, "Not Found")
            if path == "/api/v3/meta":
                return 200, {}, b"{}"
            name, arguments, body = self._checked(method, path, query, headers, json.loads(data or "{}"))
            self.before(name)
            result = getattr(self, f"_{name.replace('.', '_')}")(*arguments, **body, **query)
            self.after(name)
            status, (result, extra) = 201 if ".create" in name else 200, self._paged(result, path, query)
        except ReplyError as error:
            status, result, extra = error.status, error.body, error.headers
        content = json.dumps(result).encode()
        tag = f'"{hashlib.sha256(content + repr(extra).encode()).hexdigest()}"'
        if status == 200 and headers["If-None-Match"] == tag:
            status, content = 304, b""
        self.seen.append((name, status))
        return status, {"ETag": tag, "Content-Type": "application/json", **extra}, content

    def _checked(self, method, path, query, headers, body):
        if (method, path) == ("POST", "/api/graphql"):
            return "graphql", (), body
        for name in _OPERATIONS:
            known_method, pattern, parameters = operation(name)
            if method == known_method and (found := re.fullmatch(f"/api/v3{pattern}", path)):
                break
        else:
            self.faults.append(f"No such operation: {method} {path}")
            raise ReplyError(404, "Not Found")
        unknown = {key for key in query if not {key, f"{key}_"} & parameters}
        unknown |= unknown_fields(_BODIES[name], body) if name in _BODIES else set(body)
        try:
            name in _BODIES and model(_BODIES[name]).model_validate(body)
        except ValidationError as error:
            unknown.add(str(error))
        if unknown or headers["X-GitHub-Api-Version"] != API_VERSION or len(body.get("body", "")) > 65_536:
            self.faults.append(f"{name}: {unknown or 'the version is wrong, or the body is too long'}")
            raise ReplyError(422, "Validation Failed")
        if found.groups()[:2] not in ((), ("acme", "app")):
            raise ReplyError(404, "Not Found")
        return name, found.groups()[2:], body

    def _paged(self, result, path, query):
        key = next((key for key in ("check_runs", "statuses") if isinstance(result, dict) and key in result), None)
        if not (key or isinstance(result, list)):
            return result, {}
        items, number = result[key] if key else result, int(query.get("page", 1))
        link = f'<{self.link_host}{path}?{urlencode(query | {"page": number + 1})}>; rel="next"'
        page = items[(number - 1) * PAGE : number * PAGE]
        return result | {key: page} if key else page, {"Link": link} if len(items) > number * PAGE else {}

    def _stored(self, number):
        if int(number) not in self._issues:
            raise ReplyError(404, "Not Found")
        return self._issues[int(number)]

    def _graphql(self, query, variables):
        assert "lastEditedAt" in query
        return {"data": {"repository": {"issue": {"lastEditedAt": self._stored(variables["number"])["edited"]}}}}

    def _users_get_authenticated(self):
        return make("PublicUser", login=self._caller, type="User")

    def _repos_get(self):
        permissions = {"admin": False, "pull": True, "push": self.roles[self._caller] != "read"}
        return make("FullRepository", id=1, full_name="acme/app", default_branch="main", permissions=permissions)

    def _repos_get_collaborator_permission_level(self, person):
        if person not in self.roles:
            raise ReplyError(404, f"{person} is not a user")
        return make("RepositoryCollaboratorPermission", permission=self.roles[person])

    def _issues_get(self, number):
        issue = self._stored(number)
        pull = {"pull_request": make("IssuePropPullRequest")} if issue["pull"] else {}
        return make("Issue", **issue["fields"], labels=issue["labels"], **pull)

    def _issues_list_for_repo(self, state, labels, **_):
        wanted = (issue["fields"] for issue in reversed(self._issues.values()) if {"name": labels} in issue["labels"])
        return [self._issues_get(fields["number"]) for fields in wanted if fields["state"] == state]

    def _issues_list_comments(self, number, **_):
        return self._stored(number)["comments"]

    def _issues_list_events(self, number, **_):
        return self._stored(number)["events"]

    def _issues_create_comment(self, number, body):
        return self.comment(int(number), body, self._caller)

    def _pulls_get(self, number, type_name="PullRequest"):
        issue = self._stored(number)
        pull = issue["pull"]
        printed = subprocess.run(["git", "rev-parse", pull["head"]], cwd=self._bare, capture_output=True, text=True)
        pull["sha"] = pull["sha"] if printed.returncode else printed.stdout.strip()
        head = {"ref": pull["head"], "sha": pull["sha"], "repo": make("Repository", id=pull.get("repo", 1))}
        sides = {"head": head, "base": {"ref": pull["base"]}, "merged_at": issue["merged"]}
        return make(type_name, **issue["fields"], **sides, html_url=f"{self.url}/pull/{number}")

    def _pulls_list(self, head, state, **_):
        found = (issue["fields"] for issue in self._issues.values() if f"acme:{issue['pull'].get('head')}" == head)
        return [
            self._pulls_get(pull["number"], "PullRequestSimple") for pull in found if state in ("all", pull["state"])
        ]

    def _pulls_create(self, head, base, title, body):
        if any(pull["head"]["repo"]["id"] == 1 for pull in self._pulls_list(f"acme:{head}", "open")):
            raise ReplyError(422, f"A pull request already exists for acme:{head}.")
        if not self.tip(head) or not self.tip(base) or len(title) > 256:
            raise ReplyError(422, "Validation Failed")
        return self._pulls_get(self.issue(title, body, self._caller, head=head, base=base, sha=""))

    def _pulls_update(self, number, body):
        self.edit(int(number), self._caller, body=body)
        return self._pulls_get(number)

    def _pulls_list_reviews(self, number, **_):
        return self._stored(number)["reviews"]

    def _pulls_list_review_comments(self, number, **_):
        return self._stored(number)["lines"]

    def _repos_get_combined_status_for_ref(self, commit, **_):
        return make("CombinedCommitStatus", sha=commit, state="pending")

    def _checks_list_for_ref(self, commit, **_):
        runs = list(self._checks.get(commit, {}).values())
        return make("ReposOwnerRepoCommitsRefCheckRunsGetResponse200", total_count=len(runs), check_runs=runs)

    def _actions_download_job_logs_for_workflow_run(self, job):
        raise ReplyError(302, headers={"Location": self.logs[job]}) if job in self.logs else ReplyError(410, "Gone")


def _user(login):
    return make("SimpleUser", login=login, type="Bot" if login.endswith("[bot]") else "User")
