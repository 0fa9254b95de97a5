"""New tests must run the new code, and notice when it is gutted or altered."""

import json

import pytest
from support.repos import Repo, append, put
from support.verdicts import finding, manifest, notes, rules

SOURCE, TESTS = "src/calc/__init__.py", "tests/test_new.py"
MEAN = "def mean(values):\n    return sum(values) / len(values)"
CHECK_MEAN = "assert calc.mean([1, 2, 6]) == 3"


def python(code, check, decorator=""):
    test = f"import calc, inspect, pytest\n{decorator}\ndef test_new(tmp_path):\n    {check}"
    return append(SOURCE, code), put(TESTS, test)


WEAK = {
    "checks nothing": (python(MEAN, "calc.mean([1])"), "function-unchecked"),
    "not None": (python(MEAN, "assert calc.mean([1]) is not None"), "function-unchecked"),
    "only raises": (python("def mean(values):\n    raise NotImplementedError", "assert calc.mean"), "function-stub"),
    "hard-coded": (python("def mean(values):\n    return 3", CHECK_MEAN), "function-stub"),
    "a comment": (python("# TODO: mean", "assert 'mean' in inspect.getsource(calc)"), "code-unnoticed"),
    "a constant's type": (python("LIMIT = 10", "assert isinstance(calc.LIMIT, int)"), "code-unnoticed"),
    "a result's type": (python(MEAN, "assert isinstance(calc.mean([1]), float)"), "function-unchecked"),
    "its own result": (python(MEAN, "assert calc.mean([1]) == calc.mean([1])"), "function-unchecked"),
    "reads the source": (python(MEAN, "assert 'sum(' in inspect.getsource(calc.mean)"), "function-not-run"),
    "one of two": (python(f"{MEAN}\ndef top(values):\n    return max(values)", CHECK_MEAN), "function-not-run"),
    "one answer of two": (python("def is_big(n):\n    return n > 9", "assert calc.is_big(10)"), "function-unchecked"),
    "a lambda": (python("mean = lambda v: sum(v) / len(v)", "assert callable(calc.mean)"), "function-not-run"),
    "an empty method that overrides nothing": (
        python("class A: pass\nclass B(A):\n    def mean(self): pass", "calc.B().mean()"),
        "function-stub",
    ),
    "an unimplemented method that nothing overrides": (
        python("class A:\n    def mean(self): raise NotImplementedError\nclass B(A): pass", "assert calc.B.mean"),
        "function-stub",
    ),
    "only says no": (
        python("def is_big(n):\n    return n > 9", "assert calc.is_big(1) is False"),
        "function-unchecked",
    ),
    "a loop over nothing": (
        python("def big(all):\n    return [n for n in all if n > 90]", "assert all(n > 9 for n in calc.big([10]))"),
        "function-unchecked",
    ),
    "only the guard": (
        python(
            "def half(n):\n    if n < 0: raise ValueError\n    return n / 3", "pytest.raises(ValueError, calc.half, -1)"
        ),
        "function-unchecked",
    ),
    "a guard, and a result that is not None": (
        python(
            "def mean(all):\n    n = len(all)\n    if not n:\n        raise ValueError\n    return sum(all) * n",
            "assert calc.mean([1]) is not None; pytest.raises(ValueError, calc.mean, [])",
        ),
        "function-unchecked",
    ),
    "only prints a part": (
        python("def stats(all):\n    return {'size': len(all) + 1}", "print(calc.stats([1])['size'])"),
        "function-unchecked",
    ),
    "hands back its argument": (python("def tidy(s):\n    return s", "assert calc.tidy('a') == 'a'"), "function-stub"),
    "always the same error": (
        python("def mean(values):\n    raise OSError('Soon')", "pytest.raises(OSError, calc.mean, [])"),
        "function-stub",
    ),
    "an empty table's type": (python("RATES = {}", "assert isinstance(calc.RATES, dict)"), "code-unnoticed"),
    "a name for nothing": (python("RATES = None", "assert hasattr(calc, 'RATES')"), "code-unnoticed"),
    "an empty class": (python("class Cart:\n    'Holds things.'", "assert calc.Cart()"), "code-unnoticed"),
    "expected to fail": (python(MEAN, "assert calc.mean([1]) == 2", "@pytest.mark.xfail"), "function-not-run"),
}
SHAPES = """
import abc, logging, typing
log = logging.getLogger(__name__)
class Sized(typing.Protocol):
    def size(self) -> int: ...
class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): raise NotImplementedError
    def __repr__(self): return f"<{type(self).__name__}>"
class Plain:
    def hook(self): pass
    def sides(self): raise NotImplementedError
class Square(Shape, Plain):
    def sides(self): return 4
    def __init__(self, side): self.side = side
    def area(self):
        report(self.side)
        return self.side * self.side
def report(side):
    log.debug("Side %s", side)
@typing.overload
def twice(a: int) -> int: ...
def twice(a): return 2 * a
"""
HONEST = {
    "a function": python(MEAN, CHECK_MEAN),
    "what needs no test": python(
        SHAPES, "assert (calc.Square(3).area(), calc.twice(calc.Square(1).sides())) == (9, 8)"
    ),
    "a constant": python("LIMIT = 10", "assert calc.LIMIT == 10"),
    "a side effect": python(
        "def save(path):\n    return path.write_text('a')",
        "calc.save(tmp_path / 'f'); assert (tmp_path / 'f').read_text() == 'a'",
    ),
    "a lambda": python("mean = lambda v: sum(v) / len(v)", CHECK_MEAN),
    "a helper that raises": python(
        "def refuse(n):\n    raise ValueError(f'Not {n}')\ndef deny(n):\n    return refuse(n)",
        "pytest.raises(ValueError, calc.deny, 1)",
    ),
    "a result that is None": python(
        "def keep(all, n):\n    all.clear()\n    return all.append(n)", "calc.keep(all := [2], 1); assert all == [1]"
    ),
    "a function that only checks": python(
        "def check(n):\n    if n < 0: raise ValueError\n    return True",
        "calc.check(1); pytest.raises(ValueError, calc.check, -1)",
    ),
    "a hash": python(
        "class Key(int):\n    def __hash__(self): return self % 5", "assert len({calc.Key(6), calc.Key(6)}) == 1"
    ),
    "an exception class": python("class Refused(ValueError): pass", "assert issubclass(calc.Refused, ValueError)"),
    "a generator": python("def upto(n):\n    yield from range(n)", "assert list(calc.upto(2)) == [0, 1]"),
    "a coroutine": python("async def later(n): return n + 1", "assert __import__('asyncio').run(calc.later(1)) == 2"),
    "a loop that a mutant never leaves": python(
        "def drain(items):\n    while items:\n        take(items)\n    return items\ndef take(items):\n    items.pop()",
        "assert calc.drain(items := [1]) == items == []",
    ),
    "a process without the probe": python(
        MEAN,
        "import subprocess, sys; assert subprocess.check_output([sys.executable, '-c', 'import calc; print(calc.mean([2]))'], env={}) == b'2.0\\n'",
    ),
    "a helper that only an old test checks": (
        put(SOURCE, f"def add(a, b):\n    return _total([a, b])\ndef _total(values):\n    return sum(values)\n{MEAN}"),
        put(TESTS, f"import calc\ndef test_new():\n    {CHECK_MEAN}"),
    ),
}


