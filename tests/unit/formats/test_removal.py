"""A feature that is removed from a plan takes its assertions and its part of the brief along."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion, Feature, dependencies
from fleet_rlm.formats.feature_removal import without_features
from fleet_rlm.formats.model import Plan
from fleet_rlm.formats.plan_files import read_plan
from fleet_rlm.formats.writing import write_mission

BRIEF = """\
# pdf

Share one writer.

- `csv`: commas
- pdf: pages
  in portrait

  and in colour
- pdf-fonts: stays

| Feature | Note |
|---|---|
| `pdf` | heavy |
| `csv` | light |

## Feature `pdf`

Use a canvas.

```sh
# csv
```

### Margins

Two centimetres.

## Feature `csv`

```
## pdf
```

## Out of scope

Mail.
"""
CONTRACT = [Assertion(id=f"VAL-{area}-001", title=area) for area in ("CSV", "PDF", "FREE")]
FEATURES = [Feature(id=id_, description=id_, fulfills=[f"VAL-{id_.upper()}-001"]) for id_ in ("csv", "pdf")]


@pytest.fixture
def edited(tmp_path):
    def edit(change, brief=BRIEF):
        write_mission(tmp_path / "plan", FEATURES, brief=brief, contract=CONTRACT)
        file = tmp_path / "plan/features.json"
        file.write_text(json.dumps(change(*json.loads(file.read_text())["features"])))
        return read_plan(file)

    return edit


def assertions(plan):
    return [assertion.title for assertion in plan.contract]


@pytest.mark.parametrize("change", [lambda csv, pdf: [csv], lambda csv, pdf: [csv, pdf | {"status": "skipped"}]])
def test_a_feature_that_is_deleted_or_cancelled_by_hand_leaves_nothing_behind(edited, change, tmp_path):
    plan = edited(change)
    assert assertions(plan) == ["CSV", "FREE"]
    assert not any(word in plan.brief for word in ("pages", "portrait", "colour", "heavy", "canvas", "centimetres"))
    assert all(text in plan.brief for text in ("one writer", "commas", "stays", "light", "```\n## pdf\n```", "Mail."))
    assert "removed these features from the plan: `pdf`." in plan.brief
    removed, unclaimed = plan.warnings
    assert "VAL-PDF-001, its part of mission.md" in removed and "No feature fulfills VAL-FREE-001" in unclaimed
    assert (tmp_path / "plan/mission.md").read_text() == BRIEF
    write_mission(tmp_path / "again", plan.features, brief=plan.brief, contract=plan.contract)
    assert read_plan(tmp_path / "again").brief == plan.brief


@pytest.mark.parametrize(
    "change",
    [
        lambda csv, pdf: [csv, pdf | {"id": "print"}],
        lambda csv, pdf: [csv | {"fulfills": csv["fulfills"] + pdf["fulfills"]}],
        lambda csv, pdf: [csv, pdf | {"status": "completed"}],
        lambda csv, pdf: [csv, pdf | {"fulfills": []}],
    ],
)
def test_a_feature_that_is_renamed_merged_or_done_loses_nothing(edited, change):
    plan = edited(change)
    assert (assertions(plan), plan.brief) == (["CSV", "PDF", "FREE"], BRIEF)


def test_an_empty_brief_stays_empty_so_that_the_repositorys_own_is_used(edited):
    assert edited(lambda csv, pdf: [csv], brief="").brief == ""


def test_a_damaged_record_is_a_warning(edited, tmp_path):
    edited(lambda csv, pdf: [csv])
    (tmp_path / "plan/planned.json").write_text("[")
    assert "planned.json is damaged" in read_plan(tmp_path / "plan").warnings[0]


def test_a_program_removes_features_by_their_ids():
    plan = Plan(tuple(FEATURES), BRIEF, contract=tuple(CONTRACT))
    smaller = without_features(plan, ["pdf"])
    assert smaller.features == (FEATURES[0],) and assertions(smaller) == ["CSV", "FREE"]
    assert "canvas" not in smaller.brief
    for ids, cause in ((["ghost"], "no feature 'ghost'"), (["csv", "pdf"], "no features")):
        with pytest.raises(FleetError, match=cause):
            without_features(plan, ids)


@given(st.lists(st.tuples(st.none() | st.sets(st.integers(0, 7)), st.booleans()), max_size=8))
def test_the_features_that_stay_keep_their_order_of_work(rows):
    def ancestors(plan):
        found = {}
        for id_, needs in dependencies(plan.features).items():
            found[id_] = set(needs).union(*(found[need] for need in needs))
        return found

    rows = [*rows, (None, False)]
    features = tuple(
        Feature(id=at, description="x", depends_on=None if needs is None else [need for need in needs if need < at])
        for at, (needs, _) in enumerate(rows)
    )
    gone = {str(at) for at, (_, is_gone) in enumerate(rows) if is_gone}
    expected = {id_: found - gone for id_, found in ancestors(Plan(features)).items() if id_ not in gone}
    assert ancestors(without_features(Plan(features), gone)) == expected


def test_features_that_are_removed_one_by_one_share_one_note():
    plan = Plan(features=tuple(Feature(id=id_, description="Build it.") for id_ in "abc"), brief="Be brief.")
    brief = without_features(without_features(plan, ["a"]), ["b"]).brief
    assert brief.startswith("Be brief.\n\nThe user removed") and brief.count("removed") == 1 and "`a`, `b`." in brief
