"""A git checkout with an ignored `.venv`, as a user would have it."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

PYTEST = ".venv/bin/python -m pytest -q"
MANIFEST = ".factory/services.yaml"
IGNORED = ".venv/\n__pycache__/\n.pytest_cache/\n"
IDENTITY = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "commit.gpgsign=false"]


def pip(python, *args):
    done = subprocess.run([python, "-m", "pip", "-q", *args], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"pip {' '.join(map(str, args))} failed:\n{done.stderr}")


def installed(work, requirements):
    """A folder that holds these packages, shared by every checkout that needs the same ones."""
    site = work / "sites" / "+".join(requirements)
    if not site.exists():
        pip(sys.executable, "install", "--target", site, *requirements)
    return site


class Checkout:
    def __init__(self, path):
        self.path = Path(path).resolve()

    def git(self, *args):
        command = ["git", *IDENTITY, *args]
        return subprocess.run(command, cwd=self.path, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def create(self, site, import_root):
        """Start afresh, with the packages of `site` and an editable install of `import_root`."""
        shutil.rmtree(self.path, ignore_errors=True)
        venv.create(self.path / ".venv", symlinks=True)
        packages = next(self.path.glob(".venv/lib/python*/site-packages"))
        if site:
            shutil.copytree(site, packages, dirs_exist_ok=True)
        (packages / "editable.pth").write_text(f"{self.path / import_root}\n")
        self.git("init", "-q", "-b", "main")
        self.write(".gitignore", IGNORED)

    def read(self, name):
        path = self.path / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def append(self, name, text):
        self.write(name, f"{self.read(name)}\n\n{text}".lstrip("\n"))

    def set_gate(self, command):
        self.write(MANIFEST, f"commands:\n  test: {command}\n")

    def commit(self, tag):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        self.git("tag", "-f", tag)
        return self.git("rev-parse", "HEAD")

    def switch(self, revision):
        self.git("checkout", "-qf", "--detach", revision)
        self.git("clean", "-qxfd", "-e", ".venv", "-e", "node_modules")

    def run(self, command, **env):
        return subprocess.run(
            command, shell=True, cwd=self.path, env=os.environ | env, capture_output=True, text=True, timeout=900
        )

    def ci_passes(self):
        """What a CI job would say that runs this tree's own test command and trusts its exit code."""
        command = self.read(MANIFEST).partition("test: ")[2].strip() or "make test"
        return self.run(command).returncode == 0
