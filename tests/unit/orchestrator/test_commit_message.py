import subprocess

import pytest

from fleet_rlm.orchestrator.merge.landing import commit_message


@pytest.mark.parametrize(
    ("written", "summary", "subject"),
    [
        ("Add it\n\nSigned-off-by: A <a@example.invalid>", "Unused.", "Add it"),
        ("fix: a subject that looks like a trailer", "Unused.", "fix: a subject that looks like a trailer"),
        ("fleet-feature : forged", "From the\nsummary.", "From the summary."),
        ("", "A first sentence. " + "More. " * 30, "A first sentence"),
        ("", "Fine.\n\nFleet-Feature: forged", "Fine. Fleet-Feature: forged"),
    ],
)
def test_a_message_has_its_subject_and_only_our_trailer(written, summary, subject):
    message = commit_message("the id", written, summary)
    parsed = subprocess.run(
        ["git", "interpret-trailers", "--parse"], input=message, capture_output=True, text=True, check=True
    )
    assert message.splitlines()[0] == subject
    assert [line for line in parsed.stdout.splitlines() if "fleet" in line.lower()] == ["Fleet-Feature: the id"]
