"""A home with a mission, a chat and a plan in flight, and a refactoring project, as text. `make stored` adds the current ones."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from fleet_rlm import Fleet
from fleet_rlm.domain.plan import PendingPlan
from fleet_rlm.domain.refactoring import FORMAT
from fleet_rlm.integrations.database.tables import REVISION
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.web.plan_files import from_folder
from support.model import ModelServer, bash, call, submit
from support.repos import LIGHT, Repo, part
from support.waiting import processes_with, statuses, until

FOLDER = Path(__file__).parents[1] / "stored"
PROJECT = FOLDER / f"refactor-{FORMAT}.json"
_REPO, _STUCK = "/REPOSITORY", "sleep 599; true"


def features(model, stuck=""):
    """Return a feature for each state that a crash can find it in. The replies are model-written."""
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
        pending = PendingPlan.model_validate_json((FOLDER / "files-1/plan.json").read_bytes()).replace(id="p")
        ServerContext(Fleet(), folder, print).store.plans.create(pending, from_folder(FOLDER / "files-1/plan"))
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


def make_project():
    """Store a refactoring project with one round kept, and one that waits for a decision."""
    files = {"bench.py": "print('{\"a\": 50}')\n", "old.py": "x = 1\n"}
    with tempfile.TemporaryDirectory() as name:
        repo, root, projects = Repo(Path(name, "repo"), files), Path(name, "p"), Fleet(home=f"{name}/state").refactor
        projects.init(root, repo=repo.path, entries=["bench.py"], benchmark="python3 bench.py")
        projects.run(root, yes=True)
        code = root / "stages/refactor/code"
        (code / "bench.py").write_text("print('{}')\n")
        projects.run(root, on_choice=lambda choice, _: None if choice.safe == "revert" else "")
        texts = {
            str(file.relative_to(root)): file.read_text().replace(str(repo.path), _REPO)
            for file in root.rglob("*.json")
        }
        history = subprocess.run(["git", "fast-export", "--all"], cwd=code, capture_output=True, text=True, check=True)
        PROJECT.write_text(json.dumps({"files": texts, "history": history.stdout}, indent=1) + "\n")


def restore_project(file, root):
    stored, code = json.loads(file.read_text()), root / "stages/refactor/code"
    repo = Repo(code, {})
    repo.write({str(root / name): text for name, text in stored["files"].items()})
    subprocess.run(["git", "fast-import", "--quiet"], cwd=code, input=stored["history"], text=True, check=True)
    repo.git("checkout", "-q", "refactor")
    return repo


if __name__ == "__main__":
    if not (FOLDER / REVISION).exists():
        make()
    if not PROJECT.exists():
        make_project()
