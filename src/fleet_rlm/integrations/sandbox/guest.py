"""The program inside a sandbox: it runs commands, enforces the limits, and leaves nothing behind.

It speaks JSON lines on standard input and output, and imports only the standard library. Under bubblewrap it is
process 1, so no command can kill it, and the kernel ends every process when it exits. It exits when its input
closes, which also covers a host that was killed, and on an error of its own, which it names on standard error.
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
import struct
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

Json = dict[str, Any]
MAX_PRINTED = 2**30
MAX_ARGUMENT = 100_000  # Linux refuses a single argument of 128 KB.
MAX_WATCHED = 10_000  # Folders. The kernel's own limit is shared with the user's other programs.
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36
WRITES, IN_Q_OVERFLOW, IN_ISDIR = 0xFCE, 0x4000, 0x40000000  # All events of inotify but opening and reading.


class Entry(NamedTuple):
    parent: int
    session: int
    memory: int


def descendants() -> dict[int, Entry]:
    """The live processes below this one. Empty where there is no /proc."""
    table: dict[int, Entry] = {}
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError, ValueError):
            state, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            _, resident, shared, *_ = map(int, (folder / "statm").read_bytes().split())
            children.setdefault(int(parent), []).append(int(folder.name))
            if state != b"Z":
                table[int(folder.name)] = Entry(int(parent), int(session), (resident - shared) * resource.getpagesize())
    below = children.pop(os.getpid(), [])
    for pid in below:
        below.extend(children.pop(pid, ()))
    return {pid: table[pid] for pid in below if pid in table}


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


class Job:
    """A command, and the start and the end of what it has printed since the last read."""

    def __init__(self, number: int, argv: list[str], env: dict[str, str], keep: int) -> None:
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
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                start_new_session=True,
            )
        except (OSError, ValueError):
            os.close(self.pipe)
            raise
        finally:
            os.close(writer)
        self.pid = self.process.pid
        threading.Thread(target=self._follow, args=(self.pipe,), daemon=True).start()

    def _follow(self, pipe: int) -> None:
        """Goes on after the command has ended, since what it left running must not block on a full pipe."""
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

    def members(self, table: dict[int, Entry]) -> set[int]:
        """Its processes, even those that took a session of their own. `table` lists parents first."""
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


class Watcher:
    """Hears from the kernel of writes below a folder. Wherever it cannot be sure, it says that there were some."""

    def __init__(self, root: str) -> None:
        self.root, self.libc, self.is_whole = root, ctypes.CDLL(None), False
        self.queue = self.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1

    def is_touched(self) -> bool:
        if self.queue < 0:
            return True
        heard, at = b"", 0
        with contextlib.suppress(BlockingIOError):
            heard = os.read(self.queue, 2**22)
        while at < len(heard):
            _, mask, _, length = struct.unpack_from("iIII", heard, at)
            self.is_whole, at = self.is_whole and not mask & (IN_ISDIR | IN_Q_OVERFLOW), at + 16 + length
        if self.is_whole:
            return bool(heard)
        self.is_whole = self._watch_all()
        if not self.is_whole:
            os.close(self.queue)
            self.queue = -1
        return True

    def _watch_all(self) -> bool:
        """But for mounts, which are the environments that it is lent."""
        try:
            places = (it.split()[4] for it in Path("/proc/self/mountinfo").read_bytes().splitlines())
            mounts = {os.fsdecode(it.decode("unicode_escape").encode("latin-1")) for it in places}
            waiting = [self.root]
            for folder in waiting:
                if (
                    len(waiting) > MAX_WATCHED
                    or self.libc.inotify_add_watch(self.queue, os.fsencode(folder), WRITES) < 0
                ):
                    return False
                with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
                    waiting += [it.path for it in entries if it.is_dir(follow_symlinks=False) and it.path not in mounts]
        except OSError:
            return False
        return True


def login_variables(shell: str) -> dict[str, str]:
    """Returns the variables that a login sets, and that tests take for granted."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return {"SHELL": shell}
    return {"SHELL": shell, "USER": name, "LOGNAME": name}


class Guest:
    def __init__(self, config: Json) -> None:
        self.config = config
        self.bash = shutil.which("bash", path=os.defpath) or shutil.which("bash", path=config["env"]["PATH"]) or "bash"
        self.env = {**login_variables(self.bash), **config["env"]}
        self.jobs: dict[int, Job] = {}
        self.running: dict[int, Job] = {}
        self.numbers = itertools.count(1)
        self.spawned = threading.Condition()
        self.watcher: Watcher | None = None

    def start(self, command: str, env: dict[str, str]) -> Json:
        number = next(self.numbers)
        argv = [self.bash, "-c", command]
        if len(command.encode()) > MAX_ARGUMENT:
            script = Path(self.config["scratch"], f"command-{number}.sh")
            script.write_bytes(command.encode())
            argv[1:] = [str(script)]
        with self.spawned:
            job = self.jobs[number] = Job(number, argv, self.env | env, self.config["max_output"])
            self.running[job.pid] = job
            self.spawned.notify_all()
        return {"job": number}

    def run(self, command: str, env: dict[str, str], timeout: float) -> Json:
        job = self.jobs.pop(self.start(command, env)["job"])
        if not job.ended.wait(timeout):
            job.kill("time")
            job.ended.wait(5)
        return job.report()

    def wait(self, job: int, timeout: float) -> Json:
        self.jobs[job].ended.wait(timeout)
        return self.jobs[job].report()

    def stop(self, job: int) -> Json:
        self.jobs[job].kill()
        return self.wait(job, 5)

    def touched(self) -> Json:
        self.watcher = self.watcher or Watcher(self.config["root"])
        return {"touched": self.watcher.is_touched()}

    def read(self, path: str, limit: int) -> Json:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if self._regular(file.fileno()).st_size > limit:
                raise OSError(errno.EFBIG, f"Larger than the limit of {limit:,} bytes")
            return {"data": base64.b64encode(file.read(limit)).decode()}

    def write(self, path: str, data: str) -> Json:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o666), "wb") as file:
            self._regular(file.fileno())
            file.write(base64.b64decode(data))
        return {}

    @staticmethod
    def _regular(descriptor: int) -> os.stat_result:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return status

    def answer(self, request: Json) -> None:
        try:
            reply = getattr(self, request.pop("op"))(**request)
        except OSError as error:
            reply = {"errno": error.errno, "error": error.strerror}
        except ValueError as error:
            reply = {"errno": errno.EINVAL, "error": str(error)}
        print(json.dumps(reply), flush=True)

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
                    job.ended.set()

    def watch(self) -> None:
        """Limits by polling: rlimits do not bind root, and capping address space breaks Node, Go and Java."""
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
                said = traceback.format_exception_only(type(error), error)[-1].strip()
                print(f"its Python, {sys.executable}, raised {said}", file=sys.stderr, flush=True)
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
    threading.Thread(target=guest.watch, daemon=True).start()
    print("{}", flush=True)
    try:
        for line in sys.stdin:
            threading.Thread(target=guest.answer, args=(json.loads(line),), daemon=True).start()
    finally:
        guest.exit(sys.exc_info()[1])


if __name__ == "__main__":
    main()
