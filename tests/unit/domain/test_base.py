import pytest
from pydantic import ValidationError

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import FeatureState
from fleet_rlm.domain.progress import FeatureRow

ROW = FeatureRow(state=FeatureState(id="f"), position=1)


def test_replace_refuses_a_mistyped_field():
    with pytest.raises(TypeError, match="FeatureRow has no field failure"):
        ROW.replace(failure=1)


def test_replace_refuses_a_wrong_value():
    with pytest.raises(ValidationError, match="phase"):
        ROW.replace(phase="running")


def test_replace_keeps_unknown_fields_and_leaves_unset_ones_unset():
    feature = Feature(id="f", description="d", team="blue").replace(depends_on=["e"])
    assert feature.model_dump(exclude_unset=True) == {
        "id": "f",
        "description": "d",
        "dependsOn": ("e",),
        "team": "blue",
    }


def test_a_renamed_field_is_stored_under_its_released_name():
    stored = ROW.replace(owner="p", fencing_token=3).model_dump()
    assert (stored["holder"], stored["turn"], stored["mandate"]) == ("p", 3, None)
    assert FeatureRow.model_validate(stored).fencing_token == 3


def test_replace_takes_text_from_a_file_name_that_is_no_utf8():
    name = "caf\udce9"
    row = ROW.replace(guidance=(name,), fixes={name: name}, limit=name)
    assert (row.guidance, row.fixes, row.limit) == ((name,), {name: name}, name)
