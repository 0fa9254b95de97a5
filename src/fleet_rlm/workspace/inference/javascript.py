"""Finds a repository's JavaScript projects, each with its install and its gates."""

from collections.abc import Sequence

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.domain.test_files import is_inside_tests
from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.javascript_builds import build_command, ci_preparation
from fleet_rlm.workspace.inference.javascript_tests import find_test_command, needs_browser, runs_tests
from fleet_rlm.workspace.inference.preparation import with_variables
from fleet_rlm.workspace.inference.project import JAVASCRIPT, NOT_A_PROJECT, Project, named_gates, rewrites_files
from fleet_rlm.workspace.inference.shell import in_folder
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, follow
from fleet_rlm.workspace.inference.workflows import CiJob

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_NEEDS_BROWSERS = "The project is not installed, since its tests need a browser."


def folders(root: Folder) -> list[Folder]:
    """Return the folders with an install of their own. The members of a workspace belong to its install."""
    found: list[Folder] = []
    members: set[Folder] = set()
    for path in root.folders_with("package.json"):
        is_own = not NOT_A_PROJECT.search(path) and not is_inside_tests(path, JAVASCRIPT)
        if is_own and (folder := root.at(path)) not in members:
            found.append(folder)
            members.update(recipes.workspace_members(folder))
    return found


def project(folder: Folder, workflows: Sequence[CiJob]) -> Project:
    folder.warn_unless_json("package.json")
    manager, scripts = _manager(folder), recipes.package_scripts(folder)
    origin, probe = folder.locate("package.json"), in_folder(folder.path, f"command -v {manager}")
    members = recipes.workspace_members(folder)
    keys = ("dependencies", "devDependencies")
    has_dependencies = any(place.json().get(key) for place in (folder, *members) for key in keys)
    gates, build, obstacle = [], "", ""
    if test := find_test_command(folder, manager, workflows):
        steps = follow(test, folder)
        if any(map(needs_browser, steps)) and not any(map(runs_tests, steps)):
            obstacle, probe = _NEEDS_BROWSERS, in_folder(folder.path, "test -d node_modules")
        else:
            build = build_command(folder, manager, steps, workflows)
        generators, env = ci_preparation(folder, manager, steps, workflows)
        build = " && ".join(filter(None, [*generators, build]))
        test = " && ".join(with_variables(env, part) for part in test.split(" && "))
        command = in_folder(folder.path, f"{build} && {test}" if build else test)
        kept = {step.call for step in steps}
        dropped = [step for step in follow("npm run test", folder) if needs_browser(step) and step.call not in kept]
        left_out = tuple(dict.fromkeys(step.text for step in dropped))
        gates.append(Gate(TEST, command, origin, probe, folder.path, JAVASCRIPT, left_out=left_out))
    for name, script in named_gates(scripts) if not obstacle else ():
        usable = (key for key in (script, f"{script}:check", f"{script}:ci") if key in scripts and name != TEST)
        if key := next((key for key in usable if not rewrites_files(follow(f"npm run {key}", folder))), None):
            command = in_folder(folder.path, f"{manager} run {key}")
            gates.append(Gate(name, command, origin, probe, folder.path, JAVASCRIPT))
    installs = tuple(in_folder(folder.path, command) for command in _installs(folder, manager, workflows))
    build = in_folder(folder.path, build) if build else ""
    return Project(folder.path, JAVASCRIPT, installs, tuple(gates), build, obstacle, has_dependencies)


def _manager(folder: Folder) -> str:
    declared = str(folder.json().get("packageManager")).partition("@")[0]
    return declared if declared in PACKAGE_MANAGERS else _LOCKS.get(folder.first(*_LOCKS) or "", "npm")


def _installs(folder: Folder, manager: str, workflows: Sequence[CiJob]) -> list[str]:
    """Return the installs to try. The last skips install scripts, which often download what tests do not use."""
    if manager == "npm":
        install = "npm install" if folder.first(*_LOCKS) else "npm install --no-package-lock"
        lenient = [f"{install} --legacy-peer-deps", f"{install} --legacy-peer-deps --ignore-scripts"]
        in_ci = [step for job in workflows for step in job.steps if step.folder == folder and not job.is_unusual]
        return lenient if any("--legacy-peer-deps" in step.call for step in in_ci) else [install, *lenient]
    if manager == "yarn" and recipes.is_berry(folder):
        return ["yarn install", "yarn install --mode=skip-build"]
    install = "pnpm install --no-frozen-lockfile" if manager == "pnpm" else f"{manager} install"
    return [install, f"{install} --ignore-scripts{' --ignore-engines' if manager == 'yarn' else ''}"]
