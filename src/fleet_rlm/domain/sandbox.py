"""What every sandbox back end offers. One conformance suite holds them all to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Literal, Protocol

MAX_OUTPUT = 24_000
"""Bytes of a command's output that are kept: its start and its end."""
MAX_FILE = 128 * 2**20
"""Bytes that one `read` or `write` moves."""

MEMORY, CONTEXT = "/home/daytona/memory", "/home/daytona/context"
VOLUME_FOLDERS = ("memory", "artifacts", "buffers", "meta")
INSTALL_REPORT = ".fleet-install.json"
"""A file that an install may leave in the home, to say how it went."""

Limit = Literal["time", "memory", "processes", "output"]


@dataclass(frozen=True)
class Result:
    exit_code: int | None
    """None while a process still runs; 128 + N after signal N."""
    output: str
    """Standard output and error, interleaved."""
    killed_for: Limit | None = None
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.killed_for is None

    @property
    def ending(self) -> str:
        return f"was killed at its {self.killed_for} limit" if self.killed_for else f"exited {self.exit_code}"

    fate = ending  # Old name.


class Process(Protocol):
    def read(self, wait: float = 0, stop: Event | None = None) -> Result:
        """The output since the last read, after up to `wait` seconds for the process to end."""

    def kill(self) -> Result:
        """End the process and all that it started."""


class Sandbox(Protocol):
    """A git checkout in which commands run. Any method raises `SandboxLostError` once the sandbox is gone."""

    @property
    def root(self) -> str:
        """The checkout: every command starts here, and relative paths count from here."""

    @property
    def scratch(self) -> str:
        """A writable folder outside the checkout."""

    @property
    def memory(self) -> str | None:
        """Where its volume is, if it has one: `MEMORY`, unless the back end cannot mount."""

    @property
    def context(self) -> str | None:
        """Where its staged files are, read-only: `CONTEXT`, unless the back end cannot mount."""

    def run(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stop: Event | None = None
    ) -> Result:
        """Run a bash command with no input, and kill it at the timeout. Raises `Interrupted` once `stop` is set."""

    def start(self, command: str) -> Process:
        """Run a bash command in the background."""

    def is_touched(self) -> bool:
        """False only if nothing in the checkout has been written since the last call.

        A write through a memory map shows when its file is closed.
        """

    def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        """Raises `OSError`, with EFBIG past `limit` bytes and EINVAL for what is no regular file."""

    def write(self, path: str, data: bytes) -> None:
        """Create folders as needed, and keep an existing file's mode. Raises `OSError`."""

    def close(self) -> None:
        """End every process and delete every file. It may be called twice."""


@dataclass(frozen=True)
class Source:
    """What a sandbox is a copy of."""

    checkout: Path
    """The user's working tree."""
    git_dir: Path
    """A bare repository of ours that holds the commit."""
    commit: str


@dataclass(frozen=True)
class Environment:
    """The installed dependencies that a sandbox gets, read-only."""

    key: str | None = None
    """Names the result of an install. None means those of the user's checkout."""
    tools: str | None = None
    """Names a second install, of which only the tools in the home are given."""
    own: tuple[str, ...] = ()
    """Environments of the user's checkout, such as `web/node_modules`, that are given beside an install."""
    build: str = ""
    """A script that makes build products, such as `dist/`, from the sources of each new sandbox."""


@dataclass(frozen=True)
class Installation:
    products: tuple[str, ...] = ()
    """What the install added to its copy. A folder ends in a slash."""
    locks: Mapping[str, str] = field(default_factory=dict)
    """The committed lock files that it rewrote."""
    report: str = ""
    """What it wrote to `INSTALL_REPORT`."""


@dataclass(frozen=True)
class Mounts:
    """What a worker's sandbox has, and the verifier's never does."""

    volume: str | None = None
    context: Path | None = None
    """A folder of ours."""
    read_only: bool = False
    """The volume is only looked at. It may be anyone's, and nothing is to be added to it."""


@dataclass(frozen=True)
class WaitContext:
    """Whoever waits for a sandbox."""

    stop: Event = field(default_factory=Event)
    tell: Callable[[str], None] = lambda _: None


class SandboxProvider(Protocol):
    """A back end."""

    @property
    def has_quota(self) -> bool:
        """Whether there is a quota. Then nobody may hold one sandbox while waiting for another."""

    @property
    def has_own_ports(self) -> bool:
        """Whether a server in one sandbox is apart from those in others and on the host."""

    @property
    def have_own_ports(self) -> bool: ...  # Old name.

    def open(
        self,
        source: Source,
        environment: Environment,
        mounts: Mounts | None = None,
        wait_context: WaitContext | None = None,
    ) -> Sandbox: ...

    def volumes(self) -> list[str]: ...

    def leftovers(self) -> list[str]:
        """The sandboxes from `open` that are still there."""

    def has(self, source: Source, environment: Environment) -> bool:
        """Whether the environment is there to be used. With no key, `own` narrows the question to those folders."""

    def installation(self, environment: Environment) -> Installation:
        """Empty for the checkout's own."""

    def fingerprint(self, source: Source, environment: Environment) -> str:
        """Changes whenever the same command on the same files could give another result."""

    def install(
        self, source: Source, environment: Environment, command: str, *, credentials: bool, wait_context: WaitContext
    ) -> Result:
        """Run a command with the network and the user's index settings; on success, keep what it installed."""

    def prune(self, idle_for: float, *, dry_run: bool) -> list[str]:
        """Remove the installs that no sandbox has used for so many seconds, and name them."""


Sandboxes = SandboxProvider  # Old name.
