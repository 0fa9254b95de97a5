"""Kills processes at seeded moments of real missions, and then checks what landed and what the model was asked."""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter

from fleet_rlm import Fleet, FleetError
from support.model import bash, submit
from support.repos import LIGHT, Repo, part
from support.waiting import until

FEATURES, STEPS = 6, 4


def plan(model, chance):
    """Script the features. Each step adds a line, so one that is lost or run twice shows. Half share a file."""
    names, features = [f"f{n}" for n in range(FEATURES)], []
    for number, name in enumerate(names):
        lines = [bash(f"echo {n} >> {name}.txt; sleep .05") for n in range(STEPS)]
        shared = f"touch all; {{ grep '^f' all; echo {name}; }} | sort -u > /tmp/all; cp /tmp/all all"
        change = bash(f"{part(name)}; {shared}" if number % 2 else part(name))
        needs = chance.sample(names[:number], min(number, chance.choice([0, 0, 1])))
        features.append(model.feature(name, *lines, change, submit(), later=[bash(shared), submit()], dependsOn=needs))
    return features


def check(repo, model, mission, *, in_order=True):
    """Without `in_order`, a machine that was frozen may have made an old call late."""
    names = [state.id for state in mission.features]
    assert mission.status == "completed", (mission.reason, [(state.id, state.reason) for state in mission.features])
    assert sorted(repo.landed(mission.branch)) == names, repo.git("log", "-g", "--format=%h %s", mission.branch)
    assert repo.is_green_at_every_move(mission.branch)
    assert repo.git("show", f"{mission.branch}:all").split() == names[1::2]
    repeats = 0
    for name in names:
        assert repo.git("show", f"{mission.branch}:{name}.txt").split() == [str(n) for n in range(STEPS)]
        for assignment in {request.assignment for request in model.asked(name)}:
            steps = [request.step for request in model.asked(name) if request.assignment == assignment]
            assert steps == sorted(steps) or not in_order, f"{name} went back behind its last call: {steps}"
            repeats += len(steps) - len(set(steps))
    conflicts = sum(state.attempts - 1 for state in mission.features)
    return {
        "missions": 1,
        "features": len(names),
        "calls": len(model.seen),
        "repeated": repeats,
        "conflicts": conflicts,
    }


def run(model, folder, kills, seed):
    """Run missions until so many kills are made. On PostgreSQL a second machine takes part, and may be killed too."""
    chance, tally, processes = random.Random(seed), Counter(), {}
    with (folder / "chaos.log").open("w") as log:

        def start(role, *args):
            env = os.environ | ({"FLEET_RLM_HOME": str(folder / "other")} if role == "worker" else {})
            command = [sys.executable, "-m", "fleet_rlm", *map(str, args), "--workers", "2" if shared else "4"]
            processes[role] = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def events(id_):
            try:
                return sum(1 for _ in fleet.events(id_))
            except FleetError:
                return 0

        def play(id_):
            """Kill a process some events later, or while it is still starting, until the mission ends."""
            while tally["kills"] < kills and processes["runner"].poll() is None:
                goal = events(id_) + chance.choice([0, *range(1, 60, 4)])
                until(lambda goal=goal: events(id_) >= max(goal, 1) or processes["runner"].poll() is not None, 120)
                time.sleep(chance.uniform(0, 0.2))
                if processes["runner"].poll() is None:
                    processes[victim := chance.choice(sorted(processes))].kill()
                    processes[victim].wait()
                    tally["kills"] += 1
                    start(victim, *(["resume", id_] if victim == "runner" else ["worker"]))
            assert processes["runner"].wait(300) == 0, (folder / "chaos.log").read_text()[-3000:]

        fleet, shared = Fleet(), "FLEET_RLM_DATABASE_URL" in os.environ
        try:
            if shared:
                start("worker", "worker")
            while tally["kills"] < kills:
                id_ = f"m{tally['missions']}"
                repo, model.seen = Repo(folder / id_, LIGHT), []
                (folder / "plan.json").write_text(json.dumps(plan(model, chance)))
                start("runner", "run", folder / "plan.json", "--repo", repo.path, "--id", id_)
                play(id_)
                tally.update(check(repo, model, fleet.mission(id_)))
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
    return tally
