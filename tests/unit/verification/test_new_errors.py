"""New errors in a gate that was already failing. Each format is copied from the output of the real tool."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.sandbox import Result
from fleet_rlm.verification import diagnostics
from fleet_rlm.verification.evidence import PreCommit
from fleet_rlm.verification.precommit import SECOND_RUN
from fleet_rlm.verification.rules import gates
from fleet_rlm.verification.rules.new_errors import changed_path, compare

FORMATS = {
    "ruff": "F401 [*] `{name}` imported but unused\n --> {file}.py:{line}:8\n  |\n{line} | import {name}\n"
    "  |        ^^\nhelp: Remove unused import: `{name}`\n\n",
    "ruff-concise": "{file}.py:{line}:8: F401 [*] `{name}` imported but unused\n",
    "flake8": "./{file}.py:{line}:11: F821 undefined name '{name}'\n",
    "pylint": "************* Module {file}\n{file}.py:{line}:0: W0611: Unused import {name} (unused-import)\n",
    "mypy": '{file}.py:{line}: error: Name "{name}" is not defined  [name-defined]\n{file}.py:{line}: note: See it\n',
    "mypy-colour": '{file}.py:{line}: \x1b[1m\x1b[31merror:\x1b(B\x1b[m Name "{name}" is not defined\x1b(B\x1b[m\n',
    "mypy-pretty": '{file}.py:{line}: error: Name\n"{name}" is not defined \n[name-defined]\n        print(y)\n              ^\n',
    "pyright": '/w/{file}.py\n  /w/{file}.py:{line}:11 - error: "{name}" is not defined (reportUndefinedVariable)\n'
    "  /w/{file}.py:{line}:1 - warning: Expression value is unused (reportUnusedExpression)\n",
    "eslint": "\n/w/{file}.js\n  1:5  warning  'u' is assigned a value but never used  no-unused-vars\n"
    "  {line}:1  error    '{name}' is not defined                    no-undef\n",
    "tsc": "{file}.ts({line},7): error TS2304: Cannot find name '{name}'.\n  Types of property 'q' are incompatible.\n",
    "tsc-pretty": "\x1b[96m{file}.ts\x1b[0m:\x1b[93m{line}\x1b[0m:\x1b[93m7\x1b[0m - \x1b[91merror\x1b[0m"
    "\x1b[90m TS2304: \x1b[0mCannot find name '{name}'.\r\n\r\n\x1b[7m{line}\x1b[0m {name}\r\n\r\n",
    "go-vet": "# m\n./{file}.go:{line}:12: fmt.Printf format %d has arg {name} of wrong type string\n",
    "clippy": "error: unneeded `return` statement\n --> src/{file}.rs:{line}:33\n  |\n{line} | return {name};\n  |\n\n"
    "warning: unused variable: `x`\n --> src/{file}.rs:1:1\n",
}
NAMES = st.lists(st.sampled_from(["os", "re", "json", "shlex"]), min_size=1, max_size=8)


def printed(tool, names, file="a", first=1):
    errors = (FORMATS[tool].format(file=file, line=line, name=name) for line, name in enumerate(names, first))
    return f"{''.join(errors)}Found {len(names)} errors.\n"


def compared(before, after, changed=("a.py",)):
    return compare(Result(1, before), Result(1, after), changed)


@given(st.sampled_from(list(FORMATS)), NAMES, st.data())
def test_old_errors_stay_old_when_they_are_moved_reordered_or_partly_mended(tool, names, data):
    kept = data.draw(st.permutations(names))[: data.draw(st.integers(1, len(names)))]
    after = printed(tool, kept, data.draw(st.sampled_from(["a", "my folder/b"][: 1 if tool == "go-vet" else 2])), 95)
    errors = compared(printed(tool, names), after)
    assert (errors.new, errors.doubtful, errors.old, errors.obstacle) == ((), (), len(kept), "")


@given(st.sampled_from(list(FORMATS)), NAMES, st.sampled_from(["os", "sys"]))
def test_one_more_error_is_new_even_if_it_reads_like_an_old_one(tool, names, name):
    errors = compared(printed(tool, names), printed(tool, [name, *names], first=7))
    assert len(errors.new) == 1 and 7 in {error.line for error in (*errors.new, *errors.lookalikes)}


@given(st.lists(st.sampled_from([*FORMATS.values(), "a.py:", "1:", " --> ", "\n", "error: "]) | st.text()).map("".join))
def test_any_output_is_read_and_has_nothing_new_against_itself(output):
    assert all(error.path for error in diagnostics.read(output)) and not compared(output, output).new


def test_mending_one_error_does_not_pay_for_another():
    assert [error.message for error in compared(printed("ruff", ["os"]), printed("ruff", ["sys"])).new] == [
        "`sys` imported but unused"
    ]
    wrong = 'a.py:{}: error: Incompatible return value type (got "{}", expected "str")  [return-value]\n'
    assert len(compared(wrong.format(1, "int"), wrong.format(9, "None")).new) == 1


def test_an_error_about_something_renamed_is_not_called_new():
    error = 'a.py:{}: error: Argument 1 to "{}" has incompatible type "str"; expected "int"  [arg-type]\n'
    errors = compared(error.format(1, "old"), error.format(5, "new"))
    assert not errors.new and len(errors.doubtful) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a.py:1: error: Expected an identifier  [syntax]\n", printed("mypy", ["x"])),
        ("a.ts(1,7): error TS1005: ';' expected.\n", printed("tsc", ["x"])),
        ("vet: ./a.go:2:12: undeclared name: x\n", printed("go-vet", ["x"])),
        ("error[E0425]: cannot find value `x`\n --> src/a.rs:1:1\n", printed("clippy", ["x"])),
        (printed("ruff", ["os"]), printed("mypy", ["x"])),
        (printed("ruff", ["os"]), printed("ruff", ["re"], "untouched")),
    ],
)
def test_errors_that_the_base_did_not_reach_are_not_called_new(before, after):
    errors = compared(before, after, ["a.py", "a.ts", "a.go", "src/a.rs"])
    assert not errors.new and len(errors.doubtful) == 1


def test_what_cannot_be_compared_says_why():
    one, two = printed("ruff", ["os"]), printed("ruff", ["os", "re"])
    capped = "".join(f"a.go:{line}:1: Error return value is not checked (errcheck)\n" for line in (1, 2, 3))
    assert "too many" in compared(f"{one}\n[... 1,024 bytes left out ...]\n", two).obstacle
    assert "before the change" in compared("Traceback", two).obstacle
    assert "after the change" in compared(one, "Traceback").obstacle
    assert "only some" in compared(capped, f"{capped}b.go:1:1: x is unused (unused)\n").obstacle
    assert "did not end" in compare(Result(137, one, "time"), Result(1, two), ()).obstacle


@pytest.mark.parametrize(("file", "rule"), [("a", "gate-new-errors"), ("imported", "gate-already-failing")])
def test_a_hook_that_failed_before_is_held_to_its_new_errors_in_the_changed_files(file, rule):
    def twice(errors):
        once = f"mypy.....Failed\n- hook id: mypy\n- exit code: 1\n\n{errors}"
        return Result(1, f"{once}\n{SECOND_RUN}\n{once}")

    old = printed("mypy", ["x"])
    results = PreCommit(head=twice(old + printed("mypy", ["y"], file)), base=twice(old))
    assert [finding.rule for finding in gates.pre_commit(results, ["a.py"])] == [rule]


@given(st.sampled_from(list(FORMATS)), NAMES, st.data())
def test_cutting_the_output_makes_no_error_new(tool, names, data):
    whole = printed(tool, names, first=20)
    start, end = sorted(data.draw(st.integers(0, len(whole))) for _ in range(2))
    errors = compared(printed(tool, names), f"{whole[:start]}\n[... 9 bytes left out ...]\n{whole[end:]}")
    assert not errors.new and errors.obstacle


def test_one_new_error_is_found_among_many_thousands():
    names = [f"module{number}" for number in range(20_000)]
    errors = compared(printed("ruff", names), printed("ruff", ["sys", *names]))
    assert ([error.line for error in errors.new], errors.old) == ([1], 20_000)


def test_a_printed_path_is_traced_to_the_changed_file():
    changed = ["a.js", "web/a.js", "web/src/b.js"]
    paths = [changed_path(path, changed) for path in ("/w/web/a.js", "src/b.js", "a.js", "c.js")]
    assert paths == ["web/a.js", "web/src/b.js", "a.js", None]
