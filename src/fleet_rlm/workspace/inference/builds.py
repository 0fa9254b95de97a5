"""Separates what an install builds from the sources, which differs for each tree, from the dependencies."""

import re
import shlex
from collections.abc import Iterable

from fleet_rlm.workspace.inference import javascript_builds, recipes, shell
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, ShellStep, follow

_NOT_BUILT = (
    r"\.(?!next|nuxt|output|svelte-kit)[^/]*|\.(husky|yarn)/.*|venv|node_modules|__pycache__|go\.sum"
    r"|[^/]*\.(egg-info|lock|lockb|so|dylib|mo|log|pyc)|[^/]*-lock\.\w+|_*(\w+_)?version_*\.pyi?"
)
_FROM_COMPILING = r"target|[^/]*\.(c|cpp|h|o|html)"
_INSTALLS = re.compile(
    r"(pip|uv pip|poetry|pdm|pipenv|bundle|playwright|pre-commit) (install|sync|lock|check)\b.*|uv (sync|venv|lock).*"
    r"|(venv|virtualenv|corepack) .*|go mod download.*|cargo fetch.*"
)
_LIFECYCLE = ("postinstall", "prepublish", "prepare")


def built_files(products: Iterable[str], root: Folder, *, compiles: bool) -> list[str]:
    """Return those of an install's products, such as `dist/`, that were made from the sources.

    A Python package's compiled modules are not among them, since their sources count as dependency files.
    """

    def is_built(path: str) -> bool:
        parent, _, name = path.rstrip("/").rpartition("/")
        is_pythons = name == "build" and (compiles or "package.json" not in root.at(parent))
        is_compiled = compiles and re.fullmatch(_FROM_COMPILING, name)
        return not (is_pythons or is_compiled or re.search(rf"(^|/)({_NOT_BUILT})/?$", path))

    return list(filter(is_built, products))


def without_installs(script: str, root: Folder) -> str | None:
    """Return the script with only the packages' own builds in the place of each install.

    The result is None if nothing else is left, or if an install cannot be taken out.
    """
    pieces, position, has_work = [], 0, False
    for command in shell.split(script):
        if isinstance(command, str):
            continue
        before = len(follow(script[: command.start], root))
        steps = follow(script[: command.end], root)[before:]
        if not steps or not _installs(steps[0]):
            if any(map(_installs, steps)):  # It lies in a recipe or a script, where we cannot take it out.
                return None
            has_work = has_work or any(step.program not in ("set", "echo", "true") for step in steps)
            continue
        hooks = _lifecycle(steps[0])
        has_work = has_work or bool(hooks)
        pieces += [script[position : command.start], f"{{ {' && '.join(hooks)}; }}" if hooks else "true"]
        position = command.end
    return "".join([*pieces, script[position:]]) if has_work else None


def _installs(step: ShellStep) -> bool:
    if step.program in PACKAGE_MANAGERS:
        words = shell.operands(step.call[1:], "--prefix", "-C", "--dir", "--cwd", "--filter")
        return words[:1] in ([], ["install"], ["i"], ["ci"], ["add"])
    return bool(_INSTALLS.fullmatch(" ".join(step.call)))


def _lifecycle(step: ShellStep) -> list[str]:
    """Return the scripts of the repository's own packages that a package manager runs when it installs."""
    if step.program not in PACKAGE_MANAGERS:
        return []
    folder = step.folder.at("".join(shell.option_values(step.call, "--prefix", "-C", "--dir", "--cwd")[:1]))
    return [
        f"({shell.in_folder(step.folder.relative(place.path), shlex.join([step.program, 'run', name]))})"
        for place in [*recipes.workspace_members(folder), folder]
        for name in _LIFECYCLE
        if javascript_builds.builds(follow(recipes.package_scripts(place).get(name, ""), place))
    ]
