"""Finds what must be built or generated before a JavaScript project's tests can run."""

import json
import re
import shlex
from collections.abc import Sequence

from fleet_rlm.domain.test_files import JAVASCRIPT_GLOBS
from fleet_rlm.workspace.inference import recipes
from fleet_rlm.workspace.inference.folder import Folder, is_within
from fleet_rlm.workspace.inference.javascript_tests import runs_tests
from fleet_rlm.workspace.inference.preparation import variables_for_tests
from fleet_rlm.workspace.inference.project import NOT_A_PROJECT
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, ShellStep, follow
from fleet_rlm.workspace.inference.workflows import CiJob

_GENERATOR = re.compile(r"^(gen|generate|codegen)(\b|$)|:(generate|codegen)$")
_BUILD_SCRIPTS = ("build", "compile", "prepare", "prepack")
_NO_BUILD = {"husky", "simple-git-hooks", "lefthook", "patch-package", "is-ci", "echo", "true", "exit", "git", "test"}


def build_command(folder: Folder, manager: str, test: Sequence[ShellStep], workflows: Sequence[CiJob]) -> str:
    """Return the build that the tests need and do not run themselves, or nothing."""
    scripts, members = recipes.package_scripts(folder), recipes.workspace_members(folder)
    if name := next((name for name in _BUILD_SCRIPTS if builds(follow(scripts.get(name, ""), folder))), None):
        command = f"{manager} run {name}"
    elif any("build" in recipes.package_scripts(member) for member in members):
        everywhere = {"pnpm": "pnpm -r run build", "yarn": "yarn workspaces foreach --all -t run build"}
        is_npm_like = manager not in everywhere or (manager == "yarn" and not recipes.is_berry(folder))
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
    imports_sources = folder.matching(r"""(from |require\()["'](\./|(\.\./)+src)""", *JAVASCRIPT_GLOBS)
    return bool(imports_sources) and not folder.matching("child_process|execa|tinyexec", *JAVASCRIPT_GLOBS)


def builds(steps: Sequence[ShellStep]) -> bool:
    """Return whether a script does more than set up git hooks or patch dependencies."""
    return any(not step.is_followed and step.program not in _NO_BUILD and "husky" not in step.text for step in steps)


def _has_unbuilt_entry(folder: Folder) -> bool:
    """Return whether the file that importing the package loads is missing from the commit."""
    package = folder.json()
    text = json.dumps([package.get(key) for key in ("main", "exports", "bin")])
    entries = [name for name in re.findall(r'(?<!"types": )"([\w./-]+)"(?!:)', text) if not name.endswith(".d.ts")]
    return any(not folder.exists(name) and f"{name}.js" not in folder for name in entries)


def _tests_read_output(folder: Folder) -> bool:
    outputs = ["dist", *(name for name in ("build", "out", "lib", "cjs", "esm", "es") if not folder.exists(name))]
    is_beside = rf"""["'`](\.\.?/)+({"|".join(outputs)})[/"'`]"""
    found = folder.matching(is_beside, *JAVASCRIPT_GLOBS)
    return any(re.search(r"\.[cm]?[jt]sx?$", path) and not NOT_A_PROJECT.search(path) for path in found)


def _is_imported(package: Folder, workspace: Folder) -> bool:
    """Return whether tests, or other members of its workspace, load the package through its entry."""
    name = re.sub(r"[^\w@/-]", ".", str(package.json().get("name")))
    by_name = rf"""(from |require\(|import\()["']{name}["'/]"""
    configs = [path for path in workspace.files if re.fullmatch(r"(vitest|vite|jest)\.config\.\w+", path)]
    if any(re.search(rf"(?m)\W{name}\W.*\Wsrc\b", workspace.text(path)) for path in configs):
        return False  # The runner is told to load its sources by that name.
    if package != workspace:
        importers = workspace.matching(by_name, "*.[jt]s", "*.[jt]sx", "*.m[jt]s")
        return not all(map(NOT_A_PROJECT.search, importers))
    return bool(package.matching(rf"""{by_name}|(from |require\()["']\.\./?["']""", "test/*", "tests/*"))


def _is_built_in_ci(folder: Folder, work: set[tuple[Folder, tuple[str, ...]]], workflows: Sequence[CiJob]) -> bool:
    for job in workflows:
        tests = [step for step in job.steps if runs_tests(step) and is_within(step.folder.path, folder.path)]
        if tests and work <= {(step.folder, step.call) for step in job.steps_before(tests[0])}:
            return True
    return False


def ci_preparation(
    folder: Folder, manager: str, test: Sequence[ShellStep], workflows: Sequence[CiJob]
) -> tuple[list[str], dict[str, str]]:
    """Return the scripts with which CI generates code before these tests, and the variables that it gives them."""
    runners = {(step.folder, step.call) for step in test if runs_tests(step)}
    scripts, own = recipes.package_scripts(folder), {step.call for step in test}
    for job in workflows:
        runner = next((step for step in job.steps if (step.folder, step.call) in runners), None)
        if runner and not job.is_unusual:
            earlier = [step for step in job.steps_before(runner) if step.folder == folder]
            calls = [step.call for step in earlier if step.program in PACKAGE_MANAGERS and step.call not in own]
            names = [word for call in calls for word in call[1:3] if word in scripts and _GENERATOR.search(word)]
            by_scripts = {name for step in test for name in step.env}
            env = {name: value for name, value in variables_for_tests(runner).items() if name not in by_scripts}
            return [f"{manager} run {shlex.quote(name)}" for name in dict.fromkeys(names)], env
    return [], {}
