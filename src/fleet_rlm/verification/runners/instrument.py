"""Prepares a sandbox for a test command, and reads what its runners leave."""

import contextlib
import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.verification.gates import Gate
from fleet_rlm.verification.results import Tally, leaf_of
from fleet_rlm.verification.runners import cargo, go, junit, records
from fleet_rlm.verification.wiring import programs
from fleet_rlm.workspace.tree import Tree

PROBES = Path(__file__).parents[1] / "probes"
_FILES = ("sitecustomize.py", "preload.cjs", "reporter.cjs")
_OWN_PYTHONPATH = re.compile(r"PYTHONPATH\s*[:?+]?=\s*[\"']?(?:\$[({]?(?:PWD|CURDIR|pwd)[)}]?/?)?([\w./-]*)")


def prepare(sandbox: Sandbox, tree: Tree, gate: Gate, only: Sequence[str], trace: Sequence[str]) -> str:
    """The shell script that runs the gate. `only` names tests or units; a runner may run more."""
    folder = f"{sandbox.scratch}/probe"
    for name in _FILES:
        sandbox.write(f"{folder}/{name}", (PROBES / name).read_bytes())
    orders = {"root": sandbox.root, "only": list(only), "trace": list(trace)}
    sandbox.write(f"{folder}/orders.json", json.dumps(orders).encode())
    wiring = "\n".join(
        [gate.command, *(tree.prose(name) for name in ("Makefile", "package.json", *programs(gate.command, tree)))]
    )

    node = [f"--require={json.dumps(f'{folder}/preload.cjs')}"]
    if "--test" in wiring or "node:test" in wiring:  # A Node that is too old for this runner would refuse its flags.
        reporters = [json.dumps(f"{folder}/reporter.cjs"), "spec"]
        unpaired = len(re.findall(r"--test-reporter[= ]", wiring)) > wiring.count("--test-reporter-destination")
        node += [f"--test-reporter={it} --test-reporter-destination=stdout" for it in reporters]
        node += ["--test-reporter-destination=stdout"] * unpaired
    names = sorted({leaf_of(name) for name in only})
    narrow = bool(only) and all("::" in name for name in only) and all(map(str.isidentifier, names))
    env = {
        "FLEET_REPORT": f"{folder}/report",
        "FLEET_ORDERS": f"{folder}/orders.json",
        "PYTEST_ADDOPTS": f"--junitxml={shlex.quote(f'{folder}/junit.xml')} --continue-on-collection-errors",
        "NODE_OPTIONS": " ".join(node),
        "GOFLAGS": "-v" + f" -run=^({'|'.join(names)})$" * narrow,
    } | ({"FLEET_TRACE": "1"} if trace else {})

    lines = [f"export {name}={shlex.quote(value)}" for name, value in env.items()]
    lines.append(f'export PYTHONPATH={shlex.quote(folder)}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    for place in sorted(set(_OWN_PYTHONPATH.findall(wiring))):  # The command replaces ours, so join it there.
        link = shlex.quote(posixpath.join(place or ".", "sitecustomize.py"))
        lines.append(f"ln -s {shlex.quote(folder)}/sitecustomize.py {link} 2> /dev/null")
    if gate.junit:
        lines.append(f"shopt -s globstar nullglob; rm -f -- {_glob(gate.junit)}")
    output = shlex.quote(f"{folder}/output")
    lines += [f"bash -c {shlex.quote(gate.command)} > {output} 2>&1", "code=$?", f"cat {output}", "exit $code"]
    return "\n".join(lines)


def collect(sandbox: Sandbox, tree: Tree, gate: Gate) -> Tally:
    folder, tally = f"{sandbox.scratch}/probe", Tally()

    def read(path: str) -> bytes:
        with contextlib.suppress(OSError, ValueError):
            return sandbox.read(path)
        return b""

    records.read(read(f"{folder}/report"), tally, sandbox.root, read)
    if any(path.endswith(("go.mod", "Cargo.toml")) for path in tree.entries):
        output = read(f"{folder}/output").decode(errors="replace")
        go.read(output, tally, tree)
        cargo.read(output, tally, tree)
    if gate.junit and not tally.runners:
        listing = sandbox.run(
            f"shopt -s globstar nullglob; printf '%s\\0' {_glob(gate.junit)} > {shlex.quote(folder)}/found", timeout=60
        )
        for path in read(f"{folder}/found").decode(errors="replace").split("\0") if listing.ok else ():
            junit.read(read(path), tally, tree)
    if not tally.runners:
        junit.read(read(f"{folder}/junit.xml"), tally, tree)
    return tally


def last_words(sandbox: Sandbox) -> str:
    """The output of a command that was killed before the script could print it."""
    return sandbox.run(f"tail -c 4000 {shlex.quote(sandbox.scratch)}/probe/output", timeout=60).output


def _glob(pattern: str) -> str:
    return "*".join(shlex.quote(part) if part else "" for part in pattern.split("*"))
