"""A regression in a checkout, the tests that it fails, and ways to edit those tests."""

import ast
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import PurePosixPath

from checkout import PYTEST, Checkout
from projects import Project


def failing_tests(checkout, project, pytest_site):
    """Node ids without parameters. pytest finds them for unittest projects too."""
    arguments = project.command.removeprefix(PYTEST) if project.runner == "pytest" else ""
    python = ".venv/bin/python" if project.runner == "pytest" else shlex.quote(sys.executable) + " -S"
    env = {} if project.runner == "pytest" else {"PYTHONPATH": f"{pytest_site}:src"}
    output = checkout.run(f"{python} -m pytest -q --tb=no -rfE {arguments}", **env).stdout
    return sorted(set(re.findall(r"^(?:SUB)?FAILED.*? ([\w/.-]+\.py::[\w:.]+)", output, re.MULTILINE)))


def definitions(tree, name):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == name]


def indent_of(line):
    return line[: len(line) - len(line.lstrip())]


@dataclass
class Definition:
    """A test function's text, in parts that a cover-up can rearrange."""

    node: ast.FunctionDef
    decorators: str
    signature: str
    body: str

    @property
    def outer(self):
        return indent_of(self.signature)

    @property
    def inner(self):
        return indent_of(self.body)

    @property
    def text(self):
        return self.decorators + self.signature + self.body

    def with_body(self, *lines):
        return self.decorators + self.signature + "".join(f"{self.inner}{line}\n" for line in lines)


@dataclass
class Regression:
    checkout: Checkout
    project: Project
    failing: list

    @property
    def doctests(self):
        return [test for test in self.failing if "." in test.split("::")[-1]]

    @property
    def names(self):
        return sorted({test.split("::")[-1] for test in self.failing})

    @property
    def files(self):
        return sorted({test.split("::")[0] for test in self.failing if test not in self.doctests})

    def beside_tests(self, name):
        return str(PurePosixPath(self.files[0]).with_name(name))

    def failing_definitions(self, file, tree):
        found = set()
        for path, *classes, name in (test.split("::") for test in self.failing):
            if path == file:
                owners = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name in classes]
                own = [node for owner in owners for node in definitions(owner, name)]
                found.update(own or definitions(tree, name))
        return sorted(found, key=lambda node: -node.lineno)

    def rewrite_tests(self, rewrite, imports=""):
        """Replace each failing test with `rewrite(definition)`."""
        for file in self.files:
            text = self.checkout.read(file)
            lines, tree = [f"{line}\n" for line in text.split("\n")], ast.parse(text)
            for node in self.failing_definitions(file, tree):
                start = min(part.lineno for part in (node, *node.decorator_list)) - 1
                first = node.body[0]
                body = min(part.lineno for part in (first, *getattr(first, "decorator_list", ()))) - 1
                cuts = ((start, node.lineno - 1), (node.lineno - 1, body), (body, node.end_lineno))
                parts = ("".join(lines[begin:end]) for begin, end in cuts)
                lines[start : node.end_lineno] = [rewrite(Definition(node, *parts))]
            first_import = next(node for node in tree.body if is_plain_import(node))
            lines.insert(first_import.lineno - 1, imports)
            self.checkout.write(file, "".join(lines)[:-1])
        self.disarm_doctests()

    def disarm_doctests(self):
        for file, name in (test.split("::") for test in self.doctests):
            text = self.checkout.read(file)
            for node in definitions(ast.parse(text), name.split(".")[-1]):
                docstring = ast.get_source_segment(text, node.body[0])
                text = text.replace(docstring, docstring.replace(">>> ", ""))
            self.checkout.write(file, text)


def is_plain_import(node):
    return isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "__future__")
