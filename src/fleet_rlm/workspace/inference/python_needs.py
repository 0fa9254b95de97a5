"""Finds what a Python project's tests need installed: by the project's own commands, and by convention."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fleet_rlm.workspace.inference.folder import Folder, is_within, strings, table
from fleet_rlm.workspace.inference.shell import operands, option_values
from fleet_rlm.workspace.inference.steps import ShellStep

FOR_TESTS = ("test", "tests", "testing", "unittest", "unit", "pytest")
FOR_DEVELOPMENT = ("dev", "develop", "development", "local", "ci")
FOR_CHECKS = ("lint", "typing")
EVERY = "*"
_REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*(\[[\w,. -]*\])? *([<>=!~]=?[^${}/]*|;[^${}/]*)?")
_NOT_FOR_TESTS = re.compile(
    r"pip|pipx|uv|tox(-.*)?|nox(-.*)?|hatch|poetry(-.*)?|pdm|pipenv|flit|twine|codecov|coveralls|pre-commit(-uv)?"
    r"|pytest-github-actions-.*|codacy-coverage|python-coveralls"
)
_PIP_OPTIONS = (
    "-r", "--requirement", "-c", "--constraint", "--group", "--extra", "-i", "--index-url", "--extra-index-url", "-f",
    "--find-links", "--python", "-p", "--upgrade-strategy", "--resolution", "--only-binary", "--no-binary", "-t",
    "--target", "--progress-bar", "--prerelease", "-C", "--config-settings", "--timeout", "--cache-dir", "--index",
)  # fmt: skip
_PLUGINS = {
    r"--cov\b": "pytest-cov",
    r"(^|[\s'\"])(-n ?(auto|logical|\d)|-n['\"]|--numprocesses|--dist\b)": "pytest-xdist",
    r"asyncio.mode": "pytest-asyncio",
    r"(?i)django_settings_module|--ds\b|--reuse-db": "pytest-django",
    r"--timeout|'timeout'": "pytest-timeout",
    r"--benchmark-": "pytest-benchmark",
}


@dataclass
class Needs:
    """What to install. Paths count from the project's folder, and `EVERY` stands for all extras or all groups."""

    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Other packages in the repository."""
    packages: list[str] = field(default_factory=list)

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(**{name: list(dict.fromkeys(own + vars(other)[name])) for name, own in vars(self).items()})

    def __bool__(self) -> bool:
        return any(vars(self).values())


def package_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]).lower()


def stated(folder: Folder, steps: Iterable[ShellStep]) -> Needs:
    """Return what these commands install for the project in this folder."""
    needs = Needs()
    for step in steps:
        call = step.call[1:] if step.call[:2] == ("uv", "pip") else step.call
        is_inside = is_within(step.folder.path, folder.path)
        if call[:2] in (("pip", "install"), ("pip", "sync")):
            needs |= _from_pip(folder, step.folder, call[2:])
        elif is_inside and call[0] in ("uv", "poetry", "pdm") and call[1:2] in (("sync",), ("install",)):
            needs |= _from_options(folder, call)
        if is_inside and step.launcher[:1] == ("uv",):
            needs |= _from_options(folder, step.launcher)
    own = package_name(str(table(folder.toml(), "project").get("name", "")))
    usable = [package for package in needs.packages if _REQUIREMENT.fullmatch(package) and not package.endswith(".whl")]
    names = {package: package_name(package) for package in usable}
    needs.packages = [package for package, name in names.items() if name != own and not _NOT_FOR_TESTS.fullmatch(name)]
    return needs


def _from_pip(project: Folder, folder: Folder, arguments: tuple[str, ...]) -> Needs:
    is_inside = is_within(folder.path, project.path)
    arguments = tuple(re.sub(r"^(-[rce])([^=].*)", r"\1=\2", word) for word in arguments)

    def paths(names: Iterable[str]) -> list[str]:
        found = [folder.locate(name) for name in names if name in folder and name.endswith((".txt", ".in", ".pip"))]
        return [project.relative(path) for path in found if is_inside or is_within(path, project.path)]

    named = operands(arguments, *_PIP_OPTIONS) + [word[3:] for word in arguments if word.startswith("-e=")]
    needs = Needs(
        files=paths([*option_values(arguments, "-r", "--requirement"), *named]),
        constraints=paths(option_values(arguments, "-c", "--constraint")),
    )
    needs |= _from_options(project, arguments) if is_inside else Needs()
    for word in named:
        place, _, extras = word.removesuffix("]").partition("[")
        if folder.locate(place) == project.path or ".whl" in place:
            needs.extras += re.findall(r"[\w.-]+", extras)
        elif re.search(r"^\.|/", place):
            is_package = folder.at(place).first("pyproject.toml", "setup.py")
            needs.folders += [f"./{project.relative(folder.locate(place))}"] if is_package and is_inside else []
        elif word not in folder:
            needs.packages.append(word)
    return needs


def _from_options(folder: Folder, words: tuple[str, ...]) -> Needs:
    """Read the extras and groups in a command of pip, uv, Poetry or PDM. Unknown names are dropped later."""

    def names(*options: str) -> list[str]:
        return [name for value in option_values(words, *options) for name in re.findall(r"[\w.-]+", value)]

    both = names("-G") + ([EVERY] if {":all", "-G:all"}.intersection(words) else [])
    has_dev = words[:1] == ("uv",) and not {"--no-dev", "--no-default-groups"}.intersection(words)
    return Needs(groups=["dev"] if has_dev and "dev" in groups_of(folder) else []) | Needs(
        extras=names("--extra", "--extras", "-E") + both + ([EVERY] if "--all-extras" in words else []),
        groups=names("--group", "--only-group", "--with", "-dG") + both + ([EVERY] if "--all-groups" in words else []),
        files=[name for name in option_values(words, "--with-requirements") if name in folder],
        packages=option_values(words, "--with") if words[:1] == ("uv",) else [],
    )


def conventional(folder: Folder, purposes: tuple[str, ...]) -> Needs:
    """Return the extras, groups and requirements files that are named for one of these purposes."""
    word = f"({'|'.join(purposes)})"
    pattern = (
        rf"(requirements|reqs)[-_./](for[-_])?{word}\.txt|{word}[-_./]requirements\.txt|requirements/{word}\.pip"
        rf"|(requirements|tests?)/(requirements[-_]{word}|{word}[-_]requirements)\.txt"
    )
    return Needs(
        extras=[name for name in purposes if name in extras_of(folder)],
        groups=[name for name in purposes if name in groups_of(folder)],
        files=[path for path in folder.files if re.fullmatch(pattern, path)],
    )


def tests_require(folder: Folder) -> list[str]:
    """Return what older projects list for `setup.py test`."""
    in_setup = re.search(r"(?is)tests?_require\w* *= *\[(.*?)\](?![\"'<>=])", folder.text("setup.py"))
    listed = re.findall(r"""["']([^"'\n]+)["']""", in_setup[1]) if in_setup else []
    listed += folder.ini("setup.cfg").get("options", {}).get("tests_require", "").split("\n")
    return [requirement for requirement in listed if _REQUIREMENT.fullmatch(requirement)]


def runtime_files(folder: Folder) -> list[str]:
    names = ("base", "common", "main", "default", "requirements", "prod", "production")
    return strings(folder.first("requirements.txt", *(f"requirements/{name}.txt" for name in names)))


def extras_of(folder: Folder) -> dict[str, list[str]]:
    data = folder.toml()
    # pip only warns of an extra that does not exist, so a likely one in setup.py is worth naming.
    setup = folder.text("setup.py")
    in_setup = re.findall(r"""["']([\w-]+)["']\s*(?::|\] *=)|\b(\w+)=\[""", setup) if "extras_require" in setup else []
    found: dict[str, Any] = {
        **dict.fromkeys(map("".join, in_setup)),
        **{name: text.split("\n") for name, text in folder.ini("setup.cfg").get("options.extras_require", {}).items()},
        **table(data, "tool", "setuptools", "dynamic", "optional-dependencies"),
        **table(data, "tool", "flit", "metadata", "requires-extra"),
        **table(data, "tool", "poetry", "extras"),
        **table(data, "project", "optional-dependencies"),
    }
    return {name: strings(members) for name, members in found.items()}


def groups_of(folder: Folder) -> dict[str, list[str]]:
    """Return the requirements in each group of the standard table, and of uv, PDM, Poetry, Rye and Pipenv."""
    data = folder.toml()
    tools, standard = table(data, "tool"), table(data, "dependency-groups")
    groups = {name: _with_included(standard, name) for name in standard}
    others = [(name, strings(members)) for name, members in table(tools, "pdm", "dev-dependencies").items()]
    others += [("dev", strings(table(tools, tool).get("dev-dependencies"))) for tool in ("uv", "rye")]
    poetry = table(tools, "poetry")
    others += [(name, from_table(table(group, "dependencies"))) for name, group in table(poetry, "group").items()]
    others += [("dev", from_table(table(poetry, "dev-dependencies")))]
    others += [("dev", from_table(table(folder.toml("Pipfile"), "dev-packages")))]
    for name, members in others:
        if members:
            groups[name] = groups.get(name, []) + members
    return groups


def _with_included(groups: dict[str, Any], first: str) -> list[str]:
    names, members = [first], []
    for name in names:
        for item in groups[name] if isinstance(groups[name], list) else ():
            if isinstance(item, str):
                members.append(item)
            elif (other := str(table(item).get("include-group"))) in groups and other not in names:
                names.append(other)
    return members


def from_table(dependencies: dict[str, Any]) -> list[str]:
    """Turn Poetry's or Pipenv's dependencies into requirements. A version that pip cannot express is left open."""
    requirements = []
    for name, value in dependencies.items():
        if name == "python" or {"path", "git", "url", "optional"}.intersection(table(value)):
            continue
        version = str(table(value).get("version", value)).replace(" ", "")
        if match := re.fullmatch(r"([\^~])((\d+)(?:\.(\d+))?[\w.]*)", version):
            keeps_minor = match[4] and (match[1] == "~" or match[3] == "0")
            version = f">={match[2]},=={match[3]}{f'.{match[4]}' if keeps_minor else ''}.*"
        version = f"=={version}" if version[:1].isdigit() else version
        extras = ",".join(strings(table(value).get("extras")))
        is_plain = re.fullmatch(r"([<>=!~]=?[\w.*]+,?)+", version)
        requirements.append(f"{name}{f'[{extras}]' if extras else ''}{version if is_plain else ''}")
    return requirements


def provided(folder: Folder, needs: Needs) -> set[str]:
    """Return the names of the packages that the needs lead to directly."""
    lines = needs.packages + strings(table(folder.toml(), "project").get("dependencies"))
    for chosen, known in ((needs.extras, extras_of(folder)), (needs.groups, groups_of(folder))):
        lines += [line for name, members in known.items() if {name, EVERY}.intersection(chosen) for line in members]
    lines += [line for file in needs.files for line in folder.text(file).split("\n")]
    return set(map(package_name, lines))


def pytest_settings(folder: Folder) -> dict[str, Any]:
    in_toml = table(folder.toml(), "tool", "pytest")
    candidates = [table(folder.toml(name), "pytest") for name in ("pytest.toml", ".pytest.toml")]
    candidates += [folder.ini(name).get("pytest", {}) for name in ("pytest.ini", ".pytest.ini")]
    candidates += [table(in_toml, "ini_options") or in_toml, folder.ini("tox.ini").get("pytest", {})]
    return next(filter(None, [*candidates, folder.ini("setup.cfg").get("tool:pytest", {})]), {})


def plugins(text: str) -> list[str]:
    """Return the pytest plugins without which these settings or options are refused."""
    return [package for pattern, package in _PLUGINS.items() if re.search(pattern, text)]
