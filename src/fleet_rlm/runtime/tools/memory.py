"""Tools for the volume, which outlives the sandbox."""

from fleet_rlm.domain.text import count, decode, printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, as_tool_error
from fleet_rlm.workspace.volumes import Volume, VolumeError

_LISTED, _MAX_BYTES = 200, 8 * 2**20


@tool_fn
def save_memory(context: ToolContext, path: str, content: str) -> str:
    """Keep a file for later workers, under memory/, artifacts/, buffers/ or meta/. It never lands."""
    with as_tool_error(VolumeError):
        Volume(context.sandbox).write(path, content.encode())
    return f"Saved {path}."


@tool_fn
def recall_memory(context: ToolContext, path: str) -> str:
    """Read a file that a worker saved."""
    with as_tool_error(VolumeError):
        return printable(decode(Volume(context.sandbox).read(path, _MAX_BYTES)).text)


@tool_fn
def list_memory(context: ToolContext, path: str = "") -> str:
    """List the files that workers saved."""
    with as_tool_error(VolumeError):
        files = Volume(context.sandbox).files(path)
    lines = [f"{file.path}\t{count(file.size, 'byte')}" for file in files[:_LISTED]]
    if len(files) > _LISTED:
        lines.append("There are more; name a folder.")
    return "\n".join(lines) or "Nothing is saved."
