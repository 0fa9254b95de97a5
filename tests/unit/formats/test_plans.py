import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion, dependencies
from fleet_rlm.formats.contracts import contract_text, parse_contract
from fleet_rlm.formats.markdown_plans import parse_plan
from fleet_rlm.formats.outline import MAX_LINES

QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)
PIECES = [
    "",
    "text",
    "---",
    "> q",
    "```",
    "```py",
    "```md",
    "~~~",
    "# Top",
    "## Phase 1",
    "### Task 1: a",
    "### Task 2",
]
PIECES += ["Task 3: c", "- [x] box", "Run:", "Expected:", "### VAL-A-1: t", "- VAL-A-2: t", "| VAL-A-3 | t |", "  in"]
PIECES += ["- [ ] 1. a", "- [x] 1.1 b", "  - [ ]* 2.1 c", "- [ ] 2. Tests first", "## Day 1", "## Day 2", "**Stage 2**"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("\n".join)
PLAN = """# Shop

Sell things.

## Phase 1: Core

### Task 1: Add a cart

- Create: `cart.py`

- [ ] **Step 1: Test it**

Run: `pytest tests/**/cart.py`
**Expected:** PASS

---

## Chunk 2: Pay

### Task 2.1: Charge

```bash
make check
```
Expected: no errors

## Risks

Few.
"""


def ids(text):
    return [feature.id.removeprefix("task-") for feature in parse_plan(text, "plan.md")[0]]


@pytest.mark.parametrize(
    "text", [PLAN, PLAN.replace("\n", "\r\n"), "\ufeff" + PLAN.replace("\n", "  \n"), f"\x1b[1m{PLAN}\x1b[0m"]
)
def test_tasks_become_features(text):
    (cart, charge), brief, warnings = parse_plan(text, "plan.md")
    assert (cart.id, cart.milestone, charge.id, charge.milestone) == (
        "task-1",
        "Phase 1: Core",
        "task-2.1",
        "Chunk 2: Pay",
    )
    assert cart.description.startswith("Add a cart\n\n- Create: `cart.py`") and cart.description.endswith("PASS")
    assert cart.verification_steps == ("Step 1: Test it\nRun: pytest tests/**/cart.py\nExpected: PASS",)
    assert charge.verification_steps == ("Run: make check\nExpected: no errors",)
    assert (brief, warnings, cart.acceptance) == ("# Shop\n\nSell things.\n\n## Risks\n\nFew.", (), ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Task 1: a\n\n• b\nTask 2 needs this.\n\nTask\xa02 \u2014 c", "1 2"),
        ("**Task 1.** a\nb\n**Task 2 (optional):** c", "1 2"),
        ("- [ ] Task 1: a\n- [ ] Task 2: b", "1 2"),
        ("## 任务 1\uff1a甲\n## 任务2\uff1a乙", "1 2"),
        ("## 🔧 TASK A1: a\n## Task B: b\n## Tasks\n## Task list", "a1 b"),
        ("## Task: a\n## Task: b", "1 2"),
        ("Task 1: a\nTask 2: b\n\nNow.\n\nTask 1: a\nx\nTask 2: b\ny", "1 2"),
        ("- Task 1: a\n## Task 1: a\n### Task 1a: b\n### Task 1.2: c\n## Task 1 notes\n## Task 2: d", "1 2"),
        ("# Phase 1\n## Task 1: a\n# Phase 2\n## Task 1: b", "1 1_2"),
        ("## Task 1: a\n```\n## Task 2: quoted\n```\n## Task 2: b", "1 2"),
        ("## Task 1: a\n```markdown\n```sh\nx\n```\n## Task 7: quoted\n```\n## Task 2: b", "1 2"),
        ("## Task 1: a\n````\n```\n# Task 2: quoted\n````", "1"),
    ],
)
def test_the_ways_to_head_a_task(text, expected):
    assert (ids(text), parse_plan(text, "plan.md")[2]) == (expected.split(), ())


