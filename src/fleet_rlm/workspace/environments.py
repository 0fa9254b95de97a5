"""Chooses the installed dependencies for a commit, and runs the set-up phase where they must be built."""

import hashlib
import itertools
import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from threading import Event, RLock

from fleet_rlm.domain.errors import FleetError, Interrupted
from fleet_rlm.domain.events import Checking, Note, Report
from fleet_rlm.domain.gate import TEST, Service
from fleet_rlm.domain.sandbox import Environment, Mounts, Result, Sandbox, SandboxProvider, WaitContext
from fleet_rlm.domain.text import clip, printable
from fleet_rlm.formats.manifest import MANIFEST, parse_known_failures
from fleet_rlm.workspace.inference import builds
from fleet_rlm.workspace.install_inputs import compiling_folders, unchanged_locks
from fleet_rlm.workspace.lending import Lent
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.services import ServiceSupervisor
from fleet_rlm.workspace.setup import plan
from fleet_rlm.workspace.setup.choice import Install, Setup
from fleet_rlm.workspace.setup.plan import SetupReport
from fleet_rlm.workspace.tree import Overlaid, Tree

BUILD_TIMEOUT = 1800


class InstallError(FleetError):
    def __init__(self, result: Result, home_manifest: Path | None = None) -> None:
        self.output = clip(printable(result.output).strip(), 3000)
        where = home_manifest or f"{MANIFEST} and commit it"
        super().__init__(
            f"Installing the project's dependencies {result.ending}:\n{self.output}\n"
            f"Set a working `commands.install` in {where}, or install into the checkout's own .venv."
        )


