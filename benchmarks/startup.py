"""How fast the help appears, and how little memory a noisy command costs."""

import statistics
import subprocess
import time

from orchestrator import PROGRAM, mission, scripted_model

# isort: split
from support.model import bash, submit
from support.repos import part

RUNS = 7


def help_seconds():
    with scripted_model():
        started = time.perf_counter()
        subprocess.run([PROGRAM, "--help"], check=True, capture_output=True)
        return time.perf_counter() - started


def noisy_megabytes():
    with scripted_model() as (model, folder):
        return mission(folder, [model.feature("f", bash(f"{part('f')}; yes | head -c 200000000"), submit())], 1)[1]


if __name__ == "__main__":
    for name, measure in (("--help, in seconds", help_seconds), ("200 MB printed, peak MB", noisy_megabytes)):
        values = [measure() for _ in range(RUNS)]
        print(f"{name}: median {statistics.median(values):.3g}, worst {max(values):.3g}")
