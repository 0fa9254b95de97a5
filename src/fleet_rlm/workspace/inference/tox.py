"""Translates tox's environments into the shell commands that they stand for."""

import posixpath
import re
import shlex
import sys
from collections.abc import Iterator
from typing import Any

from fleet_rlm.workspace.inference.folder import Folder, ini_sections, strings, table

_Settings = dict[str, list[str]]
_TEST_ENVIRONMENT = re.compile(r"(py(\d|\{|$|test)|test|unit)")
_EXOTIC = re.compile(r"main|master|dev|pre|latest|min|lowest|oldest|nightly|pypy|upstream|head|mypy|lint|typ|doc")
_CONDITION = re.compile(r"([\w!{},.-]+(?:, *[\w!{}.-]+)*):\s+(.*)")
_ALIASES = {"set_env": "setenv", "change_dir": "changedir"}


def scripts(folder: Folder) -> Iterator[tuple[str, str]]:
    """Yield the file and the script of the default environment, and then of each one that is named for tests."""
    in_toml = {"tox.toml": folder.toml("tox.toml"), "pyproject.toml": table(folder.toml(), "tool", "tox")}
    for file, config in in_toml.items():
        base = table(config, "env_run_base")
        named = [base | table(env) for name, env in table(config, "env").items() if _TEST_ENVIRONMENT.match(name)]
        yield from ((file, _script(_from_toml(env))) for env in [base, *named] if env)
    legacy = "".join(strings(in_toml["pyproject.toml"].get("legacy_tox_ini")))
    in_ini = {"tox.ini": folder.text("tox.ini"), "setup.cfg": folder.text("setup.cfg"), "pyproject.toml": legacy}
    for file, text in in_ini.items():
        yield from ((file, _script(settings)) for settings in _from_ini(text))


def _from_toml(env: dict[str, Any]) -> _Settings:
    def words(command: list[Any]) -> list[str]:
        return [word for part in command for word in strings(part.get("default") if isinstance(part, dict) else part)]

    env = {_ALIASES.get(key, key): value for key, value in env.items()}
    settings = {key: strings(value) for key, value in env.items()}
    for key in ("commands_pre", "commands"):
        commands = env[key] if isinstance(env.get(key), list) else []
        settings[key] = [shlex.join(words(command)) for command in commands if isinstance(command, list)]
    settings["setenv"] = [f"{name}={value}" for name, value in table(env, "setenv").items() if isinstance(value, str)]
    return settings


def _from_ini(text: str) -> Iterator[_Settings]:
    sections = ini_sections(re.sub(r"\\\n\s*", " ", text))

    def resolved(value: str) -> str:
        for _ in range(3):
            pattern = r"\{\[([^\]]+)\]([\w-]+)\}"
            value = re.sub(pattern, lambda match: table(sections, match[1]).get(match[2].lower(), ""), value)[:20_000]
        return value

    listed = [table(sections, name).get(key, "") for name in ("tox", "tox:tox") for key in ("envlist", "env_list")]
    factors = _factors(",".join(listed))
    named = [name for name in sections if _TEST_ENVIRONMENT.match(name.partition("testenv:")[2])]
    for section in ["testenv", *named]:
        if values := table(sections, "testenv") | table(sections, section):
            yield {_ALIASES.get(key, key): _lines(resolved(value), factors) for key, value in values.items()}


def _expanded(text: str) -> list[str]:
    """Return the names in a list such as `py{311,312}-django42, lint`."""
    names = re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", text)
    for _ in range(4):
        parts = [re.fullmatch(r"(.*?)\{([^{}]*)\}(.*)", name, re.DOTALL) or name for name in names[:500]]
        names = [name for part in parts for name in ([part] if isinstance(part, str) else _choices(part))]
    return names


def _choices(match: re.Match[str]) -> list[str]:
    def spelled_out(span: re.Match[str]) -> str:
        return ",".join(map(str, range(int(span[1]), int(span[2]) + 1)[:20]))

    choices = re.sub(r"\b(\d{1,3})-(\d{1,3})\b", spelled_out, match[2]).split(",")
    return [f"{match[1]}{choice.strip()}{match[3]}" for choice in choices]


def _factors(envlist: str) -> set[str]:
    """Return the factors of one ordinary environment: the last that is listed for the Python nearest to ours."""

    def distance(name: str) -> tuple[bool, int]:
        version = re.search(r"(?:py|^)3\.?(\d+)", name)
        return bool(_EXOTIC.search(name)), abs(int(version[1]) - sys.version_info.minor) if version else 50

    names = [name for name in _expanded(envlist) if re.search(r"(^|-)(py(\d|$|-)|3\.|test|dj)", name)]
    return {*min(reversed(names), key=distance, default="py").split("-"), "test", "tests"}


def _lines(value: str, factors: set[str]) -> list[str]:
    def holds(condition: str) -> bool:
        return any(
            all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in name.split("-"))
            for name in _expanded(condition)
        )

    lines = []
    for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in value.split("\n"))):
        if not (match := _CONDITION.fullmatch(line)):
            lines.append(line)
        elif holds(match[1]):
            lines.append(match[2])
    return lines


def _script(settings: _Settings) -> str:
    def listed(key: str) -> list[str]:
        return re.findall(r"[\w.-]+", " ".join(settings.get(key, [])))

    lines = [f"pip install -e '.[{','.join(listed('extras'))}]'"]
    lines += [f"pip install --group {group}" for group in listed("dependency_groups")]
    for dependency in (_substituted(line, ".") for line in settings.get("deps", [])):
        lines.append(f"pip install {dependency if dependency.startswith('-') else shlex.quote(dependency)}")
    folder = posixpath.normpath(_substituted("".join(settings.get("changedir", [])), "."))
    folder = "." if "{" in folder else folder
    root = posixpath.relpath("/", f"/{folder}")
    for name, equals, value in (line.partition("=") for line in settings.get("setenv", [])):
        lines += [f"export {name.strip()}={shlex.quote(_substituted(value.strip(), root))}"] if equals else []
    commands = [*settings.get("commands_pre", []), *settings.get("commands", [])]
    lines += [f"cd {shlex.quote(folder)}", *(_substituted(line, root).lstrip("-! ") for line in commands)]
    return "\n".join(lines)


def _substituted(text: str, root: str) -> str:
    text = re.sub(r"\{(toxinidir|tox_root)\}", lambda _: root, text).replace("{/}", "/").replace("{:}", ":")
    text = re.sub(r"\{env_?python\}", "python", re.sub(r"\{env_?bin_?dir\}/", "", text))
    for _ in range(2):
        text = re.sub(r"\{(?:posargs|env:\w+)(?::([^{}]*))?\}|\[\]", lambda match: match[1] or "", text)
    return text
