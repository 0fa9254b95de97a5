"""A repository's pre-commit checks, as a gate. Our commits run no hook, so this is where those hooks get their say."""

import base64
import shlex
from collections.abc import Sequence
from dataclasses import replace

from fleet_rlm.verification.evidence import PreCommit
from fleet_rlm.verification.gates import Gate
from fleet_rlm.verification.results import Run
from fleet_rlm.verification.runs import Runs, Side

CONFIG = ".pre-commit-config.yaml"
SECOND_RUN = "Again, on the files as the hooks left them:"
_FOLDER = '"$HOME/.local/share/pre-commit"'
_VARIABLES = f'export PRE_COMMIT_HOME={_FOLDER}/hooks PATH="$PATH":{_FOLDER}/venv/bin'
_INSTALL = f"python3 -m venv {_FOLDER}/venv && {_FOLDER}/venv/bin/pip install -q pre-commit && pre-commit install-hooks"


def check(runs: Runs, base: Side, head: Side, changed: Sequence[str]) -> PreCommit | None:
    """On the changed files, as at a commit. `head` holds the base's configuration."""
    if CONFIG not in base.tree:
        return None
    tools, problem = runs.environments.tools(f"{_VARIABLES}; {_INSTALL}", base.tree.entries[CONFIG].object)

    def run(side: Side) -> Run:
        files = b"".join(path.encode(errors="surrogateescape") + b"\0" for path in changed if path in side.tree)
        listing = f"printf %s {shlex.quote(base64.b64encode(files).decode())} | base64 -d"
        # The project's own pre-commit can run local hooks even where the install failed.
        home = _VARIABLES if tools else 'export PRE_COMMIT_HOME="$TMPDIR/pre-commit"'
        once = f"{listing} | xargs -0 pre-commit run --files"
        command = f"{home}; {once} || {{ echo {shlex.quote(SECOND_RUN)}; {once}; false; }}"
        gate = Gate("pre-commit", command, CONFIG, f"{home}; command -v pre-commit", shown="pre-commit run")
        return runs.run(replace(side, environment=replace(side.environment, tools=tools)), gate)

    after = run(head).result
    return PreCommit(after, None if after.ok or after.exit_code == 127 else run(base).result, problem)