@dataclass
class Environments:
    """Opens sandboxes with their dependencies. Only the base commit's install command ever runs."""

    sandboxes: SandboxProvider
    mirror: Mirror
    base: str
    report: Report
    stop: Event
    setup: bool = True
    share_credentials: bool = False
    factory_files: Mapping[str, bytes] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    lent: Lent = field(default_factory=Lent)
    home_manifest: Path | None = None
    """The file in the home that the manifest was copied from, if it is not the repository's."""
    _chosen: dict[str, Environment] = field(default_factory=dict)
    _setups: dict[str, Setup] = field(default_factory=dict)
    _installs: dict[str, Environment] = field(default_factory=dict)
    _locks: dict[str, RLock] = field(default_factory=dict)
    _noted: set[str] = field(default_factory=set)
    _tools: dict[str, tuple[str | None, str]] = field(default_factory=dict)

    def open(self, commit: str, environment: Environment | None = None, mounts: Mounts | None = None) -> Sandbox:
        """Opens a sandbox at a commit, with that commit's dependencies unless others are named and still there."""
        source = self.mirror.source(commit)
        if environment is None or (environment.key and not self.sandboxes.has(source, environment)):
            environment = self.for_commit(commit)
        sandbox = self.sandboxes.open(source, environment, mounts, self._wait_context)
        try:
            self.lent.put_into(sandbox)
            if environment.build:
                self._build(sandbox, environment.build)
        except BaseException:
            sandbox.close()
            raise
        return sandbox

    def _build(self, sandbox: Sandbox, script: str) -> None:
        """Runs a build, and restores any committed file that it changed. A failure is a note, since tests show it."""
        result = sandbox.run(script, timeout=BUILD_TIMEOUT, stop=self.stop)
        sandbox.run("git ls-files -mz | git checkout-index -fz --stdin", timeout=600, stop=self.stop)
        if not result.ok:
            self._note(f"The project's build {result.ending}:\n{clip(printable(result.output).strip(), 1000)}")

    def start_services(self, sandbox: Sandbox) -> ServiceSupervisor:
        services = ServiceSupervisor(sandbox, self.services, self.stop)
        try:
            services.start()
        except BaseException:
            sandbox.close()
            raise
        return services

    @cached_property
    def base_config(self) -> Tree:
        """The files that the gates, the services, the install command and the skills come from."""
        if self.factory_files:
            return Overlaid(self.mirror.git, self.base, self.factory_files)
        return self.mirror.tree(self.base)

    @property
    def known_failures(self) -> tuple[str, ...]:
        """The tests of which the manifest says that they cannot run here."""
        return parse_known_failures(self.base_config.text(MANIFEST))

    @property
    def _wait_context(self) -> WaitContext:
        return WaitContext(self.stop, lambda text: self.report(Note(text=text)))

    def for_commit(self, commit: str) -> Environment:
        """Returns the dependencies for a commit, and installs them if need be. Raises `InstallError`."""
        tree = self.mirror.tree(commit)
        with self._lock(tree.id):
            if tree.id not in self._chosen:
                self._chosen[tree.id] = self._choose(self._base_setup if commit == self.base else self._setup(tree))
        return self._chosen[tree.id]

    @property
    def can_install(self) -> bool:
        """Whether a change to the dependency files leads to an install. The checkout's own environment gets none."""
        base = self._base_setup
        has_own = self.sandboxes.has(self.mirror.source(self.base), Environment())
        return self.setup and bool(not has_own or base.declared() or base.inferred(beside_checkout=True))

    def install_failures(self, environment: Environment) -> Mapping[tuple[str, str], str]:
        """Returns, by folder and language, the output of each project's install that failed while another's worked.

        A project that is never installed, such as one whose tests need a browser, is there with the reason.
        """
        setup = self._base_setup
        outcomes = self._report_of(environment).outcomes
        failed = {outcome.project: outcome.output for outcome in outcomes if outcome.attempt is None}
        for project in setup.survey.projects:
            obstacle = "" if setup.declared_gates else project.obstacle
            if output := failed.get((project.folder, project.language), obstacle):
                failed |= {(gate.folder, gate.language): output for gate in project.gates if gate.name == TEST}
        return {project: clip(printable(output).strip(), 3000) for project, output in failed.items()}

    def tools(self, command: str, version: str) -> tuple[str | None, str]:
        """Installs tools into a home of their own, at the base. Returns their key, or None and why not."""
        key = _key(command, version)
        source, built = self.mirror.source(self.base), Environment(key)
        if key not in self._tools:
            if self.sandboxes.has(source, built):
                self._tools[key] = key, ""
            elif not self.setup:
                self._tools[key] = None, "FLEET_RLM_SETUP is off."
            else:
                script = plan.command([self._base_setup.task_for(command)], "")
                result = self._run_install(self.base, built, command.rpartition("&& ")[2], script)
                self._tools[key] = (key, "") if result.ok else (None, result.output)
        return self._tools[key]

    def _setup(self, tree: Tree) -> Setup:
        source, sandboxes = self.mirror.source(tree.commit), self.sandboxes
        return Setup(tree, self.base_config, cache(lambda place: sandboxes.has(source, Environment(own=(place,)))))

    @property
    def _base_setup(self) -> Setup:
        if self.base not in self._setups:
            self._setups[self.base] = self._setup(self.mirror.tree(self.base))
        return self._setups[self.base]

    def _report_of(self, environment: Environment) -> SetupReport:
        return SetupReport.parse(self.sandboxes.installation(environment).report)

    def _choose(self, setup: Setup) -> Environment:
        tree, base = setup.tree, self._base_setup
        is_unchanged = setup.digest == base.digest
        has_own = self.sandboxes.has(self.mirror.source(tree.commit), Environment())
        if has_own and is_unchanged and not base.lacking:
            return Environment(build=base.build_for_own_environment)
        declared = setup.declared()
        install = declared or setup.inferred(beside_checkout=has_own)
        if install and not self.setup:
            self._note("Dependencies are used as they are, and none is installed: FLEET_RLM_SETUP is off.")
        elif has_own and not is_unchanged and not declared:
            self._note(
                "The checkout's dependencies are used as they are, and none is installed there: "
                f"{MANIFEST} has no `commands.install`."
            )
        if install and self.setup:
            return self._with_current_build(setup, install)
        return Environment(build=base.build_for_own_environment) if is_unchanged else self.for_commit(self.base)

    def _with_current_build(self, setup: Setup, install: Install) -> Environment:
        """Returns an install with a build of this tree. What was built from other sources must never be tested."""
        shared = self._installed(setup, install, install.digest)
        for_gates = setup.build_for_gates
        products = self.sandboxes.installation(shared).products
        built = builds.built_files(products, setup.root, compiles=bool(compiling_folders(setup.tree)))
        if not built:
            return replace(shared, build=for_gates)
        if script := builds.without_installs(install.script, setup.root):
            is_there = " && ".join(f"test -e {shlex.quote(path)}" for path in built)
            script = f"rm -rf -- {shlex.join(built)} && bash -c {shlex.quote(script)} && {is_there}"
            if self._builds_offline(setup.tree, shared, script):
                is_enough = not for_gates or setup.leads_to(install.script, for_gates)
                return replace(shared, build=script if is_enough else f"{script} && {for_gates}")
        is_own = self._report_of(shared).tree == setup.tree.id
        exact = shared if is_own else self._installed(setup, install, f"{install.digest} {setup.tree.id}")
        return replace(exact, build=for_gates)

    def _builds_offline(self, tree: Tree, environment: Environment, script: str) -> bool:
        with closing(self.open(tree.commit, environment)) as sandbox:
            return sandbox.run(script, timeout=BUILD_TIMEOUT, stop=self.stop).ok

    def _installed(self, setup: Setup, install: Install, digest: str) -> Environment:
        """Installs once for each digest. Raises `InstallError`, also if a project does worse than on the base."""
        source = self.mirror.source(setup.tree.commit)
        key = _key(str(source.checkout), install.tasks, digest)
        with self._lock(key):
            if key not in self._installs or not self.sandboxes.has(source, self._installs[key]):
                self._installs[key] = self._install(setup.tree, install, key)
        environment = replace(self._installs[key], own=install.own)
        report = self._report_of(environment)
        for problem in (problem for outcome in report.outcomes for problem in outcome.missing):
            self._note(f"The install worked, though this was found before it: {clip(printable(problem), 1000)}")
        setbacks = report.setbacks
        if setbacks and setup.tree.id != self.mirror.tree(self.base).id:
            on_base = {
                outcome.project: outcome.rank for outcome in self._report_of(self.for_commit(self.base)).outcomes
            }
            for outcome in setbacks:
                if outcome.rank > on_base.get(outcome.project, 0):
                    raise InstallError(Result(outcome.code, outcome.output), self.home_manifest)
        for outcome in setbacks:
            if outcome.attempt is not None:
                failure = clip(printable(outcome.output).strip(), 1000)
                self._note(f"A smaller install is used in {outcome.folder or 'the root folder'}, since {failure}")
        return environment

    @contextmanager
    def _lock(self, key: str) -> Iterator[None]:
        """Lets the first of several threads that need the same choice or install make it, while the others wait.

        A choice may need itself again, if its install is removed meanwhile, so a thread can take a lock twice.
        """
        lock = self._locks.setdefault(key, RLock())
        while not lock.acquire(timeout=0.2):
            if self.stop.is_set():
                raise Interrupted
        try:
            yield
        finally:
            lock.release()

    def _install(self, tree: Tree, install: Install, key: str) -> Environment:
        """Runs an install. One that failed in part is kept, and is replaced once that part works on its own.

        The replacement gets the next key in a series, since another process may still be using the old one.
        """
        source, base = self.mirror.source(tree.commit), self.mirror.tree(self.base)
        series = (Environment(_key(key, number)) for number in itertools.count())
        latest, following = next(series), next(series)
        while self.sandboxes.has(source, following):
            latest, following = following, next(series)
        if self.sandboxes.has(source, latest):
            tasks = self._report_of(latest).to_retry(install.tasks)
            shown = " && ".join(task.commands[0] for task in tasks)
            trial = plan.command(tasks, "", is_trial=True)
            if not tasks or plan.PROGRESS not in self._run_install(tree.commit, following, shown, trial).output:
                return latest
            latest = following
        script = plan.command(install.tasks, tree.id, unchanged_locks(base, tree))
        if not (result := self._run_install(tree.commit, latest, install.shown, script)).ok:
            raise InstallError(result, self.home_manifest)
        return latest

    def _run_install(self, commit: str, environment: Environment, shown: str, script: str) -> Result:
        self.report(Checking(what="set-up", command=shown))
        source, credentials = self.mirror.source(commit), self.share_credentials or commit == self.base
        return self.sandboxes.install(
            source, environment, script, credentials=credentials, wait_context=self._wait_context
        )

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.report(Note(text=text))


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
