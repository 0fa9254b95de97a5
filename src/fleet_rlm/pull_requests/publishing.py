"""Pushes a mission's branch, and opens or updates its one pull request.

The forge is asked what exists before each step, so a run that was killed is finished by the next.
"""

from dataclasses import dataclass, replace

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.forge import PullRequest
from fleet_rlm.domain.mission import MissionConfig, branch_of
from fleet_rlm.domain.store import MissionTransaction, Store
from fleet_rlm.integrations.forges.addresses import RepoAddress
from fleet_rlm.integrations.forges.connection import connect
from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.models import Pull
from fleet_rlm.orchestrator.merge import landing
from fleet_rlm.orchestrator.views import report
from fleet_rlm.pull_requests import texts
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository, is_url


def publish_mission(app: AppContext, store: Store, mission: str, base: str | None, name: str | None) -> PullRequest:
    with store.read(mission) as tx:
        _check_is_ready(tx)
    address, remote = _destination(app, tx.config, name)
    with connect(address, app.forge_access) as forge:
        publisher = Publisher(store, mission, forge, remote)
        return publisher.publish(publisher.find(base), base)


def _check_is_ready(tx: MissionTransaction) -> None:
    if not any(row.state.commit for row in tx.rows()):
        raise ConflictError(f"Nothing of mission {tx.mission} has landed, so there is nothing for a pull request.")
    if not tx.state.pushed and any(row.sync and row.phase != "closed" for row in tx.rows()):
        raise ConflictError(f"Mission {tx.mission} is in the middle of a sync. Let that finish, or skip it.")


def _destination(app: AppContext, config: MissionConfig, name: str | None) -> tuple[RepoAddress, Remote]:
    if config.url and name:
        raise FleetError(f"--remote is for a mission in a checkout. This one pushes to {config.url}.")
    remotes = {"origin": config.url} if config.url else Repository.at(config.repo).remotes()
    name = name or (next(iter(remotes)) if len(remotes) == 1 else "origin")
    if name not in remotes:
        choice = f"Choose one of {', '.join(remotes)} with --remote" if remotes else "Add one with `git remote add`"
        raise FleetError(f"{config.repo} has no remote {name!r}. {choice}.")
    url = remotes[name]
    if not (is_url(url) and (address := RepoAddress.parse(url, app.forge_access.own_forge))):
        raise FleetError(f"The remote {name} is no repository on a forge. Its URL must end in /OWNER/NAME.")
    return address, replace(app.remote(url, with_token=True), name=name)


