"""The environment variables that commands get in a sandbox of any back end."""

import os
from collections.abc import Sequence
from pathlib import Path

ONLINE = {"UV_NO_SYNC": "1"}
OFFLINE = ONLINE | {
    "UV_OFFLINE": "1",
    "CARGO_NET_OFFLINE": "true",
    "PIP_RETRIES": "0",
    "GOPROXY": "off",
    "npm_config_fetch_retries": "0",  # Otherwise npx waits 70 s for each package that is not installed.
    "pnpm_config_verify_deps_before_run": "false",
}
INSTALLING = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "UV_LINK_MODE": "copy", "YARN_ENABLE_IMMUTABLE_INSTALLS": "false"}


def common(root: Path, home: Path, tmp: Path, python_path: Sequence[str]) -> dict[str, str]:
    """Returns the variables for every command, given the folders' paths inside. A back end adds to the PATH."""
    path = [root / ".venv/bin", root / "venv/bin", root / "node_modules/.bin", home / ".local/bin", home / "go/bin"]
    return {
        "PATH": os.pathsep.join(map(str, path)),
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
        **({"PYTHONPATH": os.pathsep.join(str(root / folder) for folder in python_path)} if python_path else {}),
    }
