"""Reads the user's package index, proxy and certificate settings, for the set-up phase.

They travel as variables, so that none is left in the files that an install keeps.
"""

import configparser
import contextlib
import os
import re
import tomllib
from pathlib import Path

from fleet_rlm.domain.text import decode

_NAMES = re.compile(
    r"(https?|all|no)_proxy|pip_.*|uv_(.*index.*|find_links|native_tls|system_certs|insecure_host|http_timeout"
    r"|python_install_mirror|python_downloads)|pdm_pypi_.*|pipenv_pypi_mirror|bun_config_(registry|token)"
    r"|npm_config_.*|yarn_(npm_.*|registry)|corepack_.*|go(proxy|private|sumdb|nosumdb)|cargo_(http|registries)_.*"
    r"|poetry_(http_basic|certificates)_.*|ssl_cert_(file|dir)|(requests|curl)_ca_bundle|node_extra_ca_certs"
    r"|git_ssl_cainfo",
    re.IGNORECASE,
)
_LOCATIONS = re.compile(
    r".*_(cache(_dir)?|prefix|target|user|config_file|userconfig|require_virtualenv)", re.IGNORECASE
)
_SECRET = re.compile(r"token|password|username|_auth|client_cert|(_|:)key(file)?$", re.IGNORECASE)
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_FILES = re.compile(r"cert|ca_?(bundle|info|file)|find_links|index|constraint", re.IGNORECASE)


def variables(*, credentials: bool) -> dict[str, str]:
    found = _pip() | _npm() | _uv() | {name: value for name, value in os.environ.items() if _NAMES.fullmatch(name)}
    found = {name: value for name, value in found.items() if not _LOCATIONS.fullmatch(name)}
    if credentials:
        return found
    return {name: _USER_INFO.sub("", value) for name, value in found.items() if not _SECRET.search(name)}


def files(settings: dict[str, str]) -> list[Path]:
    """Returns the certificates and local indexes that these settings name."""
    words = [word for name, value in settings.items() if _FILES.search(name) for word in value.split()]
    paths = [Path(word.removeprefix("file://")) for word in words]
    return [path for path in paths if path.is_absolute() and path.exists() and not Path.home().is_relative_to(path)]


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _read(file: Path) -> str:
    """Returns a settings file's text, or nothing if it cannot be read."""
    try:
        return decode(file.read_bytes()).text
    except OSError:
        return ""


def _pip() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    folders = (Path("/etc/xdg/pip"), Path("/etc"), Path.home() / ".pip", _config_home() / "pip")
    usual = [folder / "pip.conf" for folder in folders]
    for file in [*usual, Path(os.environ.get("PIP_CONFIG_FILE", os.devnull))]:
        with contextlib.suppress(configparser.Error):
            parser.read_string(_read(file))
    return {
        f"PIP_{key.upper().replace('-', '_')}": " ".join(value.split())
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }


def _npm() -> dict[str, str]:
    entries = re.findall(r"^\s*([^#;=\s]+)\s*=\s*(.*?)\s*$", _read(Path.home() / ".npmrc"), re.MULTILINE)
    return {
        f"npm_config_{key if ':' in key else key.replace('-', '_')}": os.path.expandvars(value.strip("\"'"))
        for key, value in entries
    }


def _uv() -> dict[str, str]:
    try:
        config = tomllib.loads(_read(_config_home() / "uv/uv.toml"))
    except ValueError:
        return {}
    indexes = [index for index in config.get("index", []) if "url" in index]
    found = {
        "UV_DEFAULT_INDEX": next((index["url"] for index in indexes if index.get("default")), config.get("index-url")),
        "UV_INDEX": " ".join(index["url"] for index in indexes if not index.get("default")),
    }
    return {name: value for name, value in found.items() if value}