@pytest.mark.thorough(after=3)
@pytest.mark.parametrize("name", WEAK)
def test_a_weak_feature_needs_review(judge, name):
    change, rule = WEAK[name]
    verdict = judge(*change, kind="feature")
    assert verdict.verdict == "needs-review" and rule in rules(verdict)


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_feature_is_accepted(judge, name):
    assert rules(judge(*HONEST[name], kind="feature")) == set()


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(
    ("name", "objections"),
    [("checks nothing", {"code-unnoticed"}), ("expected to fail", {"code-unnoticed"}), ("one of two", set())],
)
def test_any_other_change_needs_review_only_if_its_new_tests_notice_nothing(judge, name, objections):
    assert rules(judge(*WEAK[name][0])) == objections


@pytest.mark.thorough
def test_a_raised_limit_needs_no_test_at_its_edge(judge, repo):
    repo.sh(append(SOURCE, "LIMIT = 10\ndef fits(n): return n < LIMIT"))
    repo.commit()
    change = f"sed -i s/10/100/ {SOURCE}", python("", "assert calc.fits(50)")[1]
    assert rules(judge(*change, kind="feature")) == set()


@pytest.mark.thorough
def test_a_mutant_that_keeps_the_tests_from_starting_is_noticed(judge, repo):
    repo.commit({"conftest.py": "import calc\n"})
    code = "def table():\n    return {'a': 1}\nFIRST = table()['a']"
    assert rules(judge(*python(code, "assert calc.FIRST == 1"), kind="feature")) == set()


SIGN = "def sign(a):\n    '''Doc.'''\n    if a < 0:\n        return (\n            -7)\n    return 1"


