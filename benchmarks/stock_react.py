"""Stock `dspy.ReAct` with one shell tool, as a peer: no sandbox, no checkpoints."""

import subprocess
import sys
from importlib import import_module

import dspy

OUR_LIBRARIES = (
    "anyio._backends._asyncio", "charset_normalizer", "click", "platformdirs", "pydantic_settings", "rich.live",
    "rich.table", "sqlalchemy.dialects.sqlite", "yaml",
)  # fmt: skip


class Native(dspy.LM):
    supports_function_calling = True  # DSPy would give an unlisted model its tools as text.


def bash(command: str) -> str:
    """Run a command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout


def load_our_libraries() -> None:
    """Load what fleet-rlm loads before its first request, but none of its own code."""
    for name in OUR_LIBRARIES:
        import_module(name)
    import_module("dspy.clients.model_metadata").model_info("openai", "stand-in")


if __name__ == "__main__":
    if "--with-our-libraries" in sys.argv:
        load_our_libraries()
    dspy.configure(lm=Native("openai/stand-in", api_base=sys.argv[1], api_key="none", model_type="chat", cache=False))
    dspy.ReAct("task -> result", tools=[bash], max_iters=200)(task="Print.")
