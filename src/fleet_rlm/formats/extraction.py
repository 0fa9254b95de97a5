"""A program that reads a PDF, DOCX or HTML file on its input, and prints its numbered lines or an error as JSON."""

import contextlib
import io
import json
import re
import resource
import sys
from html.parser import HTMLParser

Lines = list[tuple[int, str]]
MEMORY = 2 * 2**30
_BLOCK = re.compile(
    r"p|div|br|h[1-6r]|li|d[dt]|option|caption|tr|pre|table|blockquote|section|article|title|header|footer|figcaption"
)
_MARKS = {"sup": ("^(", ")"), "sub": ("_(", ")"), **dict.fromkeys(("del", "s", "strike"), ("[struck out: ", "]"))}
_MIN_PAGE_TEXT = 50
"""A page with a large picture and fewer characters than this is a scan."""
_ENCRYPTED = "is encrypted. Save a copy without its password."


class UnreadableError(Exception):
    pass


class _Text(HTMLParser):
    """Collects a page's text, starting a new line for each block and for each line of the source."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: Lines = []
        self._is_open = self._in_row = self._in_pre = False
        self._hidden_by = ""
        self._cells = self._spanned = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._edge(tag, opens=True)
        if tag in ("td", "th"):
            self.handle_data((" | " if self._cells + self._spanned > 0 else "") + "| " * self._spanned)
            span = dict(attrs).get("colspan") or ""
            self._cells, self._spanned = self._cells + 1, min(int(span[:4]), 100) - 1 if span.isdecimal() else 0

    def handle_endtag(self, tag: str) -> None:
        self._edge(tag, opens=False)

    def _edge(self, tag: str, *, opens: bool) -> None:
        if tag in ("script", "style", "template"):
            self._hidden_by = tag if opens else ""
        self._in_row = opens if tag == "tr" else self._in_row and tag != "table"
        self._in_pre = opens if tag == "pre" else self._in_pre
        if tag == "tr":
            self._cells = self._spanned = 0
        if tag in _MARKS:
            opening, closing = _MARKS[tag]
            self.handle_data(opening if opens else closing)
        if _BLOCK.fullmatch(tag) and self._in_row and tag != "tr":
            self.handle_data(" ")
        elif _BLOCK.fullmatch(tag):
            self._is_open = False

    def handle_data(self, data: str) -> None:
        for offset, part in enumerate(() if self._hidden_by else data.split("\n")):
            part = part if self._in_pre else re.sub(r"\s+", " ", part)
            if self._is_open and not offset:
                self.lines[-1] = self.lines[-1][0], self.lines[-1][1] + part
            else:
                self._is_open = bool(part.strip())
                if self._is_open:
                    self.lines.append((self.getpos()[0] + offset, part if self._in_pre else part.lstrip()))


def html(data: bytes) -> tuple[Lines, str]:
    parser = _Text()
    parser.feed(data.decode(errors="replace"))
    parser.close()
    return [(place, re.sub(r" +(?=\| )|(?<=\|) +", " ", line).rstrip()) for place, line in parser.lines], ""


def docx(data: bytes) -> tuple[Lines, str]:
    import mammoth

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise UnreadableError(_ENCRYPTED if is_encrypted else "is in Word's old format. Save it as .docx.")
    page = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda _: [], include_embedded_style_map=False)
    return list(enumerate((line for _, line in html(page.value.encode(errors="replace"))[0]), 1)), ""


def pdf(data: bytes) -> tuple[Lines, str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError(_ENCRYPTED) from None
        raise
    lines: Lines = []
    pictures, has_text = [], False
    for number, page in enumerate(document, 1):
        # PDFium marks a hyphen at the end of a line.
        text = re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_range()).strip()
        boxes = (image.get_bounds() for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
        areas = ((right - left) * (top - low) for left, low, right, top in boxes)
        least = page.get_width() * page.get_height() / 2 if text else -1
        if len(text) < _MIN_PAGE_TEXT and any(area > least for area in areas):
            pictures.append(str(number))
        has_text |= bool(text)
        lines += [(number, line) for line in (f"[page {number}]", *text.splitlines())]
        page.close()
    if not has_text:
        raise UnreadableError("is a scan, with no text in it. Run OCR on it first." if pictures else "holds no text.")
    return lines, f"has scanned pages, which were not read: {', '.join(pictures[:20])}." if pictures else ""


def main() -> None:
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    try:
        lines, warning = {"pdf": pdf, "docx": docx, "html": html}[sys.argv[1]](sys.stdin.buffer.read())
        json.dump({"lines": lines, "warning": warning}, sys.stdout)
    except UnreadableError as error:
        json.dump({"error": str(error)}, sys.stdout)


if __name__ == "__main__":
    main()
