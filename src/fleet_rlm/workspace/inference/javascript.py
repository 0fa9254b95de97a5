"""Finds a repository's JavaScript projects, each with its install and its checks."""

import re
from collections.abc import Sequence

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.javascript_builds import around_in_ci, build_command
from fleet_rlm.workspace.inference.javascript_tests import find_test_command, needs_browser, runs_tests
from fleet_rlm.workspace.inference.package_managers import LOCKS, is_berry, manager_of
from fleet_rlm.workspace.inference.preparation import with_variables
from fleet_rlm.workspace.inference.project import JAVASCRIPT, NOT_A_PROJECT, Project, named_checks, rewrites_files
from fleet_rlm.workspace.inference.shell import in_folder
from fleet_rlm.workspace.inference.steps import follow
from fleet_rlm.workspace.inference.workflows import Job

_NEEDS_BROWSERS = "The project is not installed, since its tests need a browser."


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


def project(folder: Folder, workflows: Sequence[Job]) -> Project:
    manager, scripts = manager_of(folder), recipes.package_scripts(folder)
    origin, probe = folder.locate("package.json"), in_folder(folder.path, f"command -v {manager}")
    members = recipes.workspace_members(folder)
    keys = ("dependencies", "devDependencies")
    has_dependencies = any(place.json().get(key) for place in (folder, *members) for key in keys)
    checks, build, obstacle = [], "", ""
    if test := find_test_command(folder, manager, workflows):
        steps = follow(test, folder)
        if any(map(needs_browser, steps)) and not any(map(runs_tests, steps)):
            obstacle, probe = _NEEDS_BROWSERS, in_folder(folder.path, "test -d node_modules")
        else:
            build = build_command(folder, manager, steps, workflows)
        generators, env = around_in_ci(folder, manager, steps, workflows)
        build = " && ".join(filter(None, [*generators, build]))
        test = " && ".join(with_variables(env, part) for part in test.split(" && "))
        command = in_folder(folder.path, f"{build} && {test}" if build else test)
        kept = {step.call for step in steps}
        dropped = [step for step in follow("npm run test", folder) if needs_browser(step) and step.call not in kept]
        left_out = tuple(dict.fromkeys(step.text for step in dropped))
        checks.append(Gate(TEST, command, origin, probe, folder.path, JAVASCRIPT, left_out=left_out))
    for name, script in named_checks(scripts) if not obstacle else ():
        usable = (key for key in (script, f"{script}:check", f"{script}:ci") if key in scripts and name != TEST)
        if key := next((key for key in usable if not rewrites_files(follow(f"npm run {key}", folder))), None):
            checks.append(
                Gate(name, in_folder(folder.path, f"{manager} run {key}"), origin, probe, folder.path, JAVASCRIPT)
            )
    return Project(
        folder.path,
        JAVASCRIPT,
        tuple(in_folder(folder.path, command) for command in _installs(folder, manager, workflows)),
        tuple(checks),
        in_folder(folder.path, build) if build else "",
        obstacle,
        has_dependencies,
    )


def _installs(folder: Folder, manager: str, workflows: Sequence[Job]) -> list[str]:
    """The last does without install scripts, which often download a browser or a binary that tests do not use."""
    if manager == "npm":
        install = "npm install" if folder.first(*LOCKS) else "npm install --no-package-lock"
        lenient = [f"{install} --legacy-peer-deps", f"{install} --legacy-peer-deps --ignore-scripts"]
        in_ci = [step for job in workflows for step in job.steps if step.folder == folder and not job.is_unusual]
        return lenient if any("--legacy-peer-deps" in step.call for step in in_ci) else [install, *lenient]
    if manager == "yarn" and is_berry(folder):
        return ["yarn install", "yarn install --mode=skip-build"]
    install = "pnpm install --no-frozen-lockfile" if manager == "pnpm" else f"{manager} install"
    return [install, f"{install} --ignore-scripts{' --ignore-engines' if manager == 'yarn' else ''}"]
