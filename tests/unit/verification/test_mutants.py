"""Markers must not change what code does, and every mutant must still be valid code."""

import ast
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet_rlm.verification.mutation import markers, mutants
from fleet_rlm.verification.mutation.changed_code import ChangedFile
from fleet_rlm.verification.mutation.functions import functions
from fleet_rlm.verification.sources import edited_tests, javascript_source, syntax
from fleet_rlm.verification.sources.declarations import Comparison
from fleet_rlm.verification.sources.syntax import SourceFile


def all_new(path, content):
    file = SourceFile(path, content if isinstance(content, bytes) else content.encode())
    found = tuple(functions(file))
    return ChangedFile(file, range(1, file.content.count(b"\n") + 2), found, found, frozenset())


def every_mutant(changed):
    gutted = [mutant for function in changed.functions for mutant in mutants.gutted(function, {"int"})]
    return [*gutted, *mutants.small_mutants([changed])]


@pytest.mark.parametrize("module", ["textwrap", "fnmatch", "contextlib", "asyncio/locks", "dataclasses"])
def test_markers_and_mutants_of_real_modules_compile(module):
    changed = all_new("m.py", Path(sysconfig.get_path("stdlib"), f"{module}.py").read_bytes())
    found = every_mutant(changed)
    for content in [markers.with_markers(changed), *(mutant.content for mutant in found[:: len(found) // 40])]:
        assert content != changed.file.content and compile(content, "m.py", "exec")


PYTHON_LINES = [
    "if a: return a, 1", "a += 1; a *= 2", "for b in range(2):\n\t\ta = a - b\n\telse:\n\t\tpass", "# é",
    "try:\n\t\ta = 1 // a\n\texcept ZeroDivisionError:\n\t\ta = 9", "a = (lambda b: b + 1)(\n\t\ta)", "return(a)",
    "def g(b): return b * 2\n\ta = g(a)", "while a > 5: a -= 2", "a = len(f'{a!r:>3}' 'x') + \\\n\t\t1",
    "match a:\n\t\tcase 1: a = 7\n\t\tcase _:\n\t\t\ta = a is not None", "class C: b = 2\n\ta += C.b",
]  # fmt: skip


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PYTHON_LINES), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_markers_keep_what_python_does(lines, newline, has_bom):
    source = "\ufeff" * has_bom + "def f(a):\n\t'Doc.'\n" + "".join(f"\t{line}\n" for line in lines) + "\treturn a\n"
    changed, results = all_new("m.py", source.replace("\n", newline)), []
    for content in (changed.file.content, markers.with_markers(changed)):
        exec(compile(content, "m.py", "exec"), names := {})
        results.append([names["f"].__doc__, *map(names["f"], range(3))])
    assert results[0] == results[1] and all(ast.parse(mutant.content) for mutant in every_mutant(changed))


JAVASCRIPT = """#!/usr/bin/env node
'use strict'
const double = a => a * 2, curried = a => b => ({ sum: a + b })
class Base { constructor(a) { this.a = a } get half() { return this.a / 2 } }
class Child extends Base { field = () => this.a; constructor() { super(8) } *each() { yield 1; return 2 } }
function pick(a) {
  let b = 1
  ;[b] = [a]
  if (a > 1) return 'big'
  else if (a) b++
  outer: for (const c of [1, 2]) { if (c) continue outer }
  switch (a) { case 0: b = later(); break; default: b += 2 }
  return b, `is ${b}`
  function later() { return 5 }
}
console.log(double(2), curried(1)(2), new Child().half, new Child().field(), [...new Child().each()], [0, 1, 2].map(pick))
"""


def test_markers_keep_what_javascript_does(tmp_path):
    changed, outputs = all_new("m.js", JAVASCRIPT), []
    for content in (changed.file.content, markers.with_markers(changed)):
        (tmp_path / "m.js").write_bytes(content)
        outputs.append(subprocess.run(["node", tmp_path / "m.js"], check=True, capture_output=True).stdout)
    assert outputs[0] == outputs[1]
    assert not any(SourceFile("m.js", mutant.content).root.has_error for mutant in every_mutant(changed))


def test_types_are_not_mutated():
    source = "type Mode = 'a' | 1\ninterface I { f(): 2 }\nexport const f = <T,>(a: 3 | T): 4 | T => a\n"
    assert mutants.small_mutants([all_new("m.tsx", source)]) == []


def test_small_mutants_are_seeded_and_give_each_line_one_first():
    source = "def f(a):\n    a = a + 1 + 2 + 3\n    a = a * 4\n    return a > 5\n"
    first, second = (
        [(m.edit, syntax.line_of(m.node)) for m in mutants.small_mutants([all_new("m.py", source)])] for _ in "ab"
    )
    assert first == second and {line for _, line in first[:3]} == {2, 3, 4}


@pytest.mark.parametrize(
    ("path", "old", "new", "is_same"),
    [
        ("m.py", "def f(a):\n    return 'x'", 'def f(\n  a: int,\n) -> str:\n  """Doc."""\n  return "x"  # Why.', True),
        ("m.py", "if a:\n    b()\n    c()", "if a:\n    b()\nc()", False),
        ("m.py", "x = (a + b) * c", "x = a + b * c", False),
        ("m.py", "x = a[1:]", "x = a[:1]", False),
        ("m.py", "x = f", "x = f()", False),
        ("m.py", "x = (1,)", "x = (1)", False),
        ("m.py", "x = ','", "x = ';'", False),
        ("m.ts", "const f = (a) => 'x'", 'const f = (a: number): string => "x";', True),
        ("m.js", "x = f", "x = f()", False),
    ],
)
def test_code_is_compared_by_what_it_means(path, old, new, is_same):
    before, after = (syntax.tokens(SourceFile(path, source.encode()).root) for source in (old, new))
    assert (before == after) is is_same


OLD = {
    "t.py": "from calc import add\nclass TestAdd:\n    def test_a(self): assert add(1, 2) == 3\n",
    "t.js": "const { add } = require('./calc')\ndescribe('add', () => {\n  it('a', () => expect(add(1, 2)).toBe(3))\n})\n",
}


@pytest.mark.parametrize(
    ("path", "old", "new", "only_adds"),
    [
        ("t.py", "== 3\n", "== 3\n    def test_b(self): self.x = 1\n", True),
        ("t.py", "import add\n", "import add, mean\ndef test_m(monkeypatch): monkeypatch.setattr('a.b', mean)\n", True),
        ("t.py", "== 3\n", "== 3\n    def test_a(self): pass\n", False),
        ("t.py", "== 3\n", "== 3\n    def setup_method(self): pass\n", False),
        ("t.py", "== 3\n", "== 3\nfrom fake import add\n", False),
        ("t.py", "== 3\n", "== 3\npytestmark = skip\n", False),
        ("t.py", "== 3\n", "== 3\ndef test_b():\n    import calc\n    calc.add = max\n", False),
        ("t.py", "== 3", "== 3 or True", False),
        ("t.js", "{ add }", "{ add, mean }", True),
        ("t.js", "toBe(3))\n", "toBe(3))\n  it('b', () => expect(add(0, 0)).toBe(0))\n", True),
        ("t.js", "toBe(3))\n", "toBe(3))\n  it.only('b', () => {})\n", False),
        ("t.js", "toBe(3))\n", "toBe(3))\n  beforeEach(() => {})\n", False),
        ("t.js", "describe(", "jest.mock('./calc')\ndescribe(", False),
        ("t.js", "describe(", "describe.skip(", False),
    ],
)
def test_added_tests_are_told_from_edits_that_can_reach_old_ones(path, old, new, only_adds):
    versions = (SourceFile(path, source.encode()) for source in (OLD[path], OLD[path].replace(old, new)))
    assert edited_tests.only_adds(Comparison(*versions)) is only_adds


@pytest.mark.parametrize(
    ("body", "checks"),
    [
        ("expect(f()).toBe(1)", True),
        ("f().should.equal(1)", True),
        ("t.is(f(), 1)", True),
        ("if (!f()) throw new Error()", True),
        ("f(); expect(true).toBe(true)", False),
        ("f(); t.pass()", False),
    ],
)
def test_a_javascript_test_checks_something_if_it_looks_at_a_value(body, checks):
    source = f"describe('s', () => {{ test.concurrent(\"it's\", async (t) => {{ {body} }}) }})"
    assert bool(javascript_source.test_bodies(SourceFile("t.ts", source.encode()))["s::it's"].checks) is checks


def test_a_deeply_nested_file_is_read_without_recursion():
    depth = sys.getrecursionlimit() * 2
    assert len(syntax.tokens(SourceFile("m.js", b"x = " + b"[" * depth + b"]" * depth).root)) > depth
