"""schemathesis, on the published description and a live server."""

import subprocess
import sys
from pathlib import Path

from support.api import TOKEN, serving
from support.model import bash, submit
from support.repos import part

ROOT = Path(__file__).parents[3]


def test_schemathesis_finds_nothing(model, repo, tmp_path):
    with serving(repo.path) as api:
        api.post(
            "/missions", json={"id": "m", "repo_url": ".", "features": [model.feature("a", bash(part("a")), submit())]}
        )
        api.events()
        options = f"--url=http://127.0.0.1:{api.port}", f"--header=Authorization: Bearer {TOKEN}", "--seed=1"
        quick = "--max-examples=5", "--phases=fuzzing", "--checks=all"
        program = Path(sys.executable).with_name("schemathesis"), f"--config-file={ROOT / 'schemathesis.toml'}"
        done = subprocess.run(
            [*program, "run", ROOT / "openapi.yaml", *options, *quick], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout
