"""The user's settings for converting files on their way into a commit, and the filters that attributes name."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fleet_rlm.integrations.git import Git
from fleet_rlm.workspace.repository import Repository

LFS = "lfs"
FILES = ("info/attributes", "info/user-attributes", "info/global-attributes", "info/checkout-config")
"""What `record` writes into a mirror."""
BYTE_FOR_BYTE = b"* -text !eol -ident !working-tree-encoding !diff !merge\n"
"""The mirror itself converts nothing. Its configuration defines no filter, so none can run in it."""

_FILTER = re.compile(r"(?m)^[^#\n].*?\sfilter=([^\s\"\\]+)")


def record(mirror: Path, repository: Repository, commits: Sequence[str]) -> None:
    """Copies into a mirror what the user's git knows about conversions, and no commit holds."""
    private, shared = repository.attribute_rules()
    user = repository.git
    committed = user.maybe("grep", "-hF", "filter=", *commits, "--", "*.gitattributes") or ""
    defined = user.maybe("config", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$") or ""
    filters = {
        *_FILTER.findall("\n".join([committed, os.fsdecode(private), os.fsdecode(shared)])),
        *re.findall(r"(?m)^filter\.([^\s\"\\]+)\.\w+$", defined),
    }
    config = f'[fleet]\n\tfilters = "{" ".join(sorted(filters - {LFS}))}"\n'
    # `true` and `input` make the same commits, and a sandbox has no use for CRLF in every text file.
    if user.maybe("config", "--type=bool-or-str", "core.autocrlf") not in (None, "false"):
        config += "[core]\n\tautocrlf = input\n"
    contents = (private + b"\n" + BYTE_FOR_BYTE, private, shared, os.fsencode(config))
    for name, content in zip(FILES, contents, strict=True):
        (mirror / name).write_bytes(content)


def unsupported_filters(mirror: Git) -> set[str]:
    """Returns the filters, apart from LFS, that the user has defined or the repository's attributes name."""
    return set((mirror.maybe("config", "--file=info/checkout-config", "fleet.filters") or "").split())


def may_filter(mirror: Git, *trees: str) -> bool:
    """Tells quickly whether any attribute that applies to these trees names a filter."""
    files = (mirror.folder / name for name in ("info/attributes", "info/global-attributes"))
    if any(file.exists() and b"filter=" in file.read_bytes() for file in files):
        return True
    return bool(mirror.raw("grep", "-lF", "filter=", *trees, "--", "*.gitattributes", ok=1))


def filters(mirror: Git, tree: str, paths: Iterable[str]) -> dict[str, str]:
    """Returns each path's `filter` attribute in a tree, as `git check-attr` words it."""
    with mirror.temporary_index(tree, mirror.folder) as env:
        setting = f"core.attributesFile={mirror.folder / 'info/global-attributes'}"
        request = b"".join(os.fsencode(path) + b"\0" for path in paths)
        answer = mirror("-c", setting, "check-attr", "--cached", "-z", "--stdin", "filter", stdin=request, env=env)
    fields = answer.split("\0")[:-1]
    return dict(zip(fields[::3], fields[2::3], strict=True))
