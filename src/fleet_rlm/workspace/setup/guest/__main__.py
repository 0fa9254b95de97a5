"""Carries out a plan: each task installs one project, and the report says how each went."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import indexes, interpreters, tools
from .interpreters import ChosenInterpreter
from .tools import Launchers

MAX_OUTPUT = 6000
_ENVIRONMENTS = {"python": ".venv", "javascript": "node_modules"}


def main(plan: dict[str, Any]) -> int:
    launchers = Launchers()
    chosen = [[interpreters.choose(need) for need in task["interpreters"]] for task in plan["tasks"]]
    interpreters.provide([choice for choices in chosen for choice in choices], launchers)
    outcomes = [_run_task(task, chosen[index], launchers) for index, task in enumerate(plan["tasks"])]
    for lock in plan["unchanged_locks"] + indexes.locks_naming_a_mirror():
        subprocess.run(["git", "--literal-pathspecs", "checkout", "-q", "HEAD", "--", lock], check=False)
    report = json.dumps({"tree": plan["tree"], "outcomes": outcomes})
    (Path.home() / plan["report"]).write_text(report)
    worked = [outcome for outcome in outcomes if outcome["attempt"] is not None]
    if plan["progress_sign"]:
        print(f"\n{plan['progress_sign']}" if worked else "")
        return 1
    return 0 if worked else outcomes[0]["code"]


def _run_task(task: dict[str, Any], choices: list[ChosenInterpreter], launchers: Launchers) -> dict[str, Any]:
    """Run one task. One with no language is the repository's own command, which may bring what we could not find."""
    outcome = {"folder": task["folder"], "language": task["language"], "attempt": None, "code": 1}
    problems = [choice.problem for choice in choices if choice.problem]
    if not (problems and task["language"]):
        problems += filter(None, (tools.provide(tool, launchers) for tool in task["tools"]))
    if problems and task["language"]:
        print(*problems, sep="\n", flush=True)
        return {**outcome, "output": "\n".join(problems)[-MAX_OUTPUT:]}
    env, first_failure = _variables(task, choices), ""
    for attempt, command in enumerate(task["commands"]):
        with indexes.yarn_locks_redirected():
            code, output = _run(command, env, is_captured=bool(task["language"]))
        if code == 0:
            return {**outcome, "attempt": attempt, "output": first_failure, "missing": problems}
        if not first_failure:
            first_failure, outcome["code"] = f"`{command}` exited {code}:\n{output}", code
        if task["language"] in _ENVIRONMENTS:
            shutil.rmtree(Path(task["folder"], _ENVIRONMENTS[task["language"]]), ignore_errors=True)
    print(*([first_failure] if task["language"] else problems), sep="\n", flush=True)
    return {**outcome, "output": first_failure}


def _variables(task: dict[str, Any], choices: list[ChosenInterpreter]) -> dict[str, str]:
    env = {**indexes.translated(keeps_lock="--locked" in task["commands"][0]), **os.environ}
    if task["folder"]:  # The root's .venv is another project's.
        env["PATH"] = os.pathsep.join(entry for entry in os.get_exec_path() if entry != str(Path.cwd() / ".venv/bin"))
    pythons = [choice for choice in choices if choice.program == "python"]
    if len(pythons) == 1 and pythons[0].is_asked_for and not pythons[0].problem:
        env["UV_PYTHON"] = ".".join(map(str, pythons[0].version))  # Else uv insists on the very release that is pinned.
    return env


def _run(command: str, env: dict[str, str], *, is_captured: bool) -> tuple[int, str]:
    """Run a command. Its output goes to a file, since a daemon that it leaves would hold a pipe open."""
    with tempfile.NamedTemporaryFile("w", suffix=".sh") as script, tempfile.TemporaryFile() as log:
        script.write(command)
        script.flush()
        streams = log if is_captured else None
        code = subprocess.run(["bash", script.name], env=env, stdout=streams, stderr=streams, check=False).returncode
        log.seek(max(0, log.seek(0, os.SEEK_END) - MAX_OUTPUT))
        return code if code >= 0 else 128 - code, log.read().decode(errors="replace")


if __name__ == "__main__":
    sys.exit(main(json.loads(Path(__file__).with_name("plan.json").read_text(encoding="utf-8"))))
