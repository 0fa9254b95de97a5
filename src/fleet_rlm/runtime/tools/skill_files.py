"""The tool that reads a skill's references and scripts on demand."""

import posixpath
import shlex

from fleet_rlm.domain.text import decode, printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError

MAX_SHOWN = 20_000


@tool_fn
def skill_file(context: ToolContext, path: str) -> str:
    """Read a file of your procedure, such as references/api.md, and put the files in the sandbox so scripts can run."""
    path = posixpath.normpath(path)
    if path not in context.skill_files:
        raise ToolError(f"There is no {path}. The procedure's files: {', '.join(context.skill_files) or 'none'}.")
    sandbox, folder = context.sandbox, f"{context.sandbox.scratch}/skill"
    if not sandbox.run(f"test -d {shlex.quote(folder)}", timeout=10).ok:
        for name, read in context.skill_files.items():
            sandbox.write(f"{folder}/{name}", read())
        sandbox.run(f"chmod -R +x {shlex.quote(folder)}/scripts", timeout=10)
    text = printable(decode(context.skill_files[path]()).text)
    if len(text) > MAX_SHOWN:
        context.note(
            f"The skill's file {path} has {len(text):,} characters. The agent got no more than the first "
            f"{MAX_SHOWN:,}, and was told how to read on. Split it."
        )
        start = text[:MAX_SHOWN].rpartition("\n")[0] or text[:MAX_SHOWN]
        line = text.count("\n", 0, len(start) + 1) + 1
        text = f"{start}\n[The file is longer. Read on with read_file_slice, from line {line}.]"
    return f"[In the sandbox at {folder}/{path}]\n{text}"
