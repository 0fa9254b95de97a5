"""The program inside a sandbox: it runs commands, enforces the limits, and leaves nothing behind.

It reads requests as JSON lines on standard input, and answers each in a thread of its own, under the request's id. It
imports only the standard library, and works from Python 3.9. Under bubblewrap it is process 1, so no command can kill
it, and the kernel ends every process when it exits. It exits when its input closes, which also covers a host that was
killed, and on an error of its own, which it names on standard error.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import errno
import itertools
import json
import os
import pwd
import resource
import select
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

Json = dict[str, Any]
MAX_PRINTED = 2**30
MAX_ARGUMENT = 100_000  # Linux refuses a single argument of 128 KB.
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


class ProcessInfo(NamedTuple):
    parent: int
    session: int
    memory: int


def descendants() -> dict[int, ProcessInfo]:
    """Returns the live processes below this one, parents first, or none where there is no /proc."""
    table: dict[int, ProcessInfo] = {}
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError, ValueError):
            state, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            _, resident, shared, *_ = map(int, (folder / "statm").read_bytes().split())
            children.setdefault(int(parent), []).append(int(folder.name))
            if state != b"Z":
                memory = (resident - shared) * resource.getpagesize()
                table[int(folder.name)] = ProcessInfo(int(parent), int(session), memory)
    below = children.pop(os.getpid(), [])
    for pid in below:
        below.extend(children.pop(pid, ()))
    return {pid: table[pid] for pid in below if pid in table}


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def poll(pipe: IO[bytes], event: int, deadline: float) -> bool:
    """Waits until a pipe is ready, but at most 0.1 s. Returns False if the deadline has already passed."""
    if (left := deadline - time.monotonic()) <= 0:
        return False
    poller = select.poll()
    with contextlib.suppress(ValueError):  # Another thread has closed it.
        poller.register(pipe, event)
        poller.poll(min(left, 0.1) * 1000)
    return True


class Job:
    """A command, and the start and the end of what it has printed since the last read.

    Of a stream, only standard error is collected. Its other two pipes are used when the host asks, so that the kernel
    holds back whichever side is too fast.
    """

    def __init__(self, number: int, argv: list[str], env: dict[str, str], keep: int, is_stream: bool) -> None:
        self.mark = f"FLEET_JOB={number}\0".encode()
        self.keep, self.started = keep, time.monotonic()
        self.head, self.tail, self.unread, self.printed = b"", b"", 0, 0
        self.code: int | None = None
        self.killed_for: str | None = None
        self.ended, self.lock = threading.Event(), threading.Lock()
        self.pipe, writer = os.pipe()
        os.set_blocking(self.pipe, False)
        try:
            # Not os.posix_spawn, which cannot start a session in conda's Python.
            self.process = subprocess.Popen(
                argv,
                env=env | {"FLEET_JOB": str(number)},
                stdin=subprocess.PIPE if is_stream else subprocess.DEVNULL,
                stdout=subprocess.PIPE if is_stream else writer,
                stderr=writer,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError):
            os.close(self.pipe)
            raise
        finally:
            os.close(writer)
        self.pid = self.process.pid
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            os.set_blocking(pipe.fileno(), False)
        threading.Thread(target=self._follow, args=(self.pipe,), daemon=True).start()

    def _follow(self, pipe: int) -> None:
        """Collects output, even after the command ends: what it left running must not block on a full pipe."""
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        while self.pipe >= 0:
            poller.poll(1000)
            self._drain()
            if self.printed > MAX_PRINTED and not self.killed_for:
                self.kill("output")

    def _drain(self) -> None:
        with self.lock, contextlib.suppress(BlockingIOError):
            for _ in range(32):
                if self.pipe < 0:
                    return
                if not (data := os.read(self.pipe, 65536)):
                    os.close(self.pipe)
                    self.pipe = -1
                self.unread += len(data)
                self.printed += len(data)
                room = self.keep // 3 - len(self.head)
                self.head += data[:room]
                self.tail = (self.tail + data[room:])[-(self.keep - self.keep // 3) :]

    def report(self) -> Json:
        code = self.code
        self._drain()
        with self.lock:
            gap = self.unread - len(self.head) - len(self.tail)
            output = self.head + (f"\n[... {gap:,} bytes left out ...]\n".encode() if gap else b"") + self.tail
            self.head, self.tail, self.unread = b"", b"", 0
        return {
            "exit_code": code,
            "output": output.decode(errors="replace"),
            "killed_for": self.killed_for,
            "seconds": time.monotonic() - self.started,
        }

    def write_stdin(self, data: bytes, timeout: float) -> int:
        """Writes as much as the command takes within the timeout, and returns how much that was."""
        pipe, written, deadline = self.process.stdin, 0, time.monotonic() + timeout
        assert pipe
        while True:
            with self.lock:
                if pipe.closed:
                    raise OSError(errno.EPIPE, os.strerror(errno.EPIPE))
                written += pipe.write(memoryview(data)[written:]) or 0
            if written == len(data) or not poll(pipe, select.POLLOUT, deadline):
                return written

    def read_stdout(self, limit: int, timeout: float) -> bytes | None:
        """Returns up to `limit` bytes, no bytes at the end of the output, or None if none come within the timeout."""
        pipe, data, deadline = self.process.stdout, b"", time.monotonic() + timeout
        assert pipe
        while True:
            has_ended = self.ended.is_set()  # What the command left running may keep the pipe open.
            with self.lock:
                part = b""
                while not pipe.closed and len(data) < limit and (part := pipe.read(limit - len(data))):
                    data += part
            if data:
                return data
            if has_ended or part == b"":
                self.close(pipe)
                return b""
            if not poll(pipe, select.POLLIN, deadline):
                return None

    def close(self, pipe: IO[bytes] | None) -> None:
        if pipe:
            with self.lock:
                pipe.close()

    def members(self, table: dict[int, ProcessInfo]) -> set[int]:
        """Returns its processes, even those that took a session of their own."""
        found: set[int] = set()
        for pid, entry in table.items():
            with contextlib.suppress(OSError):
                ours = entry.session == self.pid or entry.parent in found
                if ours or self.mark in Path(f"/proc/{pid}/environ").read_bytes():
                    found.add(pid)
        return found

    def kill(self, reason: str | None = None) -> None:
        self.killed_for = self.killed_for or reason
        members = self.members(descendants())
        if not self.ended.is_set():
            kill(-self.pid)
        for _ in range(20):
            if not members:
                break
            for pid in members:
                kill(pid)
            members = self.members(descendants())


def login_variables(shell: str) -> dict[str, str]:
    """Returns the variables that a login sets, and that tests take for granted."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return {"SHELL": shell}
    return {"SHELL": shell, "USER": name, "LOGNAME": name}


