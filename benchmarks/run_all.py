"""Runs every benchmark, or those that are named, one after another. All of them take hours."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / ".benchmarks"
CHECKOUTS = sorted(WORK.glob("checkouts/*/"))
"""Clones of real projects, each with its `.venv`, which you put there."""
ALL = {
    "peers": ["peers.py", WORK / "peers"],
    "startup": ["startup.py"],
    "web": ["web.py"],
    "api": ["api.py"],
    "long-context": ["long_context.py"],
    "orchestrator": ["orchestrator.py"],
    "cluster": ["cluster.py"],
    "analysis-speed": ["analysis.py", "speed"],
    "analysis-planted": ["analysis.py", "planted", WORK / "planted"],
    "verifier-releases": ["verifier/releases.py", WORK / "releases"],
    "verifier-features": ["verifier/features.py", WORK / "features"],
    "verifier-speed": ["verifier/speed.py", WORK / "speed"],
    "verifier-history": ["verifier/history.py", WORK / "history", "--commits", "25", *CHECKOUTS],
}
CLONES = WORK / "repositories"
"""Clones of the repositories in `repositories.tsv`, with nothing installed, which you put there."""
if CLONES.is_dir():
    ALL["repositories"] = ["repositories.py", CLONES, HERE / "repositories.tsv"]


def main(names):
    if unknown := set(names) - ALL.keys():
        sys.exit(f"There is no benchmark {min(unknown)}. These are: {', '.join(ALL)}.")
    failed = []
    for name in names or ALL:
        print(f"\n## {name}\n", flush=True)
        if name == "verifier-history" and not CHECKOUTS:
            print(f"Left out. Clone some projects into {WORK}/checkouts, and give each a .venv.")
            continue
        script, *arguments = ALL[name]
        if subprocess.run([sys.executable, HERE / script, *arguments]).returncode:
            failed.append(name)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
