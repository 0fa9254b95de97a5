import pytest

from fleet_rlm import FleetError
from fleet_rlm.runtime.model.recording import check_destination


def test_a_recording_may_replace_only_an_empty_file_or_another_recording(tmp_path):
    file = tmp_path / "replies.jsonl"
    check_destination(file)
    for text in ("", '{"fleet_rlm_recording": 1}\n'):
        file.write_text(text)
        check_destination(file)
    file.write_text("My notes.")
    with pytest.raises(FleetError, match="is no recording"):
        check_destination(file)
