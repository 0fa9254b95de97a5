"""Searching the repository."""

import shlex

from fleet_rlm.domain.text import printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError

MAX_MATCHES, MAX_LINES = 100, 300


@tool_fn
def search(context: ToolContext, pattern: str, path: str = ".", lines_after: int = 0) -> str:
    """Find lines by a Perl-style regular expression in files that git does not ignore. path may be a glob: *.py."""
    after = [f"--after-context={min(lines_after, MAX_LINES)}", "--heading"] * (lines_after > 0)
    most = MAX_LINES if after else MAX_MATCHES
    grep = [
        "git",
        "-c",
        "core.quotePath=false",
        "grep",
        "--untracked",
        "-nIP",
        *after,
        "-e",
        pattern,
        "--",
        path or ".",
    ]
    command = f"{shlex.join(grep)} 2>&1 | head -n {most + 1} | cut -c 1-220; exit ${{PIPESTATUS[0]}}"
    result = context.sandbox.run(command, timeout=60, stop=context.stop)
    lines = printable(result.output).splitlines()
    if len(lines) > most:
        return "\n".join([*lines[:most], "[There are more. Narrow the pattern or the path.]"])
    if result.exit_code not in (0, 1):
        raise ToolError("\n".join(lines) or "The search took too long. Narrow the pattern or the path.")
    return "\n".join(lines) or "No match."
