"""Prepares a sandbox for a test command, and reads what its runners leave."""

import contextlib
import json
import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from fleet_rlm.domain.gate import Gate
from fleet_rlm.domain.sandbox import Result, Sandbox
from fleet_rlm.verification.patterns import matcher
from fleet_rlm.verification.results import GateRun, RunBuilder, leaf_of
from fleet_rlm.verification.runners import bun, cargo, go, junit, package_scripts, records
from fleet_rlm.verification.unrunnable.unreported import unreported
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.steps import follow, started_files
from fleet_rlm.workspace.tree import Tree

PROBES = Path(__file__).parents[1] / "probes"
_OUTPUT_READERS = {"go.mod": go.read, "Cargo.toml": cargo.read, "package.json": bun.read}
_OWN_PYTHONPATH = re.compile(r"PYTHONPATH\s*[:?+]?=\s*[\"']?(?:\$[({]?(?:PWD|CURDIR|pwd)[)}]?/?)?([\w./-]*)")


def prepare(sandbox: Sandbox, tree: Tree, gate: Gate, only: Sequence[str], stop_unless: Sequence[str] | None) -> str:
    """Write the probes, and return the script that runs the gate. The last two arguments are as in `Runs.run`."""
    folder = f"{sandbox.scratch}/probe"
    has_javascript = any(path.endswith(("package.json", "js", ".ts")) for path in tree.entries)
    for probe in [*PROBES.glob("*.py"), *(PROBES.glob("*.cjs") if has_javascript else ())]:
        sandbox.write(f"{folder}/{probe.name}", probe.read_bytes())
    request = {"root": sandbox.root, "only": list(only), "stop_unless": stop_unless}
    sandbox.write(f"{folder}/request.json", json.dumps(request).encode())
    for path, content in package_scripts.edited(gate, tree).items():
        sandbox.write(path, content)
    steps = follow(gate.command, Folder(tree))
    commands = "\n".join([gate.command, *(step.text for step in steps)])
    scripts = "\n".join([commands, *map(tree.prose, ("Makefile", *started_files(steps)))])

    names = sorted({leaf_of(name) for name in only})
    is_narrow = bool(only) and all("::" in name for name in only) and all(map(str.isidentifier, names))
    pytest_options = f"--junitxml={shlex.quote(f'{folder}/junit.xml')} --continue-on-collection-errors"
    ours = {
        "FLEET_REPORT": f"{folder}/report",
        "FLEET_REQUEST": f"{folder}/request.json",
        "FLEET_PYTEST_ADDOPTS": pytest_options,
    }
    prepended = {
        "PYTEST_ADDOPTS": pytest_options,
        "GOFLAGS": f"-v -run=^({'|'.join(names)})$" if is_narrow else "-v",
    } | ({"NODE_OPTIONS": _node_options(folder, commands, tree)} if has_javascript else {})

    lines = [f"export {name}={shlex.quote(value)}" for name, value in ours.items()]
    lines += [f'export {name}={shlex.quote(value)}"${{{name}:+ ${name}}}"' for name, value in prepended.items()]
    lines.append(f'export PYTHONPATH={shlex.quote(folder)}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    starts = {"", *(step.folder.path for step in steps)}
    places = {posixpath.join(start, place) for start in starts for place in _OWN_PYTHONPATH.findall(scripts)}
    for place in sorted(places):  # The command replaces our PYTHONPATH, so the probe joins it there.
        link = shlex.quote(posixpath.join(place or ".", "sitecustomize.py"))
        lines.append(f"ln -s {shlex.quote(folder)}/sitecustomize.py {link} 2> /dev/null")
    if gate.junit and (stale := _matching(sandbox, gate.junit)):
        lines.append(f"rm -f -- {shlex.join(stale)}")
    output, command = shlex.quote(f"{folder}/output"), package_scripts.keeping_node_options(gate.command)
    lines += [f"bash -c {shlex.quote(command)} > {output} 2>&1", "code=$?", f"cat {output}", "exit $code"]
    return "\n".join(lines)


def _node_options(folder: str, commands: str, tree: Tree) -> str:
    options = [f"--require={json.dumps(f'{folder}/preload.cjs')}"]
    # A Node that is too old for its own test runner would refuse these flags.
    if re.search(r"--test\b", commands) or tree.grep("[\"']node:test[\"']", "*.*[jt]s"):
        for reporter in (json.dumps(f"{folder}/reporter.cjs"), "spec"):
            options.append(f"--test-reporter={reporter} --test-reporter-destination=stdout")
        if len(re.findall(r"--test-reporter[= ]", commands)) > commands.count("--test-reporter-destination"):
            options.append("--test-reporter-destination=stdout")
    return " ".join(options)


def collect(sandbox: Sandbox, tree: Tree, gate: Gate, result: Result) -> GateRun:
    """Read what the runners reported. JUnit XML serves only for what no probe or reader has heard."""
    folder, builder = f"{sandbox.scratch}/probe", RunBuilder()

    def read(path: str) -> bytes:
        with contextlib.suppress(OSError, ValueError):
            return sandbox.read(path)
        return b""

    records.read(read(f"{folder}/report"), builder, sandbox.root, read)
    readers = [reader for file, reader in _OUTPUT_READERS.items() if any(path.endswith(file) for path in tree.entries)]
    output = read(f"{folder}/output").decode(errors="replace") if readers else ""
    for reader in readers:
        reader(output, builder, tree)
    if gate.junit and (not builder.runners or unreported(gate, builder.run(result), tree)):
        for path in _matching(sandbox, gate.junit):
            junit.read(read(path), builder, tree)
    if not builder.runners:
        junit.read(read(f"{folder}/junit.xml"), builder, tree)
    return builder.run(result)


def output_tail(sandbox: Sandbox) -> str:
    """Return the end of the output of a command that was killed before the script could print it."""
    return sandbox.run(f"tail -c 4000 {shlex.quote(sandbox.scratch)}/probe/output", timeout=60).output


def _matching(sandbox: Sandbox, pattern: str) -> list[str]:
    """Return the files that a glob names. The bash of macOS knows no `**`, so `find` lists them."""
    start = posixpath.dirname(pattern.partition("*")[0]) or "."
    rest = pattern.removeprefix(start).lstrip("/") if pattern.startswith(f"{start}/") else pattern
    env = {"START": posixpath.join(".", start), "LIST": f"{sandbox.scratch}/probe/found"}
    sandbox.run('(cd "$START" && find . -type f -print0) > "$LIST"', timeout=60, env=env)
    matches = matcher(["/" + re.sub(r"([\[\]?\\])", r"\\\1", rest)])
    names = (name.removeprefix("./") for name in os.fsdecode(sandbox.read(env["LIST"])).split("\0") if name)
    return [posixpath.join(start, name) for name in sorted(names) if matches(name)]
