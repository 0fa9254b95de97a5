"""Reads a commit's files for the code analysis."""

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import is_read
from fleet_rlm.integrations.git import LINK
from fleet_rlm.workspace.tree import Tree


def code_of(tree: Tree, earlier: Code | None = None) -> Code:
    """Reads a tree's sources. A link reads as the path that it leads to, and so refers to that file."""
    readable = {path: entry for path, entry in tree.entries.items() if entry.is_file or entry.mode == LINK}
    wanted = {path: entry for path, entry in readable.items() if is_read(path, entry.size)}
    # A module that is too large gets a content that does not parse, which makes it unknown.
    files = {path: b"(" if path.endswith(".py") else b"" for path in tree.entries}
    for path, content in tree.git.blobs({path: entry.object for path, entry in wanted.items()}):
        files[path] = b"/" + content if wanted[path].mode == LINK else content
    return Code(files, earlier)
