"""Searching the repository."""

import shlex

from fleet_rlm.domain.sandbox import Result
from fleet_rlm.domain.text import printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError

MAX_MATCHES, MAX_LINES = 100, 300
_ONLY_POSIX = "\n[This git has no Perl-style patterns, so the pattern was read as for grep -E.]"


@tool_fn
def search(context: ToolContext, pattern: str, path: str = ".", lines_after: int = 0) -> str:
    """Find lines by a Perl-style regular expression in files that git does not ignore. path may be a glob: *.py."""
    context.visit(path)
    after = [f"--after-context={min(lines_after, MAX_LINES)}", "--heading"] if lines_after > 0 else []
    most = MAX_LINES if after else MAX_MATCHES

    def grep(syntax: str) -> Result:
        git = ["git", "-c", "core.quotePath=false", "grep", "--untracked", "-nI", syntax, *after, "-e", pattern]
        command = shlex.join([*git, "--", path or "."])
        command += f" 2>&1 | head -n {most + 1} | cut -c 1-220; exit ${{PIPESTATUS[0]}}"
        return context.sandbox.run(command, timeout=60, stop=context.stop)

    result, note = grep("--perl-regexp"), ""
    if result.exit_code == 128 and "USE_LIBPCRE" in result.output:  # As with some of Apple's builds of git.
        result, note = grep("--extended-regexp"), _ONLY_POSIX
    lines = printable(result.output).splitlines()
    if len(lines) > most:
        return "\n".join([*lines[:most], "[There are more. Narrow the pattern or the path.]"]) + note
    if result.exit_code not in (0, 1):
        raise ToolError(("\n".join(lines) or "The search took too long. Narrow the pattern or the path.") + note)
    return ("\n".join(lines) or "No match.") + note
