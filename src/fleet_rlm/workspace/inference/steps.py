"""Follows a command through recipes, package scripts and the repository's shell scripts, to all that it runs."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import pairwise

from fleet_rlm.workspace.inference import recipes, shell
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.shell import operands, option_values

MAX_STEPS, MAX_DEPTH = 2000, 12
PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_LAUNCHER = re.compile(
    r"(?:(?:uv|poetry|pdm|pipenv|rye) run|(?:npm|pnpm|yarn) exec|env|cross-env|npx|bunx|uvx|pipx run|sudo|xvfb-run)\s"
)
_LAUNCHER_OPTIONS = (
    "--with", "--with-requirements", "--with-editable", "--extra", "--group", "--only-group", "--no-group", "--python",
    "-p", "--package", "--directory", "--project", "--env-file", "--resolution", "--from", "--no-extra", "-u",
)  # fmt: skip
_FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd", "--directory")
_MEMBER_OPTIONS = ("--filter", "-F", "--workspace", "--scope")
_RUN_WORDS = ("run", "run-script", "workspaces", "foreach", "recursive")
_OUTSIDE_TOOLS = {"docker", "docker-compose", "podman", "tox", "nox", "hatch", "curl", "wget", "venv", "virtualenv"}
_OUTSIDE_TOOLS |= {"conda", "mamba", "pixi", "apt-get", "brew", "pre-commit", "prek"}
_INSTALLERS = ("pip", "uv", "poetry", "pdm", "pipenv", "go", "cargo", "git", *PACKAGE_MANAGERS)
_INSTALLS = {"install", "ci", "sync", "venv", "lock", "audit", "dlx", "get", "clone", "submodule"}
_INTERPRETED = re.compile(r"\b(?:(?:ba)?sh|python[\d.]*|node|perl|ruby|source) +(?=([\w./-]+))")
_Call = tuple[Folder, str]


@dataclass(frozen=True)
class ShellStep:
    """A simple command, with the folder and the variables that it runs with."""

    folder: Folder
    text: str
    words: tuple[str, ...]
    """The program and its arguments, after any variables and launcher."""
    env: Mapping[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()
    """What starts the program, such as `uv run --group test`."""
    is_followed: bool = False
    """Whether the steps after it show what it does."""
    output: str = ""
    """The file that `>` sends its output to."""

    @property
    def call(self) -> tuple[str, ...]:
        """Its words with the bare name of the program, or of the module for `python -m` and `coverage run -m`."""
        words = list(self.words)
        while words:
            words[0] = re.sub(r"^(python|pip)[\d.]*$", r"\1", posixpath.basename(words[0]))
            if words[0] != "python" and words[:2] != ["coverage", "run"]:
                break
            options = ("-W", "-X", "--source", "--rcfile", "--omit", "--include", "--data-file", "--context")
            start = 1 if words[0] == "python" else 2
            rest = words[start:]
            if not (named := operands(rest, *options)):
                break
            index = rest.index(named[0])
            if index and re.fullmatch(r"-\w*m", rest[index - 1]):
                words = rest[index:]
            else:
                return ("python", *rest[index:])
        return tuple(words)

    @property
    def program(self) -> str:
        return self.call[0] if self.words else ""


def follow(script: str, folder: Folder, env: Mapping[str, str] | None = None) -> list[ShellStep]:
    """Return every simple command that a script leads to, callers before what they call. A recipe is followed once."""
    steps: list[ShellStep] = []
    _follow(script, folder, dict(env or {}), steps, set(), 0)
    return steps


def _follow(
    script: str, folder: Folder, env: dict[str, str], steps: list[ShellStep], seen: set[_Call], depth: int
) -> None:
    outer: list[tuple[Folder, dict[str, str]]] = []
    local: dict[str, str] = {}
    for command in shell.split(script):
        if len(steps) >= MAX_STEPS:
            return
        if isinstance(command, str):
            if command == "(":
                outer.append((folder, dict(env)))
            elif outer:
                folder, env = outer.pop()
            continue
        words = [shell.substitute(word, env | local) for word in command.words]
        step = _step(folder, script[command.start : command.end], [word for word in words if word], env)
        if not step.words:
            local |= step.env
        elif step.words[0] == "export":
            env |= {match[1]: match[2] for word in step.words if (match := shell.ASSIGNMENT.fullmatch(word))}
        elif step.words[0] in ("cd", "pushd"):
            outer += [(folder, env)] if step.words[0] == "pushd" else []
            folder = _entered(folder, step.words[-1])
        elif step.words[0] == "popd":
            folder = outer.pop()[0] if outer else folder
        else:
            calls = list(_calls(step))
            steps.append(replace(step, is_followed=bool(calls), output=command.output))
            for call in calls:
                if call not in seen and depth < MAX_DEPTH:
                    seen.add(call)
                    _follow(call[1], call[0], dict(step.env), steps, seen, depth + 1)


def _entered(folder: Folder, name: str) -> Folder:
    """Return the folder after a `cd`. One that is not in the commit cannot be followed, and leaves us where we are."""
    inner = folder.at(name)
    return inner if inner.files else folder


def _step(folder: Folder, text: str, words: list[str], env: Mapping[str, str]) -> ShellStep:
    env, launcher = dict(env), list[str]()
    while words:
        if assignment := shell.ASSIGNMENT.fullmatch(words[0]):
            env[assignment[1]], words = assignment[2], words[1:]
        elif match := _LAUNCHER.match(" ".join([posixpath.basename(words[0]), *words[1:2], ""])):
            length = len(match[0].split())
            named = operands(words[length:], *_LAUNCHER_OPTIONS)
            length = words.index(named[0], length) if named else len(words)
            launcher, words = launcher + words[:length], words[length:]
        else:
            break
    for name in option_values(launcher, "--directory"):
        folder = _entered(folder, name)
    return ShellStep(folder, text, tuple(words), env, tuple(launcher))


def _calls(step: ShellStep) -> Iterator[_Call]:
    """Yield the scripts that a step starts, each with the folder that it starts in."""
    folder, (program, *arguments) = step.folder, step.call
    is_task_runner = program in ("pdm", "poe", "task")
    if is_task_runner or step.launcher[:1] in (("pdm",), ("pipenv",), ("rye",)):
        runner, name = (program, "".join(arguments[:1])) if is_task_runner else (step.launcher[0], program)
        if script := recipes.python_tasks(folder, runner).get(name):
            yield folder, script
            return
    if program in ("make", "gmake"):
        for name in option_values(arguments, "-C", "--directory"):
            folder = folder.at(name)
        rules = recipes.make_rules(folder)
        targets = [word for word in operands(arguments, "-C", "--directory", "-f") if "=" not in word]
        yield from ((folder, rules[target]) for target in targets or list(rules)[:1] if target in rules)
    elif program == "just":
        folder = next((above for above in folder.lineage if above.first(*recipes.JUSTFILES)), folder)
        known = recipes.just_recipes(folder)
        yield from ((folder, known[name]) for name in operands(arguments) or list(known)[:1] if name in known)
    elif program in (*PACKAGE_MANAGERS, "turbo", "lerna", "nx"):
        yield from _package_calls(folder, program, arguments)
    elif program in ("run-s", "run-p", "npm-run-all", "npm-run-all2"):
        for pattern in operands(arguments):
            yield from _scripts(folder, pattern.partition(" ")[0])
    elif program == "concurrently":
        for word in operands(arguments, "-n", "--names", "-c", "--prefix-colors"):
            manager, _, pattern = word.partition(":")
            yield from _scripts(folder, pattern) if manager in PACKAGE_MANAGERS else [(folder, word)]
    elif program in ("sh", "bash", "zsh", "source", "."):
        if inline := [script for option, script in pairwise(arguments) if re.fullmatch(r"-[a-z]*c", option)]:
            yield folder, inline[0]
        else:
            yield from ((folder, folder.text(name)) for name in operands(arguments, "-o")[:1] if name in folder)
    elif program in ("c8", "nyc") and (managers := [word for word in arguments if word in PACKAGE_MANAGERS]):
        yield folder, shlex.join(arguments[arguments.index(managers[0]) :])
    elif "/" in step.words[0] and step.words[0] in folder:
        text = folder.text(step.words[0])
        if re.match(r"#!.*\b(ba|z|da)?sh\b", text) or step.words[0].endswith(".sh"):
            yield folder, text


def _package_calls(folder: Folder, program: str, arguments: Sequence[str]) -> Iterator[_Call]:
    arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
    for name in option_values(arguments, *_FOLDER_OPTIONS):
        folder = folder.at(name)
    folder = next((above for above in folder.lineage if "package.json" in above), folder)
    member_options = (*_MEMBER_OPTIONS, "-w") if program == "npm" else _MEMBER_OPTIONS
    wanted = option_values(arguments, *member_options)
    words = operands(arguments, *_FOLDER_OPTIONS, *member_options)
    if words[:1] == ["workspace"]:
        wanted, words = words[1:2], words[2:]
    if program == "bun" and words[:1] in (["test"], ["build"]):  # These are bun's own, and no scripts.
        return
    everywhere = {"-r", "--recursive", "recursive", "--workspaces", "-ws", "workspaces"}.intersection(arguments)
    places = [folder]
    if wanted or everywhere or program not in PACKAGE_MANAGERS:
        members = recipes.workspace_members(folder)
        places = [member for member in members if any(_is_named(member, folder, name) for name in wanted)] or members
    names = [word for word in words if word not in _RUN_WORDS]
    for name in names[:1] if program in PACKAGE_MANAGERS else names:
        for place in places:
            yield from _scripts(place, "test" if name == "t" else name)


def _is_named(member: Folder, workspace: Folder, pattern: str) -> bool:
    names = (str(member.json().get("name")), workspace.relative(member.path))
    return any(fnmatchcase(name, pattern.removeprefix("./")) for name in names)


def _scripts(folder: Folder, pattern: str) -> Iterator[_Call]:
    scripts = recipes.package_scripts(folder)
    if pattern.startswith("/"):  # pnpm takes a regular expression, of which the usual ones are globs in effect.
        pattern = pattern.strip("/^$").replace(".*", "*").replace(".+", "*") + "*"
    for name in scripts:
        if fnmatchcase(name, pattern):
            yield from ((folder, scripts[hook]) for hook in (f"pre{name}", name, f"post{name}") if hook in scripts)


def needs_more_than_an_install(steps: Sequence[ShellStep]) -> bool:
    """Return whether any step needs the network, a container, or a tool that makes environments of its own."""
    return any(
        step.program in _OUTSIDE_TOOLS
        or step.launcher[:1] in (("uvx",), ("pipx",), ("sudo",))
        or (step.program in _INSTALLERS and not step.is_followed and _INSTALLS.intersection(step.call[1:3]))
        or (step.program in ("source", ".") and not step.is_followed)
        for step in steps
    )


def started_files(steps: Sequence[ShellStep]) -> list[str]:
    """Return the repository's own programs that these steps start, by their paths from the root."""
    names = (
        (step.folder, name) for step in steps for name in (step.words[0], *_INTERPRETED.findall(" ".join(step.words)))
    )
    return sorted({folder.locate(name) for folder, name in names if name in folder})
