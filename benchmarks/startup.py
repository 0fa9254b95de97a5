"""How fast fleet-rlm starts, and how little memory a noisy command costs. Run it with `make benchmark`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model import ModelServer, bash, submit
from support.repos import Repo

PROGRAM = Path(sys.executable).with_name("fleet-rlm")
RUNS = 7


def environment(**extra):
    """Without PYTHONDONTWRITEBYTECODE, as an installed program runs."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("FLEET_RLM_", "PYTHON"))}
    return inherited | extra


def help_seconds():
    started = time.perf_counter()
    subprocess.run([PROGRAM, "--help"], env=environment(), check=True, capture_output=True)
    return time.perf_counter() - started


def mission(command):
    """Seconds to the first request, from a new home, and the peak memory in MB of the largest process."""
    server, arrivals = ModelServer(), []
    server.refuse = lambda _: arrivals.append(time.perf_counter())
    server.play(bash(command), submit(successState="failure"))
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo(Path(folder, "repo")).with_venv()
        env = environment(
            FLEET_RLM_HOME=f"{folder}/home",
            FLEET_RLM_MODEL="openai/stand-in",
            FLEET_RLM_API_BASE=server.url,
            FLEET_RLM_REVIEW="off",
        )
        argv = [PROGRAM, "run", "--task", "Print.", "--repo", repo.path, "--attempts", "1"]
        started = time.perf_counter()
        child = subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        usage = os.wait4(child.pid, 0)[2]
    server.shutdown()
    assert server.seen[-1].last.endswith("[exit 0]")
    return arrivals[0] - started, usage.ru_maxrss / 1024


def main():
    mission("true")
    rows = [
        ("`fleet-rlm --help`", [help_seconds() for _ in range(RUNS)], 0.3, "s"),
        ("Launch to the first model request", [mission("true")[0] for _ in range(RUNS)], 2, "s"),
        (
            "Peak memory while a command prints 200 MB",
            [mission("yes | head -c 200000000")[1] for _ in range(RUNS)],
            150,
            "MB",
        ),
    ]
    print("| Measure | Median | Worst | Target |\n|---|---|---|---|")
    for name, values, target, unit in rows:
        print(f"| {name} | {statistics.median(values):.3g} {unit} | {max(values):.3g} {unit} | under {target} {unit} |")


if __name__ == "__main__":
    main()
