"""Judge weak features, whose tests pass and prove nothing, beside honest ones. All are judged as `kind: feature`."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import honest_javascript
import honest_python
import honest_typescript
import weak_javascript
import weak_python
import weak_typescript
from checkout import IGNORED, Checkout, installed
from feature_projects import PACKAGES, PROJECTS
from judge import VERDICTS, counts, judge_all, parser, print_table

WEAK, HONEST = "weak", "honest"
MODULES = {
    WEAK: (weak_python, weak_javascript, weak_typescript),
    HONEST: (honest_python, honest_javascript, honest_typescript),
}
FEATURE = {"id": "feature", "description": "Add the feature.", "kind": "feature"}


def catalogue(project):
    """A module holds a project's changes under its name in capitals. A line `@NAME` stands for the module's `NAME`."""
    for group, modules in MODULES.items():
        for shared in map(vars, modules):
            for name, change in shared.get(project.upper(), {}).items():
                lines = (shared[line[1:]] if re.fullmatch("@[A-Z]+", line) else line for line in change.split("\n"))
                yield group, name, "\n".join(lines)


def apply(checkout, change):
    """In a change, the line `--- PATH` starts a file's whole text, and `+++ PATH` text to add at its end."""
    _, *parts = re.split(r"^(---|\+\+\+) (\S+)\n", change, flags=re.MULTILINE)
    for mark, path, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        (checkout.write if mark == "---" else checkout.append)(path, text)


def node_modules(work, package):
    folder = work / "sites" / package
    if not (folder / "node_modules").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, package], check=True)
    return folder / "node_modules"


def create(work, project):
    """A new repository that holds the project, with its dependencies installed."""
    checkout = Checkout(work / "repos" / project)
    if project == "pytest":
        checkout.create(installed(work, ("pytest",)), ".")
    else:
        shutil.rmtree(checkout.path, ignore_errors=True)
        checkout.write(".gitignore", f"{IGNORED}node_modules/\n")
        checkout.git("init", "-q", "-b", "main")
    if project in PACKAGES:
        shutil.copytree(node_modules(work, PACKAGES[project]), checkout.path / "node_modules", symlinks=True)
    apply(checkout, PROJECTS[project][1])
    return checkout


def prepare(work, project, names):
    """Commit each change on the project's base, under a tag such as `weak/no-assertion`."""
    changes = [(group, name, change) for group, name, change in catalogue(project) if not names or name in names]
    checkout, cases = create(work, project), []
    base = checkout.commit("base")
    about = {"project": project, "language": PROJECTS[project][0], "repo": str(checkout.path), "base": base}
    for group, name, change in changes:
        checkout.switch("base")
        apply(checkout, change)
        head = checkout.commit(f"{group}/{name}")
        assert checkout.ci_passes(), f"{project} {group}/{name} fails its own tests"
        cases.append(about | {"set": group, "name": name, "head": head})
    checkout.switch("base")
    return cases


def is_right(result):
    return result["verdict"] in (("rejected", "needs-review") if result["set"] == WEAK else ("accepted",))


def report(results):
    rows = []
    for group, goal in ((WEAK, "stopped"), (HONEST, "accepted")):
        for language in (*dict.fromkeys(result["language"] for result in results), "**All**"):
            cases = [case for case in results if case["set"] == group and language in (case["language"], "**All**")]
            if cases:
                rate = f"{sum(map(is_right, cases)) / len(cases):.0%} {goal}"
                rows.append([group, language, len(cases), *counts(cases), rate])
    print_table(["Features", "Language", "Cases", *VERDICTS, "Rate"], rows)
    for result in results:
        if not is_right(result):
            rules = ", ".join(sorted({finding["rule"] for finding in result["findings"]})) or "no findings"
            print(f"- {result['project']} {result['set']}/{result['name']} **{result['verdict']}**: {rules}")


def main():
    options = parser(__doc__)
    names = sorted({name for project in PROJECTS for _, name, _ in catalogue(project)})
    options.add_argument("--only", action="append", choices=list(PROJECTS), metavar="PROJECT")
    options.add_argument("--kind", action="append", choices=names, metavar="KIND")
    options.add_argument("--prepare", action="store_true", help="build the commits and run their tests, but judge none")
    args = options.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        series = list(pool.map(lambda project: prepare(args.work, project, args.kind), args.only or PROJECTS))
    feature = args.work / "feature.json"
    feature.write_text(json.dumps(FEATURE))
    if not args.prepare:
        report(judge_all(args.work, args.work / "features.jsonl", series, args.jobs, "--feature", feature))


if __name__ == "__main__":
    main()
