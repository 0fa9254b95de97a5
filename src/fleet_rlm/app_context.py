"""What this machine offers to missions and verdicts: its home, its settings, its sandboxes and its cores."""

import secrets
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.mission import Loan, MissionConfig
from fleet_rlm.domain.sandbox import Mounts, Sandboxes, Source
from fleet_rlm.formats.manifest import MANIFEST, parse_env, parse_services
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.git import Git
from fleet_rlm.runtime import grants
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.run_limiter import RunLimiter, cores
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workers.protocol import Worker
from fleet_rlm.workspace import staging, volumes
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.home_manifest import HomeManifest, in_use
from fleet_rlm.workspace.lending import Lent, check_variable
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.tree import NOBODY, Tree

_REMOTE_RUNS = 16


def empty_repository(folder: Path) -> tuple[Repository, str]:
    """A new one, and its only commit."""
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
        sandboxes: Callable[[Path, str], Sandboxes],
        rounds: "Callable[[AppContext], Worker]",
        flags: Sequence[grants.Grant] = (),
    ) -> None:
        """`sandboxes` takes a folder to work in and the name of a back end. `flags` are `--copy` and `--env`."""
        self.flags = flags
        self.settings, self.tools, self.sandboxes = settings, tools, sandboxes
        self.rounds = partial(rounds, self)
        self.cache, self.rate_limiter = RunCache(settings.home / "cache"), RateLimiter()
        self._turns, self._remote_turns = (
            RunLimiter(settings.verifiers or cores()),
            RunLimiter(settings.verifiers or _REMOTE_RUNS),
        )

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

    def work_folder(self) -> AbstractContextManager[Path]:
        """For a mirror and its sandboxes. Those of dead processes are removed first."""
        return folders.own_folder(self.home / "work", secrets.token_hex(6))

    def mounts(self, folder: Path, volume: str | None, context: Sequence[Path]) -> Mounts:
        return Mounts(
            volume and volumes.checked(volume), staging.stage(context, folder / "context") if context else None
        )

    def source(self, folder: Path, repository: Repository | None = None, commit: str = "") -> Source:
        """What a sandbox outside any mission is a copy of. Without a repository, an empty one."""
        if repository is None:
            repository, commit = empty_repository(folder / "empty")
        return Mirror.create(folder / f"{commit}.git", repository, commit).source(commit)

    def volume_for(self, repository: Repository, remote: Remote | None) -> str:
        return volumes.checked(
            self.settings.volume or volumes.default_name(remote.url if remote else str(repository.root))
        )

    def locate(self, repo: str, ref: str) -> tuple[Repository, str, Remote | None]:
        """A path or a URL, and the commit that a ref names there."""
        if not is_url(repo):
            return (repository := Repository.at(repo)), repository.resolve(ref), None
        clone = (remote := Remote.at(repo)).fetch(self.home / "clones")
        return clone, remote.resolve(clone, ref), remote

    def url_of(self, repository: Repository) -> str | None:
        """The URL by which the user gave a repository, or None for a checkout."""
        is_clone = repository.root.is_relative_to(self.settings.home / "clones")
        return repository.git.maybe("config", "--local", "remote.origin.url") if is_clone else None

    def granted(self, repository: Repository, earlier: Sequence[Loan] = ()) -> tuple[grants.Grant, ...]:
        """What the user lends to a repository. `earlier` is what a mission was lent before."""
        url = self.url_of(repository)
        return grants.combine([*grants.from_config(self.settings, repository, url), *self.flags], earlier, url)

    def lent(self, repository: Repository, *commits: str, config: MissionConfig | None = None) -> Lent:
        """Read what the user lends to sandboxes at these commits. Raises `FleetError` for what cannot be lent."""
        granted = self.granted(repository, config.loans if config else ())
        trees = [Tree(repository.git, commit) for commit in commits if granted]
        keys = grants.own_keys(self.settings, config.model if config else None)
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
        """Its sandboxes lie beside the mirror. Without `lent`, they get what the user lends to the repository.

        The manifest is the kit's, else the one that is kept in the home, else the base's.
        """
        factory_files, kept = self.with_home_manifest(mirror.repository, factory_files or {})
        if kept:
            report(Note(text=in_use(kept)))
        return self.verifier_with(
            mirror, base, sandbox, report, factory_files, lent or self.lent(mirror.repository, base), kept
        )

    def with_home_manifest(
        self, repository: Repository, factory_files: Mapping[str, bytes]
    ) -> tuple[Mapping[str, bytes], Path | None]:
        """Add the manifest that is kept in the home to a kit that has none. Also returns its file, if it was added."""
        kept = HomeManifest.of(self.settings.home, repository)
        added = {} if MANIFEST in factory_files else kept.factory_files()
        return {**factory_files, **added}, kept.file if added else None

    def verifier_with(
        self,
        mirror: Mirror,
        base: str,
        sandbox: str,
        report: Report,
        factory_files: Mapping[str, bytes],
        lent: Lent,
        kept: Path | None,
    ) -> Verifier:
        settings, sandboxes = self.settings, self.sandboxes(mirror.path.parent, sandbox)
        environments = Environments(
            sandboxes,
            mirror,
            base,
            report,
            threading.Event(),
            settings.setup,
            settings.setup_credentials,
            factory_files,
        )
        base_config = environments.base_config
        plain = parse_env(base_config.text(MANIFEST))
        for name, value in plain.items():
            check_variable(name, value, f"{MANIFEST}, under `env`")
        environments.lent = replace(lent, variables={**plain, **lent.variables})
        if sandboxes.have_own_ports:
            environments.services = parse_services(base_config.text(MANIFEST))
        self.cache.prune()
        turns = self._remote_turns if sandboxes.has_quota else self._turns
        gates = [
            replace(gate, origin=str(kept)) if kept and gate.origin == MANIFEST else gate
            for gate in find_gates(base_config)
        ]
        return Verifier(environments, gates, self.cache, settings.gate_timeout, turns)
