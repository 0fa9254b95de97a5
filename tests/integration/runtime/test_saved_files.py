"""`write_file` and `edit_file` keep a file's line ends, byte order mark and encoding, or refuse."""

import codecs

import pytest

from fleet_rlm import ToolContext
from fleet_rlm.runtime.tools.context import ToolError
from fleet_rlm.runtime.tools.files import MAX_TEXT_FILE, edit_file, read_file_slice, write_file

FORMS = {
    "utf-8": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32-le": lambda text: codecs.BOM_UTF32_LE + text.encode("utf-32-le"),
    "utf-32-be": lambda text: codecs.BOM_UTF32_BE + text.encode("utf-32-be"),
    "cp1252": lambda text: text.encode("cp1252"),
}
JAPANESE = "# 設定ファイルです。表示する名前を入力してください\nsize=1\n"
RUSSIAN = "# Привет, это файл настроек\nsize=1\n"


@pytest.fixture
def context(open_sandbox):
    return ToolContext(open_sandbox())


def edited(context, data, old, new, **options):
    context.sandbox.write("file", data)
    edit_file(context, "file", old, new, **options)
    return context.sandbox.read("file")


def rewritten(context, data, content):
    context.sandbox.write("file", data)
    write_file(context, "file", content)
    return context.sandbox.read("file")


def test_a_file_keeps_the_form_that_it_was_saved_in(context):
    before, after = "dish=crème brûlée\nprice=4\n", "dish=crème fraîche\ndrink=café\nprice=5\n"
    for name, saved in FORMS.items():
        assert edited(context, saved(before), "brûlée\nprice=4", "fraîche\ndrink=café\nprice=5") == saved(after), name
        assert rewritten(context, saved(before), after) == saved(after), name
        assert rewritten(context, saved(before), "\ufeff" + after.replace("\n", "\r\n")) == saved(after), name


def test_with_mixed_line_ends_each_line_keeps_its_own(context):
    mixed = b"a\r\nb\nc\r\nd\r\ne"
    assert rewritten(context, mixed, "new\na\nb\nc\nD\ne\nf") == b"new\r\na\r\nb\nc\r\nD\r\ne\r\nf"
    assert edited(context, mixed, "a\nb\nc", "a\nB\nc") == b"a\r\nB\nc\r\nd\r\ne"
    assert edited(context, mixed, "\nc", "\nx\nc") == b"a\r\nb\nx\nc\r\nd\r\ne"
    assert edited(context, b"x\ny\r\nx\r\ny\r\n", "x\ny", r"\1", replace_all=True) == b"\\1\r\n\\1\r\n"


def test_a_new_file_is_written_as_it_is_given(context):
    write_file(context, "new/run.bat", "\ufeffé\r\nb\n")
    assert context.sandbox.read("new/run.bat") == "\ufeffé\r\nb\n".encode()


