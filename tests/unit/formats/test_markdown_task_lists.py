"""The lists of Kiro, spec-kit and OpenSpec, and plans that count something other than tasks."""

import re

import pytest

from fleet_rlm.formats import specs
from fleet_rlm.formats.markdown_plans import parse_plan
from fleet_rlm.formats.plan_files import read_plan
from fleet_rlm.runtime.agent_rules import MAX_DOCUMENT

KIRO = """\
# Implementation Plan

## Phase 1: Core

- [x] 1. Read rows
  - [x] 1.1 From CSV
  - [ ]* 1.2 Fuzz the reader
- [x] 2. Sum rows
  - [x] 2.1 By month
  - [-] 2.2 Round halves up
    - _Requirements: 1.1_
  - [ ]* 2.3 Time it
- [ ] 3. Checkpoint - Ensure all tests pass

## Phase 2: Output

- [ ] 4. Print sums
- [ ]* 5. Add colour

## Notes

Task 4: see the design.

- [ ] Tell the team
"""
SPEC_KIT = """\
# Tasks: Ledger

## Format: `[ID] [P?] [Story] Description`

- **[P]**: in parallel

## Phase 1: Setup

- [X] T001 Make the package

## Phase 2: User Story 1 - Sums (Priority: P1)

### Tests for User Story 1

- [x] T002 [P] [US1] A failing test of sums

### Implementation for User Story 1

- [ ] T003 [US1] Sum

## Final Phase: Polish

- [ ] T004 Write the manual

## Dependencies

### User Story 1 (P1)

### Phase 2: after Setup
"""


def outline(text):
    """Each feature's id, and its status if it does not run."""
    features = parse_plan(text, "tasks.md")[0]
    return " ".join(f"{it.id.removeprefix('task-')}{':' + it.status if it.status else ''}" for it in features)


@pytest.mark.parametrize("text", [KIRO, re.sub(r"(?m)^  - \[", "- [", KIRO), re.sub(r"(?m)^( *)-", r"  \1*", KIRO)])
def test_a_kiro_parent_is_one_feature_whether_or_not_its_subtasks_are_indented(text):
    assert outline(text) == "1:completed 2 3:cancelled 4 5:cancelled"
    (_, sums, _, prints, _), brief, warnings = parse_plan(text, "tasks.md")
    assert sums.description.startswith("Sum rows\n") and all(word in sums.description for word in ("[x] 2.1", "2.3"))
    assert sums.description.endswith("already done. The subtasks that are marked [ ]* are optional.")
    assert (sums.milestone, prints.milestone, prints.description) == ("Phase 1: Core", "Phase 2: Output", "Print sums")
    assert "Tell the team" in brief and "line 8: this task is ticked off, but the box on line 10 is not" in str(
        warnings
    )


def test_a_spec_kit_phase_stays_whole():
    assert outline(SPEC_KIT) == "1:completed 2 final-phase-polish"
    (_, story, polish), brief, _ = parse_plan(SPEC_KIT, "tasks.md")
    assert all(text in story.description for text in ("[x] T002", "[ ] T003", "ticked [x] are already done"))
    assert polish.description.endswith("Write the manual") and "in parallel" in brief and "after Setup" in brief


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "## Phase 3.1: Setup\n- [ ] T001 a\n## Phase 3.2: Tests First (TDD)\n- [ ] T002 b\n## Phase 3.3: Core\n- [ ] T003 c",
            "3.1 3.2",
        ),
        ("## Phase 1: Tests First\n- [x] T001 a\n## Phase 2: Core\n- [ ] T002 b", "1:completed 2"),
        ("## Phase 1: Parser (tests first)\n- [ ] T001 a\n## Phase 2: Core\n- [ ] T002 b", "1 2"),
        (
            "- [ ] 1. Write bug condition exploration test\n- [ ] 2. Write preservation property tests (BEFORE implementing fix)\n- [ ] 3. Fix it\n- [ ] 4. Tell",
            "1 4",
        ),
        ("- [ ] 1. Write failing tests and make them pass\n- [ ] 2. Fix failing tests\n- [ ] 3. Tell", "1 2 3"),
    ],
)
def test_failing_tests_are_one_feature_with_the_code_that_makes_them_pass(text, expected):
    assert outline(text) == expected
    whole = "\n".join(feature.description for feature in parse_plan(text, "tasks.md")[0])
    assert all(re.sub(r"^(## Phase [\d.]+:|- \[ \] \d\.) ", "", line) in whole for line in text.split("\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "## Before\n- [x] 0.1 a\n## 1. Read\n- [x] 1.1 b\n- [ ] 1.2 c\n## 2. Sum\n- [ ] 2.1 d\n### Risk 1\n### Risk 2",
            "before:completed 1 2",
        ),
        ("### A \u2014 Back\n- [ ] A1. a\n- [ ] A2. b\n### B \u2014 Front\n- [ ] B1. c", "a b"),
        ("### Session 1: a ✅\nx\n### Session 2: b\ny", "1:completed 2"),
        ("## US-001: a\n## US-002: b ✅ Done\n## Python 3", "001 002:completed"),
        ("## Pull request #1\nx\n## Pull request #2\ny", "1 2"),
        ("## 第1步\nx\n## 第2步\ny", "1 2"),
        ("## 1. Why\nx\n## 2. Work\n### Day 1\na\nb\n### Day 2\nc\nd\n### Day 3\ne", "1 2 3"),
        ("## 1. Read\na\nb\nc\n## 2. Sum\nd\ne\n## 3. Print\n### Option 1\n### Option 2", "1 2 3"),
        ("## Phase 1\n### Option 1\n### Option 2\n### Option 3\n## Phase 2\nx", "1 2"),
        (
            "## Task 1: a ✅\n- [ ] b\n## Task 2: c\n## Task 3: d\n# Progress\n- [x] Task 2: c\n- [ ] Task 3: d",
            "1 2:completed 3",
        ),
        ("- [ ] 3 retries at most\n- [ ] 4 workers", "1 2"),
    ],
)
def test_the_tasks_are_found_whatever_they_are_called(text, expected):
    assert outline(text) == expected


