"""Runs a repository's pre-commit hooks as a gate, since our own commits run no hook."""

import base64
import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import yaml

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.gate import PRE_COMMIT, PRE_COMMIT_CONFIG, Gate
from fleet_rlm.formats.source import parse_yaml
from fleet_rlm.verification.evidence import PreCommit
from fleet_rlm.verification.results import GateRun
from fleet_rlm.verification.runs import Runs, Side
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.tree import Tree

SECOND_RUN = "Again, on the files as the hooks left them:"
_FOLDER = '"$HOME/.local/share/pre-commit"'
_VARIABLES = f'export PRE_COMMIT_HOME={_FOLDER}/hooks PATH="$PATH":{_FOLDER}/venv/bin'
# Outside the repository, where its .python-version does not choose the interpreter.
_GET_TOOL = f"(cd / && python3 -m venv {_FOLDER}/venv) && {_FOLDER}/venv/bin/pip install -q pre-commit"
_LOCAL_CONFIG = '"$TMPDIR/local-hooks.yaml"'


class Hooks:
    """Installs and runs the base's hooks. Where those from other repositories do not install, the local ones run."""

    def __init__(self, runs: Runs, base: Tree) -> None:
        self._runs, self._prelude, self._options = runs, _VARIABLES, ""
        self.left_out: tuple[str, ...] = ()
        version = base.entries[PRE_COMMIT_CONFIG].object
        self._tools, self.problem = self._install(version)
        local, remote = _split(base)
        if not self._tools and local and remote:
            self._prelude = f"{_VARIABLES}; printf %s {shlex.quote(local)} > {_LOCAL_CONFIG}"
            self._options, self.left_out = f" --config {_LOCAL_CONFIG}", remote
            self._tools = self._install(version)[0]
        if not self._tools:  # The project's own pre-commit can still run local hooks.
            self._prelude = self._prelude.replace(_VARIABLES, 'export PRE_COMMIT_HOME="$TMPDIR/pre-commit"')

    def _install(self, version: str) -> tuple[str | None, str]:
        command = f"{self._prelude}; {_GET_TOOL} && pre-commit install-hooks{self._options}"
        return self._runs.environments.tools(command, version)

    def run(self, side: Side, paths: Sequence[str] | None) -> GateRun:
        """Run the hooks on these paths, or with None on all files. If one fails, all run again on what they left."""
        once = f"pre-commit run{self._options} --all-files"
        if paths is not None:
            files = b"".join(os.fsencode(path) + b"\0" for path in paths if path in side.tree)
            listing = f"printf %s {shlex.quote(base64.b64encode(files).decode())} | base64 -d"
            once = f"{listing} | xargs -0 pre-commit run{self._options} --files"
        again = f"git --no-pager diff --no-color | head -c 8000; echo; echo {shlex.quote(SECOND_RUN)}; {once}; false"
        probe = f"{self._prelude}; command -v pre-commit"
        gate = Gate(
            PRE_COMMIT, f"{self._prelude}; {once} || {{ {again}; }}", PRE_COMMIT_CONFIG, probe, shown="pre-commit run"
        )
        return self._runs.run(replace(side, environment=replace(side.environment, tools=self._tools)), gate)


def edits(runs: Runs, base: str, head: str) -> Mapping[str, str | None]:
    """Return the files that the base's hooks would rewrite in a change, as in `GateRun.rewritten`."""
    old, new = map(runs.environments.mirror.tree, (base, head))
    if PRE_COMMIT_CONFIG not in old or not (paths := new.changed_since(old)) or PRE_COMMIT_CONFIG in paths:
        return {}
    try:
        side = runs.side("the change", head)
    except InstallError:  # The verdict says so.
        return {}
    return Hooks(runs, old).run(side, paths).rewritten


def check(runs: Runs, base: Side, head: Side, changed: Sequence[str]) -> PreCommit | None:
    """Run the hooks on the changed files, as a commit would. `head` must hold the base's configuration."""
    if PRE_COMMIT_CONFIG not in base.tree:
        return None
    hooks = Hooks(runs, base.tree)
    after = hooks.run(head, changed)
    before = None if after.result.ok or after.result.exit_code == 127 else hooks.run(base, changed).result
    return PreCommit(after.result, before, hooks.problem, hooks.left_out, tuple(after.rewritten))


def _split(tree: Tree) -> tuple[str, tuple[str, ...]]:
    """Return the configuration with only the repository's own hooks, if it has any, and the ids of the others."""
    try:
        text = tree.text(PRE_COMMIT_CONFIG)
        parse_yaml(text, PRE_COMMIT_CONFIG)  # It refuses what is too large, and gives every value as text.
        config = yaml.safe_load(text)
        local = [repo for repo in config["repos"] if repo["repo"] == "local"]
        remote = [str(hook["id"]) for repo in config["repos"] if repo not in local for hook in repo["hooks"]]
        return json.dumps(config | {"repos": local}, default=str) if local else "", tuple(remote)
    except (FleetError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return "", ()  # pre-commit itself says what is wrong with the file.
