import pytest

from fleet_rlm import ToolContext
from fleet_rlm.runtime.tools.context import ToolError
from fleet_rlm.runtime.tools.files import edit_file, read_file_slice, write_file
from fleet_rlm.runtime.tools.refactoring import find_references
from fleet_rlm.runtime.tools.search import search
from fleet_rlm.runtime.tools.shell import bash, read_process, start_process, stop_process
from fleet_rlm.runtime.tools.skill_files import skill_file
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree


@pytest.fixture
def context(open_sandbox):
    files = {
        "scripts/hello.sh": lambda: b'#!/bin/sh\ncat "$(dirname "$0")/../references/a.md"',
        "references/a.md": lambda: b"Hello",
    }
    return ToolContext(open_sandbox(), skill_files=files)


def test_bash_says_how_a_command_ended(context):
    assert bash(context, r"printf '\033[31mred\033[0m\n'; exit 3") == "red\n[exit 3]"
    assert bash(context, "echo started; sleep 600", timeout=1).startswith("started\n[killed at its timeout")


def test_a_background_process_is_started_read_and_stopped(context):
    assert start_process(context, "until test -e go; do sleep 0.05; done; echo went").startswith("Process 1.")
    start_process(context, "sleep 600")
    write_file(context, "go", "")
    assert read_process(context, 1, wait=60) == "went\n[exit 0]"
    assert stop_process(context, 2) == "[exit 137]"
    with pytest.raises(ToolError, match="no process 3"):
        read_process(context, 3)


def test_a_slice_is_numbered_and_says_what_is_left(context):
    write_file(context, "a.txt", "one\ntwo\nthree\nfour\n")
    assert read_file_slice(context, "a.txt", 2, 2) == "2\ttwo\n3\tthree\n[lines 2-3 of 4]"
    with pytest.raises(ToolError, match="only 4 lines"):
        read_file_slice(context, "a.txt", 5)


def test_a_huge_or_binary_file_does_not_flood_the_model(context):
    write_file(context, "wide.txt", ("x" * 50_000 + "\n") * 100)
    assert len(read_file_slice(context, "wide.txt")) < 25_000
    context.sandbox.write("blob", b"\0\1\2")
    with pytest.raises(ToolError, match="binary"):
        read_file_slice(context, "blob")


def test_an_edit_changes_its_match_and_no_other_byte(context):
    context.sandbox.write("a.txt", b"caf\xe9\r\none\r\ntwo\r\n")
    edit_file(context, "a.txt", "one\ntwo", "1\n2\n3")
    assert context.sandbox.read("a.txt") == b"caf\xe9\r\n1\r\n2\r\n3\r\n"


def test_an_ambiguous_edit_is_refused_unless_all_are_meant(context):
    write_file(context, "a.txt", "x\ny\nx\n")
    with pytest.raises(ToolError, match="lines 1 and 3"):
        edit_file(context, "a.txt", "x", "z")
    edit_file(context, "a.txt", "x", "z", replace_all=True)
    assert context.sandbox.read("a.txt") == b"z\ny\nz\n"


@pytest.mark.parametrize("old", ["def add(a, b):\n\treturn a + b", "def add(a, b):\n    return a+b", "return  a + b"])
def test_a_failed_edit_shows_the_near_miss(context, old):
    with pytest.raises(ToolError, match=r"Line 2 is '    return a \+ b'"):
        edit_file(context, "src/calc/__init__.py", old, "pass")


def test_search_finds_new_files_skips_ignored_ones_and_keeps_its_pattern_as_text(context):
    write_file(context, "new.py", "-x '$(touch ran)' 42\n")
    write_file(context, "new.local", "-x '$(touch ran)' 42\n")
    assert search(context, r"-x '\$\(touch ran\)' \d+") == "new.py:1:-x '$(touch ran)' 42"
    assert search(context, "42", "*.md") == "No match."
    assert search(context, "def add", lines_after=1).endswith("__init__.py\n1:def add(a, b):\n2-    return a + b")
    with pytest.raises(ToolError):
        search(context, "(")


def test_search_works_with_a_git_that_has_no_perl_patterns(context):
    refusal = "fatal: cannot use Perl-compatible regexes when not compiled with USE_LIBPCRE"
    write_file(
        context, "git.local", f'case "$*" in *--perl-regexp*) echo {refusal}; exit 128; esac; command -p git "$@"'
    )
    bash(context, "mkdir -p ~/.local/bin && install git.local ~/.local/bin/git")
    found = search(context, "def (add|absent)")
    assert "__init__.py:1:def add(a, b):" in found and "as for grep -E" in found


def test_search_says_when_there_is_more(context):
    write_file(context, "many.txt", "hit\n" * 50_000)
    assert search(context, "hit").endswith("many.txt:100:hit\n[There are more. Narrow the pattern or the path.]")


def test_a_skills_script_runs_beside_its_references_and_outside_the_copy(context):
    path = skill_file(context, "./scripts/hello.sh").split("]")[0].split(" at ")[1]
    assert bash(context, f"{path}; git status --porcelain") == "Hello\n[exit 0]"
    with pytest.raises(ToolError, match=r"references/a\.md"):
        skill_file(context, "../SKILL.md")


def test_a_reference_is_quoted_in_its_files_own_encoding(context, repo):
    (repo.path / "notes.md").write_bytes("Notes\r\nThe café uses src/calc/__init__.py\r\n".encode("utf-16"))
    repo.git("add", "notes.md")
    repo.git("commit", "-m", "Add notes")
    tree = Tree(Repository.at(repo.path).git, "HEAD")
    found = find_references(ToolContext(context.sandbox, trees=lambda: (tree, tree)), "src/calc/__init__.py")
    assert "notes.md:2: The café uses src/calc/__init__.py" in found
