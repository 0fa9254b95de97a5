"""Confines a sandbox on Linux, with bubblewrap."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import CONTEXT, MEMORY
from fleet_rlm.integrations.sandbox.client import GUEST
from fleet_rlm.integrations.sandbox.local import accounts
from fleet_rlm.integrations.sandbox.local.layout import Layout, guest_command
from fleet_rlm.integrations.sandbox.local.sandbox import Launch

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "opt", "nix/store", "sys/devices/system/cpu")
# Named one by one: for root, all of /etc would include password hashes and host keys.
_ETC = (
    "ImageMagick*", "R", "alternatives", "ca-certificates*", "chromium.d", "clang*", "crypto-policies",
    "debian_version", "fonts", "gai.conf", "ghostscript", "gnutls", "host.conf", "hosts", "java*", "ld.so.*",
    "locale.*", "localtime", "lsb-release", "magic*", "maven", "mime.types", "networks", "nsswitch.conf", "os-release",
    "perl", "php", "pki/ca-trust", "pki/tls/cert*", "pki/tls/openssl.cnf", "protocols", "python3*", "redhat-release",
    "services", "shells", "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf", "terminfo", "timezone", "xml",
)  # fmt: skip
_HOME, _SCRATCH, _GUEST, _TMP = Path("/fleet/home"), Path("/fleet/scratch"), Path("/fleet/guest.py"), Path("/tmp")
_ALTERNATIVE = "To run without any isolation, pass --sandbox none."


def launch(layout: Layout, account: accounts.Account | None = None) -> Launch:
    """Returns the command that starts a sandbox. `account` defaults to the user's, or for root to an ordinary one.

    The copy is mounted over the checkout's own path, so that an editable install imports the copy.
    """
    program = shutil.which("bwrap")
    if program is None:
        raise FleetError(
            "The local sandbox needs bubblewrap. Install it with your package manager, such as "
            f"`sudo apt-get install bubblewrap`. {_ALTERNATIVE}"
        )
    if account is None:
        account = accounts.ORDINARY if os.getuid() == 0 and has_user_namespaces(program) else accounts.current()
    account.write_files(layout.folder, _HOME)  # The sandbox cannot write to this folder.
    system = [path for name in _SYSTEM if (path := Path("/", name)).exists()]
    patterns = (*_ETC, "resolv.conf") if layout.network else _ETC
    etc = [path for pattern in patterns for path in Path("/etc").glob(pattern)]
    mounts: list[tuple[Path, Sequence[object]]] = [
        *((path, _link_or_bind(path)) for path in system),
        *((path, ["--ro-bind-try", path]) for path in etc),
        *((path, ["--tmpfs"]) for path in layout.hidden if _within(path, system) and path.is_dir()),
        (Path("/proc"), ["--proc"]),
        (Path("/dev"), ["--dev"]),
        (Path("/etc/passwd"), ["--ro-bind", layout.folder / "passwd"]),
        (Path("/etc/group"), ["--ro-bind", layout.folder / "group"]),
        (Path("/etc/mtab"), ["--symlink", "/proc/self/mounts"]),
        (Path("/run"), ["--tmpfs"]),
        (Path("/run/lock"), ["--dir"]),
        (Path("/run/postgresql"), ["--dir"]),  # Where Debian's and Fedora's PostgreSQL puts its socket.
        (Path("/var/run"), ["--symlink", "/run"]),
        (Path("/var/lock"), ["--symlink", "/run/lock"]),
        (Path("/var/tmp"), ["--bind", layout.tmp]),
        (_TMP, ["--bind", layout.tmp]),
        (_HOME, ["--bind", layout.home]),
        (_SCRATCH, ["--bind", layout.scratch]),
        (_GUEST, ["--ro-bind", GUEST]),
        (layout.checkout, ["--bind", layout.copy]),
        *(mount for name, path in layout.in_copy.items() for mount in _mounts(program, path, layout.checkout / name)),
        *((_HOME / name, ["--ro-bind", path]) for name, path in layout.in_home.items()),
        *([(Path(MEMORY), ["--bind", layout.volume])] if layout.volume else []),
        *([(Path(CONTEXT), ["--ro-bind", layout.context])] if layout.context else []),
    ]
    taken = [*etc, *(layout.checkout / name for name in layout.in_copy)]
    for path in sorted(set(layout.readable)):
        if not _within(path, taken) and (not _within(path, system) or _within(path, list(layout.hidden))):
            mounts.append((path, ["--ro-bind-try", path]))
            taken += [] if layout.checkout.is_relative_to(path) else [path]
    mounts.sort(key=lambda mount: len(mount[0].parts))
    argv = [program, "--unshare-all", "--cap-drop", "ALL", "--as-pid-1", "--hostname", "localhost"]
    if (account.uid, account.gid) != (os.getuid(), os.getgid()):
        argv += ["--uid", str(account.uid), "--gid", str(account.gid)]
    if layout.network:
        argv.append("--share-net")
    argv += [str(part) for place, options in mounts for part in (*options, place)]
    argv += ["--remount-ro", "/", "--chdir", "/", *guest_command(_GUEST)]
    env = layout.environment(layout.checkout, _HOME, _TMP)
    env["PATH"] = os.pathsep.join([env["PATH"], *_postgresql_folders()])
    memory, context = MEMORY if layout.volume else None, CONTEXT if layout.context else None
    return Launch(argv, str(layout.checkout), str(_SCRATCH), env, memory, context)


def _postgresql_folders() -> list[str]:
    """Returns the folders of initdb and pg_ctl, newest first, which Debian keeps off the PATH."""
    found = [initdb.parent for initdb in Path("/usr/lib/postgresql").glob("[0-9]*/bin/initdb")]
    found.sort(key=lambda folder: [int(number) for number in re.findall(r"\d+", folder.parent.name)], reverse=True)
    return [str(folder) for folder in found]


def _mounts(program: str, folder: Path, place: Path) -> list[tuple[Path, Sequence[object]]]:
    """Mounts an environment read-only. node_modules also takes temporary entries, for caches such as Vite's."""
    if folder.name != "node_modules":
        return [(place, ["--ro-bind", folder])]
    if has_overlays(program):
        return [(place, ["--overlay-src", folder, "--tmp-overlay"])]
    entries = [entry for entry in folder.iterdir() if entry.name not in (".cache", ".vite", ".vite-temp")]
    return [(place, ["--tmpfs"]), *((place / entry.name, _link_or_bind(entry)) for entry in entries)]


