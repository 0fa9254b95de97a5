"""Which rules of a repository an agent gets."""

import pytest
from support.repos import Repo

from fleet_rlm.domain.step import Reply, Step, Window
from fleet_rlm.integrations.git import Git
from fleet_rlm.runtime.agent_rules import read_rules
from fleet_rlm.runtime.prompts.agent_rules import agent_rules
from fleet_rlm.runtime.session.folder_rules import FolderRules
from fleet_rlm.workspace.tree import Tree


@pytest.fixture
def tree(tmp_path):
    repo = Repo(tmp_path / "repo", {})

    def commit(files, links=None):
        repo.write(files)
        for link, target in (links or {}).items():
            (repo.path / link).symlink_to(target)
        return Tree(Git(repo.path), repo.commit())

    return commit


def test_imports_are_found_in_prose_and_not_in_code(tree):
    wanted = ["a.md", "b.md", "c.md", "__d__.md", "my e.md", "f.md", "README", "g.md"]
    text = (
        "See @a.md, (@./b.md) and **@c.md**.\r\n\r\n- @__d__.md\n  - @my\\ e.md\n\n# @f.md#part\n\n@README.\n\n"
        "<rules>\n@g.md\n</rules>\n\n`@no.md` ``a ` @no.md`` me@no.md \\@no.md <!-- @no.md --> @someone @scope/name\n\n"
        "```\n@no.md\n```\n\n~~~\n@no.md\n~~~\n\n    @no.md\n\n<!--\n\n@no.md\n-->\n"
    )
    rules = read_rules(tree({"CLAUDE.md": text.encode("utf-16"), **dict.fromkeys([*wanted, "no.md"], "Text.")}))
    assert list(rules.texts) == ["CLAUDE.md", *wanted] and not rules.warnings


def test_imports_count_from_their_file_and_a_circle_ends(tree):
    files = {
        "CLAUDE.md": "@linked/a.md",
        "docs/a.md": "@b.md @../CLAUDE.md",
        "docs/b.md": "Inner. @a.md",
        "b.md": "Outer.",
    }
    text = agent_rules(tree(files, {"linked": "docs", "AGENTS.md": "CLAUDE.md"}))
    assert text.count("Inner.") == text.count("@linked/a.md") == 1 and "Outer." not in text


def test_nothing_outside_the_repository_is_imported(tree, tmp_path):
    (outside := tmp_path / "outside.md").write_text("Private.")
    names = ["../outside.md", str(outside), "~/outside.md", "up.md", "absolute.md", "absent.md"]
    files = {"AGENTS.md": " ".join(f"@{name}" for name in [*names, "logo.png"]), "logo.png": b"\0"}
    rules = read_rules(tree(files, {"up.md": "../outside.md", "absolute.md": outside}))
    assert list(rules.texts) == ["AGENTS.md"]
    assert all(name in warning for name, warning in zip([*names, "logo.png"], rules.warnings, strict=True))


def test_imports_that_are_too_deep_are_only_named(tree):
    rules = read_rules(tree({"AGENTS.md": "@1.md", **{f"{number}.md": f"@{number + 1}.md" for number in range(1, 9)}}))
    assert list(rules.texts)[-1] == "5.md" and rules.left_out == ["6.md"] and "6.md" in rules.warnings[0]


def test_what_is_cut_is_told_to_the_user_and_the_agent(tree):
    commit = tree({"AGENTS.md": "@a.md @b.md @c.md @d.md", **{f"{name}.md": name * 20_000 for name in "abcd"}})
    warnings, text = read_rules(commit).warnings, agent_rules(commit)
    assert "a.md has 20,000 characters. Agents get 16,000" in warnings[0] and "names of d.md" in warnings[-1]
    assert len(text) < 49_000 and text.endswith("Read them: d.md]")


def test_a_folders_rules_come_once_and_after_compaction_only_as_a_reminder(tree):
    files = {
        "AGENTS.md": "Root.",
        "a/AGENTS.md": "Outer. @../AGENTS.md",
        "a/b/CLAUDE.md": "Inner.",
        "ab/AGENTS.md": "Other.",
    }
    commit, notes = tree(files, {"link": "a/b"}), []
    rules = FolderRules(commit, notes.append)
    given = rules.due(["link/new.py", "/etc/hosts", "../a"], [], Window())
    assert given.index("Outer.") < given.index("Inner.") and "Root." not in given and "Other." not in given
    assert not rules.due(["a/b"], [], Window())
    steps, resumed = [Step(reply=Reply(), results=(given,))], FolderRules(commit, notes.append)
    assert not resumed.due(["a/b"], steps, Window())
    reminder = resumed.due(["a"], steps, Window(blanked=1))
    assert "Read a/AGENTS.md again" in reminder and "Outer." not in reminder and not notes


def test_long_rules_of_several_folders_are_spread_over_calls(tree):
    notes = []
    rules = FolderRules(tree({"a/AGENTS.md": "x" * 20_000, "a/b/AGENTS.md": "y" * 11_000}), notes.append)
    first, second = (rules.due(["a/b/c.py"], [], Window()) for _ in range(2))
    assert "xxx" in first and "yyy" not in first and "y" * 11_000 in second and "xxx" not in second
    assert len(notes) == 1 and "a/AGENTS.md has 20,000 characters" in notes[0].text
