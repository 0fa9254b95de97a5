"""The folders and variables of a local sandbox, whichever way it is then confined."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fleet_rlm.integrations.sandbox import variables
from fleet_rlm.integrations.sandbox.client import GUEST


@dataclass(frozen=True)
class Layout:
    folder: Path
    """Holds the four writable folders below."""
    checkout: Path
    hidden: tuple[Path, ...] = ()
    """Never visible, apart from what is named as readable."""
    readable: tuple[Path, ...] = ()
    in_copy: Mapping[str, Path] = field(default_factory=dict)
    """Read-only folders such as `.venv`, by their place in the copy."""
    in_home: Mapping[str, Path] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    python_path: tuple[str, ...] = ()
    """Folders of the copy that Python must look in first."""
    volume: Path | None = None
    context: Path | None = None

    @property
    def copy(self) -> Path:
        return self.folder / "copy"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def tmp(self) -> Path:
        return self.folder / "tmp"

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    @property
    def private(self) -> list[Path]:
        return [*self.hidden, self.checkout]

    def environment(self, root: Path, home: Path, tmp: Path) -> dict[str, str]:
        """Returns all variables that a command inherits, given the folders' paths inside the sandbox."""
        env = variables.common(root, home, tmp, self.python_path)
        env["PATH"] = os.pathsep.join([env["PATH"], os.environ.get("PATH", os.defpath), str(_python().parent)])
        return {**env, **self.env}


def guest_command(guest: Path = GUEST) -> list[str]:
    return [str(_python()), "-I", "-S", str(guest)]


def _python() -> Path:
    return Path(sys.executable).resolve()
