"""How an agent is given the repository's rules."""

from fleet_rlm.domain.text import one_line
from fleet_rlm.formats.rule_imports import as_imported
from fleet_rlm.runtime.agent_rules import AgentRules, read_rules
from fleet_rlm.workspace.tree import Tree

_FOR_FOLDER = "\n\n[From fleet-rlm: the repository has rules for work in "


def agent_rules(tree: Tree) -> str:
    """Return the rules at the repository's root, for an opening message."""
    return _with_imports(read_rules(tree))


def folder_heading(folder: str) -> str:
    """Return the words that begin a folder's rules in a tool's result. They show later that the rules were given."""
    return f"{_FOR_FOLDER}{folder}/, "


def for_folder(folder: str, rules: AgentRules) -> str:
    path = next(iter(rules.texts))
    return f"{folder_heading(folder)}from {path}. There they come before the general ones.]\n{_with_imports(rules)}"


def reminder(folder: str, rules: AgentRules) -> str:
    return f"{folder_heading(folder)}which were left out to save room. Read {next(iter(rules.texts))} again.]"


def without_folder_rules(result: str) -> str:
    return result.partition(_FOR_FOLDER)[0]


def _with_imports(rules: AgentRules) -> str:
    texts = list(rules.texts.items())
    parts = [text for _, text in texts[:1]]
    parts += [as_imported(path, text) for path, text in texts[1:]]
    if rules.left_out:
        parts.append(f"[Also imported, and left out for room. Read them: {one_line(', '.join(rules.left_out), 1000)}]")
    return "\n\n".join(parts)
