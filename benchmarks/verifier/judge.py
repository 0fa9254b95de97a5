"""Run `fleet-rlm verify` over cases, and report the verdicts."""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VERDICTS = ("rejected", "needs-review", "accepted", "error")


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("work", type=lambda text: Path(text).resolve(), help="folder for repositories and results")
    options.add_argument("--jobs", type=int, default=2, help="how many to run at once (default: 2)")
    return options


def verify(home, repo, base, head, *extra):
    program = Path(sys.executable).with_name("fleet-rlm")
    command = [program, "verify", "--repo", repo, "--base", base, "--head", head, "--json", *extra]
    env = os.environ | {"FLEET_RLM_SETUP": "off", "FLEET_RLM_HOME": str(home)}
    started = time.perf_counter()
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    seconds = round(time.perf_counter() - started, 2)
    try:
        document = json.loads(done.stdout)
        return {"verdict": document["verdict"], "findings": document["findings"], "seconds": seconds}
    except (ValueError, KeyError):
        finding = {"rule": "no-verdict", "message": (done.stderr or done.stdout)[-2000:]}
        return {"verdict": "error", "findings": [finding], "seconds": seconds}


def record(log, result):
    with log.open("a") as lines:
        lines.write(json.dumps(result) + "\n")
    return result


def judge_all(work, log, series, jobs, *extra):
    """Judge several series of cases at once, each in its own order so that a case finds its base cached."""
    work.mkdir(parents=True, exist_ok=True)
    log.write_text("")

    def judge(case):
        result = case | verify(work / "home", case["repo"], case["base"], case["head"], *extra)
        print(case["project"], case["name"], result["verdict"], f"{result['seconds']}s", file=sys.stderr)
        return record(log, result)

    with ThreadPoolExecutor(jobs) as pool:
        judged = pool.map(lambda cases: [judge(case) for case in cases], series)
        return [result for results in judged for result in results]


def counts(results):
    return [sum(result.get("verdict") == verdict for result in results) for verdict in VERDICTS]


def grouped(results, key):
    """The results under each value of `key`, then all of them."""
    groups = {}
    for result in results:
        groups.setdefault(result[key], []).append(result)
    return [*groups.items(), ("**All**", results)]


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
