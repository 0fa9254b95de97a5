"""What every request of a server shares: the facade, and the limits on what a client may reach with it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fleet_rlm.domain.chat import Chat
from fleet_rlm.domain.errors import ConflictError, FleetError, ForbiddenError
from fleet_rlm.domain.events import Notify
from fleet_rlm.domain.forge import PullRequest
from fleet_rlm.domain.mission import Mission
from fleet_rlm.domain.store import Place, Store
from fleet_rlm.domain.views import BaseStatus
from fleet_rlm.fleet import Fleet, store_of
from fleet_rlm.formats.features import parse_features
from fleet_rlm.formats.handoffs import parse_handoff
from fleet_rlm.integrations import pages
from fleet_rlm.integrations.forges.addresses import IssueAddress
from fleet_rlm.runtime.model.providers import provider_of
from fleet_rlm.serving import requests
from fleet_rlm.serving.allowed_hosts import AllowedHosts
from fleet_rlm.serving.jobs import Job, Jobs
from fleet_rlm.workspace.repository import Repository, is_url


class ServerContext:
    def __init__(self, fleet: Fleet, root: Path, notify: Notify, fetch_hosts: Sequence[str] = ()) -> None:
        if not root.is_dir():
            raise FleetError(f"--root is {root}, which is no folder. Name the folder that holds your repositories.")
        self.fleet, self.root, self.notify = fleet, root.resolve(), notify
        self.home = Path(fleet.settings()["home"])
        self._fetchable, self._pages = AllowedHosts(fetch_hosts), self.home / "pages"
        self.jobs, self.closing = Jobs(), threading.Event()
        self.store.restrict(self._why_out_of_reach)

    @property
    def store(self) -> Store:
        return store_of(self.fleet)

    @contextmanager
    def open(self) -> Iterator[None]:
        with closing(self.jobs), self.fleet.serving(lambda mission: not self._why_forbidden(mission), self.notify):
            yield

    def path(self, text: str) -> Path:
        """Resolve a client's path, links included. The error for one outside the root does not say if it exists."""
        path = Path(os.path.realpath(self.root / text))
        if not path.is_relative_to(self.root):
            raise ForbiddenError(
                f"{text!r} is not under this server's root, {self.root}. Put it there, or start the server on a "
                "folder that holds it."
            )
        if not os.path.exists(path):  # noqa: PTH110  It takes any length.
            raise ForbiddenError(f"There is no file or folder {text!r}. Paths count from {self.root}.")
        return path

    def paths(self, texts: Sequence[str] | None) -> list[Path] | None:
        """Resolve a client's paths, and fetch its URLs."""
        return None if texts is None else [self._path_or_page(text) for text in texts]

    def _path_or_page(self, text: str) -> Path:
        if pages.is_page(text):
            return pages.download(text, self._pages, self._fetchable.check)
        is_fetched = (path := Path(os.path.realpath(text))).parent.parent == self._pages  # A stored plan names these.
        return path if is_fetched else self.path(text)

    def repo(self, text: str) -> str:
        if text.lower().startswith("file:"):
            text = unquote(text[5:].removeprefix("//localhost"))
            text = "/" + text.lstrip("/").replace("\0", "\ufffd")
        elif is_url(text):
            return text
        path = self.path(text)
        try:
            root = Repository.at(path).root
        except FleetError as error:
            raise ForbiddenError(str(error).replace("--repo", "repo_url")) from None
        return str(self.path(str(root)))

    def checkouts(self) -> list[str]:
        """List the checkouts that a form offers: the root itself, or else those right below it."""
        try:
            places = [self.root] if (self.root / ".git").exists() else sorted(islice(self.root.iterdir(), 1000))
        except OSError:
            return []
        found = [place for place in places if os.path.exists(place / ".git")]  # noqa: PTH110  It never raises.
        return [os.path.relpath(place, self.root) for place in found]

    def check_access(self, work: Mission | Chat, *, keeps_model: bool = True) -> None:
        """Refuse a mission or a chat that reaches further than clients may, as one begun in a terminal can.

        Without `keeps_model` its own model will not be called, and so may be any.
        """
        work = work if keeps_model else work.replace(model=None, api_base=None)
        if reason := self._why_forbidden(work):
            raise ForbiddenError(f"{work.id} {reason}, so this server does not work on it. Use the command line.")

    def start_mission(self, request: requests.StartMission) -> Mission:
        features = [feature.data() for feature in request.features]
        return self._start(request, features=features, repo=self.repo(request.repo_url))

    def start_from_issue(self, request: requests.StartFromIssue) -> Mission:
        self._fetchable.check((issue := IssueAddress.parse(request.issue_url)).url)
        repo = self.repo(request.repo_url) if request.repo_url else issue.repo.clone_url
        if pages.is_page(repo):  # It may be cloned with the forge's token.
            self._fetchable.check(repo)
        return self._start(request, issue=issue.url, repo=repo)

    def _start(self, request: requests.MissionOptions, **work: Any) -> Mission:
        return self.fleet.run(
            **work,
            ref=request.repo_ref or "HEAD",
            id=request.id,
            skill=request.skill,
            context_paths=self.paths(request.context_paths) or (),
            batch_concurrency=request.batch_concurrency,
            wait=False,
            **request.limits.model_dump(),
        )

    def resume(self, id: str, limits: requests.LimitChanges, *, new_model: bool = False) -> Mission:
        self.check_access(self.fleet.mission(id), keeps_model=not new_model)
        return self.fleet.resume(id, wait=False, new_model=new_model, **limits.model_dump())

    def sync(self, id: str, request: requests.Sync) -> Mission:
        self.check_access(self.fleet.mission(id))
        return self.fleet.sync(id, onto=request.onto, wait=False, **request.limits.model_dump())

    def base_status(self, id: str) -> BaseStatus:
        self.check_access(self.fleet.mission(id))
        return self.fleet.base_status(id)

    def change(self, id: str, change: Callable[[Fleet], Mission]) -> Mission:
        """Make a person's change, and go on with the mission if nobody is running it."""
        self.check_access(self.fleet.mission(id))
        mission = change(self.fleet)
        try:
            return self.resume(id, requests.LimitChanges()) if mission.status == "waiting" else mission
        except ConflictError:
            return self.fleet.mission(id)
        except FleetError as error:
            return mission.replace(reason=f"The change is stored, but the mission could not go on. {error}")

    def amend(self, id: str, request: requests.Amend) -> Mission:
        if (request.features is None) == (request.task is None):
            raise FleetError("Give either `features` or `task`.")
        features = None if request.features is None else [feature.data() for feature in request.features]
        return self.change(id, lambda fleet: fleet.amend(id, features, task=request.task))

    def pull_request(self, id: str, request: requests.OpenPullRequest) -> PullRequest:
        self.check_access(self.fleet.mission(id))
        return self.fleet.pull_request(id, base=request.base, remote=request.remote)

    def verify(self, request: requests.Verify) -> Job:
        options: dict[str, Any] = {
            "repo": self.repo(request.repo_url),
            "feature": request.feature and parse_features([request.feature.data()], "The request")[0],
            "handoff": None if request.handoff is None else parse_handoff(request.handoff, "handoff"),
            **request.model_dump(include={"base", "head", "coverage"}),
        }
        return self.jobs.start(lambda report, stop: self.fleet.verify(**options, on_progress=report, stop=stop))

    def ask(self, request: requests.Ask) -> Job:
        options: dict[str, Any] = request.model_dump() | {"paths": self.paths(request.paths)}
        return self.jobs.start(lambda report, stop: self.fleet.ask(**options, on_progress=report, stop=stop))

    def _why_forbidden(self, work: Mission | Chat) -> str:
        settings = self.fleet.settings()
        if work.sandbox == "none" != settings["sandbox"]:
            return "runs with no sandbox"
        is_other = work.model and settings["model"] and provider_of(work.model) != provider_of(settings["model"])
        if is_other or (work.api_base and not settings["api_base"]):
            return "uses another model endpoint"
        return ""

    def _why_out_of_reach(self, work: Place) -> str:
        """Keep reads as well as writes to the root, since other servers and commands may share the database."""
        files = [Path(os.path.realpath(path)) for path in work.context]
        if not all(file.is_relative_to(self.root) or file.is_relative_to(self._pages) for file in files):
            return f"reads files outside {self.root}"
        is_ours = work.repo.is_relative_to(self.home) and not (work.url or "").startswith("file:")
        return "" if is_ours or work.repo.is_relative_to(self.root) else f"is on a repository outside {self.root}"
