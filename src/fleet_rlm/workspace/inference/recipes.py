"""Reads named commands: make targets, just recipes, package scripts, and the tasks in pyproject.toml."""

import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from fleet_rlm.workspace.inference.folder import Folder, strings, table

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")
_RULE = re.compile(r"^([\w][\w ./-]*)::?(?![:=])(.*)((?:\n(?:\t.*|#.*|ifn?(?:eq|def).*|else|endif|)$)*)", re.MULTILINE)
_MAKE_VARIABLE = re.compile(r"^(export +)?(\w+)[ \t]*[:?]*=[ \t]*([^#\n]*)", re.MULTILINE)
_RECIPE = re.compile(r"^@?([\w-]+)([^:\n]*):(?!=)(.*)((?:\n(?:[ \t].*|)$)*)", re.MULTILINE)
_JUST_VARIABLE = re.compile(r"""^(export +)?([\w-]+) *:= *["']([^"'\n]*)["'] *$""", re.MULTILINE)


def make_rules(folder: Folder) -> dict[str, str]:
    """Map each target to a shell script that makes its prerequisites and then runs its recipe."""
    text = folder.text(folder.first(*MAKEFILES) or MAKEFILES[0])
    included = re.findall(r"(?m)^-?include +(\S+)", text)[:20]
    text = re.sub(r"\\\n\s*", " ", "\n".join([text, *map(folder.text, included)]))
    found = _MAKE_VARIABLE.findall(text)
    variables = {"MAKE": "make", "CURDIR": ".", "PWD": "."} | {name: value.strip() for _, name, value in found}
    exports = [f"export {name}={shlex.quote(value.strip())}" for export, name, value in found if export]
    rules: dict[str, list[str]] = {}
    for targets, needs, recipe in _RULE.findall(text):
        needs, _, inline = needs.partition("#")[0].partition(";")
        lines = [inline, *(line for line in recipe.split("\n") if line.startswith("\t"))]
        for target in targets.split():
            script = rules.setdefault(target, list(exports))
            if "=" in needs:
                script.append(f"export {re.sub(r' *[:?]?= *', '=', needs.replace('export ', ''))}")
            elif needs.strip():
                script.append(f"make {needs.replace('|', '').strip()}")
            script += [f"({line.strip().lstrip('@+-')}\n)" for line in lines if line.strip()]
    pattern = r"(?<!\$)\$[({](\w+)[)}]"
    return {name: _filled("\n".join(lines), pattern, variables).replace("$$", "$") for name, lines in rules.items()}


def just_recipes(folder: Folder) -> dict[str, str]:
    """Map each recipe to a shell script that runs its dependencies and then its body."""
    text = re.sub(r"\\\n\s*", " ", folder.text(folder.first(*JUSTFILES) or JUSTFILES[0]))
    found = _JUST_VARIABLE.findall(text)
    exports = [f"export {name}={shlex.quote(value)}" for export, name, value in found if export]
    recipes = {}
    for name, parameters, needs, body in _RECIPE.findall(text):
        defaults = dict(re.findall(r"""([\w-]+)=["']([^"']*)["']""", parameters))
        variables = {variable: value for _, variable, value in found} | defaults
        lines = [f"just {need}" for need in re.findall(r"(?:^|[ (])([\w-]+)", needs.partition("#")[0])]
        steps = [line.strip().lstrip("@-") for line in body.split("\n") if line.strip()]
        lines += steps if body.strip().startswith("#!") else [f"({step}\n)" for step in steps]
        recipes[name] = _filled("\n".join([*exports, *lines]), r"\{\{ *([\w-]+) *\}\}", variables)
    return recipes


def without_just(folder: Folder, name: str) -> str:
    """Return a recipe and those that it calls as one shell command, since `just` may not be installed.

    The result is empty for a recipe that is a script of its own.
    """
    known = just_recipes(folder)

    def lines(recipe: str) -> list[str]:
        found = []
        for line in known.pop(recipe, "").replace("\n)", ")").split("\n"):
            call = re.fullmatch(r"\(?just ([\w-]+) *\)?", line)
            found += lines(call[1]) if call else [line]
        return found

    found = [line for line in lines(name) if line and not line.startswith("(#")] if len(known) < 200 else []
    is_plain = all(line.startswith(("(", "export ")) and " #" not in line for line in found)
    return " && ".join(found) if is_plain else ""


