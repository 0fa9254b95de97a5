"""Runs real missions under Temporal through seeded faults, with no `resume`, and then checks what landed."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

from fleet_rlm import Fleet, FleetError
from support import chaos
from support.network import Link
from support.repos import LIGHT, Repo
from support.waiting import until

FAULTS = ("kill", "freeze", "kill coordinator", "freeze coordinator", "cut", "restart Temporal", "restart PostgreSQL")


class Cluster:
    """Two workers that share the repository's home, each in a network namespace of its own."""

    def __init__(self, model, postgres, temporal, log, slots=2):
        self._postgres, self._temporal, self._log, self._slots = postgres, temporal, log, slots
        self.links = {name: Link(model.server_port, postgres.port, temporal.port) for name in ("one", "two")}
        self.processes, self._lease = {}, float(os.environ["FLEET_RLM_LEASE_SECONDS"])
        for name in self.links:
            self.start(name)

    def start(self, name, *args):
        command = [sys.executable, "-m", "fleet_rlm", *map(str, args or ("worker", "--workers", self._slots))]
        command = self.links[name].command(*command) if name in self.links else command
        env = os.environ | {"FLEET_RLM_API_KEY": name}
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
        self.processes[name] = subprocess.Popen(command, env=env, **streams)

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()
        for link in self.links.values():
            link.close()

    def restart_ended_workers(self):
        """Do as systemd would. A worker ends if it starts while a server is down."""
        for name in self.links:
            if self.processes[name].poll() is not None:
                self.start(name)

    def inject(self, fault, chance):
        """Cause a fault and end it. Once the starter is gone, the coordinator is one of the workers."""
        starts = fault.endswith("coordinator") and self.processes["starter"].poll() is None
        name, seconds = (
            "starter" if starts else chance.choice(sorted(self.links)),
            chance.uniform(0.1, 1.6) * self._lease,
        )
        if fault.startswith("kill"):
            self.processes[name].kill()
            self.processes[name].wait()
        elif fault.startswith("freeze"):
            self.processes[name].send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            self.processes[name].send_signal(signal.SIGCONT)
        elif fault == "cut":
            self.links[name].up.clear()
            time.sleep(seconds)
            self.links[name].up.set()
        else:
            server = self._temporal if fault == "restart Temporal" else self._postgres
            server.stop()
            server.start()


def run(model, postgres, temporal, folder, faults, seed):
    """Run missions until so many faults are made. Each kind comes once in every seven, in a seeded order."""
    chance, tally, fleet = random.Random(seed), Counter(), Fleet()
    kinds = [kind for _ in range(0, faults, len(FAULTS)) for kind in chance.sample(FAULTS, len(FAULTS))]

    def is_over(id_):
        cluster.restart_ended_workers()
        time.sleep(0.2)
        with contextlib.suppress(FleetError):
            mission = fleet.mission(id_)
            return mission.status != "running" and mission.reason != "The process that ran it is gone."
        return False

    with (
        (folder / "chaos.log").open("w") as log,
        contextlib.closing(Cluster(model, postgres, temporal, log)) as cluster,
    ):
        while tally["faults"] < faults:
            id_ = f"m{tally['missions']}"
            repo, model.seen = Repo(folder / id_, LIGHT), []
            (folder / "plan.json").write_text(json.dumps(chaos.plan(model, chance)))
            cluster.start("starter", "run", folder / "plan.json", "--repo", repo.path, "--id", id_, "--workers", 0)
            until(lambda id_=id_: is_over(id_) or model.seen, 300)
            while tally["faults"] < faults and not is_over(id_):
                cluster.inject(kind := kinds[tally["faults"]], chance)
                tally.update(["faults", kind])
                cluster.restart_ended_workers()
                time.sleep(chance.uniform(0, 3))
            until(lambda id_=id_: is_over(id_), 600)
            cluster.processes["starter"].wait(120)
            tally.update(chaos.check(repo, model, fleet.mission(id_), in_order=False))
    assert "Traceback" not in (said := (folder / "chaos.log").read_text()), said[said.find("Traceback") :][:3000]
    return tally
