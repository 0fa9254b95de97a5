"""Parallel speed, memory, growth with the size of a plan, and kills. Name the ones to run, or none for all."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import chaos
from support.model import ModelServer, bash, submit
from support.postgres import Server
from support.repos import LIGHT, Repo, part, put

PROGRAM = Path(sys.executable).with_name("fleet-rlm")
SLOW = "import time, unittest\n\n\nclass Test(unittest.TestCase):\n    def test_slow(self):\n        time.sleep(1)\n"


@contextmanager
def scripted_model(**settings):
    """Yield a scripted model's server and an empty folder, with the environment set to use only those."""
    model = ModelServer(strict=False)
    with tempfile.TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("FLEET_RLM_", "PYTHON"))}
        env |= {"FLEET_RLM_HOME": f"{folder}/home", "FLEET_RLM_MODEL": "openai/stand-in", "FLEET_RLM_REVIEW": "off"}
        with patch.dict(os.environ, env | {"FLEET_RLM_API_BASE": model.url} | settings, clear=True):
            yield model, Path(folder)
    model.shutdown()


def mission(folder, features, workers, files=LIGHT):
    """Run a mission, and return the seconds from launch to exit and the orchestrator's peak memory in MB."""
    repo, plan = Repo(folder / "repo", files), folder / "plan.json"
    plan.write_text(json.dumps(features))
    started = time.perf_counter()
    argv = [PROGRAM, "run", plan, "--repo", repo.path, "--id", "m", "--workers", str(workers)]
    child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0 and len(repo.landed()) == len(features)
    return seconds, usage.ru_maxrss / 1024


def thirty_steps(model, count):
    model.refuse = lambda _: time.sleep(3)

    def steps(name):
        return [bash(f"echo {n} >> {name}.txt; seq {n} 1000") for n in range(28)]

    return [model.feature(f"f{n}", *steps(f"f{n}"), bash(part(f"f{n}")), submit()) for n in range(count)]


def parallel():
    with scripted_model() as (model, folder):
        seconds, _ = mission(folder, thirty_steps(model, 8), 8, LIGHT | {"test_slow.py": SLOW})
    return f"8 features: {seconds:.1f} s, {seconds / 90:.2f} times the model's 90 s for one"


def memory():
    with scripted_model() as (model, folder):
        return f"32 workers: {mission(folder, thirty_steps(model, 32), 32)[1]:.0f} MB"


def growth():
    """The files and the suite stay the same size, so that only our own work can grow."""
    each = {}
    for size in (100, 1000):
        with scripted_model() as (model, folder):
            features = [
                model.feature(
                    f"f{n}", bash(put(f"{n % 20}.txt", str(n))), submit(), dependsOn=[f"f{n - 20}"] if n >= 20 else []
                )
                for n in range(size)
            ]
            each[size] = mission(folder, features, 4)[0] / size
    return f"Seconds a feature: {each[100]:.3f} at 100, {each[1000]:.3f} at 1,000: {each[1000] / each[100] - 1:+.0%}"


def chaos_sqlite():
    with scripted_model() as (model, folder):
        return f"SQLite: {dict(chaos.run(model, folder, kills=100, seed=2))}"


def chaos_postgres():
    with Server() as server, scripted_model(FLEET_RLM_DATABASE_URL=server.new_database()) as (model, folder):
        return f"PostgreSQL: {dict(chaos.run(model, folder, kills=100, seed=3))}"


if __name__ == "__main__":
    ALL = {measure.__name__: measure for measure in (parallel, memory, growth, chaos_sqlite, chaos_postgres)}
    for name in sys.argv[1:] or ALL:
        print(ALL[name](), flush=True)
