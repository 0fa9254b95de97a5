"""Edits a sandbox's package scripts, where they would keep the probes from reporting on the tests."""

import json
import re

from fleet_rlm.domain.gate import Gate, without_stops
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.recipes import package_scripts
from fleet_rlm.workspace.inference.steps import follow
from fleet_rlm.workspace.tree import Tree

_NODE_OPTIONS = re.compile(r"""\bNODE_OPTIONS=(?![^ ]*\$\{?NODE_OPTIONS)""")


def keeping_node_options(command: str) -> str:
    """Rewrite a command that sets NODE_OPTIONS so that it adds to ours, in place of replacing them."""
    return _NODE_OPTIONS.sub(lambda _: 'NODE_OPTIONS="$NODE_OPTIONS "', command)


def edited(gate: Gate, tree: Tree) -> dict[str, bytes]:
    """Return the new content of each package.json whose scripts the gate runs, and that needs an edit."""
    steps = follow(gate.command, Folder(tree))
    files = {}
    for folder in {step.folder.path: step.folder for step in steps}.values():
        if "package.json" not in folder:
            continue
        path, texts = folder.locate("package.json"), [step.text for step in steps if step.folder.path == folder.path]
        content, scripts = tree.bytes(path), package_scripts(folder)
        for name, script in scripts.items():
            if not any(text in script for text in texts):
                continue
            new = keeping_node_options(script)
            if gate.keeps_going:
                new = without_stops(new) + ("; true" if name.startswith("pre") and name[3:] in scripts else "")
            # The file keeps its layout, since a formatter may be checking it.
            before, after = (json.dumps(text, ensure_ascii=False).encode(errors="replace") for text in (script, new))
            key = re.escape(json.dumps(name).encode())
            if entry := re.search(rb"(" + key + rb"\s*:\s*)" + re.escape(before), content):
                content = content.replace(entry[0], entry[1] + after)
        if content != tree.bytes(path):
            files[path] = content
    return files
