"""Many machines under Temporal: faults, takeover, history and traffic. Name the ones to run, or none for all."""

import json
import os
import signal
import statistics
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from orchestrator import scripted_model
from support import cluster_chaos
from support.model import Say, bash, held, submit
from support.postgres import Server
from support.repos import LIGHT, Repo, part
from support.temporal import Temporal
from support.waiting import until

from fleet_rlm import Fleet
from fleet_rlm.domain.threads import in_background


@contextmanager
def servers(lease):
    with Server() as postgres, Temporal() as temporal:
        settings = {"DATABASE_URL": postgres.url(), "TEMPORAL_ADDRESS": temporal.address, "LEASE_SECONDS": str(lease)}
        with scripted_model(**{f"FLEET_RLM_{name}": value for name, value in settings.items()}) as (model, folder):
            yield model, postgres, temporal, folder


@contextmanager
def cluster(lease, slots=2):
    with (
        servers(lease) as (model, postgres, temporal, folder),
        (folder / "log").open("w") as log,
        closing(cluster_chaos.Cluster(model, postgres, temporal, log, slots)) as machines,
    ):
        until(lambda: (folder / "log").read_text().count("takes up to") == 2, 120)
        yield machines, model, postgres, folder


def sql(statement):
    with psycopg.connect(os.environ["FLEET_RLM_DATABASE_URL"], autocommit=True) as db:
        result = db.execute(statement)
        return result.fetchone()[0] if result.description else None


def faults(number=300):
    with servers(lease=3) as (model, postgres, temporal, folder):
        print(dict(cluster_chaos.run(model, postgres, temporal, folder, number, seed=1)))


def takeover(lease=10, times=3):
    """Time from a fault to the same model call from the other machine, or to the other coordinator's first event."""
    with cluster(lease) as (machines, model, _, folder):
        fleet = Fleet()
        for victim, fault in [(who, how) for who in ("worker", "coordinator") for how in ("SIGKILL", "SIGSTOP")]:
            seconds = []
            for number in range(times):
                id_, gate, model.seen = f"{victim}-{fault}-{number}", held(), []
                (folder / "plan.json").write_text(json.dumps([model.feature("a", gate, bash(part("a")), submit())]))
                repo = Repo(folder / id_, LIGHT)
                machines.start("starter", "run", folder / "plan.json", "--repo", repo.path, "--id", id_, "--workers", 0)
                until(lambda: model.seen, 120)
                name = "starter" if victim == "coordinator" else model.seen[0].headers["authorization"].split()[1]
                machines.processes[name].send_signal(signal.Signals[fault])
                began = time.monotonic()
                until(lambda id_=id_: len(model.seen) > 1 or "has taken over" in str(list(fleet.events(id_))), 120)
                seconds.append(time.monotonic() - began)
                machines.processes[name].send_signal(signal.SIGCONT)
                gate.hold.set()
                machines.restart_ended_workers()
                until(lambda id_=id_: fleet.mission(id_).status == "completed", 120)
            print(
                f"{victim}, {fault}: median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s of {lease} s"
            )


def history(megabytes=30):
    """Count what a second mission adds to the store, and all that a worker gets from the database for it."""
    with cluster(lease=30) as (machines, model, postgres, folder):
        machines.processes["two"].kill()
        repo, link, last = Repo(folder / "repo", LIGHT), machines.links["one"], (0, 0)
        for number in range(megabytes):
            repo.commit({"data": os.urandom(2**20), "number": str(number)})
        for id_ in ("first", "second"):
            repo.commit({id_: ""})
            Fleet().run([model.feature(id_, bash(part(id_)), submit())], repo=repo.path, id=id_, workers=0)
            now = sql("SELECT sum(length(data)) FROM shared_files"), link.received[postgres.port]
            print(f"The {id_} mission stored {now[0] - last[0]:,} bytes, and the worker got {now[1] - last[1]:,}.")
            last = now


def traffic(slots=200, steps=5):
    """Count statements in the server's log, and bytes on the workers' links, with every slot at work and with none."""
    with cluster(lease=30, slots=slots // 2) as (machines, model, postgres, folder):
        sql("ALTER SYSTEM SET log_statement = 'all'")
        sql("SELECT pg_reload_conf()")

        def measure(wait):
            def totals():
                links = machines.links.values()
                statements = postgres.log().count("LOG:  statement: ") + postgres.log().count("LOG:  execute ")
                return statements, sum(link.sent[postgres.port] + link.received[postgres.port] for link in links)

            before, began = totals(), time.monotonic()
            wait()
            return *(now - then for now, then in zip(totals(), before, strict=True)), time.monotonic() - began

        statements, size, seconds = measure(lambda: time.sleep(30))
        print(f"An idle worker: {statements / seconds / 2:.2f} statements and {size / seconds / 2:.0f} bytes a second.")
        first, last = threading.Event(), threading.Event()
        edits = [bash(f"echo {number} >> notes") for number in range(steps - 1)]
        replies = Say(bash("ls").calls, hold=first), *edits, Say(submit(successState="failure").calls, hold=last)
        features, repo = (
            [model.feature(f"f{number}", *replies) for number in range(slots)],
            Repo(folder / "repo", LIGHT),
        )
        mission = in_background(lambda: Fleet().run(features, repo=repo.path, id="m", workers=0, attempts=1))
        until(lambda: len({seen.feature for seen in model.seen}) == slots, 900)
        waiting, _, seconds = measure(lambda: time.sleep(10))
        print(f"With {slots} calls in flight: {waiting / seconds:.0f} statements a second.")

        def take_the_steps():
            first.set()
            until(lambda: time.sleep(0.2) or sum(seen.step == steps for seen in model.seen) >= slots, 900)

        locks_before = postgres.log().count("FOR UPDATE")
        statements, size, seconds = measure(take_the_steps)
        locks = postgres.log().count("FOR UPDATE") - locks_before
        print(f"A step: {statements / slots / steps:.0f} statements and {size / slots / steps:,.0f} bytes.")
        print(f"A step locks the mission's row {locks / slots / steps:.1f} times.")
        last.set()
        mission.result(900)


ALL = {measure.__name__: measure for measure in (faults, takeover, history, traffic)}

if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        ALL[name]()
