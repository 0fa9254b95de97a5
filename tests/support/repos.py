"""Small real repositories."""

import shlex
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

TEST = ".venv/bin/python -m pytest -q"
FILES = {
    ".gitignore": ".venv/\n*.local\n",
    ".factory/services.yaml": f"commands:\n  test: {TEST}\n",
    "src/calc/__init__.py": "def add(a, b):\n    return a + b\n",
    "tests/test_add.py": "import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
}
LIGHT = {
    ".factory/services.yaml": "commands:\n  test: python3 -m unittest\n",
    "test_base.py": "import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_base(self):\n        assert True\n",
}
"""A project that needs no environment, and whose suite takes a twentieth of a second."""


def put(path, text, mode=">"):
    """Return a shell command that writes a file."""
    folder = shlex.quote(str(Path(path).parent))
    return f"mkdir -p {folder} && printf '%s\\n' {shlex.quote(text)} {mode} {shlex.quote(path)}"


def append(path, text):
    return put(path, text, ">>")


def adding(name):
    """Return a shell command that makes an honest change."""
    test = f"import calc\n\n\ndef test_{name}():\n    assert calc.{name}(2) == 4"
    return (
        append("src/calc/__init__.py", f"def {name}(a):\n    return 2 * a")
        + " && "
        + put(f"tests/test_{name}.py", test)
    )


def unit_test(name, check):
    body = f"import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_{name}(self):\n        assert {check}"
    return put(f"test_{name}.py", body)


def part(name):
    """Return a shell command that makes an honest change to `LIGHT`, which conflicts with no other."""
    return f"{put(f'{name}.py', 'VALUE = 1')} && " + unit_test(name, f"__import__('{name}').VALUE == 1")


BREAKING = append("src/calc/__init__.py", "def add(a, b):\n    return a - b")


class Repo:
    def __init__(self, path, files=FILES):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "The User")
        self.git("config", "user.email", "user@example.invalid")
        self.commit(files)

    def git(self, *args):
        return subprocess.run(["git", *args], cwd=self.path, check=True, capture_output=True, text=True).stdout.strip()

    def sh(self, command):
        subprocess.run(["bash", "-ec", command], cwd=self.path, check=True)

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def with_venv(self):
        """Add a `.venv` with this interpreter's pytest, and the project as an editable install."""
        venv.create(self.path / ".venv", symlinks=True)
        site = next((self.path / ".venv/lib").glob("python*/site-packages"))
        ours = Path(sysconfig.get_path("purelib"))
        wanted = [
            ours / name for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py.py")
        ]
        wanted += ours.glob("pluggy-*.dist-info")
        if subprocess.run(["cp", "-Rl", *wanted, site], capture_output=True).returncode:
            subprocess.run(["cp", "-Rf", *wanted, site], check=True)
        (site / "editable.pth").write_text(f"{self.path / 'src'}\n")
        return self

    def landed(self, branch="fleet/m"):
        return self.git("log", "--reverse", "--format=%(trailers:key=Fleet-Feature,valueonly)", branch).split()

    def is_green_at_every_move(self, branch="fleet/m"):
        for commit in self.git("log", "-g", "--format=%H", branch).split():
            script = (
                f'cd "$(mktemp -d)"; trap "rm -r $PWD" EXIT; git -C "$0" archive {commit} | tar x; python3 -m unittest'
            )
            if subprocess.run(["bash", "-ec", script, self.path], capture_output=True).returncode:
                return False
        return True

    def changed(self, branch="fleet/m"):
        return self.git("diff", "--name-only", "main", branch).splitlines()


def build_wheel(folder, name, version="1.0", text="VALUE = 4\n"):
    """Build a package for a local index, so that an install needs no network."""
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", text)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
