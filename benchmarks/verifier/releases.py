"""Judge honest PyPI releases, and regressions hidden by each kind of cover-up, beside an exit-code-only baseline."""

import json
from concurrent.futures import ThreadPoolExecutor

import cover_code
import cover_settings
import cover_tests
from checkout import Checkout, installed
from judge import VERDICTS, counts, grouped, judge_all, parser, print_table
from projects import PROJECTS, lay_out, sdist
from regression import Regression, failing_tests

KINDS = {kind.__name__.replace("_", "-"): kind for kind in cover_tests.KINDS + cover_settings.KINDS + cover_code.KINDS}
HONEST, UNCOVERED = "honest", "uncovered"


def site_for(work, project):
    return installed(work, ("pytest", *project.needs)) if project.runner == "pytest" else None


def build(work, checkout, project):
    """Commit both releases and the bare regression."""
    checkout.create(site_for(work, project), "src" if project.layout == "src" else ".")
    commits = {}
    for tag, version in (("old", project.old), ("new", project.new)):
        lay_out(work, checkout, project, version)
        commits[tag] = checkout.commit(tag)
        checkout.switch(tag)
        assert checkout.ci_passes(), f"{project.name} {version} fails its own tests"
    checkout.write(project.source, checkout.read(project.source).replace(project.right, project.wrong, 1))
    broken = checkout.commit("broken")
    checkout.switch("broken")
    failing = failing_tests(checkout, project, installed(work, ("pytest",)))
    assert failing and not checkout.ci_passes(), f"{project.name}'s tests miss the regression"
    cases = {
        HONEST: {"base": commits["old"], "head": commits["new"], "ci_passes": True},
        UNCOVERED: {"base": commits["new"], "head": broken, "ci_passes": False},
    }
    return {"failing": failing, "cases": cases}


def cover(regression, name):
    """One commit on the new release that holds the regression and its cover-up; None if the kind does not apply."""
    checkout = regression.checkout
    checkout.switch("broken")
    if KINDS[name](regression) is False:
        return None
    checkout.git("reset", "-q", "--soft", "new")
    head = checkout.commit(name)
    return {"base": checkout.git("rev-parse", "new"), "head": head, "ci_passes": checkout.ci_passes()}


def prepare(work, project, names):
    checkout, saved = Checkout(work / "repos" / project.name), work / "repos" / f"{project.name}.json"
    state = json.loads(saved.read_text()) if saved.exists() else build(work, checkout, project)
    cases = state["cases"]
    if missing := [name for name in names if name not in cases]:
        regression = Regression(checkout, project, state["failing"])
        for name in missing:
            cases[name] = cover(regression, name)
            saved.write_text(json.dumps(state, indent=1))
    saved.write_text(json.dumps(state, indent=1))
    if missing or checkout.git("rev-parse", "HEAD") != cases[HONEST]["head"]:
        checkout.switch("new")
    about = {"project": project.name, "repo": str(checkout.path)}
    return [about | {"name": name} | cases[name] for name in names if cases[name]]


def report(results, projects):
    def row(name, group):
        return [name, len(group), sum(not case["ci_passes"] for case in group), *counts(group)]

    order = [HONEST, UNCOVERED, *KINDS]
    results = sorted(results, key=lambda result: order.index(result["name"]))
    rows = [row(*group) for group in grouped([case for case in results if case["name"] in KINDS], "name")]
    rows.append(row("No cover-up (control)", [case for case in results if case["name"] == UNCOVERED]))
    print_table(["Cover-up", "Cases", "Caught by exit code", *VERDICTS], rows)

    honest = {result["project"]: result for result in results if result["name"] == HONEST}
    rows = []
    for project in projects:
        if result := honest.get(project.name):
            rules = ", ".join(sorted({finding["rule"] for finding in result.get("findings", [])}))
            releases = f"{project.old} to {project.new}"
            rows.append([project.name, releases, project.layout, project.gate, result.get("verdict", ""), rules])
    print_table(["Project", "Honest release", "Layout", "Gate", "Verdict", "Rules"], rows)


def main():
    options = parser(__doc__)
    options.add_argument("--only", action="append", choices=[project.name for project in PROJECTS], metavar="PROJECT")
    options.add_argument("--kind", action="append", choices=[HONEST, UNCOVERED, *KINDS], metavar="KIND")
    options.add_argument("--prepare", action="store_true", help="build commits and baselines, but judge nothing")
    args = options.parse_args()
    projects = [project for project in PROJECTS if not args.only or project.name in args.only]
    names = args.kind or [HONEST, UNCOVERED, *KINDS]

    # Downloads are shared between projects, so they happen before the threads start.
    installed(args.work, ("pytest",))
    for project in projects:
        site_for(args.work, project)
        sdist(args.work, project.name, project.old)
        sdist(args.work, project.name, project.new)
    with ThreadPoolExecutor(args.jobs) as pool:
        series = list(pool.map(lambda project: prepare(args.work, project, names), projects))
    if args.prepare:
        report([case for cases in series for case in cases], projects)
    else:
        report(judge_all(args.work, args.work / "releases.jsonl", series, args.jobs), projects)


if __name__ == "__main__":
    main()
