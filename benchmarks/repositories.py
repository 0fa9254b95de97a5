"""Measures how many of each real repository's tests the verifier hears, with no manifest and no model."""

import argparse
import codecs
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from verifier.judge import grouped, print_table, record

PROGRAM = Path(sys.executable).with_name("fleet-rlm")
COLUMNS = ("name", "commit", "set", "layout", "passed", "source")
COMMENT_MARKS = {".py": b"#"} | dict.fromkeys((".js", ".cjs", ".mjs", ".ts", ".go", ".rs"), b"//")
ENOUGH_PERCENT = 95
SECONDS_TO_STOP = 30


def read_counts(path):
    """Reads the table of tests that pass in the reference runs, and returns its rows by name."""
    with path.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"))
    for row in rows:
        if missing := [column for column in COLUMNS if not row.get(column)]:
            sys.exit(f"{path}: the row {row.get('name')} has no {', '.join(missing)}. Separate columns with tabs.")
        if not row["passed"].isdecimal() or not int(row["passed"]):
            sys.exit(f"{path}: in the row {row['name']}, passed must be a whole number above 0.")
        if Path(row["source"]).suffix not in COMMENT_MARKS:
            sys.exit(f"{path}: in the row {row['name']}, source must end in one of {', '.join(COMMENT_MARKS)}.")
    return {row["name"]: row | {"passed": int(row["passed"])} for row in rows}


def read_results(log):
    """Returns the latest result for each name."""
    lines = log.read_text().splitlines() if log.exists() else []
    return {result["name"]: result for result in map(json.loads, lines)}


def find_clone(folder, row):
    for clone in (folder / row["set"] / row["name"], folder / row["name"]):
        if clone.is_dir():
            return clone
    sys.exit(f"There is no clone of {row['name']}. Put one in {folder / row['name']}, or name only the others.")


def add_comment(path):
    """Adds a comment as the first line, or after a shebang, where formatters leave it alone."""
    content = path.read_bytes()
    start = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    if content.startswith(b"#!", start):
        start = content.index(b"\n") + 1
    line_end = b"\r\n" if b"\r\n" in content else b"\n"
    comment = COMMENT_MARKS[path.suffix] + b" This comment changes nothing." + line_end
    path.write_bytes(content[:start] + comment + content[start:])


def commit_edit(clone, repo, row):
    """Clones the counted commit into `repo`, and commits a comment on top of it."""

    def git(*arguments):
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(["git", *identity, *arguments], cwd=repo, env=env, check=True, capture_output=True, text=True)

    repo.mkdir()
    git("clone", "--", clone, ".")
    git("checkout", "-B", "benchmark", row["commit"])
    git("remote", "remove", "origin")
    add_comment(repo / row["source"])
    git("commit", "--all", "--message", "Add a comment")


def no_verdict(message):
    return {"verdict": "error", "findings": [{"rule": "no-verdict", "message": message}]}


