"""Reads the jobs of a repository's GitHub Actions workflows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fleet_rlm.workspace.inference.folder import Folder, table
from fleet_rlm.workspace.inference.steps import ShellStep, follow

MAX_WORKFLOWS = 40
_UNUSUAL = re.compile(
    r"windows|macos|nightly|minim|lowest|oldest|downstream|upstream|third.party|pypy|bench|release|publish|deploy|docs"
    r"|wheel|sdist|conda|docker|e2e|integration|fuzz|emscripten|pyodide|cygwin|smoke|example|redistribut",
    re.IGNORECASE,
)
_USUAL_CONDITION = re.compile(r"cache|always|success|cancelled|== *.(linux|ubuntu)|!= *.(windows|macos)", re.IGNORECASE)
_ADDRESS = re.compile(r"://|HOST|PORT|DB|DATABASE|POSTGRES|^PG|MYSQL|REDIS|MONGO")


@dataclass(frozen=True)
class CiJob:
    """Commands that install and test together: a job in CI, or an environment of a tool such as tox."""

    origin: str
    steps: tuple[ShellStep, ...]
    conditional: tuple[ShellStep, ...] = ()
    """Steps that run only in some cases, such as for the oldest versions."""
    versions: tuple[tuple[str, str], ...] = ()
    """The interpreters that it runs on, such as `("python", "3.12")`."""
    is_unusual: bool = False
    """Whether its name says that it tests a special case."""

    def steps_before(self, step: ShellStep) -> tuple[ShellStep, ...]:
        return self.steps[: self.steps.index(step)]


def workflow_jobs(root: Folder) -> list[CiJob]:
    """Return every workflow's jobs, the ordinary ones first."""
    files = [name for name in root.at(".github/workflows").files if name.endswith((".yml", ".yaml"))]
    files.sort(key=lambda name: (not re.search(r"test|ci|main|build|check", name, re.IGNORECASE), len(name)))
    jobs = []
    for path in (f".github/workflows/{name}" for name in files[:MAX_WORKFLOWS]):
        workflow = root.yaml(path)
        jobs += [_job(root, path, name, workflow, table(job)) for name, job in table(workflow, "jobs").items()]
    return sorted(jobs, key=lambda job: job.is_unusual)


def _job(root: Folder, path: str, name: str, workflow: dict[str, Any], job: dict[str, Any]) -> CiJob:
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    steps: list[ShellStep] = []
    conditional: list[ShellStep] = []
    settings = list(table(job, "strategy", "matrix").items())
    for entry in _entries(root, job.get("steps")):
        settings += table(entry, "with").items()
        if not isinstance(script := entry.get("run"), str):
            continue
        env = _plain(table(workflow, "env") | table(job, "env") | table(entry, "env"))
        if job.get("services"):  # They are not there for us, and a project often has a default that needs none.
            env = {key: value for key, value in env.items() if not _ADDRESS.search(f"{key} {value}")}
        folder = _without_workspace(str((defaults | entry).get("working-directory", "")))
        found = follow(_without_workspace(script), root if "$" in folder else root.at(folder), env)
        steps += found
        conditional += found if "if" in entry and not _USUAL_CONDITION.search(str(entry["if"])) else []
    versions = [
        (tool, version)
        for key, value in settings
        for tool in ("python", "node")
        if re.fullmatch(rf"{tool}([-_]?versions?)?", str(key))
        for version in re.findall(r"(?<![\w.-])\d+(?:\.\d+)?", str(value))
    ]
    is_unusual = bool(_UNUSUAL.search(f"{path} {name} {job.get('runs-on')}"))
    return CiJob(path, tuple(steps), tuple(conditional), tuple(versions), is_unusual)


def _entries(root: Folder, steps: object, *, nested: bool = False) -> Iterator[dict[str, Any]]:
    """Yield the steps of a job, with those of the repository's own actions that it uses."""
    for entry in map(table, steps if isinstance(steps, list) else []):
        yield entry
        if not nested and str(entry.get("uses")).startswith("./"):
            action = root.at(entry["uses"])
            inner = action.yaml(action.first("action.yaml") or "action.yml")
            yield from _entries(root, table(inner, "runs").get("steps"), nested=True)


def _plain(env: dict[str, Any]) -> dict[str, str]:
    """Return the variables as text, without secrets and other expressions, which have no value here."""
    texts = {str(name): str(value).lower() if isinstance(value, bool) else str(value) for name, value in env.items()}
    return {name: plain for name, text in texts.items() if "${{" not in (plain := _without_workspace(text))}


def _without_workspace(text: str) -> str:
    return re.sub(r"\$\{\{ *github\.workspace *\}\}|\$\{?GITHUB_WORKSPACE\}?", ".", text)
