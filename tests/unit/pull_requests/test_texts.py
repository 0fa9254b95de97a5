import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fleet_rlm.domain.mission import FeatureState, Question
from fleet_rlm.pull_requests import texts

PIECES = ["@someone", "fixes #7", "`", "```", "~~~", "\n", "\r", "\n\n", " ", "</details>", "<!-- fleet-rlm:end -->"]
written = st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map("".join)


def outside_code(markdown):
    tokens = [token for block in MarkdownIt().parse(markdown) for token in block.children or [block]]
    return " ".join(token.content for token in tokens if token.type not in ("fence", "code_inline"))


@given(written)
def test_what_a_model_wrote_stays_inside_code_marks(text):
    state = FeatureState(id=f"f{text}", reason=text)
    question = Question(id="1", feature=f"f{text}", text=text, diff=text)
    comments = [texts.question(question), texts.failed([state]), texts.sync_failed(state), texts.refused(text, text)]
    for comment in (*comments, texts.followed_up(state, f"https://example.com/{text}")):
        assert not re.search("@someone|#7", outside_code(f"{texts.marker('key')}\n{comment}"))


def test_a_title_refers_to_nothing():
    title = texts.title("Fixes #7, !8, GH-9 and https://example.com/a/b/issues/10\nfor @someone in C#")
    assert not re.search(r"[#!@/-]\d|@s", title)
    assert title.replace("\u2060", "") == "Fixes #7, !8, GH-9 and https://example.com/a/b/issues/10 for @someone in C#"


@given(written, written)
def test_a_new_report_replaces_the_old_one_whatever_they_hold(old, new):
    described = f"Before.\n\n{texts.body('', f'Old {old}', '')}\n\nAfter."
    assert texts.body(described, new, "Closes #1") == f"Before.\n\n{texts.body('', new, 'Closes #1')}\n\nAfter."
