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
from fleet_rlm.integrations.sandbox.client import Resources
from fleet_rlm.integrations.sandbox.local import bubblewrap, checkout, copies, indexes, toolchains, unmounted
from fleet_rlm.integrations.sandbox.local.installed import Installed, survey
from fleet_rlm.integrations.sandbox.local.layout import Layout
from fleet_rlm.integrations.sandbox.local.sandbox import LocalSandbox

INSTALL_TIMEOUT = 3600
_KEPT_IN_HOME = (
    ".local/bin", ".local/lib", ".local/share/uv", ".cargo/registry", ".cargo/git", "go", ".m2", ".gem", ".yarn/berry",
    ".local/share/pnpm",
)  # fmt: skip
TOOLS = ".local/share/pre-commit"
OFFLINE = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "CARGO_NET_OFFLINE": "true",
    "PIP_RETRIES": "0",
    "GOPROXY": "off",
    "pnpm_config_verify_deps_before_run": "false",
}
INSTALLING = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "UV_LINK_MODE": "copy", "YARN_ENABLE_IMMUTABLE_INSTALLS": "false"}


@dataclass(frozen=True)
class LocalProvider:
    home: Path
    """Our state: installs are kept here, and a sandbox does not see it."""
    folder: Path
    """Where the live sandboxes lie."""
    confined: bool = True
    network: bool = False
    resources: Resources = field(default_factory=Resources)
    has_quota: bool = False

    @property
    def has_own_ports(self) -> bool:
        return self.confined and not self.network and sys.platform == "linux"

    have_own_ports = has_own_ports  # Old name.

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
            layout = self._make_context(layout, tracked, environment)
            if mounts:
                layout = replace(layout, volume=self._volume(mounts.volume), context=mounts.context)
            if self.network:
                layout = self._connect(layout, {"UV_NO_SYNC": "1"}, credentials=False)
            return self._start(layout, lambda: folders.remove(folder))
        except BaseException:
            folders.remove(folder)
            raise

    def leftovers(self) -> list[str]:
        return sorted(it.name for it in self.folder.glob("*"))

    def volumes(self) -> list[str]:
        return sorted(it.name for it in (self.home / "volumes").glob("*/"))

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
            return self._installed(environment.key).record.exists()
        tracked = Git(source.git_dir).names("ls-tree", "-rz", "--name-only", source.commit)
        found = copies.environments(source.checkout, tracked, trusted=True)
        return bool(found) and found.keys() >= set(environment.own)

    def installation(self, environment: Environment) -> Installation:
        return (self._installed(environment.key).load() if environment.key else None) or Installation()

    def fingerprint(self, source: Source, environment: Environment) -> str:
        """Installing or removing a package changes the time of the folder that holds it."""
        watched = []
        if not environment.key or environment.own:
            tracked = Git(source.git_dir).names("ls-tree", "-rz", "--name-only", source.commit)
            watched = [source.checkout / name for name in copies.build_products(source.checkout)]
            for folder in copies.environments(source.checkout, tracked, trusted=True).values():
                watched += [folder, *folder.glob("lib/python*/site-packages"), *folder.glob("lib/python*/*/*.pth")]
        if environment.key:
            watched.append(self._installed(environment.key).record)
        watched += map(Path, os.get_exec_path())
        times = [(str(it), it.stat().st_mtime_ns) for it in watched if os.access(it, os.F_OK)]
        return repr(
            (source.checkout, environment, self.confined, self.network, self.resources, toolchains.variables(), times)
        )

    def install(
        self, source: Source, environment: Environment, command: str, *, credentials: bool, wait_context: WaitContext
    ) -> Result:
        assert environment.key
        installed = self._installed(environment.key)
        with installed.held(wait_context.stop):
            if installed.record.exists():
                return Result(0, "")
            folders.remove(installed.folder)
            env = INSTALLING | {"FLEET_INTERPRETERS": os.pathsep.join(map(str, toolchains.interpreter_folders()))}
            layout = self._connect(self._lay_out(source, installed.folder)[0], env, credentials)
            with closing(self._start(layout, lambda: None)) as sandbox:
                result = sandbox.run(command, timeout=INSTALL_TIMEOUT, stop=wait_context.stop)
                made = survey(sandbox) if result.ok else None
            if made:
                installed.keep(made)
            else:
                folders.remove(installed.folder)
            return result

    def prune(self, idle_for: float, *, dry_run: bool) -> list[str]:
        return Installed.prune(self.home, idle_for, dry_run=dry_run)

    def _installed(self, key: str) -> Installed:
        return Installed(self.home / "environments" / f"{'local' if self.confined else 'none'}-{key}")

    def _lay_out(self, source: Source, folder: Path) -> tuple[Layout, list[str]]:
        hidden = (Path.home(), self.home)
        layout = Layout(folder, source.checkout, hidden, readable=(source.git_dir / "objects",), env=OFFLINE)
        for part in (layout.copy, layout.home, layout.tmp, layout.scratch):
            part.mkdir(parents=True)
        return layout, checkout.check_out(source, layout.copy)

    def _make_context(self, layout: Layout, tracked: list[str], environment: Environment) -> Layout:
        if environment.key:
            built = self._installed(environment.key).use()
            origin, home = built.copy, built.home
            products = list(self.installation(environment).products)
            in_home = {name: home / name for name in _KEPT_IN_HOME if copies.is_folder_within(home, name)}
        else:
            origin, home = layout.checkout, Path.home()
            products = copies.build_products(origin)
            downloads = (".cargo/registry", ".cargo/git", "go/pkg/mod", ".cache/node/corepack", ".yarn/berry")
            in_home = {name: home / name for name in downloads if (home / name).is_dir()}
        if environment.tools:
            tools = self._installed(environment.tools).use().home
            in_home |= {TOOLS: tools / TOOLS} if copies.is_folder_within(tools, TOOLS) else {}
        in_copy = copies.environments(origin, tracked, trusted=not environment.key)
        own = {} if environment.key else in_copy
        if environment.key and environment.own:
            own = self._own(layout.checkout, tracked, environment.own, in_copy)
        in_copy = {name: path for name, path in (own | in_copy).items() if not copies.leaves(layout.copy, name)}
        products = [name for name in products if name.rstrip("/") not in in_copy]
        copies.carry_over(origin, products, layout.copy)
        if environment.key and own:
            copies.carry_over(layout.checkout, own_products := copies.build_products(layout.checkout), layout.copy)
            products += own_products
        with (layout.copy / ".git/info/exclude").open("ab") as exclude:
            exclude.writelines(b"\n" + copies.pattern_for(name) for name in (*in_copy, *products))
        # Links in an install's result were written in a sandbox, so they choose nothing that becomes visible.
        linked = toolchains.behind(own.values(), self._private(layout))
        sites = [site for it in (*in_copy.values(), home / ".local") for site in it.glob("lib/python*/site-packages")]
        shadowed = copies.shadowed_roots(
            lambda name: any((it / name).exists() for it in sites), tracked if sites else []
        )
        return replace(
            layout, in_copy=in_copy, in_home=in_home, readable=(*layout.readable, *linked), python_path=shadowed
        )

    @staticmethod
    def _own(
        checkout: Path, tracked: list[str], places: tuple[str, ...], installed: dict[str, Path]
    ) -> dict[str, Path]:
        """The checkout's environments at these places, with those of the workspace members below each."""
        return {
            name: path
            for name, path in copies.environments(checkout, tracked, trusted=True).items()
            if name not in installed
            and any(Path(name).is_relative_to(Path(place).parent) and Path(place).name == path.name for place in places)
        }

    def _connect(self, layout: Layout, env: dict[str, str], credentials: bool) -> Layout:
        settings = indexes.variables(credentials=credentials)
        return replace(layout, network=True, env=settings | env, readable=(*layout.readable, *indexes.files(settings)))

    def _private(self, layout: Layout) -> list[Path]:
        return [*layout.hidden, layout.checkout]

    def _start(self, layout: Layout, on_close: Callable[[], None]) -> LocalSandbox:
        readable = (*layout.readable, *toolchains.folders(self._private(layout), layout.checkout))
        layout = replace(layout, readable=readable, env={**toolchains.variables(), **layout.env})
        if not self.confined:
            return LocalSandbox(unmounted.bare(layout), self.resources, layout.copy, on_close)
        if sys.platform == "darwin":
            return LocalSandbox(unmounted.seatbelt(layout), self.resources, layout.copy, on_close)
        try:
            return LocalSandbox(bubblewrap.launch(layout), self.resources, layout.copy, on_close)
        except SandboxLostError as error:
            raise FleetError(f"{error}. {bubblewrap.remedy(str(error))}") from None
