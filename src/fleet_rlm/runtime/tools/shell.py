"""Commands, in the foreground and the background."""

import posixpath
import re
from collections.abc import Iterator

from fleet_rlm.domain.sandbox import Process, Result
from fleet_rlm.domain.text import printable
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError

MAX_TIMEOUT = 3600
_WORD = re.compile(r"""'([^'\n]*+)'|"([^"\n]*+)"|([^\s'"`;&|()<>=:]++)""")
_MAX_SEARCHED = 10_000
_KILLED = {
    "time": "killed at its timeout; pass a longer one, or use start_process",
    "memory": "killed at the sandbox's memory limit",
    "processes": "killed at the sandbox's limit on processes",
    "output": "killed after printing 1 GB",
}


@tool_fn
def bash(context: ToolContext, command: str, timeout: float = 120) -> str:
    """Run a command in a new shell at the repository's root, with no input. timeout is in seconds."""
    context.visit(*_possible_paths(command))
    result = context.sandbox.run(command, timeout=_seconds(timeout) or 120, stop=context.stop)
    context.ran(command, result)
    return _describe(result)


@tool_fn
def start_process(context: ToolContext, command: str) -> str:
    """Start a server or a long command in the background. Returns its id and its first output."""
    context.visit(*_possible_paths(command))
    context.processes.append(context.sandbox.start(command))
    return f"Process {len(context.processes)}.\n{_describe(context.processes[-1].read(0.5, context.stop))}"


@tool_fn
def read_process(context: ToolContext, id: int, wait: float = 0) -> str:
    """A background process's new output, after up to `wait` seconds for it to end."""
    return _describe(_process(context, id).read(_seconds(wait), context.stop))


@tool_fn
def stop_process(context: ToolContext, id: int) -> str:
    """Kill a background process and its children."""
    return _describe(_process(context, id).kill())


@tool_fn
def restart_services(context: ToolContext) -> str:
    """Restart the manifest's services, so that they run your code as it is now."""
    if not (context.services and str(context.services)):
        raise ToolError("No services run here. Use start_process.")
    context.services.restart()
    return str(context.services)


@tool_fn
def install_dependencies(context: ToolContext) -> str:
    """Install what you added to the project's dependency files. It restarts the sandbox and keeps your files."""
    return context.install()


def _possible_paths(command: str) -> Iterator[str]:
    """Yield each word of a command as a path, from the root and from where the last `cd` went."""
    folder, previous = "", ""
    for word in map("".join, _WORD.findall(command[:_MAX_SEARCHED])):
        yield from (word, posixpath.join(folder, word))
        if previous == "cd":
            folder = posixpath.join(folder, word)
        previous = word


def _process(context: ToolContext, number: int) -> Process:
    if not 1 <= number <= len(context.processes):
        raise ToolError(f"There is no process {number}. start_process gives the id.")
    return context.processes[number - 1]


def _seconds(value: float) -> float:
    return min(value, MAX_TIMEOUT) if value > 0 else 0


def _describe(result: Result) -> str:
    ending = f"still running after {result.seconds:.0f} s" if result.exit_code is None else f"exit {result.exit_code}"
    if result.killed_for:
        ending = _KILLED[result.killed_for]
    return f"{printable(result.output).rstrip()}\n[{ending}]".lstrip("\n")
