"""The `local` and `none` back ends."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from fleet_rlm.domain.errors import FleetError, SandboxLostError
from fleet_rlm.domain.sandbox import VOLUME_FOLDERS, Environment, Installation, Mounts, Result, Source, WaitContext
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.git import Git
from fleet_rlm.integrations.sandbox import checkout, indexes, untracked, variables
from fleet_rlm.integrations.sandbox.client import Resources
from fleet_rlm.integrations.sandbox.installed import INSTALL_TIMEOUT, TOOLS, StoredInstall, survey
from fleet_rlm.integrations.sandbox.local import bubblewrap, toolchains, unmounted
from fleet_rlm.integrations.sandbox.local.layout import Layout
from fleet_rlm.integrations.sandbox.local.sandbox import LocalSandbox

_KEPT_IN_HOME = (
    ".local/bin", ".local/lib", ".local/share/uv", ".cargo/registry", ".cargo/git", "go", ".m2", ".gem", ".yarn/berry",
    ".local/share/pnpm",
)  # fmt: skip
_DOWNLOADS = (".cargo/registry", ".cargo/git", "go/pkg/mod", ".cache/node/corepack", ".yarn/berry")
_CACHES = (".cache", ".npm", ".bun/install/cache", ".local/share/pnpm/store")


@dataclass(frozen=True)
class LocalProvider:
    home: Path
    """The folder of our state, where installs are kept. A sandbox does not see it."""
    folder: Path
    """The folder of the open sandboxes."""
    confined: bool = True
    network: bool = False
    resources: Resources = field(default_factory=Resources)
    has_quota: bool = False

    @property
    def has_own_ports(self) -> bool:
        return self.confined and not self.network and sys.platform == "linux"

    def open(
        self,
        source: Source,
        environment: Environment,
        mounts: Mounts | None = None,
        wait_context: WaitContext | None = None,
    ) -> LocalSandbox:
        self.folder.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        try:
            layout, tracked = self._lay_out(source, folder)
            layout = self._add_environment(layout, tracked, environment)
            if mounts:
                layout = replace(layout, volume=self._volume(mounts.volume), context=mounts.context)
                programs = toolchains.for_programs(mounts.programs, layout.private)
                layout = replace(layout, readable=(*layout.readable, *programs))
            if self.network:
                layout = self._with_network(layout, variables.ONLINE, credentials=False)
            return self._start(layout, lambda: folders.remove(folder))
        except BaseException:
            folders.remove(folder)
            raise

    def leftovers(self) -> list[str]:
        return sorted(folder.name for folder in self.folder.glob("*"))

    def volumes(self) -> list[str]:
        return sorted(folder.name for folder in (self.home / "volumes").glob("*/"))

    def _volume(self, name: str | None) -> Path | None:
        if name is None:
            return None
        (folder := self.home / "volumes" / name).mkdir(parents=True, exist_ok=True)
        for part in VOLUME_FOLDERS:
            with suppress(OSError):  # A worker may have put anything in its place.
                (folder / part).mkdir()
        return folder

    def has(self, source: Source, environment: Environment) -> bool:
        if environment.key:
            return self._stored(environment.key).record.exists()
        found = untracked.environments(source.checkout, Git(source.git_dir).files(source.commit), trusted=True)
        return bool(found) and found.keys() >= set(environment.own)

    def installation(self, environment: Environment) -> Installation:
        return self._stored(environment.key).load() if environment.key else Installation()

    def fingerprint(self, source: Source, environment: Environment) -> str:
        """Uses the times of folders, which change when a package is installed in them or removed."""
        watched = []
        if not environment.key or environment.own:
            tracked = Git(source.git_dir).files(source.commit)
            watched = [source.checkout / name for name in untracked.build_products(source.checkout)]
            for folder in untracked.environments(source.checkout, tracked, trusted=True).values():
                watched += [folder, *folder.glob("lib/python*/site-packages"), *folder.glob("lib/python*/*/*.pth")]
        if environment.key:
            watched.append(self._stored(environment.key).record)
        watched += map(Path, os.get_exec_path())
        times = [(str(path), path.stat().st_mtime_ns) for path in watched if os.access(path, os.F_OK)]
        settings = (self.confined, self.network, self.resources)
        return repr((source.checkout, environment, *settings, toolchains.variables(), times))

    def install(
        self, source: Source, environment: Environment, command: str, *, credentials: bool, wait_context: WaitContext
    ) -> Result:
        """Installs in the folder that is kept, since a virtual environment cannot be moved."""
        assert environment.key
        installed = self._stored(environment.key)
        with installed.locked(wait_context.stop):
            if installed.record.exists():
                return Result(0, "")
            folders.remove(installed.folder)
            interpreters = os.pathsep.join(map(str, toolchains.interpreter_folders()))
            env = variables.INSTALLING | {"FLEET_INTERPRETERS": interpreters}
            layout = self._with_network(self._lay_out(source, installed.folder)[0], env, credentials)
            with closing(self._start(layout, lambda: None)) as sandbox:
                result = sandbox.run(command, timeout=INSTALL_TIMEOUT, stop=wait_context.stop)
                made = survey(sandbox) if result.ok else None
            if made:
                _remove_caches(layout)
                installed.save(made)
            else:
                folders.remove(installed.folder)
            return result

    def prune(self, idle_for: float, *, dry_run: bool) -> list[str]:
        return StoredInstall.prune(self.home, idle_for, dry_run=dry_run)

    def _stored(self, key: str) -> StoredInstall:
        return StoredInstall(self.home / "environments" / f"{'local' if self.confined else 'none'}-{key}")

    def _lay_out(self, source: Source, folder: Path) -> tuple[Layout, list[str]]:
        hidden = (Path.home(), self.home)
        layout = Layout(folder, source.checkout, hidden, readable=(source.git_dir / "objects",), env=variables.OFFLINE)
        for part in (layout.copy, layout.home, layout.tmp, layout.scratch):
            part.mkdir(parents=True)
        return layout, checkout.check_out(source, layout.copy)

    def _add_environment(self, layout: Layout, tracked: list[str], environment: Environment) -> Layout:
        if environment.key:
            built = Layout(self._stored(environment.key).use(), layout.checkout)
            origin, home = built.copy, built.home
            products = list(self.installation(environment).products)
            in_home = {name: home / name for name in _KEPT_IN_HOME if untracked.is_folder_within(home, name)}
        else:
            origin, home = layout.checkout, Path.home()
            products = untracked.build_products(origin)
            in_home = {name: home / name for name in _DOWNLOADS if (home / name).is_dir()}
        if environment.tools:
            tools = Layout(self._stored(environment.tools).use(), layout.checkout).home
            in_home |= {TOOLS: tools / TOOLS} if untracked.is_folder_within(tools, TOOLS) else {}
        in_copy = untracked.environments(origin, tracked, trusted=not environment.key)
        own = {} if environment.key else in_copy
        if environment.key and environment.own:
            own = _own_environments(layout.checkout, tracked, environment.own, in_copy)
        in_copy = {name: path for name, path in (own | in_copy).items() if not untracked.escapes(layout.copy, name)}
        products = [name for name in products if name.rstrip("/") not in in_copy]
        untracked.copy_missing(origin, products, layout.copy)
        if environment.key and own:
            own_products = untracked.build_products(layout.checkout)
            untracked.copy_missing(layout.checkout, own_products, layout.copy)
            products += own_products
        untracked.ignore(layout.copy / ".git", [*in_copy, *products])
        # Links in an install's result were written in a sandbox, so they choose nothing that becomes visible.
        linked = toolchains.link_targets(own.values(), layout.private)
        sites = [site for env in (*in_copy.values(), home / ".local") for site in env.glob("lib/python*/site-packages")]
        shadowed = untracked.shadowed_roots(
            lambda name: any((site / name).exists() for site in sites), tracked if sites else []
        )
        return replace(
            layout, in_copy=in_copy, in_home=in_home, readable=(*layout.readable, *linked), python_path=shadowed
        )

    def _with_network(self, layout: Layout, env: dict[str, str], credentials: bool) -> Layout:
        settings = indexes.variables(credentials=credentials)
        return replace(layout, network=True, env=settings | env, readable=(*layout.readable, *indexes.files(settings)))

    def _start(self, layout: Layout, on_close: Callable[[], None]) -> LocalSandbox:
        readable = (*layout.readable, *toolchains.folders(layout.private, layout.checkout))
        layout = replace(layout, readable=readable, env={**toolchains.variables(), **layout.env})
        if not self.confined:
            return LocalSandbox(unmounted.unconfined(layout), self.resources, layout.copy, on_close)
        if sys.platform == "darwin":
            return LocalSandbox(unmounted.seatbelt(layout), self.resources, layout.copy, on_close)
        try:
            return LocalSandbox(bubblewrap.launch(layout), self.resources, layout.copy, on_close)
        except SandboxLostError as error:
            raise FleetError(f"{error}. {bubblewrap.remedy(str(error))}") from None


def _own_environments(
    folder: Path, tracked: list[str], places: tuple[str, ...], installed: dict[str, Path]
) -> dict[str, Path]:
    """Returns the checkout's environments at these places, with those of the workspace members below each."""
    return {
        name: path
        for name, path in untracked.environments(folder, tracked, trusted=True).items()
        if name not in installed
        and any(Path(name).is_relative_to(Path(place).parent) and Path(place).name == path.name for place in places)
    }


def _remove_caches(layout: Layout) -> None:
    """Removes what an install no longer needs, once its sandbox has ended."""
    caches = [layout.home / name for name in _CACHES if not untracked.escapes(layout.home, name)]
    for folder in (layout.tmp, layout.scratch, layout.copy / ".git", *caches):
        if not folder.is_symlink():
            folders.remove(folder)
