"""The import graph, and what is read from it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.analysis import duplicates, import_errors, interface, moving, simplifications, test_moves, usage
from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.errors import FleetError

PACKAGE = {"pkg/__init__.py": "", "pkg/old.py": "def f():\n    return 1\n"}
LOAD = "import importlib\n"


def code(files):
    return Code(
        {path: text.encode() if isinstance(text, str) else text for path, text in files.items() if text is not None}
    )


USES = [
    ("main.py", "import pkg.old", "core"),
    ("main.py", "def g():\n    from pkg import old", "core"),
    ("pkg/user.py", "from .old import f", "core"),
    ("pkg/user.py", "from . import old", "core"),
    ("main.py", "import pkg\npkg.old.f()", "core"),
    ("main.py", "try:\n    import pkg.old\nexcept ImportError:\n    pass", "core"),
    ("main.py", "from importlib import import_module as load\nNAME = 'pkg.old'\nload(NAME)", "core"),
    ("pkg/user.py", LOAD + "importlib.import_module('.old', __package__)", "core"),
    ("main.py", "# coding: latin-1\r\nimport pkg.old  # é\r\n".encode("latin-1"), "core"),
    ("main.py", "PLUGINS = ['pkg.old:f']", "unknown"),
    ("main.py", "import os\nos.system('python pkg/old.py')", "unknown"),
    ("main.py", LOAD + "for it in ['old']:\n    importlib.import_module(f'pkg.{it}')", "unknown"),
    ("pyproject.toml", '[project.scripts]\nx = "pkg.old:f"', "unknown"),
    ("conf/a.yaml", "_target_: pkg.old.f".encode("utf-16"), "unknown"),
    ("Makefile", "x:\n\tpython -m pkg.old", "unknown"),
    ("demo.ipynb", '{"source": ["x = 1\\nfrom pkg import old\\n"]}', "unknown"),
    ("tests/test_it.py", "from pkg.old import f", "support"),
]


@pytest.mark.parametrize(("path", "text", "expected"), USES)
def test_a_module_that_is_referred_to_is_not_dead_and_may_not_go(path, text, expected):
    files = PACKAGE | {"main.py": "import pkg.user", "pkg/user.py": "", "pkg/unused.py": "x = 1", path: text}
    old = code(files)
    assert usage.classify(old, ["main.py"])["pkg/old.py"].classification == expected
    assert [ref.path for ref in import_errors.newly_dangling(old, code(files | {"pkg/old.py": None}))][:1] == [path]
    assert not import_errors.newly_dangling(old, code(files | {"pkg/unused.py": None}))


@pytest.mark.parametrize(
    "text",
    [
        LOAD + "importlib.import_module(input())",
        LOAD + "list(map(importlib.import_module, input()))",
        "exec(open(input()).read())",
        "import pkgutil, pkg\nprint(pkgutil.iter_modules(pkg.__path__))",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-u', input()])",
        "import sys\nsys.path.append('pkg')\nimport old",
        "print 'Python 2'",
        "import subprocess, sys\nsubprocess.run([sys.executable, f'pkg/{input()}.py'])",
        "import os\nos.system('python pkg/o$1.py')",
        "import runpy\nrunpy.run_path(input() + '_task.py')",
        "__import__('pkg', fromlist=[input()])",
        "import sys, old\nsys.path.insert(0, 'pkg')",
        '"""See pkg.old."""',
    ],
)
def test_what_cannot_be_resolved_is_unknown(text):
    assert usage.classify(code(PACKAGE | {"main.py": text}), ["main.py"])["pkg/old.py"].classification == "unknown"


@pytest.mark.parametrize(
    "files",
    [
        {"a/b/__init__.py": "import glob\n__all__ = glob.glob('*')", "main.py": "from a.b import *"},
        {"a/b/__init__.py": "import lazy_loader as lazy\nlazy.attach(__name__, ['c'])", "main.py": "import a.b"},
        {"main.py": "SPIDER_MODULES = ['a.b']"},
        {"main.py": "import sys, c\nsys.path.insert(0, 'a/b')", "c.py": ""},
        {"main.py": LOAD + "importlib.import_module(package='a.b', name='.c')"},
    ],
)
def test_other_ways_to_load_a_module_keep_it(files):
    assert usage.classify(code({"a/b/c.py": "x = 1"} | files), ["main.py"])["a/b/c.py"].classification != "dead"


def test_a_doubt_can_be_vouched_for():
    made = code(PACKAGE | {"main.py": "__import__(input())"})
    assert usage.classify(made, ["main.py"], vouched=["main.py"])["pkg/old.py"].classification == "dead"


def test_a_lost_name_dangles_behind_a_star_too_and_a_data_file_never():
    files = {
        "a.py": "import json\nB = C = 1\nglobals()",
        "b.py": "from a import *\nprint(B)",
        "c.py": "from a import C",
    }
    files["d.py"] = "open('a.json')"
    assert [ref.name for ref in import_errors.newly_dangling(code(files), code(files | {"a.py": "globals()"}))] == [
        "B",
        "a.C",
    ]


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        (
            "ops.py",
            "import ops\nops.f('ops.json', 'from ops to', 'ops.pt')",
            "import new\nnew.f('ops.json', 'from ops to', 'ops.pt')",
        ),
        ("ops.py", "import ops\ngetattr(ops, 'f')", "import new as ops\ngetattr(ops, 'f')"),
        ("ops.py", "import ops\ndef g(ops): ops.upper()", "import new as ops\ndef g(ops): ops.upper()"),
        ("ops.py", "import ops\nnew = ops.f()", "import new as ops\nnew = ops.f()"),
        ("tools/aid.py", "import aid\naid.f()", "import new\nnew.f()"),
        ("p/f.py", "from p import f\nfrom p.f import json", "from p import f\nfrom p.new import json"),
    ],
)
def test_a_move_changes_no_meaning(source, before, after):
    made = code(
        {source: "import json\ndef f(): globals()", "p/__init__.py": "from .f import f", "tools/run.py": before}
    )
    target = "".join(source.rpartition("/")[:2]) + "new.py"
    assert moving.move(made, source, target)[1]["tools/run.py"].decode() == after


def test_a_merge_refuses_a_clash_and_keeps_an_old_cycle_old():
    files = {"a.py": "import c\ndef f(): return 1", "b.py": "def f(): return 2", "c.py": "import a"}
    with pytest.raises(FleetError, match="another definition"):
        moving.merge(code(files), "a.py", "b.py")
    assert not import_errors.new_cycles(code(files), code({"b.py": "import c", "c.py": "import b"}))


def test_dead_code_keeps_nothing_alive_and_tests_and_packaging_are_not_dead():
    files = {"main.py": "import json", "a.py": f"import b\n{LOAD}importlib.import_module(x)", "b.py": "import a"}
    files |= {"setup.py": "", "test_x.py": "", "docs/conf.py": "", "lib/x/json.py": "", "README.md": "a or b"}
    files |= {
        "speed.py": "import pytest\ndef test_it(): ...",
        "Makefile": "v: $(PACKAGE)/__init__.py",
        "x/__init__.py": "",
    }
    found = usage.classify(code(files), ["main.py"])
    assert [path for path, use in found.items() if use.classification == "dead"] == [
        "a.py",
        "b.py",
        "lib/x/json.py",
        "x/__init__.py",
    ]
    assert usage.classify(code(files), ["main.py"], ["b.py"])["a.py"].classification == "core"


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"pkg/old.py": "def g(): ..."}, ["pkg.old.f"]),
        ({"new.py": "from pkg.nowhere import f"}, ["pkg.nowhere.f"]),
        ({"pkg/old.py": "from pkg.new import *", "pkg/new.py": "def f(): ..."}, []),
        ({"new.py": "from pkg._version import other\nimport requests"}, []),
        ({"pkg/old.py": None, "main.py": "MOVED = {'pkg.old': 1}", "CHANGES.md": "pkg.old is gone"}, []),
        ({"tool.py": None}, ["tool.py"]),
        ({"test_a.py": None}, []),
        ({"six.py": None, "requirements.txt": "six>=1"}, []),
    ],
)
def test_only_what_a_change_breaks_dangles(change, names):
    files = PACKAGE | {"main.py": "from pkg.old import f\nfrom pkg._version import v\nimport six", "six.py": ""}
    files |= {"tool.py": "", "test_a.py": "", "Makefile": "\t$(PYTHON) -u ./tool.py\n\tpython -m flake8 test_a.py"}
    assert [ref.name for ref in import_errors.newly_dangling(code(files), code(files | change))] == names


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=12))
def test_a_cycle_is_those_that_reach_each_other(edges):
    made = code({f"m{n}.py": "\n".join(f"import m{b}" for a, b in edges if a == n) for n in range(6)})
    reach = {path: made.reach([path], surely=True) for path in made.modules}
    groups = {tuple(b for b in made.modules if b in reach[a] and a in reach[b]) for a in made.modules}
    assert import_errors.cycles(made) == sorted(list(group) for group in groups if len(group) > 1)


def test_a_cycle_is_new_unless_it_is_lazy_or_only_renamed():
    old = {"a.py": "import b", "b.py": "import a", "c.py": "import d", "d.py": ""}
    lazy = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import c\ndef f():\n    import c"
    assert not import_errors.new_cycles(
        code(old), code(old | {"a.py": "import e", "b.py": None, "e.py": "import a", "d.py": lazy})
    )
    assert import_errors.new_cycles(code(old), code(old | {"d.py": "import c"})) == [["c.py", "d.py"]]


def test_unused_definitions_and_changes_to_the_api():
    files = {"a.py": "def used(x): ...\ndef named(): ...\ndef idle(): ...\n@route\ndef hook(): ...", "c.toml": "named"}
    files |= {"b.py": "from a import used", "d.py": "def maybe(): ...\nglobals()[input()]"}
    assert [(unused.name, unused.is_sure) for unused in usage.unused_definitions(code(files))] == [
        ("idle", True),
        ("maybe", False),
    ]
    after = code(files | {"a.py": "def used(x, y): ...\nfrom b import named\ndef hook(): ...", "d.py": None})
    assert [breakage.partition(":")[0] for breakage in interface.breakages(code(files), after)] == [
        "a.used",
        "a.idle",
        "d",
    ]


def test_a_module_that_declares_no_text_encoding_has_no_api_to_compare():
    assert not list(interface.breakages(code({"a.py": "def f(): ..."}), code({"a.py": "# coding: hex\n"})))


def test_near_duplicates_differ_in_names_and_a_line():
    body = "def f(x):\n    t = 0\n    for i in x.items:\n        if i > 2 and i % 3:\n            t += g(i) * h(i, t)\n        else:\n            t -= i.size\n    y = [k for k in x if k]\n    return t / len(y)\n"
    other = "def f(x):\n" + "    x.a.append({1: x.b[2]})\n" * 9
    made = code({"a.py": body, "b.py": body.replace("t ", "u ").replace("    y =", "    pass\n    y ="), "c.py": other})
    assert [[function.path for function in group] for group in duplicates.groups(made, made.modules)] == [
        ["a.py", "b.py"]
    ]


def test_the_simplifications_that_a_change_opens_up():
    base = "from abc import ABC\nclass Base(ABC): ...\nclass One(Base): ...\nOne()\n"
    old = {
        "base.py": base,
        "gone.py": "from base import Base\nclass Two(Base): ...",
        "user.py": "import gone\nif x:\n    gone.Two()",
    }
    old["f.py"] = "def f(a, b):\n    print(b)\n    return g(a)\nf()"
    found = simplifications.newly_possible(
        code(old), code(old | {"gone.py": None, "f.py": "def f(a, b):\n    return g(a)\nf()"})
    )
    assert [(hint.path, hint.kind) for hint in found] == [
        ("base.py", "single-implementation"),
        ("f.py", "collapsed-wrapper"),
        ("f.py", "unused-argument"),
        ("user.py", "dead-branch"),
        ("user.py", "orphaned-import"),
    ]


@pytest.mark.parametrize("target", ["pkg/new.py", "pkg/sub/old.py", "other/new.py", "top.py"])
@pytest.mark.parametrize(
    ("path", "text"), [use[:2] for use in USES if "'old'" not in str(use[1]) and use[0][-4:] not in ("yaml", "pynb")]
)
def test_a_move_leaves_nothing_dangling(path, text, target):
    files = PACKAGE | {"pkg/sub/__init__.py": "", "pkg/near.py": "x = 1", path: text}
    old = code(files | {"pkg/old.py": "from .near import x\nfrom . import near\ndef f(): ..."})
    renames, edits = moving.move(old, "pkg/old.py", target)
    new = Code({renames.get(path, path): data for path, data in old.files.items()} | edits)
    assert not import_errors.newly_dangling(old, new) and path in {edge.source for edge in new.users_of([target])}


def test_a_move_keeps_comments_and_splits_imports():
    user = "from pkg import (  # Both.\n    old,\n)\nfrom . import near, old as o\nimport pkg.older\n"
    old = code(PACKAGE | {"pkg/user.py": user, "pkg/near.py": "", "pkg/older.py": "", "pkg/sub/__init__.py": ""})
    assert moving.move(old, "pkg/old.py", "pkg/sub/new.py")[1] == {
        "pkg/user.py": b"from pkg.sub import (  # Both.\n    new as old,\n)\nfrom . import near\nfrom .sub import new as o\nimport pkg.older\n"
    }
    assert moving.move(old, "pkg", "src/lib2")[1]["src/lib2/user.py"] == user.replace("pkg", "lib2").encode()
    for target in ("pkg/near.py", "../x.py", "pkg/a-b.py", "pkg/folder"):
        with pytest.raises(FleetError, match=target):
            moving.move(old, "pkg/old.py", target)


@pytest.mark.parametrize(
    ("text", "is_the_same"),
    [
        ("from pkg.new import f\ndef test_f():\n    assert f() == 1\ndef test_more(): ...", True),
        ("from pkg import new\ndef test_f():\n    assert new.f() == 1", True),
        ("from pkg.new import g as f\ndef test_f():\n    assert f() == 1", False),
        ("from pkg.stub import f\ndef test_f():\n    assert f() == 1", False),
        ("from tests.fake import f\ndef test_f():\n    assert f() == 1", False),
        ("from pkg.new import f\nf = lambda: 1\ndef test_f():\n    assert f() == 1", False),
        ("from pkg.new import f\ndef test_f():\n    assert f()", False),
    ],
)
def test_a_test_follows_a_move_only_by_its_imports(text, is_the_same):
    files = PACKAGE | {
        "tests/test_f.py": "from pkg.old import f\ndef test_f():\n    assert f() == 1",
        "tests/fake.py": "",
    }
    files["pkg/stub.py"] = "def f(): ..."
    change = {"pkg/old.py": None, "pkg/new.py": "def f(): ...\ndef g(): ...", "tests/test_f.py": text}
    old, new = code(files), code(files | change)
    assert bool(test_moves.repointed(old, new, list(change))) == is_the_same
    assert not list(test_moves.tests_of_the_deleted(old, new, list(change)))


@given(
    st.lists(
        st.sampled_from([*(use[1] for use in USES if isinstance(use[1], str)), "from ... import *", "\0", "("]),
        max_size=5,
    )
)
def test_an_unchanged_tree_has_no_fault(parts):
    made = code(PACKAGE | {"pkg/user.py": "\n".join(parts), "notes": "\n".join(parts)})
    assert not import_errors.newly_dangling(made, made) and not simplifications.newly_possible(made, made)
