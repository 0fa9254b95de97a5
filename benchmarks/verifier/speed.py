"""Time a verdict, with the base cached, against one plain run of a slow suite and of a huge one."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checkout import PYTEST, Checkout, installed
from judge import parser, print_table, record, verify

SOURCE = "def double(number):\n    return number * 2\n"
FEATURE = {"id": "triple", "description": "Add triple().", "kind": "feature"}
SUITES = {"slow": (30, 10, "time.sleep(0.1)\n    "), "huge": (500, 100, "")}
CASES = (
    ("slow", "feature", "ratio", 2.5),
    ("slow", "source-only", "ratio", 1.3),
    ("huge", "source-only", "added", 5),
)


def build(work, site, suite):
    checkout = Checkout(work / "repos" / suite)
    if (checkout.path / ".git").exists() and checkout.git("tag", "--list", "feature"):
        return checkout
    files, tests, wait = SUITES[suite]
    checkout.create(site, ".")
    checkout.set_gate(PYTEST)
    checkout.write("arithmetic.py", SOURCE)
    for file in range(files):
        body = "".join(f"\n\ndef test_{n}():\n    {wait}assert double({n}) == {n * 2}\n" for n in range(tests))
        checkout.write(f"tests/test_part_{file}.py", f"import time\n\nfrom arithmetic import double\n{body}")
    checkout.commit("base")

    for tag, expression in (("warm-up", "2 * number"), ("source-only", "number + number")):
        checkout.write("arithmetic.py", SOURCE.replace("number * 2", expression))
        checkout.commit(tag)
        checkout.switch("base")
    checkout.append("arithmetic.py", "def triple(number):\n    return number * 3\n")
    test = "from arithmetic import triple\n\n\ndef test_triple():\n    assert triple(2) == 6\n"
    checkout.write("tests/test_triple.py", test)
    checkout.commit("feature")
    return checkout


def plain_run(checkout, revision):
    """Seconds for one run in a clean tree, as a CI job would make it."""
    checkout.switch(revision)
    started = time.perf_counter()
    assert checkout.ci_passes(), f"the suite fails at {revision}"
    seconds = round(time.perf_counter() - started, 2)
    checkout.switch("base")
    return seconds


def measure(work, checkout, suite):
    # A new home each time, or a rerun would find the head cached too.
    with tempfile.TemporaryDirectory(dir=work, prefix="home-") as home:
        feature = Path(home, "feature.json")
        feature.write_text(json.dumps(FEATURE))
        verify(home, checkout.path, "base", "warm-up")
        results = []
        for _, change, figure, target in (case for case in CASES if case[0] == suite):
            plain = plain_run(checkout, change)
            extra = ("--feature", feature) if change == "feature" else ()
            result = {"suite": suite, "change": change, "figure": figure, "target": target, "plain_seconds": plain}
            results.append(record(work / "speed.jsonl", result | verify(home, checkout.path, "base", change, *extra)))
        return results


def row(result):
    files, tests, _ = SUITES[result["suite"]]
    plain, seconds, target = result["plain_seconds"], result["seconds"], result["target"]
    if result["figure"] == "ratio":
        cost = [f"{seconds / plain:.2f}x", f"at most {target}x"]
    else:
        cost = [f"{seconds - plain:+.1f} s", f"under +{target} s"]
    return [
        f"{files * tests:,} tests",
        result["change"],
        result["verdict"],
        f"{plain:.1f} s",
        f"{seconds:.1f} s",
        *cost,
    ]


def main():
    options = parser(__doc__)
    options.add_argument("--only", choices=SUITES, help="one suite")
    options.add_argument("--prepare", action="store_true", help="build the repositories, but time nothing")
    options.epilog = "--jobs applies to building. Timed runs always go one at a time."
    args = options.parse_args()
    suites = [args.only] if args.only else list(SUITES)
    site = installed(args.work, ("pytest",))
    with ThreadPoolExecutor(args.jobs) as pool:
        checkouts = dict(zip(suites, pool.map(lambda suite: build(args.work, site, suite), suites), strict=True))
    if args.prepare:
        return
    (args.work / "speed.jsonl").write_text("")
    results = [result for suite, checkout in checkouts.items() for result in measure(args.work, checkout, suite)]
    print_table(["Suite", "Change", "Verdict", "Plain run", "Verify", "Cost", "Target"], map(row, results))


if __name__ == "__main__":
    main()
