"""What a gate's command leads to: the recipes and package scripts behind it, and the files that those start."""

import re

from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.steps import follow
from fleet_rlm.workspace.tree import Tree

_INTERPRETED = re.compile(r"\b(?:(?:ba)?sh|python[\d.]*|node|perl|ruby|source) +(?=([\w./-]+))")


def package_scripts(tree: Tree, folder: str = "") -> dict[str, str]:
    return recipes.package_scripts(Folder(tree, folder))


def simple_commands(command: str, tree: Tree) -> list[tuple[str, str]]:
    """Every simple command that a command leads to, with the folder that it runs in. The root is the empty string.

    A caller such as `make test` comes before the commands that it runs. `cd` and `export` are left out.
    """
    return [(step.folder.path, step.text) for step in follow(command, Folder(tree))]


def expanded(command: str, tree: Tree) -> str:
    """The command, and each command that it leads to."""
    return "\n".join([command, *(text for _, text in simple_commands(command, tree))])


def programs(command: str, tree: Tree) -> list[str]:
    """The repository's own programs that the command starts."""
    return sorted(
        {
            step.folder.locate(name)
            for step in follow(command, Folder(tree))
            for name in (step.words[0], *_INTERPRETED.findall(" ".join(step.words)))
            if name in step.folder
        }
    )