@dataclass(frozen=True)
class Publisher:
    store: Store
    mission: str
    forge: Forge
    remote: Remote

    def find(self, base: str | None = None) -> Pull | None:
        """Return the branch's open pull request, or else a closed one of this mission."""
        with self.store.read(self.mission) as tx:
            config, state = tx.config, tx.state
        known = state.pull_request
        is_here = known and f"/{self.forge.info.full_name}/".lower() in known.url.lower()
        stored = self.forge.pull(known.number) if known and is_here else None
        if stored and stored.state == "open":
            return stored
        pulls = self.forge.pulls_from(branch_of(self.mission), self._base(config, base))
        # An earlier mission may have had the same id, and so the same branch.
        ours = (pull for pull in pulls if state.pushed and Repository(config.repo).contains(state.tip, pull.commit))
        return next((pull for pull in pulls if pull.state == "open"), None) or stored or next(ours, None)

    def publish(self, pull: Pull | None, base: str | None = None) -> PullRequest:
        """`pull` is what `find` has returned."""
        if pull and pull.merged_at:
            raise ConflictError(f"{pull.html_url} has been merged, so nothing was pushed. Start a new mission.")
        if pull and pull.state == "closed":
            raise ConflictError(f"{pull.html_url} has been closed, so nothing was pushed. Reopen it to go on.")
        if pull and base not in (None, pull.base):
            raise ConflictError(f"{pull.html_url} is already open, into {pull.base}. Change its base on the forge.")
        with self.store.read(self.mission) as tx:
            config = tx.config
        base = pull.base if pull else self._base(config, base)
        commit = self._push(config, base)
        with self.store.read(self.mission) as tx:
            link = texts.issue_link(config.issue, self.forge.address, closes=_is_plan_built(tx))
            body = texts.body(pull.body if pull else "", report.markdown(tx), link)
            title = "" if pull else texts.title(_title(tx))
        is_new = pull is None
        if pull is None:
            pull = self.forge.open_pull(branch_of(self.mission), base, title, body)
        elif body != pull.body.strip():
            self.forge.set_pull_body(pull.number, body)
        published = PullRequest(url=pull.html_url, number=pull.number, base=base, commit=commit, created=is_new)
        with self.store.edit(self.mission) as tx:
            if not (known := tx.state.pull_request) or (known.url, known.commit) != (published.url, commit):
                tx.log(None, Note(text=f"The pull request {published.url} is at {commit[:12]}."))
                tx.update(pull_request=published)
        return published

    def _base(self, config: MissionConfig, given: str | None) -> str:
        return given or config.base_branch or self.forge.info.default_branch

    def _push(self, config: MissionConfig, base: str) -> str:
        """Push the last verified commit, unless the forge has it, and return it."""
        repository, branch, url = Repository.at(config.repo), branch_of(self.mission), self.remote.url
        tips = self.remote.tips(repository, base, branch)
        if base not in tips:
            raise FleetError(f"{url} has no branch {base!r} to merge into. Push it, or name another with --base.")
        with self.store.edit(self.mission) as tx:
            _check_is_ready(tx)
            tip, theirs = tx.state.tip, tips.get(branch)
            if not any(repository.contains(commit, tx.config.base) for commit in tips.values()):
                raise ConflictError(
                    f"The mission builds on commits that {base} on {url} does not have, and a pull request would "
                    f"publish them. Push those first, or move the mission with `fleet-rlm sync {self.mission} --onto "
                    f"{tips[base][:12]}`."
                )
            landing.restore_branch(repository, tx)
            if repository.find(f"refs/heads/{branch}") not in (tip, theirs, *tx.state.landing.values()):
                raise ConflictError(
                    f"{branch} has commits that the mission did not make. `git push` it yourself first."
                )
            is_there = theirs is not None and repository.contains(theirs, tip)
            if theirs and not is_there and not repository.contains(tip, theirs):
                raise ConflictError(
                    f"Someone else has pushed to {branch} on {url}, and nothing is ever forced. To take their commits "
                    f"in, run `fleet-rlm sync {self.mission} --onto {theirs[:12]}`."
                )
            if not tx.state.pushed:
                tx.update(pushed=True)
        if not is_there:
            self.remote.push(repository, branch, tip)
        return tip


def _is_plan_built(tx: MissionTransaction) -> bool:
    """Say whether all that the mission began with has landed. A follow-up that is under way does not count.

    Nor does a feature that the plan itself had cancelled, or a fix that has been dismissed or skipped.
    """
    rows = (row for row in tx.rows() if not (row.is_follow_up or row.sync or row.review_spec or row.replaced_by))
    unbuilt = (row for row in rows if row.state.status != "completed")
    return all(row.state.status == "cancelled" and (row.generation or tx.spec(row.id).closed_as) for row in unbuilt)


def _title(tx: MissionTransaction) -> str:
    """Take the first line of the issue or of the brief, or else the subject of the first commit."""
    first = next(row for row in tx.rows() if row.state.commit)
    if tx.config.issue and not tx.config.brief:
        return tx.outline()[0][0].description.partition("\n")[0]
    if tx.config.brief.startswith("# "):
        return tx.config.brief[2:].partition("\n")[0]
    subject = Repository(tx.config.repo).git.maybe("log", "-1", "--format=%s", str(first.state.commit), "--")
    return subject or tx.spec(first.id).description