@pytest.mark.parametrize("stage", ["## Stage {}: x", "## Week {}: x", "**Stage {}: x**", "### Round {}: x"])
@pytest.mark.parametrize(
    "task", ["### Task {}: a", "**Task {}: a**", "- [ ] Task {}: a", "- [ ] {}. a\n  - [ ] {}.1 b"]
)
def test_a_stages_last_task_does_not_swallow_the_next_stages_heading(stage, task):
    tasks = [task.replace("{}", number) for number in "123"]
    features = parse_plan("\n\n".join([stage.format(1), *tasks[:2], stage.format(2), tasks[2]]), "plan.md")[0]
    first, second = (stage.format(number).strip("#* ") for number in (1, 2))
    assert [feature.milestone for feature in features] == [first, first, second]
    assert second not in features[1].description


def test_stages_that_hold_sessions_are_milestones():
    text = "## Stage 1: a\n### Session 1: b\nx\n### Session 2: c\ny\n## Stage 2: d\nWhy.\n### Session 3: e\nz"
    features, brief, _ = parse_plan(text, "plan.md")
    assert [(it.description, it.milestone[:7]) for it in features] == [
        ("b\n\nx", "Stage 1"),
        ("c\n\ny", "Stage 1"),
        ("e\n\nz", "Stage 2"),
    ]
    assert "Why." in brief


def test_the_spec_beside_a_list_is_its_brief_and_a_long_design_gives_way(tmp_path):
    files = {
        "tasks.md": "Go slowly.\n## Core\n- [ ] Read\n- [ ] Sum\n## Docs\n- [ ] Write",
        "proposal.md": "Geese honk.",
        "specs/sums/spec.md": "Ducks quack.",
        "design.md": "Owls hoot.",
        "../secret.md": "Mice squeak.",
    }
    for name, text in files.items():
        (file := tmp_path / "change" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (tmp_path / "change/spec.md").symlink_to(tmp_path / "secret.md")
    plan = read_plan(tmp_path / "change")
    assert [feature.description[:4] for feature in plan.features] == ["Core", "Docs"]
    assert re.search("(?s)/change.*Geese.*Ducks.*Owls.*Go slowly", plan.brief) and "Mice" not in plan.brief
    (tmp_path / "change/design.md").write_text("Owls hoot. " * 2000)
    plan = read_plan(tmp_path / "change/tasks.md")
    assert "Owls" not in plan.brief and "design.md does not fit" in str(plan.warnings) and specs.ROOM == MAX_DOCUMENT
    (tmp_path / "change/tasks.md").rename(tmp_path / "change/todo.md")
    assert "Geese" not in read_plan(tmp_path / "change/todo.md").brief


def test_a_list_that_was_pasted_with_no_break_spaces_reads_the_same():
    assert outline(KIRO.replace(" ", "\xa0")) == outline(KIRO)


@pytest.mark.parametrize("between", ["- [ ] 2. Checkpoint - See them fail", "- [ ]* 2. Write the manual"])
def test_failing_tests_wait_for_their_code_beyond_a_task_that_is_skipped(between):
    text = f"- [ ] 1. Write failing tests\n{between}\n- [ ] 3. Fix the sum\n- [ ] 4. Print it"
    assert outline(text) == "1 2:cancelled 4"
    assert parse_plan(text, "tasks.md")[0][0].description.endswith("Fix the sum")


def test_work_on_checkpoints_is_no_checkpoint():
    assert outline("- [ ] 1. Checkpoint-based recovery\n- [ ] 2. Checkpoint- All pass") == "1 2:cancelled"
