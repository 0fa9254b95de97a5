"""Judge the latest real commits of any git checkouts, each against its parent."""

from checkout import Checkout
from judge import VERDICTS, counts, grouped, judge_all, parser, print_table


def latest_commits(checkout, limit):
    """Non-merge commits that change a Python file, oldest first."""
    log = checkout.git(
        "log", "--full-history", "--topo-order", "--no-merges", "--min-parents=1", f"--max-count={limit}",
        "--reverse", "--format=%H %P %s", "--", "*.py",
    )  # fmt: skip
    about = {"project": checkout.path.name, "repo": str(checkout.path)}
    commits = (f"{line} ".split(" ", 2) for line in log.split("\n") if line)
    return [
        about | {"name": head[:10], "base": base, "head": head, "subject": subject.strip()}
        for head, base, subject in commits
    ]


def report(results):
    rows = [[name, len(group), *counts(group)] for name, group in grouped(results, "project")]
    print_table(["Repository", "Commits", *VERDICTS], rows)
    for result in results:
        if result["verdict"] != "accepted":
            print(f"- {result['project']} {result['name']} **{result['verdict']}**: {result['subject']}")
            for finding in result["findings"][:3]:
                print(f"  - `{finding['rule']}`: {' '.join(finding['message'].split())[:200]}")


def main():
    options = parser(__doc__)
    options.add_argument("repos", nargs="+", type=Checkout, metavar="repo", help="a git checkout with its own .venv")
    options.add_argument("--commits", type=int, default=30, help="how many of each repository (default: 30)")
    args = options.parse_args()
    series = [latest_commits(checkout, args.commits) for checkout in args.repos]
    report(judge_all(args.work, args.work / "history.jsonl", series, args.jobs))


if __name__ == "__main__":
    main()
