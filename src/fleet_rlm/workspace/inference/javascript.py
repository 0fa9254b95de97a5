"""Finds a repository's JavaScript projects, each with its install and its checks."""

import json
import re
import shlex
from collections.abc import Sequence

from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder, is_within, table
from fleet_rlm.workspace.inference.project import (
    JAVASCRIPT,
    NOT_A_PROJECT,
    TEST,
    Check,
    Project,
    named_checks,
    rewrites_files,
)
from fleet_rlm.workspace.inference.shell import in_folder
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, Step, follow, needs_more_than_an_install
from fleet_rlm.workspace.inference.workflows import Job

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_TEST_SCRIPTS = ("test", "tests", "test:unit", "test-unit", "unit", "test:node", "test:run", "test:ci", "test:js")
_RUNNERS = {"jest", "vitest", "mocha", "_mocha", "ava", "tap", "tape", "uvu", "jasmine", "borp", "qunit", "lab"}
_BROWSERS = {"playwright", "cypress", "karma", "wdio", "testcafe", "nightwatch", "web-test-runner", "wtr", "testem"}
_BROWSERS |= {"zuul", "airtap", "playwright-test"}
_TEST_FILES = ("*.test.*", "*.spec.*", "test.*", "test/*", "tests/*", "*/test/*", "*/tests/*", "*__tests__/*")
_NO_BUILD = {"husky", "simple-git-hooks", "lefthook", "patch-package", "is-ci", "echo", "true", "exit", "git", "test"}
_NEEDS_BROWSERS = (
    "Its tests need a browser, which is not installed for them. To run them, or to leave them out, name the "
    "`commands` in .factory/services.yaml; `fleet-rlm init` writes a start."
)


def folders(root: Folder) -> list[Folder]:
    """Those with an install of their own. The members of a workspace belong to its install."""
    paths = sorted(path.removesuffix("package.json") for path in root.files if f"/{path}".endswith("/package.json"))
    found: list[Folder] = []
    members: set[Folder] = set()
    for path in paths:
        is_own = not NOT_A_PROJECT.search(path) and not re.search(r"(^|/)(tests?|__tests__|spec)/", path)
        if is_own and (folder := root.at(path)) not in members:
            found.append(folder)
            members.update(recipes.workspace_members(folder))
    return found


def manager_of(folder: Folder) -> str:
    declared = str(folder.json().get("packageManager")).partition("@")[0]
    return declared if declared in PACKAGE_MANAGERS else _LOCKS.get(folder.first(*_LOCKS) or "", "npm")


def is_berry(folder: Folder) -> bool:
    """Whether the project's yarn is version 2 or later."""
    if pinned := re.match(r"yarn@(\d+)", str(folder.json().get("packageManager"))):
        return pinned[1] != "1"
    return ".yarnrc.yml" in folder or "\n__metadata:" in f"\n{folder.text('yarn.lock')}"


def runs_tests(step: Step) -> bool:
    program, *words = step.call
    if program in ("node", "tsx", "c8", "nyc", "dotenv", "istanbul", *PACKAGE_MANAGERS) and not step.is_followed:
        names = {part for word in words for part in re.split(r"[/.]", word)}
        return "--test" in words or bool(names & {*_RUNNERS, "test", "tests"})
    return program in _RUNNERS or (program in ("react-scripts", "craco", "vue-cli-service") and "test" in str(words))


def _needs_browser(step: Step) -> bool:
    programs = step.call[:2] if step.program in PACKAGE_MANAGERS and not step.is_followed else step.call[:1]
    return bool(_BROWSERS.intersection(programs)) or step.call[:2] in (("ng", "test"), ("ember", "test"))


