"""Finds what a project's own commands put around its tests: variables, and steps that generate files."""

import re
import shlex
from collections.abc import Iterator, Mapping

from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, ShellStep, follow, needs_more_than_an_install
from fleet_rlm.workspace.inference.workflows import CiJob

_NOT_FOR_TESTS = re.compile(
    r"(PIP|UV|POETRY|PDM|TOX|NOX|HATCH|COV|COVERAGE|CODECOV|COVERALLS|GITHUB|GH|CARGO|NPM|YARN|HUSKY|FLEET|PRE_COMMIT)(_.*|ENV)?"
    r"|.*(COLORS?|VERSION|TOKEN|_CACHE.*)|NODE_OPTIONS|PATH|HOME|CI|OS|PYTHON|PYTEST_ADDOPTS|PYTHON(UNBUFFERED|DONTWRITEBYTECODE)"
)
_GENERATES = re.compile(
    r"(^|[\W_])(build|gen|generate|codegen|compile|compilemessages|collectstatic|protoc?|make_\w+|fixtures)([\W_]|$)"
)
_CHECKS = re.compile(r"lint|check|format|style|test|wait|install|setup|clean")


def variables_for_tests(step: ShellStep) -> dict[str, str]:
    """Return a step's plain variables, less those that only set up CI's own tools."""
    env = {
        name: value
        for name, value in step.env.items()
        if re.fullmatch(r"[A-Z_][A-Z\d_]*", name) and not _NOT_FOR_TESTS.fullmatch(name)
        if value and not re.search(r"[$`{\n]", value)
    }
    entries = re.findall(r"(?:^|:)(?:\$\{?PWD\}?/|\$\(pwd\)/)?([\w./-]+)", step.env.get("PYTHONPATH", ""))
    return env | ({"PYTHONPATH": ":".join(entries)} if entries else {})


def with_variables(env: Mapping[str, str], command: str) -> str:
    """Put variables before a command. PYTHONPATH is extended and never replaced, since it loads the probe."""
    words = [
        f"{name}={shlex.quote(value)}{':$PYTHONPATH' if name == 'PYTHONPATH' else ''}" for name, value in env.items()
    ]
    return " ".join([*words, command])


def preparation(job: CiJob, runner: ShellStep) -> Iterator[str]:
    """Yield the steps before the tests that generate files. If one fails, the tests that need its files show that."""
    covered: set[str] = set()
    for step in job.steps_before(runner):
        if step.folder != runner.folder or step in job.conditional or step.text in covered or "$" in step.text:
            continue
        program, *words = step.call
        if program == "cp" and len(words) == 2 and words[0] in step.folder and not step.folder.exists(words[1]):
            yield f"(test -e {shlex.quote(words[1])} || {shlex.join(step.call)})"
        elif generates_files(step, by_name=job.origin.startswith(".github/")):
            covered |= {inner.text for inner in follow(shlex.join(step.words), step.folder)}
            is_plain_file = program != "python" and step.words[0] in step.folder
            launcher = ["bash"] if is_plain_file and not step.folder.text(step.words[0]).startswith("#!") else []
            is_script = program == "python" and bool(words)
            command = shlex.join(["python3", *words] if is_script else [*launcher, *step.words])
            yield f"({command}{f' > {step.output}' if step.output else ''} || true)"


def generates_files(step: ShellStep, *, by_name: bool) -> bool:
    """Return whether a step makes files for the tests. CI does much else, so `by_name` asks that its name say so."""
    program, *words = step.call
    if "coverage" in f"{step.text} {step.output}":
        return False
    if program in ("mkdir", "touch") or (step.output and program in ("echo", "printf", "sed")):
        return not any(word.startswith(("/", "~")) for word in words[-1:])
    is_script = "".join(words[:1] if program == "python" else step.words[:1]) in step.folder
    is_tool = program in ("pybabel", "django-admin", "grpc_tools.protoc")
    name = " ".join(step.words[:3])
    is_named = _GENERATES.search(name) and (is_script or is_tool or step.is_followed)
    if "setup.py" in words or not (is_named or (is_script and not by_name and not _CHECKS.search(name))):
        return False
    inner = follow(shlex.join(step.words), step.folder)
    others = {*PACKAGE_MANAGERS, "build", "just", "poe", "task"}
    return not needs_more_than_an_install(inner) and all(called.program not in others for called in inner)
