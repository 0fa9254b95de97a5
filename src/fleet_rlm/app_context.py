"""What every command works with: the settings, the home folder, sandboxes, and the limits that a process shares."""

import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.jobs import JobQueues
from fleet_rlm.domain.mission import Loan, MissionConfig
from fleet_rlm.domain.sandbox import Mounts, SandboxProvider, Source
from fleet_rlm.domain.store import Store
from fleet_rlm.formats.manifest import MANIFEST, parse_env, parse_services
from fleet_rlm.integrations import folders, pages
from fleet_rlm.integrations.forges.addresses import ForgeAccess, IssueAddress, RepoAddress
from fleet_rlm.integrations.git import Git
from fleet_rlm.runtime import config_writing, grants
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.settings import Settings, load_settings
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.mutation.options import MutationOptions
from fleet_rlm.verification.run_limiter import RunLimiter, cores
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workers.protocol import Worker
from fleet_rlm.workspace import staging, volumes
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.home_manifest import HomeManifest, usage_note
from fleet_rlm.workspace.lending import Lent, check_variable
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.tree import NOBODY, Tree

_REMOTE_RUNS = 16


def empty_repository(folder: Path) -> tuple[Repository, str]:
    """Create a repository with one empty commit, and return both."""
    folder.mkdir(parents=True)
    git = Git(folder)
    git("init", "-q", "--template=")
    git("update-ref", "HEAD", commit := git("commit-tree", "-m", "Empty", git("write-tree"), env=NOBODY))
    return Repository(folder), commit


