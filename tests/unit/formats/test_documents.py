import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.documents import PICTURE, STAMPED_SCAN, docx, pdf

from fleet_rlm.domain.answer import merge_findings
from fleet_rlm.formats import documents
from fleet_rlm.formats.documents import Document, UnreadableError, read_document

WESTERN = "Le café coûte 3 € à Zürich.\nThe “second” line.\n"
RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю.\nЭто вторая строка нашего текста.\n"  # noqa: RUF001
JAPANESE = "これは日本語の文章です。\n二行目には、もう少し長い文章を書いておきます。\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((WESTERN, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")),
        (RUSSIAN, "cp1251"),
        (JAPANESE, "shift_jis"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(text, encoding, ending):
    assert read_document(text.replace("\n", ending).encode(encoding), "a.txt").text.decode() == text


def test_a_large_utf8_file_is_read_without_a_copy():
    data = JAPANESE.encode() * 200_000
    tracemalloc.start()
    try:
        document = read_document(data, "a.txt")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(data) / 2
    assert document == Document(data)


def test_a_file_that_ends_inside_a_character_is_read_with_a_warning():
    assert "a.txt is not UTF-8" in read_document("un café".encode()[:-1], "a.txt").warning


def test_a_damaged_file_is_read_with_a_warning():
    document = read_document(WESTERN.encode() + b"\xff", "a.txt")
    assert b"second" in document.text and "a.txt is not UTF-8" in document.warning


def test_a_pdf_knows_its_pages_and_names_those_that_are_scans():
    document = read_document(pdf("Café one\nruns on", "to two", PICTURE), "no-suffix")
    assert [document.find(words) for words in ("Café one runs", "runs on to two", "two", "three")] == [1, 1, 2, None]
    assert document.unit == "page" and document.warning.endswith("not read: 3.")


def test_a_stamp_does_not_make_a_scan_a_text():
    assert read_document(pdf("Text", STAMPED_SCAN), "a.pdf").warning.endswith("not read: 2.")


def test_a_guessed_encoding_is_named():
    assert "read as cp1252" in read_document(WESTERN.encode("cp1252"), "a.txt").warning
    assert not read_document(WESTERN.encode("utf-16"), "a.txt").warning


@pytest.mark.parametrize(
    ("text", "quotation", "is_there"),
    [
        ("It takes 45 days.", "5 days", False),
        ("It takes 4.5 days.", "5 days", False),
        ("It costs 1,500 euros.", "costs 1", False),
        ("We are unable to.", "able to", False),
        ("Il est déjà là", "est déj", False),
        ("45 days or 5 days.", "5 days", True),
        ("It costs 15.\nNext", "costs 15", True),
        ("f(x)=y", "(x)", True),
        ("10\u202f000\u3000m", "10\u202f000 m", True),
        ("un cafe\u0301 noir", "café noir", True),
        (JAPANESE, "日本語の文章", True),
    ],
)
def test_a_quotation_is_whole_words_in_any_spacing(text, quotation, is_there):
    assert bool(Document(text.encode()).find(quotation)) == is_there


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<table><tr><td></td><td>no</td><td></td><td>5</td></tr></table>", "| no | | 5"),
        ("<table><tr><td colspan=2>a<td>b<tr><td>c<td>d</table>", "a | | b\nc | d"),
        ("10<sup>3</sup> CO<sub>2</sub>", "10^(3) CO_(2)"),
        ("<del>30</del><ins>14</ins> days", "[struck out: 30]14 days"),
        ("<select><option>1<option>2</select>", "1\n2"),
    ],
)
def test_markup_that_carries_meaning_is_kept(page, text):
    assert read_document(page.encode(), "a.html").text.decode() == text + "\n"


def test_a_docx_keeps_its_paragraphs_and_rows():
    document = read_document(docx("First &amp; best", ["a", "b"], "Last"), "A.DOCX")
    assert (document.text, document.find("Last")) == (b"First & best\na | b\nLast\n", 3)


def test_html_loses_its_markup_and_keeps_its_line_numbers():
    page = '<meta charset="cp1252">\n<script>hidden()</script>\n<p>It <b>costs</b>\n5 €&nbsp;now</p><p>Next'
    document = read_document(page.encode("cp1252"), "a.html")
    assert document.text.decode() == "It costs\n5 € now\nNext\n"
    assert [document.find(words) for words in ("costs 5 €", "Next", "hidden")] == [3, 4, None]


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.pdf", pdf(PICTURE), "is a scan"),
        ("a.pdf", pdf("Secret", encrypted=True), "is encrypted"),
        ("a.pdf", pdf("Cut off")[:120], "is corrupt"),
        ("a.pdf", b"", "is corrupt"),
        ("a.docx", docx("Cut off")[:90], "is corrupt"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
        ("a.txt", WESTERN.encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("a.png", b"\x89PNG\0\0\0\rIHDR", "is binary"),
        ("a.txt", b"x" * 2001, "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(name, data, said, monkeypatch):
    monkeypatch.setattr(documents, "MAX_TEXT", 2000)
    with pytest.raises(UnreadableError, match=f"^{name} .*{said.removeprefix('is ')}"):
        read_document(data, name)


@given(st.binary(max_size=200))
def test_any_bytes_are_text_or_are_refused(data):
    try:
        assert b"\r" not in read_document(data, "a.txt").text
    except UnreadableError as error:
        assert ("corrupt" if data.startswith(b"%PDF-") else "binary") in str(error)


@given(st.lists(st.text("ab.*(\\ é", min_size=1, max_size=9).filter(str.strip), min_size=1, max_size=9), st.data())
def test_a_quoted_line_is_found_where_it_stands(lines, data):
    number = data.draw(st.integers(1, len(lines)))
    found = Document("\n#\n".join(lines).encode()).find(lines[number - 1], near=2 * number - 1)
    assert found == 2 * number - 1


def test_findings_are_merged_once_each_and_the_surest_first():
    def point(text, confidence):
        return {"point": text, "evidence": confidence, "confidence": confidence}

    merged = merge_findings(
        [
            {"chunk_id": "1", "relevant": [point("B", "medium"), point("A.", "medium")], "missing": ["Why"]},
            {"chunk_id": "2", "relevant": [point("a", "high"), point("C", "low")], "missing": ["why"]},
        ]
    )
    assert [(finding["evidence"], finding["chunk_ids"]) for finding in merged["relevant"]] == [
        ("high", ["1", "2"]),
        ("medium", ["1"]),
    ]
    assert (merged["missing"], merged["suggested_queries"]) == (["Why"], [])
