"""The tool that reads a skill's references and scripts on demand."""

import posixpath
import shlex

from fleet_rlm.domain.text import clip, decode, printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError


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
    return f"[In the sandbox at {folder}/{path}]\n{clip(text, 20_000)}"