def _filled(text: str, pattern: str, variables: Mapping[str, str]) -> str:
    """Fill in the variables. One that is not set is empty, and those that name others are followed a few levels."""
    for _ in range(4):
        text = re.sub(pattern, lambda match: variables.get(match[1], "")[:500], text)[:20_000]
    return text


def package_scripts(folder: Folder) -> dict[str, str]:
    return {name: script for name, script in table(folder.json(), "scripts").items() if isinstance(script, str)}


def workspace_members(folder: Folder) -> list[Folder]:
    """Return the packages of the npm, yarn, bun or pnpm workspace whose root this is."""
    listed = folder.json().get("workspaces")
    patterns = strings(table(listed).get("packages", listed)) + strings(folder.json("lerna.json").get("packages"))
    if block := re.search(r"(?m)^packages:(.*(?:\n(?:[ \t#-].*|)$)*)", folder.text("pnpm-workspace.yaml")):
        patterns += re.findall(r"!?[\w.*@][\w.*@/-]*", re.sub(r"#.*", "", block[1]))
    return _members(folder, "package.json", patterns)


def is_berry(folder: Folder) -> bool:
    """Return whether the project's yarn is version 2 or later."""
    if pinned := re.match(r"yarn@(\d+)", str(folder.json().get("packageManager"))):
        return pinned[1] != "1"
    return ".yarnrc.yml" in folder or "\n__metadata:" in f"\n{folder.text('yarn.lock')}"


def uv_members(folder: Folder) -> list[Folder]:
    workspace = table(folder.toml(), "tool", "uv", "workspace")
    patterns = strings(workspace.get("members")) + [f"!{pattern}" for pattern in strings(workspace.get("exclude"))]
    return _members(folder, "pyproject.toml", patterns)


def _members(folder: Folder, file: str, patterns: list[str]) -> list[Folder]:
    """Return the folders below that have this file and fit one of the globs, and none of those that start with `!`."""

    def fits(path: str, pattern: str) -> bool:
        pattern = pattern.removeprefix("./").rstrip("/")
        return fnmatchcase(path, pattern) and ("**" in pattern or path.count("/") == pattern.count("/"))

    paths = [path.removesuffix(f"/{file}") for path in folder.files if path.endswith(f"/{file}")] if patterns else []
    return [
        folder.at(path)
        for path in paths
        if any(fits(path, pattern) for pattern in patterns)
        and not any(fits(path, pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    ]


def python_tasks(folder: Folder, runner: str) -> dict[str, str]:
    """Return the tasks of `pdm`, `poe`, `task` (taskipy), `rye` or `pipenv`, as shell scripts."""
    places = {"pdm": ("pdm", "scripts"), "poe": ("poe", "tasks"), "task": ("taskipy", "tasks")}
    if runner == "pipenv":
        tasks = table(folder.toml("Pipfile"), "scripts")
    else:
        tasks = table(folder.toml(), "tool", *places.get(runner, (runner, "scripts")))
    call = runner if runner in ("poe", "task") else f"{runner} run"
    return {name: _task_script(task, call, tasks) for name, task in tasks.items()}


def _task_script(task: Any, call: str, tasks: Mapping[str, Any]) -> str:
    settings = task if isinstance(task, dict) else {"sequence" if isinstance(task, list) else "cmd": task}
    lines = [f"export {name}={shlex.quote(str(value))}" for name, value in table(settings, "env").items()]
    command = settings.get("cmd") or settings.get("shell")
    lines += [shlex.join(strings(command))] if isinstance(command, list) else strings(command)
    for key in ("composite", "sequence", "chain"):
        lines += [f"{call} {step}" if step.partition(" ")[0] in tasks else step for step in strings(settings.get(key))]
    return re.sub(r"\{args(?::([^}]*))?\}", lambda match: match[1] or "", "\n".join(lines))
