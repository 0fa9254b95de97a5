"""Makes tasks from the commits whose tests go from red to green."""

import ast
import re
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fleet_rlm.analysis.facts import FunctionNode, parse_or_empty
from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.evaluation import Mined, Task
from fleet_rlm.domain.text import count, one_line, printable
from fleet_rlm.evaluation import grading, patches
from fleet_rlm.formats.swe_bench import read_tasks, task_line
from fleet_rlm.verification.baseline import tests_on_base
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.rules.red_before_green import red_tests
from fleet_rlm.verification.run_limiter import cores
from fleet_rlm.workspace.environments import InstallError
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.tree import Tree

MAX_FILES, MAX_LINES = 30, 1500
_TRAILERS = re.compile(r"(?im)^(?:[\w-]+-by|change-id|fleet-feature|\(cherry picked)\b.*\n?")


def mine(
    app: AppContext,
    repo: str,
    ref: str,
    file: Path,
    max_tasks: int,
    max_commits: int,
    stop: threading.Event,
    on_note: Callable[[str], None],
) -> Mined:
    """Add tasks to `file` as they are found."""
    found, skipped = _earlier(file), Counter[str]()
    repository, tip, remote = app.locate(repo, ref)
    origin = remote.url if remote else repository.git.maybe("config", "remote.origin.url") or ""
    on_github = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin)
    name = on_github[1] if on_github else re.sub(r"[^\w.-]+", "-", repository.root.name)[:80]
    with app.work_folder() as folder:
        mirror = Mirror.create(folder / "mirror.git", repository, tip)
        listed = mirror.git("rev-list", "--min-parents=1", "--max-parents=1", f"--max-count={max_commits}", tip).split()
        listed = [commit for commit in listed if _id(name, commit) not in found and len(found) < max_tasks]
        miner = _Miner(app, mirror, name, grading.current_factory_files(app, repository), stop)
        with closing(miner.all(listed)) as results:
            for result in results:
                if isinstance(result, str):
                    skipped[result] += 1
                    continue
                with file.open("a") as out:
                    out.write(task_line(result) + "\n")
                found.append(result.instance_id)
                red = count(len(result.fail_to_pass), "red test")
                on_note(f"{result.instance_id}, {red}: {one_line(result.problem_statement, 80)}")
                if len(found) == max_tasks:
                    break
    return Mined(file=file, tasks=tuple(found), skipped=dict(skipped.most_common()))


def _earlier(file: Path) -> list[str]:
    """Return the ids of the tasks that an earlier run wrote to the file."""
    if not file.parent.is_dir():
        raise FleetError(f"There is no folder {file.parent}. Give --out a file in one that exists.")
    if not file.exists():
        return []
    ids = [task.instance_id for task in read_tasks(file)]
    if not re.fullmatch(rb'\{".*\}\r?\n', file.read_bytes(), re.DOTALL):
        raise FleetError(f"{file} is in another form than one task on each line. Give --out a new file.")
    return ids


def _id(name: str, commit: str) -> str:
    return f"{name.replace('/', '__')}-{commit[:10]}"


@dataclass(frozen=True)
class _Miner:
    app: AppContext
    mirror: Mirror
    name: str
    factory_files: dict[str, bytes]
    stop: threading.Event

    def all(self, commits: list[str]) -> Generator[Task | str, None, None]:
        pool = ThreadPoolExecutor(self.app.settings.verifiers or cores())
        try:
            yield from pool.map(self._one, commits)
        finally:
            self.stop.set()
            pool.shutdown(cancel_futures=True)

    def _one(self, commit: str) -> Task | str:
        """Return the commit's task, or the reason why it gives none."""
        change = Change(self.mirror.tree(self.mirror.git("rev-parse", f"{commit}^")), self.mirror.tree(commit))
        roles = Roles(frozenset())
        tests = [path for path in change.paths if roles.is_test(path) or path.rpartition("/")[2] == "conftest.py"]
        code = [path for path in change.paths if roles.is_code(path)]
        if not (tests and code):
            return "no test changed" if code else "no code changed"
        if len(change.paths) > MAX_FILES or sum(len(change.added_lines.get(path, ())) for path in code) > MAX_LINES:
            return "too large"
        message, _, time = self.mirror.git("log", "-1", "--format=%B%x00%cI", commit).rpartition("\0")
        if not (statement := _statement(message, change, code, tests)).strip():
            return "no message"
        with_tests = change.base.edited({path: change.head.entries.get(path) for path in tests})
        try:
            outcome = self._red_and_green(change, with_tests)
        except InstallError:
            return "install failed"
        if isinstance(outcome, str):
            return outcome
        return Task(
            instance_id=_id(self.name, commit),
            repo=self.name,
            base_commit=change.base.commit,
            problem_statement=statement,
            patch=patches.between(with_tests, change.head),
            test_patch=patches.between(change.base, with_tests),
            fail_to_pass=outcome[0],
            pass_to_pass=outcome[1],
            created_at=time,
        )

    def _red_and_green(self, change: Change, with_tests: Tree) -> tuple[list[str], list[str]] | str:
        """Return the tests that turn green and those that stay green in both of two runs, or why there are none."""
        verifier = self.app.verifier(
            self.mirror, change.base.commit, self.app.settings.sandbox, factory_files=self.factory_files
        )
        if not (gate := verifier.test_gate):
            return "no test command"
        runs = verifier.stopped_by(self.stop, lambda _: None).runs(lambda _: None)
        old, new = runs.side("its tests alone", with_tests.commit), runs.side("the commit", change.head.commit)
        gate = tests_on_base(runs, old, gate)[0]
        turned: list[set[str]] = []
        kept: list[set[str]] = []
        for again in range(2):
            before, after = runs.run(old, gate, again=again), runs.run(new, gate, again=again)
            if not after.named("passed"):
                return "no test passes here"
            turned.append(set(red_tests(after, before)))
            kept.append(set(before.named("passed")) & set(after.named("passed")))
            if not set.intersection(*turned):
                return "no test turns green"
        return sorted(set.intersection(*turned)), sorted(set.intersection(*kept))


def _statement(message: str, change: Change, code: Sequence[str], tests: Sequence[str]) -> str:
    """Return what a task tells its worker: the commit's message, and the new names that its tests use."""
    added = "\n".join(line for path in tests for line in change.added_lines.get(path, {}).values())
    used = set(re.findall(r"\w+", added))
    lines = [line for path in code if path.endswith(".py") for line in _interface(change, path, used)]
    needed = "\n".join(["", "", "The change must provide:", *lines[:30]]) if lines else ""
    return _TRAILERS.sub("", printable(message)).strip() + needed


def _interface(change: Change, path: str, used: set[str]) -> Iterator[str]:
    old = dict(_definitions(change.base.bytes(path)))
    for name, words in _definitions(change.head.bytes(path)):
        called_as = name.removesuffix(".__init__").rpartition(".")[2]
        if called_as in used and (name not in old or (set(words) - set(old[name])) & used):
            yield f"- `{name}{'(' + ', '.join(words[1:]) + ')' if words[1:] else ''}` in {path}"


def _definitions(source: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yield each class and function, with its bare name and its parameters."""
    waiting = [("", node) for node in parse_or_empty(source).body]
    for prefix, node in waiting:
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, [node.name]
            waiting += [(f"{prefix}{node.name}.", child) for child in node.body]
        elif isinstance(node, FunctionNode):
            given = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
            yield prefix + node.name, [node.name, *(arg.arg for arg in given if arg.arg not in ("self", "cls"))]
