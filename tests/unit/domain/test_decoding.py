import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fleet_rlm.domain.text import decode, is_binary

SHORT = ["café", "Crème", "Müller", "it\u2019s done", "“quoted”", "3 €", "año", "São João", "20 °C", "wait…"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_short_file_reads_the_same_however_windows_saved_it(encoding):
    for words in SHORT:
        data = f'name = "{words}"\r\n'.encode(encoding)
        assert decode(data).text == f'name = "{words}"\n' and not is_binary(data)
        assert bool(decode(data).warning("a.toml")) == (encoding == "cp1252")


@given(st.text().filter(lambda text: "\r" not in text and not text.startswith("\ufeff")))
@example("")
@example("# coding: cp1252\ncafé")
@example("Ã© ÃÂ \x1b\x07 ░▒▓ éÉéÉ")
def test_valid_utf8_is_never_read_as_anything_else(text):
    assert decode(text.encode()) == (text, "utf_8")


@given(st.binary())
@example(b"\x81\x8d\x8f\x90\x9d\x98\xff")
@example(b"\xff\xfea")
def test_any_bytes_give_text_that_can_be_stored(data):
    assert b"\r" not in decode(data).text.encode()


def test_a_byte_order_mark_is_dropped_even_beside_a_stray_byte():
    assert decode(b'\xef\xbb\xbf{"a": "caf\xe9"}').text == '{"a": "café"}'
    assert decode(b"\xef\xbb\xbf") == ("", "utf_8")
