"""What a sandbox is given, whichever way it is then confined."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

GUEST = Path(__file__).parents[1] / "guest.py"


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

    def environment(self, root: Path, home: Path, tmp: Path, *, on_host: bool = True) -> dict[str, str]:
        """All that a command inherits, given where the folders appear inside."""
        ours = [root / ".venv/bin", root / "venv/bin", root / "node_modules/.bin", home / ".local/bin", home / "go/bin"]
        hosts = [os.environ.get("PATH", os.defpath), str(_python().parent)] * on_host
        return {
            "PATH": os.pathsep.join([*map(str, ours), *hosts]),
            "HOME": str(home),
            "TMPDIR": str(tmp),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "CI": "true",
            "PAGER": "cat",
            "GIT_EDITOR": "true",
            "GIT_TERMINAL_PROMPT": "0",
            "PYTHONUNBUFFERED": "1",
            "PYTHONDONTWRITEBYTECODE": "1",  # Bytecode goes stale when an edit keeps a file's size and second.
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "POETRY_VIRTUALENVS_IN_PROJECT": "true",
            "PIPENV_VENV_IN_PROJECT": "1",
            **({"PYTHONPATH": os.pathsep.join(str(root / it) for it in self.python_path)} if self.python_path else {}),
            **self.env,
        }


def guest_command(guest: Path = GUEST) -> list[str]:
    return [str(_python()), "-I", "-S", str(guest)]


def _python() -> Path:
    return Path(sys.executable).resolve()
