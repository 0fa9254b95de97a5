"""A commit's files for the code analysis."""

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import is_read
from fleet_rlm.workspace.tree import LINK, Tree


def code_of(tree: Tree, earlier: Code | None = None) -> Code:
    """A link reads as the path that it leads to, and so refers to that file."""
    wanted = {
        path: it.object
        for path, it in tree.entries.items()
        if is_read(path, it.size) and (it.is_file or it.mode == LINK)
    }
    batch = tree.git.raw(
        "cat-file", "--batch=%(objectsize)", stdin="".join(f"{it}\n" for it in wanted.values()).encode()
    )
    # A module that is too large does not parse, which makes it unknown.
    files, at = {path: b"(" * path.endswith(".py") for path in tree.entries}, 0
    for path in wanted:
        start = batch.index(b"\n", at) + 1
        end = start + int(batch[at:start])
        files[path], at = b"/" * (tree.entries[path].mode == LINK) + batch[start:end], end + 1
    return Code(files, earlier)
