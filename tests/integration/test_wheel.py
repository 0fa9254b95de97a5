"""What is installed from a wheel is whole, and needs nothing of the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.thorough
def test_a_wheel_holds_every_file_and_runs_the_demo(tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT], check=True)
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT / "src", capture_output=True, text=True, check=True)
    assert [path for path in tracked.stdout.split("\0") if not (site / path).exists()] == []
    env = os.environ | {"PYTHONPATH": str(site)}
    ran = subprocess.run([site / "bin/fleet", "demo", "--json"], cwd=tmp_path, env=env, capture_output=True, check=True)
    assert json.loads(ran.stdout)["status"] == "completed"