class Guest:
    """Each method from `start` to `write` is an operation that the host may request."""

    def __init__(self, config: Json) -> None:
        self.config = config
        self.bash = shutil.which("bash", path=os.defpath) or shutil.which("bash", path=config["env"]["PATH"]) or "bash"
        self.env = {**login_variables(self.bash), **config["env"]}
        self.jobs: dict[int, Job] = {}
        self.running: dict[int, Job] = {}
        self.numbers = itertools.count(1)
        self.spawned, self.replying = threading.Condition(), threading.Lock()
        self.watcher: Any = None

    def start(self, command: str, env: dict[str, str], is_stream: bool = False) -> int:
        number = next(self.numbers)
        argv = [self.bash, "-c", command]
        if len(command.encode()) > MAX_ARGUMENT:
            script = Path(self.config["scratch"], f"command-{number}.sh")
            script.write_bytes(command.encode())
            argv[1:] = [str(script)]
        with self.spawned:
            job = self.jobs[number] = Job(number, argv, self.env | env, self.config["max_output"], is_stream)
            self.running[job.pid] = job
            self.spawned.notify_all()
        return number

    def run(self, command: str, env: dict[str, str], timeout: float) -> Json:
        job = self.jobs.pop(self.start(command, env))
        if not job.ended.wait(timeout):
            job.kill("time")
            job.ended.wait(5)
        return job.report()

    def wait(self, job: int, timeout: float) -> Json:
        self.jobs[job].ended.wait(timeout)
        return self.jobs[job].report()

    def kill(self, job: int) -> Json:
        self.jobs[job].kill()
        self.jobs[job].close(self.jobs[job].process.stdout)
        return self.wait(job, 5)

    def write_stdin(self, job: int, data: str, timeout: float) -> int:
        return self.jobs[job].write_stdin(base64.b64decode(data), timeout)

    def close_stdin(self, job: int) -> None:
        self.jobs[job].close(self.jobs[job].process.stdin)

    def read_stdout(self, job: int, limit: int, timeout: float) -> str | None:
        data = self.jobs[job].read_stdout(limit, timeout)
        return None if data is None else base64.b64encode(data).decode()

    def touched_paths(self) -> Any:
        """Asks the `Watcher` of watcher.py, whose text is in the configuration."""
        if not self.watcher:
            module: Json = {"__name__": "watcher"}
            exec(self.config["watcher"], module)
            self.watcher = module["Watcher"](self.config["root"])
        return self.watcher.touched_paths()

    def read(self, path: str, limit: int) -> str:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if self._stat_regular(file.fileno()).st_size > limit:
                raise OSError(errno.EFBIG, f"Larger than the limit of {limit:,} bytes")
            return base64.b64encode(file.read(limit)).decode()

    def write(self, path: str, data: str) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o666), "wb") as file:
            self._stat_regular(file.fileno())
            file.write(base64.b64decode(data))

    @staticmethod
    def _stat_regular(descriptor: int) -> os.stat_result:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return status

    def answer(self, request: Json) -> None:
        id_ = request.pop("id")
        try:
            reply = {"result": getattr(self, request.pop("op"))(**request)}
        except OSError as error:
            reply = {"errno": error.errno, "error": error.strerror}
        except ValueError as error:
            reply = {"errno": errno.EINVAL, "error": str(error)}
        with self.replying:
            print(json.dumps({"id": id_, **reply}), flush=True)

    def reap(self) -> None:
        while True:
            try:
                pid, status = os.wait()
            except ChildProcessError:
                with self.spawned:
                    self.spawned.wait_for(lambda: self.running)
                continue
            with self.spawned:
                if job := self.running.pop(pid, None):
                    code = job.process.returncode = os.waitstatus_to_exitcode(status)
                    job.code = code if code >= 0 else 128 - code
                    job.close(job.process.stdin)
                    job.ended.set()

    def enforce_limits(self) -> None:
        """Polls the limits, since rlimits do not bind root and a cap on address space breaks Node, Go and Java."""
        while True:
            time.sleep(0.1 if self.running else 1)
            table = descendants()
            if len(table) > self.config["processes"]:
                with self.spawned:  # Or the next command could start in time to be killed too.
                    self.kill_all("processes")
            elif sum(entry.memory for entry in table.values()) > self.config["memory"]:
                largest = max(table, key=lambda pid: table[pid].memory)
                for job in list(self.running.values()):
                    if largest in job.members(table):
                        job.kill("memory")
                kill(largest)

    def kill_all(self, reason: str | None = None) -> None:
        for job in list(self.running.values()):
            job.killed_for = reason
            kill(-job.pid)
        if os.getpid() == 1:
            kill(-1)  # The whole namespace at once, which no fork can outrun.
        for _ in range(20):
            if not (table := descendants()):
                break
            for pid in table:
                kill(pid)

    def exit(self, error: BaseException | None) -> NoReturn:
        """Ends the sandbox. After an error in any thread, the host would otherwise wait for a reply in vain."""
        try:
            if error:
                summary = traceback.format_exception_only(type(error), error)[-1].strip()
                print(f"its Python, {sys.executable}, raised {summary}", file=sys.stderr, flush=True)
            self.kill_all()
        finally:
            os._exit(1 if error else 0)


def reset_signals() -> None:
    """Gives commands the default handling of signals, even under nohup or in a shell's background job."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Popen resets these two.
        if number == signal.SIGINT or signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def main() -> None:
    config = json.loads(sys.stdin.readline())
    reset_signals()
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # Keeps commands away from our pipes in /proc.
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # No core files, but `ulimit -c unlimited` in a test script still succeeds.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    limits = {resource.RLIMIT_FSIZE: config["file_size"]}
    if os.getpid() == 1:
        limits[resource.RLIMIT_NPROC] = 8 * config["processes"]  # Counts threads; stops a burst between two polls.
    for limit, value in limits.items():
        with contextlib.suppress(ValueError):  # The user's own limit is lower.
            resource.setrlimit(limit, (value, value))
    os.chdir(config["root"])
    guest = Guest(config)
    threading.excepthook = lambda failure: guest.exit(failure.exc_value)
    threading.Thread(target=guest.reap, daemon=True).start()
    threading.Thread(target=guest.enforce_limits, daemon=True).start()
    print(json.dumps({"id": config["id"]}), flush=True)
    try:
        for line in sys.stdin:
            threading.Thread(target=guest.answer, args=(json.loads(line),), daemon=True).start()
    finally:
        guest.exit(sys.exc_info()[1])


if __name__ == "__main__":
    main()