@pytest.mark.parametrize(
    ("text", "expected", "said"),
    [
        ("## Task 1: a\n```py\nx\n## Task 2: b\n```sh\ny\n```", "1 2", "line 2: this fence is not closed"),
        ("## Task 1: a\n```py\nx\n## Task 2: b", "1 2", "line 2: this fence is not closed"),
        ("## Task 1: a\n```\n## Task 2: b\n```\n## Task 3: c", "1 2 3", "line 2: this fence is not closed"),
        ("## Task 1: a\n```\n## Task 2: b\n```", "1", "line 3: this is read as code"),
        ("## Task 1: a\n**Task 2: b**", "1", "line 2: this is not read as a task"),
        ("## Task 1: a\n## Task 1: b", "1 1_2", "line 2: an earlier task"),
        ("## Step 1: a\n## Step 2: b", "1 2", "line 1: nothing is headed"),
        ("- [ ] a\n  - [ ] b\n- [ ] c", "1 2", "line 1: nothing is headed"),
    ],
)
def test_a_doubt_is_reported_with_its_line(text, expected, said):
    assert ids(text) == expected.split() and f"plan.md, {said}" in parse_plan(text, "plan.md")[2][0]


def test_a_task_that_is_ticked_off_is_skipped():
    features, _, warnings = parse_plan("## Task 1: a\n- [x] b\n## Task 2: c\n- [x] d\n- [ ] e", "plan.md")
    assert list(dependencies(features)) == ["task-2"] and "line 1" in warnings[0]


@pytest.mark.parametrize(
    ("text", "said"), [("Just words.", "no tasks"), ("\n" * (MAX_LINES + 1), "limit")], ids=range(2)
)
def test_what_is_no_plan_is_refused(text, said):
    with pytest.raises(FleetError, match=rf"plan\.md.*{said}"):
        parse_plan(text, "plan.md")


@pytest.mark.parametrize(
    "text",
    [
        "## Area\n### VAL-A-001: One\nBody\n\n---\n## Next\n### `VAL-B-002` \u2014 Two\n# Sum\n- VAL-A-001: again",
        "- **VAL-A-001**: One\nBody\n- [ ] **VAL-B-002** Two",
        "VAL-A-001: One\n\nBody\n\nVAL-B-002: Two",
        "| ID | Title | How |\n|-|-|-|\n| **VAL-A-001** | One | Body |\n| VAL-B-002 | Two | |",
        "```\n### VAL-X-001: Example\n```\n## UTF-8 notes\n### VAL-A-001: One\nBody\n### VAL-B-002: Two",
    ],
)
def test_the_ways_to_write_a_contract(text):
    one, two = Assertion(id="VAL-A-001", title="One", body="Body"), Assertion(id="VAL-B-002", title="Two")
    assert parse_contract(text, "c.md") == (one, two)


@pytest.mark.parametrize(
    ("text", "said"),
    [("## VAL-A-1: a\n## VAL-A-1: b", "already on line 1"), ("## VAL-A-1: a\n```\n## VAL-A-2: b", "this fence hides")],
)
def test_an_ambiguous_contract_is_refused(text, said):
    with pytest.raises(FleetError, match=rf"c\.md, line 2: .*{said}"):
        parse_contract(text, "c.md")


@QUICK
@given(TEXTS)
def test_any_text_is_a_plan_that_can_run_or_is_refused(text):
    try:
        features, brief, _ = parse_plan(text, "plan.md")
    except FleetError:
        return
    dependencies(features)
    assert "".join([brief, *(feature.description for feature in features)]).count("text") == text.count("text")
    with contextlib.suppress(FleetError):
        parse_contract(text, "c.md")


@QUICK
@given(st.lists(TEXTS, min_size=1, max_size=3))
def test_a_contract_is_read_as_it_was_written(bodies):
    contract = tuple(Assertion(id=f"VAL-A-{at}", title="T", body=body.strip("\n")) for at, body in enumerate(bodies))
    assert parse_contract(contract_text(contract), "c.md") == contract
