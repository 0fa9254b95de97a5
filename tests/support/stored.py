"""A home with a mission and a chat in flight, as text that can be committed. `make stored` adds the current schema's."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from fleet_rlm import Fleet
from fleet_rlm.integrations.database.tables import REVISION
from support.model import ModelServer, bash, call, submit
from support.repos import LIGHT, Repo, part
from support.waiting import processes_with, statuses, until

FOLDER = Path(__file__).parents[1] / "stored"
_REPO, _STUCK = "/REPOSITORY", "sleep 599; true"


def features(model, stuck=""):
    """One in each state that a crash can find it in. The replies are model-written."""
    notes = bash("echo 1 >> notes"), bash(f"echo 2 >> notes; {stuck}", timeout=600)
    return [
        model.feature("landed", bash(part("landed")), submit()),
        model.feature("asks", call("ask_user", question="Go on?"), bash(part("asks")), submit()),
        model.feature("reviewed", bash(part("reviewed")), submit(returnToOrchestrator=True)),
        model.feature("fails", submit(successState="failure"), later=[bash(part("fails")), submit()]),
        model.feature("blocked", bash(part("blocked")), submit(), dependsOn=["fails"]),
        model.feature("working", *notes, bash(part("working")), submit(), dependsOn=["landed"]),
    ]


def restore(revision, folder):
    repo = Repo(folder / "stored", {})
    with (FOLDER / revision / "repository.txt").open() as history:
        subprocess.run(["git", "fast-import", "--quiet", "--force"], cwd=repo.path, stdin=history, check=True)
    (folder / "state").mkdir()
    with closing(sqlite3.connect(folder / "state/fleet.db")) as db:
        db.execute("PRAGMA journal_mode=WAL")
        db.executescript((FOLDER / revision / "fleet.sql").read_text().replace(_REPO, str(repo.path)))
    return repo


def make():
    target, model = FOLDER / REVISION, ModelServer()
    target.mkdir()
    with tempfile.TemporaryDirectory() as name:
        folder, repo = Path(name), Repo(Path(name, "repo"), LIGHT)
        os.environ.update(
            FLEET_RLM_HOME=f"{name}/state",
            FLEET_RLM_MODEL="openai/stand-in",
            FLEET_RLM_API_BASE=model.url,
            FLEET_RLM_REVIEW="off",
        )
        model.play(bash("echo 1 > chatted"), call("pick"))
        with Fleet().chat(repo.path, client_tools=[{"name": "pick"}]) as chat:
            chat.send("Let me pick.")
        (folder / "plan.json").write_text(json.dumps(features(model, stuck=_STUCK)))
        options = "--repo", repo.path, "--id", "m", "--attempts", "1"
        child = subprocess.Popen([sys.executable, "-m", "fleet_rlm", "run", folder / "plan.json", *options])
        try:
            until(lambda: processes_with(_STUCK) and list(statuses().values()).count("running") == 1)
        finally:
            child.kill()
            child.wait()
        with closing(sqlite3.connect(folder / "state/fleet.db")) as db:
            dump = "\n".join(db.iterdump()).replace(str(repo.path), _REPO).replace(_STUCK, "")
        assert name.encode().hex() not in dump.lower()
        (target / "fleet.sql").write_text(dump + "\n")
        (target / "repository.txt").write_text(repo.git("fast-export", "--all") + "\n")


if __name__ == "__main__":
    make()
