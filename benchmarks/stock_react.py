"""Stock `dspy.ReAct` with one shell tool, as a peer: no sandbox, no checkpoints."""

import subprocess
import sys

import dspy


class Native(dspy.LM):
    supports_function_calling = True  # DSPy would give an unlisted model its tools as text.


def bash(command: str) -> str:
    """Run a command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout


if __name__ == "__main__":
    dspy.configure(lm=Native("openai/stand-in", api_base=sys.argv[1], api_key="none", model_type="chat", cache=False))
    dspy.ReAct("task -> result", tools=[bash], max_iters=200)(task="Print.")
