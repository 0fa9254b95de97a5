"""fleet-rlm beside mini-swe-agent and stock `dspy.ReAct`, against one scripted server, with telemetry off.

It takes a folder to install into. Without one, it installs nothing, measures the fleet-rlm that runs it, and leaves out
mini-swe-agent.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from orchestrator import PROGRAM, scripted_model

# isort: split
from support.model import Fail, bash, call, submit
from support.repos import LIGHT, Repo

ROOT, STEPS, ROUNDS, FILES = Path(__file__).parents[1], 100, 3, 50_000
LAUNCHES, LENGTHS, WINDOW_BYTES = 5, (100, 400, 1000), 4 * 128_000
RUN, GIVE_UP = ["run", "--task", "Print.", "--attempts", "1", "--max-steps", "2000"], submit(successState="failure")
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "MSWEA_SILENT_STARTUP": "1",
    "OPENAI_API_KEY": "none",
}


def installed(folder, *wanted):
    """Install into a new environment with pip's defaults, and return its size in MB."""
    subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", *wanted], check=True, stderr=subprocess.DEVNULL)
    return int(subprocess.run(["du", "-sm", folder], capture_output=True, check=True).stdout.split()[0])


def play(argv, ending, repo, steps=STEPS, edit=""):
    """Return the time to the first request, the median from a reply to the next, and the share of repeated prefix."""
    with scripted_model(**QUIET) as (model, folder):
        arrivals, departures = [], []

        def mind(_):
            arrivals.append(time.perf_counter())
            first = 100_000 + 1000 * len(arrivals)
            reply = bash(f"{edit}seq {first} {first + 584}") if len(arrivals) <= steps else ending
            departures.append(time.perf_counter())
            return reply

        model.mind, env = mind, os.environ | {"MSWEA_GLOBAL_CONFIG_DIR": str(folder), "OPENAI_API_BASE": model.url}
        argv, began = [str(word).format(url=model.url) for word in argv], time.perf_counter()
        subprocess.run(argv, cwd=repo.path, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert len(arrivals) == steps + 1 and str(100_584 + 1000 * steps) in model.seen[-1].text, argv
    prompts = [json.dumps([request.body["tools"], *request.body["messages"]]) for request in model.seen]
    repeated = sum(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(prompts))  # noqa: RUF071
    step = statistics.median(after - before for before, after in zip(departures, arrivals[1:], strict=False))
    return arrivals[0] - began, 1000 * step, repeated / sum(map(len, prompts))


@contextmanager
def long_run(program, repo, limit, steps, before_step):
    """Start a run, and yield a list that gets its process's CPU time in ms at each request. It needs /proc.

    The server refuses a request of more than `limit` bytes, as a model with a full context does.
    """
    with scripted_model(**QUIET) as (model, _):
        used = []

        def mind(seen):
            model.seen.clear()
            if limit and int(seen.headers["content-length"]) > limit:
                return Fail(400, "The context is full")
            before_step(len(used))
            user, system = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            used.append(1000 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"))
            first = 100_000 + 1000 * len(used)
            return bash(f"seq {first} {first + 584}") if len(used) <= steps else GIVE_UP

        model.mind, null = mind, subprocess.DEVNULL
        with subprocess.Popen([program, *RUN], cwd=repo.path, stdin=null, stdout=null, stderr=null) as child:
            yield used
    assert len(used) == steps + 1


def cpu_per_step(program, repo, limit):
    """Return the CPU for a step, in ms, in the last hundred steps of runs of each of the `LENGTHS`.

    The runs take those steps together, so that a change in the machine's speed affects all alike.
    """
    together = threading.Barrier(len(LENGTHS), timeout=800)

    def run(steps):
        return long_run(program, repo, limit, steps, lambda step: step >= steps - STEPS and together.wait())

    with ExitStack() as stack:
        runs = [stack.enter_context(run(steps)) for steps in LENGTHS]
    return [(used[-1] - used[-1 - STEPS]) / STEPS for used in runs]


def main(work):
    program, python = PROGRAM, sys.executable
    if work:
        work.mkdir(parents=True, exist_ok=True)
        print(f"Installed: fleet-rlm {installed(work / 'ours', '-c', ROOT / 'constraints.txt', ROOT)} MB")
        print(f"Installed: mini-swe-agent {installed(work / 'mini', 'mini-swe-agent')} MB")
        program, python = work / "ours/bin/fleet-rlm", work / "ours/bin/python"
    ours = [program, *RUN], GIVE_UP
    stock = [python, ROOT / "benchmarks/stock_react.py", "{url}"], call("submit", result="Done.")
    with scripted_model() as (_, folder):
        small = Repo(folder / "small", LIGHT)
        large = Repo(folder / "large", LIGHT | {f"p{n % 50}/q{n % 1000}/m{n}.py": f"N = {n}\n" for n in range(FILES)})
        runs = {"fleet-rlm": (*ours, small), "stock ReAct": (*stock, small)}
        runs["stock ReAct, with our libraries"] = [*stock[0], "--with-our-libraries"], stock[1], small
        if work:
            mini = [work / "mini/bin/mini", "-m", "openai/stand-in", "-t", "Print.", "-y", "-l", 0]
            ending = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
            runs["mini-swe-agent"] = ([*mini, "--exit-immediately"], ending, small)
        for run in runs.values():
            play(*run, steps=1)  # The first start of each fills the caches of the system.
        launches = [[play(*run, steps=1)[0] for run in runs.values()] for _ in range(LAUNCHES)]
        for name, seconds in zip(runs, zip(*launches, strict=True), strict=True):
            print(f"Launch of {name}: median {statistics.median(seconds):.2f} s, best {min(seconds):.2f} s")
        del runs["stock ReAct, with our libraries"]
        runs["fleet-rlm, 50,000 files"] = (*ours, large)
        runs["fleet-rlm, with an edit in each step"] = (*ours, small, 30, "date +%N > edited; ")
        runs["fleet-rlm, with an edit in each step, 50,000 files"] = (*ours, large, 30, "date +%N > edited; ")
        rounds = [{name: play(*run) for name, run in runs.items()} for _ in range(ROUNDS)]
        for name, limit in (("a context of 512 KB", WINDOW_BYTES), ("no limit on the context", None)):
            for steps, cpu in zip(LENGTHS, cpu_per_step(program, small, limit), strict=True):
                print(f"CPU for a step with {name}: {cpu:.1f} ms in steps {steps - STEPS + 1} to {steps}")
    print("| Agent | Launch to first request | Reply to next request | Repeated prefix |\n|---|---|---|---|")
    for name in runs:
        launch, step, prefix = map(statistics.median, zip(*(results[name] for results in rounds), strict=True))
        print(f"| {name} | {launch:.2f} s | {step:.1f} ms | {prefix:.1%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