def test_a_declared_encoding_is_followed(context):
    for start, encoding in [
        ("#!/usr/bin/python\n# -*- coding: latin-1 -*-\n", "latin-1"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>\n', "latin-1"),
        ('<!doctype html>\n<meta charset="windows-1252">\n', "cp1252"),
        ('<?xml version="1.0" encoding="UTF-16"?>\n', "utf-8"),
        ('open(name, encoding="latin-1")\n', "utf-8"),
        ("# coding: nonsense\n", "utf-8"),
    ]:
        assert edited(context, f"{start}tea".encode(), "tea", "café") == f"{start}café".encode(encoding)
        assert rewritten(context, b"", f"{start}café") == f"{start}café".encode(encoding)
    declared = f"# coding: shift_jis\n{JAPANESE}"
    assert edited(context, declared.encode("cp932"), "=1", "='大'") == declared.replace("=1", "='大'").encode("cp932")


def test_a_file_in_a_guessed_encoding_takes_ascii_and_its_own_words(context):
    for text, encoding in [(JAPANESE, "cp932"), (JAPANESE, "euc_jp"), (RUSSIAN, "cp1251"), (RUSSIAN, "koi8_r")]:
        wanted = text.replace("=1", "=2").encode(encoding)
        assert edited(context, text.encode(encoding), "size=1", "size=2") == wanted
        shown = read_file_slice(context, "file").split("\n")[0].removeprefix("1\t")
        assert rewritten(context, text.encode(encoding), f"{shown}\nsize=2\n") == wanted


def test_what_would_spoil_a_file_is_refused_with_the_reason(context):
    for data, new, reason in [
        ("dish=crème brûlée\nsize=1\n".encode("cp1252"), "size=→", "saved as cp1252, which has no '→'"),
        (b"# coding: ascii\nsize=1\n", "size=é", "saved as ascii"),
        (RUSSIAN.encode("cp1251"), "size=café", "only a guess"),
        (JAPANESE.encode("euc_jp"), "size=大", "only a guess"),
        ("crème brûlée\nsize=1\n".encode() + b"caf\xe9", "size=ü", "only a guess"),
        (JAPANESE.encode("cp932") + b"\xfb\xfc", "size=2", "would alter"),
        ("size=1\n".encode("utf-16")[:-1], "size=2", "would alter"),
        ("size=1\n".encode("utf-16-le"), "size=2", "UTF-16 without a byte order mark"),
        (b"\x89PNG\0size=1", "size=2", "binary"),
        (b"%PDF-1.4\nsize=1", "size=2", "binary"),
        (b"size=1" + b" " * MAX_TEXT_FILE, "size=2", "over 8 MB"),
    ]:
        context.sandbox.write("file", data)
        with pytest.raises(ToolError, match=reason):
            edit_file(context, "file", "size=1", new)
        with pytest.raises(ToolError, match=reason):
            write_file(context, "file", f"# coding: ascii\n{new}" if b"ascii" in data else new)
        assert context.sandbox.read("file") == data


@pytest.mark.parametrize("new", ["# coding: utf-8\n", ""])
def test_a_declaration_cannot_be_made_untrue(context, new):
    with pytest.raises(ToolError, match="would be read as utf-8"):
        edited(context, "# coding: latin-1\ndish = 'crème brûlée'\n".encode("latin-1"), "# coding: latin-1\n", new)


@pytest.mark.parametrize(
    ("start", "encoding", "word", "added"),
    [
        ("# -*- coding: koi8-r -*-", "koi8_r", "Привет", "Ёж"),
        ("#!/usr/bin/python\r\n# coding=cp1251", "cp1251", "да", "нет"),
        ("# encoding: euc-jp", "euc_jp", "設定", "大"),
        ('<?xml version="1.0" encoding="ISO-8859-2"?>', "iso8859_2", "kůň", "Žluťoučký"),
        ('@charset "iso-8859-15";', "iso8859_15", "€", "œ"),
    ],
)
def test_a_file_is_read_in_the_encoding_that_it_declares(context, start, encoding, word, added):
    before, after = f"{start}\nname = '{word}'\n", f"{start}\nname = '{word} {added}'\n"
    assert edited(context, before.encode(encoding), word, f"{word} {added}") == after.encode(encoding)
    assert read_file_slice(context, "file").endswith(f"\tname = '{word} {added}'")


@pytest.mark.parametrize(
    ("declared", "encoding"), [("latin-1", "utf-8"), ("latin-1", "cp1252"), ("utf-8", "cp1252"), ("ascii", "utf-16")]
)
def test_a_declaration_that_the_bytes_contradict_is_not_believed(context, declared, encoding):
    context.sandbox.write("file", f"# coding: {declared}\nThe “crème brûlée” costs 4 €.".encode(encoding))
    assert read_file_slice(context, "file").endswith("The “crème brûlée” costs 4 €.")


@pytest.mark.parametrize("hidden", ["\x1b[31m", "\f\n"])
def test_control_characters_that_reading_hides_are_not_lost(context, hidden):
    data = f"{hidden}size=1\n".encode()
    with pytest.raises(ToolError, match="control characters"):
        rewritten(context, data, "size=2\n")
    assert context.sandbox.read("file") == data
    assert (
        edited(context, data, "=1", "=2") == rewritten(context, data, f"{hidden}size=2\n") == data.replace(b"=1", b"=2")
    )