def project(folder: Folder, workflows: Sequence[Job]) -> Project:
    manager, scripts = manager_of(folder), recipes.package_scripts(folder)
    origin, probe = folder.locate("package.json"), in_folder(folder.path, f"command -v {manager}")
    members = recipes.workspace_members(folder)
    keys = ("dependencies", "devDependencies")
    has_dependencies = any(place.json().get(key) for place in (folder, *members) for key in keys)
    checks, build, obstacle = [], "", ""
    if test := _test_command(folder, manager, workflows):
        steps = follow(test, folder)
        if any(map(_needs_browser, steps)) and not any(map(runs_tests, steps)):
            obstacle, probe = _NEEDS_BROWSERS, in_folder(folder.path, "test -d node_modules")
        else:
            build = _build_command(folder, manager, steps, workflows)
        command = in_folder(folder.path, f"{build} && {test}" if build else test)
        checks.append(Check(TEST, command, origin, probe, folder.path, JAVASCRIPT))
    for name, script in named_checks(scripts) if not obstacle else ():
        usable = (key for key in (script, f"{script}:check", f"{script}:ci") if key in scripts and name != TEST)
        if key := next((key for key in usable if not rewrites_files(follow(f"npm run {key}", folder))), None):
            checks.append(
                Check(name, in_folder(folder.path, f"{manager} run {key}"), origin, probe, folder.path, JAVASCRIPT)
            )
    return Project(
        folder.path,
        JAVASCRIPT,
        tuple(in_folder(folder.path, command) for command in _installs(folder, manager)),
        tuple(checks),
        in_folder(folder.path, build) if build else "",
        obstacle,
        has_dependencies,
    )


def _installs(folder: Folder, manager: str) -> list[str]:
    """The last does without install scripts, which often download a browser or a binary that tests do not use."""
    if manager == "npm":
        install = "npm install" if folder.first(*_LOCKS) else "npm install --no-package-lock"
        return [install, f"{install} --legacy-peer-deps", f"{install} --legacy-peer-deps --ignore-scripts"]
    if manager == "yarn" and is_berry(folder):
        return ["yarn install", "yarn install --mode=skip-build"]
    install = "pnpm install --no-frozen-lockfile" if manager == "pnpm" else f"{manager} install"
    return [install, f"{install} --ignore-scripts{' --ignore-engines' if manager == 'yarn' else ''}"]


def _test_command(folder: Folder, manager: str, workflows: Sequence[Job]) -> str | None:
    """The script `test`, unless it needs what the sandbox lacks and other scripts run tests without that."""
    scripts = recipes.package_scripts(folder)
    in_ci = [
        word
        for job in workflows
        for step in job.steps
        if not job.is_unusual and step.folder == folder and step.program in PACKAGE_MANAGERS
        for word in step.call[1:3]
    ]
    usual = [name for name in _TEST_SCRIPTS if name in scripts and _does_something(follow(scripts[name], folder))]
    others = [
        name for name in scripts if re.search(r"test|spec|jest|mocha", name) and not name.startswith(("pre", "post"))
    ]
    for name in dict.fromkeys([*usual[:1], *(name for name in in_ci if name in scripts), *usual, *others]):
        steps = follow(f"npm run {shlex.quote(name)}", folder)
        is_named = name in ("test", "tests") and name in usual
        if (is_named or any(map(runs_tests, steps))) and _works_here(steps):
            return f"{manager} run {shlex.quote(name)}"
    if command := _for_members(folder, manager):
        return command
    if watching := re.fullmatch(r"(jest|vitest|mocha)( [\w ./=-]*)?", scripts.get("test", "")):
        return re.sub(r" (--watch(All)?|-w|watch|--ui)\b", "", f"npx {watching[0]}")
    return f"{manager} run {usual[0]}" if usual else _without_script(folder)


def _does_something(steps: Sequence[Step]) -> bool:
    """`npm init` writes a script that only says that there are no tests."""
    return any(step.program not in ("echo", "exit", "true") for step in steps)


def _works_here(steps: Sequence[Step]) -> bool:
    """turbo and nx answer from their caches and hide the variables through which a runner is heard."""
    watches = any({"--watch", "--watchAll", "--ui", "watch"}.intersection(step.call) for step in steps)
    is_cached = any(step.program in ("turbo", "nx") for step in steps)
    return not (watches or is_cached or any(map(_needs_browser, steps)) or needs_more_than_an_install(steps))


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
    if manager == "yarn" and is_berry(folder):
        return " ".join(["yarn workspaces foreach --all", *(f"--include {path[2:]}" for path in paths), "run test"])
    return " ".join(["npm run test --if-present", *([f"-w {path}" for path in paths] or ["--workspaces"])])


