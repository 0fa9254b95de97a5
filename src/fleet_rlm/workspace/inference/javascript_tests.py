"""Finds the command that runs a JavaScript project's tests."""

import re
import shlex
from collections.abc import Sequence

from fleet_rlm.domain.test_files import JAVASCRIPT_GLOBS, is_collected
from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder, table
from fleet_rlm.workspace.inference.project import JAVASCRIPT, NOT_A_PROJECT
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, ShellStep, follow, needs_more_than_an_install
from fleet_rlm.workspace.inference.workflows import CiJob

_TEST_SCRIPTS = ("test", "tests", "test:unit", "test-unit", "unit", "test:node", "test:run", "test:ci", "test:js")
_RUNNERS = {"jest", "vitest", "mocha", "_mocha", "ava", "tap", "tape", "uvu", "jasmine", "borp", "qunit", "lab"}
_BROWSERS = {"playwright", "cypress", "karma", "wdio", "testcafe", "nightwatch", "web-test-runner", "wtr", "testem"}
_BROWSERS |= {"zuul", "airtap", "playwright-test"}


def runs_tests(step: ShellStep) -> bool:
    program, *words = step.call
    if needs_browser(step):
        return False
    if program in ("node", "tsx", "c8", "nyc", "dotenv", "istanbul", *PACKAGE_MANAGERS) and not step.is_followed:
        names = {part for word in words for part in re.split(r"[/.]", word)}
        return "--test" in words or bool(names & {*_RUNNERS, "test", "tests"})
    return program in _RUNNERS or (program in ("react-scripts", "craco", "vue-cli-service") and "test" in str(words))


def needs_browser(step: ShellStep) -> bool:
    is_launcher = step.program in ("node", "dotenv", *PACKAGE_MANAGERS) and not step.is_followed
    programs = step.call if is_launcher else step.call[:1]
    return bool(_BROWSERS.intersection(programs)) or step.call[:2] in (("ng", "test"), ("ember", "test"))


def find_test_command(folder: Folder, manager: str, workflows: Sequence[CiJob]) -> str | None:
    """Choose the script `test`, unless it needs what the sandbox lacks and other scripts run tests without that."""
    scripts = recipes.package_scripts(folder)
    in_ci = [
        word
        for job in workflows
        for step in job.steps
        if not job.is_unusual and step.folder == folder and step.program in PACKAGE_MANAGERS
        for word in step.call[1:3]
    ]
    usual = [name for name in _TEST_SCRIPTS if name in scripts and _does_something(follow(scripts[name], folder))]
    own = [name for name in scripts if not name.startswith(("pre", "post"))]
    others = [name for name in own if re.search(r"test|spec|jest|mocha", name)]
    whole = follow(f"npm run {usual[0]}", folder) if usual else []
    if not _works_here(whole) and (parts := _usable_parts(folder, whole)):
        return " && ".join(f"{manager} run {shlex.quote(name)}" for name in parts)
    for name in dict.fromkeys([*usual[:1], *(name for name in in_ci if name in scripts), *usual, *others]):
        steps = follow(f"npm run {shlex.quote(name)}", folder)
        is_named = name in ("test", "tests") and name in usual
        if (is_named or any(map(runs_tests, steps))) and _works_here(steps):
            return f"{manager} run {shlex.quote(name)}"
    if command := _for_members(folder, manager):
        return command
    if watching := re.fullmatch(r"(jest|vitest|mocha)( [\w ./=-]*)?", scripts.get("test", "")):
        return re.sub(r" (--watch(All)?|-w|watch|--ui)\b", "", f"npx {watching[0]}")
    if usual:
        return f"{manager} run {usual[0]}"
    direct = [step for job in workflows for step in job.steps if step.folder == folder and "$" not in step.text]
    runner = next((step for step in direct if runs_tests(step) and step.program in ("node", *_RUNNERS)), None)
    if runner and _works_here([runner]):
        return shlex.join(runner.words if runner.program == "node" else ("npx", *runner.call))
    return _without_script(folder)


def _usable_parts(folder: Folder, whole: Sequence[ShellStep]) -> list[str]:
    """Return the scripts that a larger one calls, and that run tests without needing anything more."""
    left = {step.call for step in whole if runs_tests(step)}
    names = []
    for name in recipes.package_scripts(folder):
        steps = follow(f"npm run {shlex.quote(name)}", folder)
        if (runners := {step.call for step in steps if runs_tests(step)}) and runners <= left and _works_here(steps):
            names.append(name)
            left -= runners
    return names


def _does_something(steps: Sequence[ShellStep]) -> bool:
    """Return whether a script does more than say that there are no tests, as the one from `npm init` does."""
    return any(step.program not in ("echo", "exit", "true") for step in steps)


def _works_here(steps: Sequence[ShellStep]) -> bool:
    """Return whether the steps can be a gate. turbo and nx cannot: they cache, and hide the probes' variables."""
    watches = any({"--watch", "--watchAll", "--ui", "watch"}.intersection(step.call) for step in steps)
    is_cached = any(step.program in ("turbo", "nx") for step in steps)
    return not (watches or is_cached or any(map(needs_browser, steps)) or needs_more_than_an_install(steps))


def _for_members(folder: Folder, manager: str) -> str | None:
    members = {member: follow("npm run test", member) for member in recipes.workspace_members(folder)}
    tested = [member for member, steps in members.items() if _does_something(steps[1:])]
    usable = [
        member for member in tested if _works_here(members[member]) and not NOT_A_PROJECT.search(f"{member.path}/")
    ]
    if not usable:
        return None
    is_all = len(usable) == sum(len(steps) > 1 for steps in members.values())
    paths = [] if is_all else [shlex.quote(f"./{folder.relative(member.path)}") for member in usable]
    if manager == "pnpm":
        return " ".join(["pnpm -r --no-bail", *(f"--filter {path}" for path in paths), "run test"])
    if manager == "yarn" and recipes.is_berry(folder):
        return " ".join(["yarn workspaces foreach --all", *(f"--include {path[2:]}" for path in paths), "run test"])
    return " ".join(["npm run test --if-present", *([f"-w {path}" for path in paths] or ["--workspaces"])])


def _without_script(folder: Folder) -> str | None:
    if not any(is_collected(path, JAVASCRIPT) for path in folder.files):
        return None
    known = table(folder.json(), "devDependencies")
    if runner := next((name for name in ("vitest", "jest", "mocha", "ava") if name in known), None):
        return "npx vitest run" if runner == "vitest" else f"npx {runner}"
    if folder.matching("""["']bun:test["']""", *JAVASCRIPT_GLOBS):
        return "bun test"
    return "node --test" if folder.matching("""["']node:test["']""", *JAVASCRIPT_GLOBS) else None
