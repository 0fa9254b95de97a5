"""The `daytona` back end. An installed environment is a captured image, of which the home keeps a record."""

import json
import os
import re
import secrets
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from daytona import DaytonaV2Client
from daytona.v2 import Resources as Size
from daytona.v2 import Sandbox, VolumeMount, errors

from fleet_rlm.domain import sandbox as domain
from fleet_rlm.domain.errors import FleetError, Outage, SandboxLostError
from fleet_rlm.domain.sandbox import Environment, Installation, Mounts, Result, Source, WaitContext
from fleet_rlm.integrations import folders
from fleet_rlm.integrations.git import Git
from fleet_rlm.integrations.sandbox import indexes, untracked, variables
from fleet_rlm.integrations.sandbox.client import Resources
from fleet_rlm.integrations.sandbox.daytona import service, transfer
from fleet_rlm.integrations.sandbox.daytona.images import BaseImages, digest
from fleet_rlm.integrations.sandbox.daytona.sandbox import HOME, LIFETIME, ROOT, SCRATCH, TMP, DaytonaSandbox, delete
from fleet_rlm.integrations.sandbox.installed import INSTALL_TIMEOUT, TOOLS, StoredInstall, survey

HOME_LABEL, OWNER_LABEL = "fleet-rlm-home", "fleet-rlm-owner"
_INDEX = re.compile(r"index|registr|goproxy|token|_auth", re.IGNORECASE)
_MODULES = r"""
for site in {.venv,venv,"$HOME/.local",/usr/local}/lib/python*/site-packages; do
  (cd "$site" && ls -d *.py */__init__.py) 2> /dev/null
done > "$LIST"; true
"""
_CLEAR = f'git rm -rqf --ignore-unmatch . ; rm -rf .git {SCRATCH}/* "$HOME"/{{.cache,.npm}}'


@dataclass(frozen=True)
class Hardware:
    image: str
    cpu: int
    disk_mb: int