def _link_or_bind(path: Path) -> Sequence[object]:
    return ["--symlink", path.readlink()] if path.is_symlink() else ["--ro-bind", path]


@cache
def has_overlays(program: str) -> bool:
    """Tells whether overlays work, as from bubblewrap 0.10 and Linux 5.11. They mount a large node_modules faster."""
    return _starts(program, "--overlay-src", str(GUEST.parent), "--tmp-overlay", "/tmp")


@cache
def has_user_namespaces(program: str) -> bool:
    """Tells whether a sandbox can have another user id. Root can start one where a sysctl forbids that."""
    return _starts(program, "--uid", str(accounts.ORDINARY.uid))


def _starts(program: str, *options: str) -> bool:
    trial = [program, "--unshare-all", "--ro-bind", "/", "/", *options, "true"]
    return subprocess.run(trial, capture_output=True, env={"PATH": os.defpath}).returncode == 0


def _within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def remedy(error: str) -> str:
    """Returns advice on a bubblewrap that would not start."""
    if "uid map" in error or "RTM_NEWADDR" in error:
        fix = (
            "On Ubuntu 24.04 and later AppArmor causes this: install apparmor-profiles, then run `sudo apparmor_parser "
            "-r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict`. On a CI runner, "
            "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0` also does."
        )
    else:
        fix = "bubblewrap needs user namespaces, which a container's seccomp profile or a sysctl may forbid."
    return f"{fix} {_ALTERNATIVE}"
