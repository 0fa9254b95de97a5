"""Chooses the installed dependencies for a commit, and runs the set-up phase where they must be built."""

import hashlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Checking, Note, Report
from fleet_rlm.domain.sandbox import Environment, Fittings, Result, Sandbox, Sandboxes, Waiter
from fleet_rlm.domain.service import Service
from fleet_rlm.domain.text import clip, printable
from fleet_rlm.formats.manifest import MANIFEST, parse_commands
from fleet_rlm.workspace.installs import builds_the_project, dependency_digest, inferred_install
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.services import Services
from fleet_rlm.workspace.tree import Overlaid, Tree

INIT_SCRIPT = ".factory/init.sh"


class InstallError(FleetError):
    def __init__(self, result: Result) -> None:
        self.output = clip(printable(result.output).strip(), 3000)
        super().__init__(
            f"Installing the project's dependencies {result.fate}:\n{self.output}\n"
            f"Set a working `commands.install` in {MANIFEST} and commit it, or install into the checkout's own .venv."
        )


def declared_install(tree: Tree) -> str | None:
    if command := parse_commands(tree.text(MANIFEST)).get("install"):
        return command
    if INIT_SCRIPT in tree:
        # Written anew, since the commit that is being installed may have changed it.
        script = shlex.quote(tree.text(INIT_SCRIPT))
        return f"mkdir -p .factory; rm -f {INIT_SCRIPT}; printf %s {script} > {INIT_SCRIPT}; bash {INIT_SCRIPT}"
    return None


@dataclass
class Environments:
    """For one base commit, whose install command is the only one that ever runs."""

    sandboxes: Sandboxes
    mirror: Mirror
    base: str
    report: Report
    stop: Event
    setup: bool = True
    share_credentials: bool = False
    kit: Mapping[str, bytes] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    lent: Lent = field(default_factory=Lent)
    _chosen: dict[str, Environment] = field(default_factory=dict)
    _tools: dict[str, tuple[str | None, str]] = field(default_factory=dict)

    def open(self, commit: str, environment: Environment | None = None, fittings: Fittings | None = None) -> Sandbox:
        """A sandbox at a commit, with that commit's dependencies unless others are named and still there."""
        source = self.mirror.source(commit)
        if environment is None or (environment.key and not self.sandboxes.has(source, environment)):
            environment = self.for_commit(commit)
        return self.lent.put_into(self.sandboxes.open(source, environment, fittings, self._waiter))

    def start_services(self, sandbox: Sandbox) -> Services:
        services = Services(sandbox, self.services, self.stop)
        try:
            services.start()
        except BaseException:
            sandbox.close()
            raise
        return services

    @property
    def rulebook(self) -> Tree:
        """Where the gates, the services, the install command and the skills come from."""
        return Overlaid(self.mirror.git, self.base, self.kit) if self.kit else self.mirror.tree(self.base)

    @property
    def _waiter(self) -> Waiter:
        return Waiter(self.stop, lambda text: self.report(Note(text=text)))

    def for_commit(self, commit: str) -> Environment:
        """Raises `InstallError`."""
        tree = self.mirror.tree(commit)
        digest = dependency_digest(tree)
        if digest not in self._chosen:
            self._chosen[digest] = self._choose(tree, digest)
        chosen = self._chosen[digest]
        if not (chosen.key and builds_the_project(tree, self.sandboxes.installation(chosen).products)):
            return chosen
        # What was built from other sources would be tested in the place of these.
        if tree.id not in self._chosen:
            self._chosen[tree.id] = self._choose(tree, f"{digest} {tree.id}")
        return self._chosen[tree.id]

    def install_failures(self, environment: Environment) -> Mapping[tuple[str, str], str]:
        """By folder and language, the output of each project's install that failed while another's worked."""
        return {}

    def tools(self, command: str, version: str) -> tuple[str | None, str]:
        """Install tools into a home of their own, at the base. Returns their key, or None and why not."""
        key = hashlib.sha256(repr((command, version)).encode()).hexdigest()[:24]
        source, built = self.mirror.source(self.base), Environment(key)
        if key not in self._tools:
            if self.sandboxes.has(source, built):
                self._tools[key] = key, ""
            elif not self.setup:
                self._tools[key] = None, "FLEET_RLM_SETUP is off."
            else:
                self.report(Checking(what="set-up", command=command.rpartition("&& ")[2]))
                result = self.sandboxes.install(source, built, command, credentials=True, waiter=self._waiter)
                self._tools[key] = (key, "") if result.ok else (None, result.output)
        return self._tools[key]

    def _choose(self, tree: Tree, digest: str) -> Environment:
        base, source, own = self.mirror.tree(self.base), self.mirror.source(tree.commit), Environment()
        unchanged, exists = dependency_digest(tree) == dependency_digest(base), self.sandboxes.has(source, own)
        if exists and unchanged:
            return own
        declared = declared_install(self.rulebook)
        command = declared or (None if exists else inferred_install(tree))
        if not command or not self.setup:
            if command or exists:
                why = "FLEET_RLM_SETUP is off" if command else f"{MANIFEST} has no `commands.install`"
                self.report(Note(text=f"Dependencies are used as they are, and none is installed: {why}."))
            return own if unchanged else self.for_commit(self.base)
        key = hashlib.sha256(repr((str(source.checkout), command, digest)).encode()).hexdigest()[:24]
        built = Environment(key)
        if not self.sandboxes.has(source, built):
            self.report(Checking(what="set-up", command=INIT_SCRIPT if INIT_SCRIPT in command else command))
            credentials = self.share_credentials or tree.commit == self.base
            result = self.sandboxes.install(source, built, command, credentials=credentials, waiter=self._waiter)
            if not result.ok:
                raise InstallError(result)
        return built