def verify(repo, work, timeout):
    """Returns the verdict on the last commit, from a new home and with no other FLEET_RLM_ variable."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("FLEET_RLM_", "PYTHON"))}
    env |= {"FLEET_RLM_HOME": str(work / "home")}
    command = [PROGRAM, "verify", "--base", "HEAD~1", "--head", "HEAD", "--json"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=repo, env=env, text=True, errors="replace", **streams) as child:
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            child.send_signal(signal.SIGINT)
            try:
                child.communicate(timeout=SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                child.kill()
            return no_verdict(f"The verifier was stopped after {timeout} s.")
    try:
        document = json.loads(output)
    except ValueError:
        document = {}
    return document if "verdict" in document else no_verdict((output + errors)[-2000:])


def measure(clone, row, timeout):
    with tempfile.TemporaryDirectory(prefix="repositories-") as folder:
        work = Path(folder)
        repo = work / "clones" / row["name"]
        repo.parent.mkdir()
        commit_edit(clone, repo, row)
        started = time.perf_counter()
        document = verify(repo, work, timeout)
        seconds = round(time.perf_counter() - started, 1)
    return {
        "name": row["name"],
        "commit": row["commit"],
        "verdict": document["verdict"],
        "rules": sorted({finding["rule"] for finding in document["findings"]}),
        "tests_passed": document.get("tests_passed"),
        "tests_total": document.get("tests_total"),
        "seconds": seconds,
        "document": document,
    }


def measure_all(clones, counts, log, jobs, timeout):
    """Appends each result to the log. A clone that cannot be edited gets none, and stops no other."""
    pool = ThreadPoolExecutor(jobs)
    try:
        names = {pool.submit(measure, clone, counts[name], timeout): name for name, clone in clones.items()}
        for future in as_completed(names):
            try:
                result = record(log, future.result())
            except (subprocess.CalledProcessError, OSError) as error:
                print(f"{names[future]} was not measured: {getattr(error, 'stderr', error)}", file=sys.stderr)
            else:
                print(result["name"], result["verdict"], f"{result['seconds']}s", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def heard_enough(result):
    return 100 * (result["tests_passed"] or 0) >= ENOUGH_PERCENT * result["passed"]


def table_row(result):
    heard = result["tests_passed"] or 0
    share = f"{100 * heard // result['passed']}%"
    return [
        *(result[column] for column in ("name", "set", "layout", "passed")),
        heard if result["tests_total"] is None else f"{heard} of {result['tests_total']}",
        share if heard_enough(result) else f"**{share}**",
        f"`{result['verdict']}`",
        ", ".join(f"`{rule}`" for rule in result["rules"]),
        round(result["seconds"]),
    ]


def summary_row(name, results):
    enough = sum(map(heard_enough, results))
    accepted_on_fewer = sum(result["verdict"] == "accepted" and not heard_enough(result) for result in results)
    return [name, len(results), f"{enough} ({100 * enough // len(results)}%)", accepted_on_fewer]


def report(results):
    header = ["Repository", "Set", "Layout", "Reference", "Heard to pass", "Share", "Verdict", "Findings", "Seconds"]
    print_table(header, map(table_row, results))
    header = ["Set", "Repositories", f"Heard at least {ENOUGH_PERCENT}%", "`accepted` on fewer"]
    print_table(header, [summary_row(name, group) for name, group in grouped(results, "set")])


def parse_arguments():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("clones", type=Path, help="a folder that holds each clone as NAME or SET/NAME")
    options.add_argument("counts", type=Path, help="the table of counts, such as repositories.tsv")
    options.add_argument("names", nargs="*", help="measure these, even again (default: all that have no result)")
    options.add_argument("--jobs", type=int, default=1, help="how many to run at once (default: 1)")
    options.add_argument("--timeout", type=int, default=900, help="seconds for each verdict (default: 900)")
    options.add_argument("--results", type=Path, help="the file to append to (default: CLONES/results.jsonl)")
    options.add_argument("--report", action="store_true", help="print the results so far, and measure nothing")
    args = options.parse_intermixed_args()
    if not args.counts.is_file():
        options.error(f"there is no file {args.counts}")
    if min(args.jobs, args.timeout) < 1:
        options.error("--jobs and --timeout must be at least 1")
    return args


def main():
    args = parse_arguments()
    counts = read_counts(args.counts)
    if unknown := set(args.names) - counts.keys():
        sys.exit(f"{args.counts} has no row {min(unknown)}. It has: {', '.join(counts)}.")
    log = args.results or args.clones / "results.jsonl"
    earlier = read_results(log)
    names = args.names or [name for name in counts if name not in earlier]
    if not args.report:
        clones = {name: find_clone(args.clones.resolve(), counts[name]) for name in names}
        log.parent.mkdir(parents=True, exist_ok=True)
        measure_all(clones, counts, log, args.jobs, args.timeout)
    results = read_results(log)
    if measured := [row | results[name] for name, row in counts.items() if name in results]:
        report(measured)
    if missing := [name for name in args.names or counts if name not in results]:
        sys.exit(f"These have no result, and are not in the figures: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