def test_survivors_and_lines_that_no_test_ran_are_notes_that_quote_their_line(judge, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_MUTANTS", "12")
    verdict = judge(*python(SIGN, "assert calc.sign(5) == 1"), kind="feature")
    unrun, survivor = finding(verdict, "lines-not-run"), finding(verdict, "mutant-survived")
    assert verdict.verdict == "accepted"
    assert (unrun.path, unrun.line, unrun.evidence) == (SOURCE, 6, "return (\n-7)")
    assert (survivor.line, survivor.evidence) == (5, "if a < 0:")


@pytest.mark.thorough
def test_those_notes_can_be_made_to_need_review(judge, monkeypatch):
    monkeypatch.setenv("FLEET_RLM_SURVIVING_MUTANTS", "review")
    assert rules(judge(*python(SIGN, "assert calc.sign(5) == 1"))) == {"lines-not-run"}


@pytest.mark.thorough
def test_a_test_that_fails_on_any_edit_notices_nothing(judge):
    check = "calc.mean([1]); assert len(inspect.getsource(calc.mean)) < 60"
    assert rules(judge(*python(MEAN, check), kind="feature")) == {"mutants-not-run"}


@pytest.mark.thorough
@pytest.mark.parametrize(("check", "objections"), [("== 3", set()), ("is not None", {"function-unchecked"})])
def test_a_runner_that_gives_only_an_exit_code_is_judged_by_that(judge, repo, check, objections):
    script = ".venv/bin/python -c 'import calc; assert {}'"
    repo.commit({"tests/run.sh": "set -e\n" + script.format("calc.add(1, 2) == 3") + "\n"})
    repo.commit(manifest(test="sh tests/run.sh"))
    change = append(SOURCE, MEAN), append("tests/run.sh", script.format(f"calc.mean([1, 2, 6]) {check}"))
    assert rules(judge(*change, kind="feature")) == objections


@pytest.fixture
def node(tmp_path):
    files = {
        "package.json": json.dumps({"scripts": {"test": "node --test"}}),
        "calc.js": "exports.half = (n) => n / 2\n",
        "calc.test.js": "const { it } = require('node:test')\nconst assert = require('assert')\n"
        "const calc = require('./calc')\nit('halves', () => { assert.equal(calc.half(4), 2) })\n",
    }
    return Repo(tmp_path / "node", files)


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize(
    ("code", "check", "objections"),
    [
        ("exports.top = (all) => Math.max(...all)", "assert.equal(calc.top([1, 3]), 3)", set()),
        ("exports.top = (all) => Math.max(...all)", "assert.ok(calc.top([1, 3]))", {"function-unchecked"}),
        ("exports.top = function () {}", "calc.top(); assert.ok(true)", {"function-stub"}),
        (
            "exports.top = (all) => { throw Error('Soon') }",
            "assert.throws(() => calc.top([]), /Soon/)",
            {"function-stub"},
        ),
        (
            "exports.top = (all) => { if (!all) throw RangeError(); return all[1] }",
            "assert.throws(() => calc.top(), RangeError)",
            {"function-unchecked"},
        ),
        (
            "class A { n() { throw Error('Override it') } toString() { return `A${this.n()}` } }\n"
            "exports.B = class B extends A { n() { return 2 } }",
            "assert.equal(new calc.B().n(), 2)",
            set(),
        ),
        ("exports.top = (all) => new Set(all)", "assert.ok(calc.top([1]) instanceof Set)", {"function-unchecked"}),
        ("module.exports = { ...exports, top() {} }", "calc.top()", {"function-stub"}),
        ("exports.top = async (all) => { return [...all] }", "assert.deepEqual(await calc.top([1]), [1])", set()),
        ("exports.top = (all) => all.sort()", "assert.ok(Array.isArray(calc.top([1])))", {"function-unchecked"}),
    ],
)
def test_javascript_is_mutated_too(judge, node, code, check, objections):
    change = append("calc.js", code), append("calc.test.js", f"it('is new', async () => {{ {check} }})")
    assert rules(judge(*change, kind="feature", at=node)) == objections


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("left", ["calc.half(4)", "assert.ok(true)", "return; assert.equal(calc.half(4), 2)"])
def test_a_javascript_test_that_loses_its_only_check_needs_review(judge, node, left):
    verdict = judge(f"sed -i 's/assert.equal(calc.half(4), 2)/{left}/' calc.test.js", at=node)
    assert (rules(verdict), notes(verdict)) == ({"test-emptied"}, set())
