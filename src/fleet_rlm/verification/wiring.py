"""What a gate's command leads to: the recipes and package scripts behind it, and the files that those start."""

import json
import re
from typing import Any

from fleet_rlm.workspace.installs import table
from fleet_rlm.workspace.tree import Tree

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"^([\w][\w .-]*)::?(?![:=])(.*)((?:\n(?:\t.*|#.*|)$)*)", re.MULTILINE)
_STARTED = re.compile(
    r"(?:(?:^|[;&|]) *[\t@-]*|\b(?:(?:ba)?sh|python[\d.]*|node|perl|ruby|source) +)(?=(?:\./)?([\w./-]+))", re.MULTILINE
)


def make_rules(text: str) -> dict[str, str]:
    """Each target's prerequisites and recipe."""
    rules: dict[str, str] = {}
    for targets, needs, recipe in _RULE.findall(text):
        for target in targets.split():
            rules[target] = f"{rules.get(target, '')}\nmake {needs}{recipe}"
    return rules


def package_scripts(tree: Tree) -> dict[str, Any]:
    try:
        return table(json.loads(tree.prose("package.json")), "scripts")
    except (ValueError, RecursionError):
        return {}


def expanded(command: str, tree: Tree) -> str:
    """The command, and the text of each target and script that it calls in turn."""
    callers = {
        r"(?:\bmake|\(MAKE\))": make_rules("\n".join(map(tree.prose, MAKEFILES))),
        r"\b(?:npm|pnpm|yarn|bun|run-[sp])\b": {name: str(it) for name, it in package_scripts(tree).items()},
    }
    texts = [command]
    for text in texts:
        for caller, known in callers.items():
            for word in " ".join(re.findall(rf"{caller}([^;&|\n]*)", text)).split():
                texts += [known.pop(name) for name in (word, f"pre{word}", f"post{word}") if name in known]
    return "\n".join(texts)


def programs(command: str, tree: Tree) -> list[str]:
    """The repository's own programs that the command starts."""
    return sorted({path for path in _STARTED.findall(expanded(command, tree)) if path in tree})
