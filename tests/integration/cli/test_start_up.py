"""Imports are most of the time to a mission's first request, so the slow ones that it can do without must wait."""

import subprocess
import sys

from support.model import submit

PROGRAM = """
import sys
from fleet_rlm.cli.main import main

sys.addaudithook(lambda event, _: event == "socket.connect" and print(*list(sys.modules), flush=True))
main()
"""
SLOW = {
    *("alembic", "daytona", "fastapi", "griffe", "httpx", "jinja2", "libcst", "litellm", "mcp", "networkx"),
    *("prompt_toolkit", "psycopg"),
    *("fleet_rlm.formats.plan_files", "fleet_rlm.verification.evidence", "fleet_rlm.verification.rules"),
}


def test_the_first_request_waits_for_no_module_that_it_does_not_use(model, repo):
    model.play(submit(successState="failure"))
    argv = [sys.executable, "-c", PROGRAM, "run", "--task", "Look.", "--attempts", "1", "--json"]
    loaded = set(subprocess.run(argv, cwd=repo.path, capture_output=True, text=True).stdout.partition("\n")[0].split())
    assert "dspy" in loaded and SLOW & loaded == set()
