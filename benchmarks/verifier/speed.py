"""Time a mission, a worker's wait for a regression, and `verify`, each as a ratio to one plain run of the suite."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from checkout import MANIFEST, PYTEST, Checkout, installed
from judge import parser, print_table, record, verify
from projects import Project, lay_out

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.model import ModelServer, bash, submit
from support.repos import append, put

CODE = """

def scaled_{number}(values, floor=0):
    if not values:
        return []
    return [max(value * {number}, floor) for value in values]"""
TEST = """from {module} import scaled_{number}


def test_scaled():
    assert scaled_{number}([]) == []
    assert scaled_{number}([1, -1]) == [{number}, 0]"""


@dataclass(frozen=True)
class Suite:
    project: Project
    """Its `source`, `right` and `wrong` are a regression that its tests notice."""
    tests: str
    modules: tuple
    """Four modules, to each of which one feature adds a function."""

    def feature(self, number):
        """Return the shell command that makes a feature, with its test."""
        path = self.modules[number]
        words = {"number": number + 2, "module": path.removesuffix(".py").replace("/", ".")}
        test = put(f"{self.tests}/test_scaled_{number}.py", TEST.format(**words))
        return f"{append(path, CODE.format(**words))} && {test}"

    def edit(self, new):
        edit = f"p = pathlib.Path({self.project.source!r}); p.write_text(p.read_text().replace({self.project.right!r}, {new!r}, 1))"  # noqa: E501
        return f"python3 - <<'END'\nimport pathlib; {edit}\nEND"


MPMATH_FAILURE = "mpmath/libmp/gammazeta.py::mpmath.libmp.gammazeta.bernfrac"
"""A doctest that fails in the release."""
SUITES = {
    "made-up": Suite(
        Project("made-up", "", "", "part_3.py", "number * 2", "number * 3"),
        "tests",
        tuple(f"part_{number}.py" for number in range(4)),
    ),
    "mpmath": Suite(
        Project(
            "mpmath", "", "1.3.0", "mpmath/functions/factorials.py", "return ctx.gammaprod([xn], [x])",
            "return ctx.gammaprod([x], [xn])", f"{PYTEST} --doctest-modules --deselect {MPMATH_FAILURE} mpmath",
        ),
        "mpmath/tests",
        tuple(f"mpmath/{name}.py" for name in ("math2", "rational", "usertools", "identification")),
    ),
    "networkx": Suite(
        Project(
            "networkx", "", "3.4.2", "networkx/algorithms/isolate.py", "G.degree(n) == 0", "G.degree(n) == 1",
            f"{PYTEST} --runslow networkx",
        ),
        "networkx/tests",
        tuple(f"networkx/utils/{name}.py" for name in ("misc", "heaps", "rcm", "union_find")),
    ),
}  # fmt: skip


def build(work, name):
    checkout, suite = Checkout(work / "repos" / name), SUITES[name]
    checkout.create(installed(work, ("pytest",)), ".")
    if suite.project.new:
        lay_out(work, checkout, suite.project, suite.project.new)
        checkout.append(MANIFEST, f"knownFailures: [{name}/]\n")  # Those that skip for want of an optional package.
    else:
        checkout.set_gate(PYTEST)
        for file in range(30):
            checkout.write(f"part_{file % 10}.py", "def double(number):\n    return number * 2\n")
            test = "\n\ndef test_{0}():\n    sleep(0.1)\n    assert double({0}) == {1}\n"
            body = "".join(test.format(number, number * 2) for number in range(10))
            header = f"from time import sleep\n\nfrom part_{file % 10} import double\n"
            checkout.write(f"tests/test_part_{file}.py", header + body)
    checkout.commit("base")
    checkout.switch("base")
    subprocess.run(["bash", "-ec", suite.feature(0)], cwd=checkout.path, check=True)
    checkout.commit("feature")
    checkout.switch("base")
    return checkout


def plain_run(checkout):
    """Seconds for one run in a clean tree, as a CI job would make it."""
    checkout.switch("base")
    started = time.perf_counter()
    assert checkout.run(checkout.read(MANIFEST).partition("test: ")[2].splitlines()[0]).returncode == 0
    seconds = time.perf_counter() - started
    checkout.switch("base")
    return seconds


def mission(home, checkout, model, name, features):
    """Run a mission with one verifier and a model that answers at once. Returns the seconds from launch to exit."""
    (plan := Path(home, "plan.json")).write_text(json.dumps(features))
    settings = {"HOME": home, "MODEL": "openai/stand-in", "API_BASE": model.url, "REVIEW": "off", "VERIFIERS": "1"}
    env = os.environ | {f"FLEET_RLM_{setting}": value for setting, value in settings.items()}
    command = [Path(sys.executable).with_name("fleet-rlm"), "run", plan, "--repo", checkout.path, "--id", name]
    started = time.perf_counter()
    with Path(home).with_name(f"{checkout.path.name}-{name}.log").open("w") as log:
        done = subprocess.run([*command, "--attempts", "1"], env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    return time.perf_counter() - started, done.returncode


def measure(work, name):
    checkout, suite, model, asked = build(work, name), SUITES[name], ModelServer(strict=False), []
    model.refuse = lambda _: asked.append(time.perf_counter())
    before = plain_run(checkout)
    with tempfile.TemporaryDirectory(dir=work, prefix="home-") as home:
        features = [model.feature(f"f{n}", bash(suite.feature(n)), submit(), kind="feature") for n in range(4)]
        four, code = mission(home, checkout, model, "four", features)
        assert code == 0, "the four features did not land"

        steps = bash(suite.edit(suite.project.wrong)), submit(), submit(successState="failure")
        mission(home, checkout, model, "regression", [model.feature("broken", *steps)])
        assert "test-failed" in model.seen[-1].last, model.seen[-1].last
        regression = asked[-1] - asked[-2]

        # A comment makes this a tree that the mission has not already run.
        checkout.switch("feature")
        checkout.append(suite.modules[0], "# The end.\n")
        checkout.commit("feature")
        (spec := Path(home, "feature.json")).write_text(json.dumps(features[0]))
        verdict = verify(home, checkout.path, "base", "feature", "--feature", spec)
        assert verdict["verdict"] == "accepted", verdict
    model.shutdown()
    plain = [before, plain_run(checkout)]
    seconds = {"four": four, "regression": regression, "verify": verdict["seconds"]}
    return record(work / "speed.jsonl", {"suite": name, "plain": plain} | seconds)


def row(result):
    plain = sum(result["plain"]) / 2
    ratios = (f"{result[key] / plain:.2f} ({result[key]:.1f} s)" for key in ("four", "regression", "verify"))
    return [result["suite"], " and ".join(f"{seconds:.1f} s" for seconds in result["plain"]), *ratios]


def main():
    options = parser(__doc__)
    options.add_argument("--only", choices=SUITES, help="one suite")
    args = options.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    results = [measure(args.work, name) for name in ([args.only] if args.only else SUITES)]
    header = ["Suite", "Plain run, before and after", "Four features (4)", "A regression (0.5)", "verify (1.4)"]
    print_table(header, map(row, results))


if __name__ == "__main__":
    main()
