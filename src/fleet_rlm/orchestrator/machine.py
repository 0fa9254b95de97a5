"""What this machine offers to missions and verdicts: its home, its settings, its sandboxes and its cores."""

import secrets
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.mission import Loan, Order
from fleet_rlm.domain.sandbox import Fittings, Sandboxes, Source
from fleet_rlm.domain.store import Ledger, Store
from fleet_rlm.formats.manifest import MANIFEST, parse_env, parse_services
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.git import Git
from fleet_rlm.orchestrator import grants
from fleet_rlm.orchestrator.errand import Performer
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.model.pace import Pace
from fleet_rlm.runtime.skills import Skills
from fleet_rlm.runtime.tools import with_builtin_tools
from fleet_rlm.verification.cache import RunCache
from fleet_rlm.verification.discovery import find_gates
from fleet_rlm.verification.turns import Turns, cores
from fleet_rlm.verification.verifier import Verifier
from fleet_rlm.workspace import staging, volumes
from fleet_rlm.workspace.environments import Environments
from fleet_rlm.workspace.home_manifest import HomeManifest, in_use
from fleet_rlm.workspace.lending import Lent, check_variable
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.remote import Remote
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.tree import NOBODY, Tree

if TYPE_CHECKING:
    from fleet_rlm.orchestrator.models import Models
    from fleet_rlm.orchestrator.site import Site

_REMOTE_RUNS = 16


def empty_repository(folder: Path) -> tuple[Repository, str]:
    """A new one, and its only commit."""
    folder.mkdir(parents=True)
    git = Git(folder)
    git("init", "-q", "--template=")
    git("update-ref", "HEAD", commit := git("commit-tree", "-m", "Empty", git("write-tree"), env=NOBODY))
    return Repository(folder), commit


class Machine:
    def __init__(
        self,
        settings: Settings,
        tools: Sequence[Callable[..., Any]],
        sandboxes: Callable[[Path, str], Sandboxes],
        rounds: "Callable[[Machine], Performer]",
        flags: Sequence[grants.Grant] = (),
    ) -> None:
        """`sandboxes` takes a folder to work in and the name of a back end. `flags` are `--copy` and `--env`."""
        self.flags = flags
        self.settings, self.tools, self.sandboxes = settings, tools, sandboxes
        self.rounds = partial(rounds, self)
        self.cache, self.pace = RunCache(settings.home / "cache"), Pace()
        self._turns, self._remote_turns = (
            Turns(settings.verifiers or cores()),
            Turns(settings.verifiers or _REMOTE_RUNS),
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

    def fittings(self, folder: Path, volume: str | None, context: Sequence[Path]) -> Fittings:
        return Fittings(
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

    def lent(self, repository: Repository, *commits: str, order: Order | None = None) -> Lent:
        """Read what the user lends to sandboxes at these commits. Raises `FleetError` for what cannot be lent."""
        granted = self.granted(repository, order.loans if order else ())
        trees = [Tree(repository.git, commit) for commit in commits if granted]
        keys = grants.own_keys(self.settings, order.model if order else None)
        return grants.read(granted, repository.root, trees, keys)

    def verifier(
        self,
        mirror: Mirror,
        base: str,
        sandbox: str,
        report: Report = lambda _: None,
        kit: Mapping[str, bytes] | None = None,
        lent: Lent | None = None,
    ) -> Verifier:
        """Its sandboxes lie beside the mirror. Without `lent`, they get what the user lends to the repository.

        The manifest is the kit's, else the one that is kept in the home, else the base's.
        """
        kit, kept = self.with_home_manifest(mirror.repository, kit or {})
        if kept:
            report(Note(text=in_use(kept)))
        return self._verifier(mirror, base, sandbox, report, kit, lent or self.lent(mirror.repository, base), kept)

    def with_home_manifest(
        self, repository: Repository, kit: Mapping[str, bytes]
    ) -> tuple[Mapping[str, bytes], Path | None]:
        """Add the manifest that is kept in the home to a kit that has none. Also returns its file, if it was added."""
        kept = HomeManifest.of(self.settings.home, repository)
        added = {} if MANIFEST in kit else kept.kit()
        return {**kit, **added}, kept.file if added else None

    def _verifier(
        self,
        mirror: Mirror,
        base: str,
        sandbox: str,
        report: Report,
        kit: Mapping[str, bytes],
        lent: Lent,
        kept: Path | None,
    ) -> Verifier:
        settings, sandboxes = self.settings, self.sandboxes(mirror.path.parent, sandbox)
        environments = Environments(
            sandboxes, mirror, base, report, threading.Event(), settings.setup, settings.setup_credentials, kit
        )
        rulebook = environments.rulebook
        plain = parse_env(rulebook.text(MANIFEST))
        for name, value in plain.items():
            check_variable(name, value, f"{MANIFEST}, under `env`")
        environments.lent = replace(lent, variables={**plain, **lent.variables})
        if sandboxes.have_own_ports:
            environments.services = parse_services(rulebook.text(MANIFEST))
        self.cache.prune()
        turns = self._remote_turns if sandboxes.are_scarce else self._turns
        gates = [
            replace(gate, origin=str(kept)) if kept and gate.origin == MANIFEST else gate
            for gate in find_gates(rulebook)
        ]
        return Verifier(environments, gates, self.cache, settings.gate_timeout, turns)

    def site(
        self, store: Store, ledger: Ledger, process: str, mirror: Mirror, models: "Models", sandbox: str
    ) -> "Site":
        from fleet_rlm.orchestrator.site import Site  # It leads to DSPy, which `verify` does without.

        with store.read(ledger.mission) as stored:
            kit = stored.papers().kit
        order = ledger.order
        is_shared = order.portable and not order.loans  # Every machine must then judge alike.
        lent = Lent() if is_shared else self.lent(mirror.repository, order.base, order=order)
        verifier = self._verifier(mirror, order.base, sandbox, lambda _: None, kit, lent, order.manifest)
        return Site(
            mission=ledger.mission,
            process=process,
            order=ledger.order,
            store=store,
            mirror=mirror,
            verifier=verifier,
            skills=Skills(verifier.environments.rulebook),
            tools=with_builtin_tools(self.tools),
            network=self.settings.network or sandbox == "none",
            models=models,
            rounds=self.rounds,
            fittings=self.fittings(mirror.path.parent, ledger.order.volume, ledger.order.context),
            batch_concurrency=ledger.order.batch_concurrency or self.settings.batch_concurrency,
        )
