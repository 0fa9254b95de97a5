"""Hands the user's settings for pip and npm on to the tools that do not read them."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

_PUBLIC_REGISTRY = re.compile(rb'(?<=resolved ")https://registry\.(?:yarnpkg\.com|npmjs\.org)')
_SAME_SETTING = {
    "PIP_INDEX_URL": ("PDM_PYPI_URL", "PIPENV_PYPI_MIRROR"),
    "PIP_CERT": ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PDM_PYPI_CA_CERTS"),
    "PIP_TRUSTED_HOST": ("UV_INSECURE_HOST",),
    "PIP_PROXY": ("HTTPS_PROXY", "HTTP_PROXY"),
    "NPM_CONFIG_REGISTRY": ("YARN_NPM_REGISTRY_SERVER", "BUN_CONFIG_REGISTRY", "pnpm_config_registry"),
    "NPM_CONFIG_CAFILE": ("NODE_EXTRA_CA_CERTS",),
    "NPM_CONFIG_HTTPS_PROXY": ("YARN_HTTPS_PROXY",),
    "HTTPS_PROXY": ("YARN_HTTPS_PROXY",),
}


def _setting(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def translated(*, keeps_lock: bool) -> dict[str, str]:
    """Return the settings under other tools' names. `uv sync --locked` refuses any index but the lock file's."""
    found = {other: _setting(name) for name, others in _SAME_SETTING.items() for other in others if _setting(name)}
    return found if keeps_lock else {**found, **_for_uv()}


def _for_uv() -> dict[str, str]:
    if any(re.fullmatch(r"UV_((DEFAULT_|EXTRA_)?INDEX(_URL)?|FIND_LINKS)", name) for name in os.environ):
        return {}

    def places(name: str) -> list[str]:
        """Return the places that exist, since uv fails on a folder that is not there, where pip only warns."""
        return [place for place in _setting(name).split() if "http" in place or Path(place.split("://")[-1]).exists()]

    found = {
        "UV_DEFAULT_INDEX": _setting("PIP_INDEX_URL"),
        "UV_EXTRA_INDEX_URL": " ".join(places("PIP_EXTRA_INDEX_URL")),
        "UV_FIND_LINKS": ",".join(places("PIP_FIND_LINKS")),
    }
    return {name: value for name, value in found.items() if value}


def _tracked(name: str, *options: str) -> list[Path]:
    listing = subprocess.run(["git", "ls-files", "-z", *options, f"*{name}"], capture_output=True, check=False).stdout
    paths = [Path(os.fsdecode(path)) for path in listing.split(b"\0") if path]
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def locks_naming_a_mirror() -> list[str]:
    """Return the lock files into which uv wrote an index that only we gave it. That must not join a worker's change."""
    places = [re.sub(r"^\w+://([^/]*@)?", "", place).rstrip("/") for place in " ".join(_for_uv().values()).split()]
    places = [part for place in places for part in place.split(",") if not part.startswith("pypi.org/")]
    locks = _tracked("uv.lock", "--modified")
    return [str(lock) for lock in locks if any(os.fsencode(place) in lock.read_bytes() for place in places)]


@contextlib.contextmanager
def yarn_locks_redirected() -> Iterator[None]:
    """Point yarn.lock files at the user's registry for a while, since Yarn 1 downloads from the addresses in them."""
    registry = os.fsencode(_setting("NPM_CONFIG_REGISTRY").rstrip("/"))
    originals = {path: path.read_bytes() for path in (_tracked("yarn.lock") if registry else ())}
    redirected = {path: _PUBLIC_REGISTRY.sub(lambda _: registry, text) for path, text in originals.items()}
    for path, text in redirected.items():
        path.write_bytes(text)
    yield
    for path, original in originals.items():
        public = _PUBLIC_REGISTRY.search(original)
        if public and path.is_file():
            now = path.read_bytes()
            path.write_bytes(original if now == redirected[path] else now.replace(registry, public[0]))