@dataclass
class DaytonaProvider:
    home: Path
    folder: Path
    """This process's work folder. Its lock tells other processes that the sandboxes with its name are in use."""
    hardware: Hardware
    network: bool
    resources: Resources
    share_credentials: bool
    has_quota: bool = True
    has_own_ports: bool = True
    _known: dict[str, str | None] = field(default_factory=dict)
    """The ids of images and volumes."""
    _undeleted: set[str] = field(default_factory=set)
    _stuck: dict[str, Sandbox] = field(default_factory=dict)
    """The sandboxes that could not be deleted when they were closed."""
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _has_swept: bool = False
    _service: DaytonaV2Client = field(default_factory=service.client)
    _bases: BaseImages = field(init=False)

    def __post_init__(self) -> None:
        self._bases = BaseImages(self._service, self.hardware.image)

    def open(
        self,
        source: Source,
        environment: Environment,
        mounts: Mounts | None = None,
        wait_context: WaitContext | None = None,
    ) -> DaytonaSandbox:
        """Tries up to three times, since a new sandbox may vanish while it is being set up."""
        for _ in range(2):
            with suppress(SandboxLostError):
                return self._open(source, environment, mounts or Mounts(), wait_context or WaitContext())
        return self._open(source, environment, mounts or Mounts(), wait_context or WaitContext())

    def _open(
        self, source: Source, environment: Environment, mounts: Mounts, wait_context: WaitContext
    ) -> DaytonaSandbox:
        if environment.key:
            image, modules = self._record(environment.key)
            self._stored(environment.key).use()
        else:
            image, modules = self._bases.for_source(source, wait_context), []
        tracked = Git(source.git_dir).files(source.commit) if modules else []
        env = _variables(untracked.shadowed_roots(set(modules).__contains__, tracked))
        env |= variables.ONLINE if self.network else variables.OFFLINE
        sandbox = self._create(image, env, wait_context, network=self.network, mounts=mounts)
        try:
            transfer.check_out(sandbox, source, self.installation(environment).products, self.folder, whole=False)
            if environment.tools and (tools := self._stored(environment.tools).use() / "tools.tar").exists():
                archive = transfer.upload(sandbox, tools)
                transfer.run_checked(sandbox, 'tar -xf "$TAR" -C "$HOME" && rm "$TAR"', TAR=archive)
            if mounts.volume:
                sandbox.memory = domain.MEMORY
            if mounts.volume and not mounts.read_only:
                sandbox.run(f"cd {domain.MEMORY} && mkdir -p {' '.join(domain.VOLUME_FOLDERS)}", timeout=60)
            if mounts.context:
                sandbox.context, archive = domain.CONTEXT, transfer.send(sandbox, mounts.context, self.folder)
                script = 'mkdir -p "$TO" && tar -xf "$TAR" -C "$TO" && rm "$TAR" && chmod -R a-w "$TO"'
                transfer.run_checked(sandbox, script, TAR=archive, TO=domain.CONTEXT)
        except BaseException:
            sandbox.close()
            raise
        return sandbox

    def _create(
        self, image: str, env: dict[str, str], wait_context: WaitContext, *, network: bool, mounts: Mounts
    ) -> DaytonaSandbox:
        with self._lock:
            if not self._has_swept:
                self._make_room()
                self._has_swept = True
        volumes = None
        if mounts.volume:
            volume = self._volume(mounts.volume, wait_context)
            volumes = [VolumeMount(volume_id=volume, mount_path=domain.MEMORY, read_only=mounts.read_only)]
        create = partial(
            self._service.create,
            image,
            labels={HOME_LABEL: self._home_id(), OWNER_LABEL: self.folder.name},
            lifecycle_policy={"timeout_seconds": LIFETIME, "on_timeout": "delete"},
            resources=Size(
                cpu=self.hardware.cpu,
                cpu_max=self.hardware.cpu,  # Or `pytest -n auto` would see the platform's largest machine.
                memory_mib=self.resources.memory_mb,
                disk_mib=self.hardware.disk_mb,
            ),
            network_policy={"block_all": not network},
            volumes=volumes,
            user="root",
            idempotency_key=secrets.token_hex(16),
            wait_seconds=0,  # Waiting comes once we hold the sandbox, and so can delete it.
        )
        remote = service.with_retries(create, wait_context, make_room=self._make_room)
        sandbox = DaytonaSandbox(remote, wait_context, self._on_closed)
        self._undeleted.add(sandbox.remote.id)
        try:
            sandbox.connect()
            sandbox.configure(env, self.resources)
        except BaseException:
            sandbox.close()
            raise
        return sandbox

    def _on_closed(self, remote: Sandbox, was_deleted: bool) -> None:
        if was_deleted:
            self._undeleted.discard(remote.id)
        else:
            self._stuck[remote.id] = remote

    def _make_room(self) -> str:
        """Deletes the sandboxes that nobody uses. Returns a sentence for the user if some of ours remain."""
        for id_ in list(self._stuck):
            if remote := self._stuck.pop(id_, None):
                self._on_closed(remote, delete(remote, patience=0))
        with suppress(FleetError, Outage):  # What is left goes at the end of its lifetime.
            self._sweep(patience=2)
        if self._stuck:
            return f"Some of ours could not be deleted, and take up to 30 minutes to end. {service.PERMISSIONS}"
        return ""

    def install(
        self, source: Source, environment: Environment, command: str, *, credentials: bool, wait_context: WaitContext
    ) -> Result:
        assert environment.key
        installed = self._stored(environment.key)
        with installed.locked(wait_context.stop):
            self._known.pop(environment.key, None)
            if self.has(source, environment):
                return Result(0, "")
            folders.remove(installed.folder)
            env = _variables(()) | variables.INSTALLING | self._indexes()
            base = self._bases.for_source(source, wait_context)
            with closing(self._create(base, env, wait_context, network=True, mounts=Mounts())) as sandbox:
                transfer.check_out(sandbox, source, (), self.folder, whole=True)
                if (result := sandbox.run(command, timeout=INSTALL_TIMEOUT, stop=wait_context.stop)).ok:
                    self._capture(sandbox, installed)
            self._known.pop(environment.key, None)
            return result

    def _indexes(self) -> dict[str, str]:
        """Returns the index settings that another machine can use. Credentials leave this one only with consent."""
        settings = indexes.variables(credentials=self.share_credentials).items()
        return {name: text for name, text in settings if _INDEX.search(name) and not re.search("file:|^/", text)}

    def _capture(self, sandbox: DaytonaSandbox, installed: StoredInstall) -> None:
        made, listing, tools = survey(sandbox), f"{SCRATCH}/modules", f"{SCRATCH}/tools.tar"
        installed.folder.mkdir()
        transfer.run_checked(sandbox, _MODULES, LIST=listing)
        modules = os.fsdecode(sandbox.read(listing)).splitlines()
        if sandbox.run(f'tar -cf {tools} -C "$HOME" {TOOLS}', timeout=1800).ok:
            sandbox.call(lambda: sandbox.remote.fs.download_file(tools, installed.folder / "tools.tar"))
        transfer.run_checked(sandbox, _CLEAR)
        image = sandbox.call(sandbox.remote.capture_image)  # With no name, Daytona removes it once it lies unused.
        image = sandbox.call(partial(self._service.images.get, image.id, wait="ready", timeout=1800))
        if image.status != "ready":
            raise FleetError(f"Daytona could not keep the installed environment: {image.error}. Try again.")
        (installed.folder / "image.json").write_text(json.dumps([image.id, modules]))
        installed.save(made)

    def has(self, source: Source, environment: Environment) -> bool:
        """Tells whether Daytona still has an install's image. The checkout's own environment is never there."""
        if not (key := environment.key) or not self._stored(key).record.exists():
            return False
        if key not in self._known:
            try:
                get = partial(self._service.images.get, self._record(key)[0])
                self._known[key] = service.with_retries(get, WaitContext(), expected=(errors.NotFoundError,)).id
            except errors.NotFoundError:
                self._known[key] = None
        return self._known[key] is not None

    def installation(self, environment: Environment) -> Installation:
        return self._stored(environment.key).load() if environment.key else Installation()

    def fingerprint(self, source: Source, environment: Environment) -> str:
        image = environment.key and self._record(environment.key)[0]
        return repr(("daytona", self.hardware, image, environment, self.network, self.resources))

    def leftovers(self) -> list[str]:
        return sorted(self._undeleted)

    def volumes(self) -> list[str]:
        found = service.with_retries(lambda: list(self._service.volumes.iter()), WaitContext(), patience=5)
        return sorted(volume.name for volume in found)

    def prune(self, idle_for: float, *, dry_run: bool) -> list[str]:
        if not dry_run:
            self._sweep(patience=20)
        return StoredInstall.prune(self.home, idle_for, dry_run=dry_run)

    def _sweep(self, patience: float) -> None:
        """Deletes the sandboxes of this home's dead processes."""
        found = partial(self._service.search_iter, labels={HOME_LABEL: self._home_id()})
        for remote in service.with_retries(lambda: list(found()), WaitContext(), patience=patience):
            owner = Path((remote.labels or {}).get(OWNER_LABEL, "")).name
            if remote.state not in ("destroying", "destroyed") and not folders.is_held(self.home / "work" / owner):
                delete(remote)

    def _volume(self, name: str, wait_context: WaitContext) -> str:
        def get_or_create() -> str:
            with suppress(errors.NotFoundError):
                return self._service.volumes.get(name).id
            with suppress(errors.ConflictError):
                return self._service.volumes.create(name=name, type="bucket").id  # Many sandboxes see a bucket at once.
            return self._service.volumes.get(name).id

        with self._lock:
            if not (id_ := self._known.get(f"volume {name}")):
                id_ = self._known[f"volume {name}"] = service.with_retries(get_or_create, wait_context)
            return id_

    def _home_id(self) -> str:
        return folders.identity(self.home / "id")

    def _stored(self, key: str) -> StoredInstall:
        return StoredInstall(self.home / "environments" / f"daytona-{digest(self.hardware.image)}-{key}")

    def _record(self, key: str) -> tuple[str, list[str]]:
        """Returns an install's image, and the Python modules in it."""
        image, modules = json.loads((self._stored(key).folder / "image.json").read_text())
        return image, modules


def _variables(python_path: tuple[str, ...]) -> dict[str, str]:
    return variables.common(Path(ROOT), Path(HOME), Path(TMP), python_path)