def _without_script(folder: Folder) -> str | None:
    if not any(re.search(r"(\.(test|spec)|(^|/)(test|__tests__)/.*)\.[cm]?[jt]sx?$", path) for path in folder.files):
        return None
    known = table(folder.json(), "devDependencies")
    for name, command in (
        ("vitest", "npx vitest run"),
        ("jest", "npx jest"),
        ("mocha", "npx mocha"),
        ("ava", "npx ava"),
    ):
        if name in known:
            return command
    return "node --test" if folder.matching("""["']node:test["']""", *_TEST_FILES) else None


def _build_command(folder: Folder, manager: str, test: Sequence[Step], workflows: Sequence[Job]) -> str:
    """The build that the tests need and do not run themselves, or nothing."""
    scripts, members = recipes.package_scripts(folder), recipes.workspace_members(folder)
    names = [
        name for name in ("build", "compile", "prepare", "prepack") if builds(follow(scripts.get(name, ""), folder))
    ]
    if names:
        command = f"{manager} run {names[0]}"
    elif any("build" in recipes.package_scripts(member) for member in members):
        everywhere = {"pnpm": "pnpm -r run build", "yarn": "yarn workspaces foreach --all -t run build"}
        is_npm_like = manager not in everywhere or (manager == "yarn" and not is_berry(folder))
        command = "npm run build --if-present --workspaces" if is_npm_like else everywhere[manager]
    else:
        return ""
    work = {(step.folder, step.call) for step in follow(command, folder) if not step.is_followed}
    if work <= {(step.folder, step.call) for step in test}:
        return ""
    unbuilt = [place for place in (folder, *members) if _has_unbuilt_entry(place)]
    is_needed = _tests_read_output(folder) or any(_is_imported(place, folder) for place in unbuilt)
    is_likely = bool(unbuilt) and _is_built_in_ci(folder, work, workflows) and not _tests_use_only_sources(folder)
    return command if is_needed or is_likely else ""


def _tests_use_only_sources(folder: Folder) -> bool:
    imports_sources = folder.matching(r"""(from |require\()["'](\./|(\.\./)+src)""", *_TEST_FILES)
    return bool(imports_sources) and not folder.matching("child_process|execa|tinyexec", *_TEST_FILES)


def builds(steps: Sequence[Step]) -> bool:
    """Whether a script does more than set up git hooks or patch dependencies."""
    return any(not step.is_followed and step.program not in _NO_BUILD and "husky" not in step.text for step in steps)


def _has_unbuilt_entry(folder: Folder) -> bool:
    """Whether the file that importing the package loads is missing from the commit."""
    package = folder.json()
    text = json.dumps([package.get(key) for key in ("main", "exports", "bin")])
    entries = [name for name in re.findall(r'(?<!"types": )"([\w./-]+)"(?!:)', text) if not name.endswith(".d.ts")]
    return any(not folder.exists(name) and f"{name}.js" not in folder for name in entries)


def _tests_read_output(folder: Folder) -> bool:
    outputs = ["dist", *(name for name in ("build", "out", "lib", "cjs", "esm", "es") if not folder.exists(name))]
    is_beside = rf"""["'`](\.\.?/)+({"|".join(outputs)})[/"'`]"""
    found = folder.matching(is_beside, *_TEST_FILES)
    return any(re.search(r"\.[cm]?[jt]sx?$", path) and not NOT_A_PROJECT.search(path) for path in found)


def _is_imported(package: Folder, workspace: Folder) -> bool:
    """Whether tests, or other members of its workspace, load the package through its entry."""
    name = re.sub(r"[^\w@/-]", ".", str(package.json().get("name")))
    by_name = rf"""(from |require\(|import\()["']{name}["'/]"""
    if package != workspace:
        return any(
            not NOT_A_PROJECT.search(path) for path in workspace.matching(by_name, "*.[jt]s", "*.[jt]sx", "*.m[jt]s")
        )
    return bool(package.matching(rf"""{by_name}|(from |require\()["']\.\./?["']""", "test/*", "tests/*"))


def _is_built_in_ci(folder: Folder, work: set[tuple[Folder, tuple[str, ...]]], workflows: Sequence[Job]) -> bool:
    for job in workflows:
        tests = [n for n, step in enumerate(job.steps) if runs_tests(step) and is_within(step.folder.path, folder.path)]
        if tests and work <= {(step.folder, step.call) for step in job.steps[: tests[0]]}:
            return True
    return False
