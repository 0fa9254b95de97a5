"""Translates hatch's test environments into the shell commands that they stand for."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from fleet_rlm.workspace.inference.folder import Folder, strings, table

_BUILT_IN = ["pytest", "pytest-mock", "pytest-rerunfailures", "pytest-xdist"]
"""What tests can rely on in the environment `hatch-test`."""


def scripts(folder: Folder) -> Iterator[tuple[str, str]]:
    """Yield the file and the script of each environment that may run tests."""
    file = "hatch.toml" if "envs" in folder.toml("hatch.toml") else "pyproject.toml"
    envs = table(folder.toml(), "tool", "hatch", "envs") | table(folder.toml("hatch.toml"), "envs")
    for name in ("hatch-test", "test", "tests", "testing", "default", "dev"):
        if name in envs:
            own = table(envs, name)
            inherited = {"dependencies": _BUILT_IN} if name == "hatch-test" else table(envs, "default")
            yield file, "\n".join(_lines(inherited | own, table(inherited, "scripts") | table(own, "scripts")))


def _lines(env: dict[str, Any], known: dict[str, Any]) -> Iterator[str]:
    packages = strings(env.get("dependencies")) + strings(env.get("extra-dependencies"))
    groups = [f"--group={name}" for name in strings(env.get("dependency-groups"))]
    yield shlex.join(["pip", "install", "-e", f".[{','.join(strings(env.get('features')))}]", *groups, *packages])
    for name, value in table(env, "env-vars").items():
        yield shlex.join(["export", f"{name}={value}".replace("{root}", ".")])
    names = [name for name in ("test", "tests", "run", "no-cov", "test-cov", "cov") if name in known]
    for name in names:
        for line in strings(known[name]):
            yield re.sub(r"\{args(?::([^{}]*))?\}", lambda match: match[1] or "", line).lstrip("- ")
    if not names and any("pytest" in package for package in packages):
        yield shlex.join(["pytest", *strings(env.get("default-args"))])
