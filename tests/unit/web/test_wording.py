"""Messages and amounts, as the pages put them."""

import re

import pytest

from fleet_rlm.cli.chat.commands import NAMES
from fleet_rlm.domain.text import folded
from fleet_rlm.web import markup
from fleet_rlm.web.rendering import STATIC, dollars
from fleet_rlm.web.wording import for_pages


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("The budget of --max-cost 0.015 is spent.", "The budget of $0.015 is spent."),
        ("See --max-steps.", "See “Steps in an attempt”."),
        ("Unset FLEET_RLM_REVIEW_MODEL.", "Unset “Model for reviews” in Settings."),
        ("Bad setting max_cost: Input should be greater than 0.", "“Budget in dollars” should be greater than 0."),
        (
            "The id m is in use. Choose another --id, or see `fleet-rlm status m`.",
            "The id m is in use. Choose another name.",
        ),
    ],
)
def test_a_message_names_the_field_of_a_page(message, shown):
    assert for_pages(message) == shown


@pytest.mark.parametrize(
    "message",
    ["Run `tool --model x`.", "No commit '--ref'.", "Set FLEET_RLM_HOME.", "--repo-map", "model is set by --model."],
)
def test_commands_values_and_what_no_page_sets_stay(message):
    assert for_pages(message) == message


def test_an_amount_is_as_exact_as_its_limit():
    pairs = [(0.015, 0.015), (0.0162, 0.015), (1.005, 1.005), (1234.5, None), (0, None), (0.00005, 0.00005)]
    assert [dollars(*pair) for pair in pairs] == ["$0.015", "$0.0162", "$1.005", "$1,234.50", "$0.00", "$0.00005"]


def test_only_our_own_folds_of_a_report_become_html():
    html = markup.report("\n\n".join([folded("Evidence", folded("Theirs", "<b>")), folded("Evidence", "More")]))
    assert (html.count("<details><summary>Evidence"), html.count("<details"), html.count("</details>")) == (2, 2, 2)
    assert "<b>" not in html


def test_the_chat_page_holds_back_every_command_of_the_terminal():
    names = re.search(r"const COMMAND = .*?\((.*?)\)", (STATIC / "chat.js").read_text())[1]
    assert names.split("|") == sorted(NAMES)
