"""The code analysis on the real packages that are installed beside fleet-rlm: its speed, and planted dead code.

speed           reads 100,000 and 1,000,000 lines
planted FOLDER  downloads source releases there, plants dead code in each, and runs their tests without whatever is
                found to be dead
"""

import gc
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from fleet_rlm.analysis import facts, usage
from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.refactoring import Analysis
from fleet_rlm.domain.test_files import serves_python_tests
from fleet_rlm.refactor import survey

sys.path.insert(0, str(Path(__file__).with_name("verifier")))
from projects import sdist

RELEASES = """cachetools==8.0.5 isodate==0.7.2 itsdangerous==2.2.0 pathspec==1.1.1 semantic_version==2.10.0
sqlparse==0.6.1 tomlkit==0.15.3 toolz==1.2.0"""


def speed():
    gc.set_threshold(50_000)  # As the command line has it.
    root = Path(sysconfig.get_path("purelib"))
    for wanted in (100_000, 1_000_000):
        files, lines = {}, 0
        for path in sorted(root.rglob("*.py")):
            files[str(path.relative_to(root))] = source = path.read_bytes()
            if (lines := lines + source.count(b"\n")) >= wanted:
                break
        began, code = time.perf_counter(), Code(files)
        analysis = Analysis(entry_points=code.modules[:1], total_files=0, total_lines=0)
        survey.modules(code, analysis), survey.analysed(code, analysis)
        print(f"{lines:,} lines in {len(files):,} files: {time.perf_counter() - began:.1f} s")


def planted(work):
    for release in RELEASES.split():
        with tempfile.TemporaryDirectory() as name:
            shutil.unpack_archive(sdist(Path(work).resolve(), *release.split("==")), name, filter="data")
            (root,) = Path(name).iterdir()
            entry = min(
                (path for path in root.rglob("__init__.py") if not serves_python_tests(str(path.relative_to(root)))),
                key=lambda path: len(path.parts),
            )
            package, before = entry.parent, passing(root)
            plants = {
                package / "retired.py": f"import {package.name}\n",
                package / "ping.py": "from . import pong\n",
                package / "pong.py": "from . import ping\n",
                package / "attic/__init__.py": "from .boxes import *\n",
                package / "attic/boxes.py": "def unpack_boxes(): ...\n",
                root / "experiments/sweep.py": "import sys\nif __name__ == '__main__':\n    sys.exit()\n",
            }
            for path, text in plants.items():
                path.parent.mkdir(exist_ok=True)
                path.write_text(text)
            entry.write_text(f"{entry.read_text()}\n\ndef _left_behind(): ...\n\n\nclass _LeftOver: ...\n")
            paths = [path for path in root.rglob("*") if path.is_file() and not path.parent.name.endswith(".egg-info")]
            paths = [path for path in paths if facts.is_read(str(path), path.stat().st_size)]
            code = Code({str(path.relative_to(root)): path.read_bytes() for path in paths})
            uses = usage.classify(code, [str(entry.relative_to(root))])
            dead = {root / path for path, use in uses.items() if use.classification == "dead"}
            unused = {definition.name for definition in usage.unused_definitions(code)} & {"_left_behind", "_LeftOver"}
            for path in dead:
                path.unlink()
            others = [str(path.relative_to(root)) for path in dead - plants.keys()]
            print(f"{release}: {len(dead & plants.keys())} of {len(plants)} modules, {len(unused)} of 2 names")
            print(f"  also dead: {others}; tests before: {before}; after: {passing(root)}")
            print(*{f"  {uses[str(path.relative_to(root))].reason}" for path in plants.keys() - dead}, sep="\n")


def passing(root):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=root, env={"PYTHONPATH": f"{root}:{root}/src"}, capture_output=True, text=True)
    return done.stdout.strip().rpartition("\n")[2].rpartition(" in ")[0]


if __name__ == "__main__":
    {"speed": speed, "planted": planted}[sys.argv[1]](*sys.argv[2:])