class AppContext:
    def __init__(
        self,
        settings: Settings,
        tools: Sequence[Callable[..., Any]],
        sandboxes: Callable[[Settings, Path, str], SandboxProvider],
        workers: "Callable[[AppContext, str, str, MissionConfig], Worker]",
        flags: Sequence[grants.Grant] = (),
    ) -> None:
        """`workers` chooses the worker for a skill, an agent and a mission. `flags` are `--copy` and `--env`."""
        self.settings, self.tools, self._sandboxes, self._flags = settings, tools, sandboxes, flags
        self.worker_for = partial(workers, self)
        self.cache, self.rate_limiter = RunCache(settings.home / "cache"), RateLimiter()
        self._local_runs = RunLimiter(settings.verifiers or cores())
        self._remote_runs = RunLimiter(settings.verifiers or _REMOTE_RUNS)

    @cached_property
    def home(self) -> Path:
        home = self.settings.home
        try:
            home.mkdir(parents=True, exist_ok=True, mode=0o700)
            tempfile.TemporaryFile(dir=home).close()
        except OSError as error:
            raise FleetError(
                f"Cannot keep state in {home}: {error.strerror}. Set FLEET_RLM_HOME to another folder."
            ) from None
        return home

    @cached_property
    def home_id(self) -> str:
        """What tells processes on other machines whether they share this home."""
        return folders.identity(self.home / "temporal-id")

    def job_queues(self) -> JobQueues:
        """Connect to the Temporal that the settings name. Raises `FleetError` with the fix."""
        settings = self.settings
        if not (settings.temporal_address and settings.database_url):
            raise FleetError(
                "Temporal needs both FLEET_RLM_TEMPORAL_ADDRESS and PostgreSQL, in FLEET_RLM_DATABASE_URL."
            )
        if not find_spec("temporalio"):
            raise FleetError(
                "FLEET_RLM_TEMPORAL_ADDRESS is set, and Temporal's SDK is not installed. Install fleet-rlm with its "
                "extra `temporal`, as in `pip install '.[temporal]'`, or unset the variable."
            )
        from fleet_rlm.integrations.temporal.queues import Server, TemporalQueues

        key = settings.temporal_api_key.get_secret_value() if settings.temporal_api_key else None
        files = settings.temporal_ca_file, settings.temporal_cert_file, settings.temporal_key_file
        address = settings.temporal_address, settings.temporal_namespace
        return TemporalQueues(Server(*address, settings.lease_seconds, key, settings.temporal_tls, *files))

    def work_folder(self) -> AbstractContextManager[Path]:
        """Make a temporary folder for a mirror and its sandboxes. The folders of dead processes are removed first."""
        return folders.own_folder(self.home / "work", secrets.token_hex(6))

    def sandboxes(self, folder: Path, kind: str, *, online: bool = False) -> SandboxProvider:
        """Set up the back end of this name in a work folder. `online` turns the network on, whatever the settings."""
        return self._sandboxes(self.settings.replace(network=True) if online else self.settings, folder, kind)

    def mounts(self, folder: Path, volume: str | None, context: Sequence[Path]) -> Mounts:
        name = volume and volumes.checked_name(volume)
        return Mounts(name, staging.stage(context, folder / "context") if context else None)

    def source(self, folder: Path, repository: Repository | None = None, commit: str = "") -> Source:
        """Mirror a commit for a sandbox outside any mission. Without a repository, the sandbox starts empty."""
        if repository is None:
            repository, commit = empty_repository(folder / "empty")
        return Mirror.create(folder / f"{commit}.git", repository, commit).source(commit)

    def volume_for(self, repository: Repository, remote: Remote | None) -> str:
        place = remote.url if remote else str(repository.root)
        return volumes.checked_name(self.settings.volume or volumes.default_name(place))

    def context_files(self, given: Sequence[str | os.PathLike[str]]) -> tuple[Path, ...]:
        """Make each path absolute, and save the page of each URL in the home."""
        items = [given] if isinstance(given, str | os.PathLike) else given
        return tuple(
            pages.download(str(item), self.home / "pages") if pages.is_page(item) else folders.expanded(item).absolute()
            for item in items
        )

    @property
    def forge_access(self) -> ForgeAccess:
        token = self.settings.forge_token
        return ForgeAccess(self.settings.forge_url, token.get_secret_value().strip() if token else "")

    def remote(self, url: str, *, with_token: bool = False) -> Remote:
        """With `with_token`, git gets the forge's token, provided that the URL is an HTTP one on that forge."""
        remote = Remote.at(url)
        address = RepoAddress.parse(remote.url) if with_token and pages.is_page(url) else None
        if not address or (address.forge.startswith("https:") and url.lower().startswith("http:")):
            return remote
        return replace(remote, token=self.forge_access.token_for(address.forge))

    def remote_of(self, config: MissionConfig) -> Remote:
        """Return where a mission on a URL fetches and pushes."""
        assert config.url
        return self.remote(config.url, with_token=bool(config.issue))

    def locate(
        self, repo: str | os.PathLike[str], ref: str, *, with_token: bool = False
    ) -> tuple[Repository, str, Remote | None]:
        """Open a path or fetch a URL, and resolve a ref there."""
        if not is_url(repo := os.fspath(repo)):
            return (repository := Repository.at(repo)), repository.resolve(ref), None
        clone = (remote := self.remote(repo, with_token=with_token)).fetch(self.home / "clones")
        return clone, remote.resolve(clone, ref), remote

    def skills(self, repo: str | os.PathLike[str] | None, ref: str) -> Skills:
        if repo is None:
            return Skills()
        repository, commit, _ = self.locate(repo, ref)
        return Skills(Tree(repository.git, commit))

    def granted(self, repository: Repository, earlier: Sequence[Loan] = ()) -> tuple[grants.Grant, ...]:
        """Name what the user lends to a repository. `earlier` is what a mission was lent before."""
        is_clone = repository.root.is_relative_to(self.settings.home / "clones")
        url = repository.git.maybe("config", "--local", "remote.origin.url") if is_clone else None
        return grants.combine([*grants.from_config(self.settings, repository, url), *self._flags], earlier, url)

    def lent(self, repository: Repository, *commits: str, config: MissionConfig | None = None) -> Lent:
        """Read what the user lends to sandboxes at these commits. Raises `FleetError` for what cannot be lent."""
        granted = self.granted(repository, config.loans if config else ())
        trees = [Tree(repository.git, commit) for commit in commits if granted]
        keys = grants.own_keys(self.settings, config.model if config else None)
        if granted and config and config.issue:
            forge = IssueAddress.parse(config.issue).repo.forge
            keys |= {f"for {forge}": token} if (token := self.forge_access.token_for(forge)) else {}
        return grants.read(granted, repository.root, trees, keys)

    def verifier(
        self,
        mirror: Mirror,
        base: str,
        sandbox: str,
        report: Report = lambda _: None,
        factory_files: Mapping[str, bytes] | None = None,
        lent: Lent | None = None,
    ) -> Verifier:
        """Build a verifier. Without `lent`, its sandboxes get what the user lends to the repository.

        The manifest is the one in `factory_files`, else the one that is kept in the home, else the base's.
        """
        factory_files, kept = self.with_home_manifest(mirror.repository, factory_files or {})
        if kept:
            report(Note(text=usage_note(kept)))
        lent = lent or self.lent(mirror.repository, base)
        verifier = self.verifier_with(mirror, base, sandbox, factory_files, lent, kept)
        return verifier.stopped_by(threading.Event(), report)

    def with_home_manifest(
        self, repository: Repository, factory_files: Mapping[str, bytes]
    ) -> tuple[Mapping[str, bytes], Path | None]:
        """Add the manifest that is kept in the home, unless the files have one. Also returns its path, if added."""
        kept = HomeManifest.of(self.settings.home, repository)
        added = {} if MANIFEST in factory_files else kept.factory_files()
        return {**factory_files, **added}, kept.file if added else None

    def verifier_with(
        self, mirror: Mirror, base: str, sandbox: str, factory_files: Mapping[str, bytes], lent: Lent, kept: Path | None
    ) -> Verifier:
        """Build a verifier from exactly these files. `kept` is where in the home their manifest was copied from."""
        settings, sandboxes, stop = self.settings, self.sandboxes(mirror.path.parent, sandbox), threading.Event()
        environments = Environments(
            sandboxes, mirror, base, lambda _: None, stop, settings.setup, settings.setup_credentials, factory_files
        )
        environments.home_manifest = kept
        base_config = environments.base_config
        plain = parse_env(base_config.text(MANIFEST))
        for name, value in plain.items():
            check_variable(name, value, f"{MANIFEST}, under `env`")
        environments.lent = replace(lent, variables={**plain, **lent.variables})
        if sandboxes.has_own_ports:
            environments.services = parse_services(base_config.text(MANIFEST))
        self.cache.prune()
        limiter = self._remote_runs if sandboxes.has_quota else self._local_runs
        gates = [
            replace(gate, origin=str(kept)) if kept and gate.origin == MANIFEST else gate
            for gate in find_gates(base_config)
        ]
        mutation = MutationOptions(settings.mutants, is_strict=settings.surviving_mutants == "review")
        return Verifier(environments, gates, self.cache, settings.gate_timeout, limiter, mutation)


class ReloadableApp:
    """Holds the database and the `AppContext` of the present settings, and builds a new context when they change."""

    def __init__(
        self,
        given: Mapping[str, Any],
        build: Callable[[Settings], AppContext],
        open_store: Callable[[AppContext], Store],
    ) -> None:
        """`given` are the settings from flags or arguments, which overrule the config file."""
        self.given, self.build, self._open_store, self._lock = given, build, open_store, threading.Lock()
        self.current = build(load_settings(**given))

    @cached_property
    def store(self) -> Store:
        return self._open_store(self.current)

    @property
    def given_model(self) -> str | None:
        """The model, if it was given. It then replaces the model of a stored mission or chat."""
        return self.current.settings.model if self.given.get("model") else None

    def with_changes(self, changes: Mapping[str, Any]) -> AppContext:
        """Return the context as it would be after `save`, and save nothing."""
        return self.build(config_writing.changed(self.given, changes)) if changes else self.current

    def save(self, changes: Mapping[str, Any]) -> None:
        with self._lock:
            if changes:
                config_writing.save(self.given, changes)
            if (settings := config_writing.reloaded(self.current.settings, self.given)) != self.current.settings:
                self.current = self.build(settings)
