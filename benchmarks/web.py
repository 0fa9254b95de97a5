"""A mission of 1,000 features and 100,000 events in Chromium: how fast it opens, and how it responds while it streams.

The history is written straight to the store, and so are the events that stream in. The server is a real `fleet web`.
"""

import itertools
import os
import random
import statistics
import subprocess
import threading
import time
from pathlib import Path

from orchestrator import PROGRAM, scripted_model

# isort: split
from support.api import TOKEN, port_of
from support.browser import Person, chromium
from support.repos import LIGHT, Repo

from fleet_rlm import Feature, backends
from fleet_rlm.domain.events import Replied, ToolCalled, ToolReturned
from fleet_rlm.domain.handoff import Handoff
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator import schedule
from fleet_rlm.runtime.model.budget import with_call
from fleet_rlm.runtime.settings import load_settings

FEATURES, DONE, WORKERS, STEPS, SECONDS = 1000, 896, 8, 37, 20
USED = Usage(input_tokens=9000, output_tokens=300, cost=0.03)
WATCH = """() => {
  window.seen = { tasks: [], updates: 0 };
  new PerformanceObserver((list) => seen.tasks.push(...list.getEntries().map((e) => e.duration))).observe({ type: "longtask" });
  document.querySelector("main").addEventListener("refreshed", () => seen.updates++);
}"""  # noqa: E501
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def work(store, first, last, pause=0.0):
    commands = [
        {"command": f"pytest -q tests/test_{n}.py", "exitCode": 0, "observation": "All pass."} for n in range(4)
    ]
    handoff = Handoff(salient_summary="Built it, with tests. " * 10, verification={"commandsRun": commands})
    ending = {"commit": "a" * 40, "handoff": handoff, "verdict": Verdict(verdict="accepted")}
    for start in range(first, last, WORKERS):
        ids = [f"feature-{n}" for n in range(start, min(last, start + WORKERS))]
        for step in range(STEPS):
            with store.edit("m") as tx:
                for id_ in ids:
                    if step == 0:
                        schedule.set_status(tx, tx.row(id_), "running", attempts=1)
                    tx.state = with_call(tx.state, USED)
                    tx.log(id_, Replied(step=step, text="I will look at the tests next.", usage=USED))
                    tx.log(id_, ToolCalled(step=step, tool="bash", args={"command": f"cat module_{step}.py"}))
                    tx.log(id_, ToolReturned(step=step, tool="bash", output="    value = compute(value)\n" * 150))
                    if step == STEPS - 1:
                        schedule.set_status(tx, tx.row(id_), "completed", **ending)
            yield time.sleep(pause)


def plan():
    draw = random.Random(1)
    for n in range(FEATURES):
        needs = {f"feature-{draw.randrange(max(0, n - 60), n - WORKERS)}" for _ in range(2)} if n > 20 else ()
        yield Feature(id=f"feature-{n}", description=f"Build part {n}, with its tests. " * 8, depends_on=sorted(needs))


def opened(person, path):
    began = time.perf_counter()
    person.page.goto(path)
    person.page.evaluate(PAINTED)
    return time.perf_counter() - began


def measure(person, store):
    person.open("/volumes")  # It signs in and wakes the browser, and reads no mission.
    first, *again = (opened(person, "/missions/m") for _ in range(6))
    assert person.page.locator(".graph .node").count() == FEATURES
    print(f"Opens: {first:.2f} s on a new server, then a median of {statistics.median(again):.2f} s")
    print(f"A feature's page: {opened(person, '/missions/m/features/feature-3'):.2f} s")
    opened(person, "/missions/m")
    stop, delays = threading.Event(), []
    steps = itertools.takewhile(lambda _: not stop.is_set(), work(store, DONE, FEATURES, pause=0.1))
    (writer := threading.Thread(target=list, args=(steps,))).start()
    person.page.evaluate(WATCH)
    person.page.get_by_label("Find a feature").focus()
    with store.read("m") as tx:
        before, began = tx.last_event, time.perf_counter()
    while (now := time.perf_counter()) < began + SECONDS:
        person.page.keyboard.press("Backspace" if len(delays) % 2 else "a")
        person.page.evaluate(PAINTED)
        delays.append(1000 * (time.perf_counter() - now))
        time.sleep(0.1)
    stop.set()
    writer.join()
    with store.read("m") as tx:
        rate, seen = (tx.last_event - before) / SECONDS, person.page.evaluate("seen")
    late = statistics.quantiles(delays, n=20)[-1]
    longest = max([0, *seen["tasks"]])
    print(f"At {rate:.0f} events a second: {seen['updates']} updates in {SECONDS} s, longest task {longest} ms")
    print(f"From a key to its paint: median {statistics.median(delays):.0f} ms, 95th percentile {late:.0f} ms")
    if folder := os.environ.get("SCREENSHOTS"):
        person.page.screenshot(path=Path(folder, "large.png"), full_page=True, caret="initial")


def main():
    with scripted_model(FLEET_RLM_TOKEN=TOKEN) as (_, folder):
        repo, store = Repo(folder / "repo", LIGHT), backends.store(backends.app_context(load_settings()))
        base = repo.git("rev-parse", "HEAD")
        argv = [PROGRAM, "web", "--port", "0", "--no-open", "--root", folder]
        with store.process_lease() as process:
            config = MissionConfig(repo=repo.path, base=base, sandbox="local")
            store.create("m", config, MissionState(tip=base, runner=process), schedule.build_graph(list(plan())))
            list(work(store, 0, DONE))
            with store.read("m") as tx:
                print(f"{FEATURES:,} features, {tx.last_event:,} events")
            with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server, chromium() as browser:
                try:
                    measure(Person(browser, port_of(server)), store)
                finally:
                    server.terminate()


if __name__ == "__main__":
    main()
