"""The user that commands run as under bubblewrap, and the account files that describe that user."""

import grp
import os
import pwd
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    group: str
    gid: int

    def write_files(self, folder: Path, home: Path) -> None:
        """Writes a sandbox's `passwd` and `group`. Java and ssh take the home from there, and not from HOME."""
        _add_entry(folder / "passwd", [self.name, "x", str(self.uid), str(self.gid), "", str(home), "/bin/sh"])
        _add_entry(folder / "group", [self.group, "x", str(self.gid), ""])


ORDINARY = Account("fleet", 1000, "fleet", 1000)
"""Stands for root inside a sandbox, since PostgreSQL and other programs refuse to run as root."""


def current() -> Account:
    """Returns this process's account. In a container its ids may have no names."""
    uid, gid = os.getuid(), os.getgid()
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = ORDINARY.name
    try:
        group = grp.getgrgid(gid).gr_name
    except KeyError:
        group = name
    return Account(name, uid, group, gid)


def _add_entry(target: Path, fields: list[str]) -> None:
    """Copies the host's file of this name, with the entry in place of any that has its name or its id.

    The host's file alone is not enough: an account from a directory service is not in it.
    """
    file = Path("/etc", target.name)
    lines = os.fsdecode(file.read_bytes()).splitlines() if file.exists() else []
    entries = [line.split(":") for line in lines]
    others = [entry for entry in entries if len(entry) > 2 and entry[0] != fields[0] and entry[2] != fields[2]]
    target.write_bytes(os.fsencode("".join(":".join(entry) + "\n" for entry in [*others, fields])))
