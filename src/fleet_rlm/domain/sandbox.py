"""The protocols of a sandbox back end. One conformance suite holds every back end to them."""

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
    """Standard output and error, interleaved. For a `ProcessStream`, standard error alone."""
    killed_for: Limit | None = None
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.killed_for is None

    @property
    def ending(self) -> str:
        return f"was killed at its {self.killed_for} limit" if self.killed_for else f"exited {self.exit_code}"


class Process(Protocol):
    def read(self, wait: float = 0, stop: Event | None = None) -> Result:
        """Waits up to `wait` seconds for the process to end, and returns its output since the last read."""

    def kill(self) -> Result:
        """Ends the process and all that it started."""


class ProcessStream(Process, Protocol):
    """A process whose standard input and output carry exact bytes. One thread may write while another reads.

    Output is never dropped or stored up: the process blocks until it is read, and only `kill` discards what is unread.
    `read` and `kill` give the exit status and standard error, which never blocks and is cut to `MAX_OUTPUT`.
    """

    def write_stdin(self, data: bytes, timeout: float, stop: Event | None = None) -> int:
        """Returns how many bytes were written: all, unless the process takes none for `timeout` seconds.

        Raises `BrokenPipeError` once either side has closed the input, or the process has ended.
        """

    def close_stdin(self) -> None: ...

    def read_stdout(self, timeout: float, stop: Event | None = None) -> bytes:
        """Returns the next bytes, or none once the process has closed its output or ended. Raises `TimeoutError`."""


class Sandbox(Protocol):
    """A git checkout in which commands run. Several threads may use it at once.

    Any method raises `SandboxLostError` once the sandbox is gone. One that takes `stop` closes the sandbox and raises
    `Interrupted` once that is set.
    """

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

    def set_variables(self, variables: Mapping[str, str]) -> None:
        """Sets environment variables for every later command."""

    def run(
        self, command: str, *, timeout: float, env: Mapping[str, str] | None = None, stop: Event | None = None
    ) -> Result:
        """Runs a bash command with no input, and kills it at the timeout."""

    def start(self, command: str) -> Process:
        """Runs a bash command in the background, with no input."""

    def stream(self, command: str, env: Mapping[str, str] | None = None) -> ProcessStream:
        """Runs a bash command in the background, with its standard input and output connected to the caller."""

    def touched_paths(self) -> list[str] | None:
        """Returns the checkout's files that were written, made or removed since the last call, or None if unsure.

        The first call gives None. A write through a memory map shows when its file is closed.
        """

    def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        """Reads a file. Raises `OSError`, with EFBIG past `limit` bytes and EINVAL for what is no regular file."""

    def write(self, path: str, data: bytes) -> None:
        """Writes a file and any folders that it needs, and keeps an existing file's mode. Raises `OSError`."""

    def close(self) -> None:
        """Ends every process and deletes every file. It may be called twice."""


@dataclass(frozen=True)
class Source:
    """The commit that a sandbox is a copy of."""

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
    """The extra folders of a worker's sandbox. The verifier's never has any."""

    volume: str | None = None
    context: Path | None = None
    """A folder of staged files on the host."""
    read_only: bool = False
    """Whether the volume is only read. It may be anyone's, so nothing is added to it."""
    programs: tuple[Path, ...] = ()
    """Files and folders of the host that a local sandbox may read, at their own paths."""


@dataclass(frozen=True)
class WaitContext:
    """How to interrupt the wait for a sandbox, and how to tell the user about it."""

    stop: Event = field(default_factory=Event)
    tell: Callable[[str], None] = lambda _: None


class SandboxProvider(Protocol):
    """A back end: it opens sandboxes, and keeps the results of installs."""

    @property
    def has_quota(self) -> bool:
        """Whether there is a quota. Then nobody may hold one sandbox while waiting for another."""

    @property
    def has_own_ports(self) -> bool:
        """Whether a server in one sandbox is apart from those in others and on the host."""

    def open(
        self,
        source: Source,
        environment: Environment,
        mounts: Mounts | None = None,
        wait_context: WaitContext | None = None,
    ) -> Sandbox: ...

    def volumes(self) -> list[str]: ...

    def leftovers(self) -> list[str]:
        """Names the sandboxes from `open` that are still there."""

    def has(self, source: Source, environment: Environment) -> bool:
        """Tells whether the environment can be used. With no key, `own` narrows the question to those folders."""

    def installation(self, environment: Environment) -> Installation:
        """Describes what an install made. The result is empty for the checkout's own environment."""

    def fingerprint(self, source: Source, environment: Environment) -> str:
        """Returns a text that changes whenever the same command on the same files could give another result."""

    def install(
        self, source: Source, environment: Environment, command: str, *, credentials: bool, wait_context: WaitContext
    ) -> Result:
        """Runs a command with the network and the user's index settings, and on success keeps what it installed."""

    def prune(self, idle_for: float, *, dry_run: bool) -> list[str]:
        """Removes the installs that no sandbox has used for so many seconds, and names them."""
