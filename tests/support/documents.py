"""The smallest PDF and DOCX files that real readers open."""

import io
import zipfile

PICTURE = "q 100 0 0 100 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q"

STAMPED_SCAN = PICTURE.replace("100 0 0 100", "600 0 0 800") + " BT /F 12 Tf 50 20 Td (Scanned with an app) Tj ET"


def pdf(*pages, encrypted=False):
    """Make a PDF. A page is its lines, or `PICTURE`."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>")
    for page in pages:
        drawn = (
            page
            if page.startswith("q ")
            else "BT /F 12 Tf 20 TL 50 700 Td " + " ".join(f"({line}) '" for line in page.split("\n")) + " ET"
        )
        resources = f"/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{resources}>>",
            f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        ]
    text, offsets = "%PDF-1.4\n", ""
    for number, body in enumerate(objects, 1):
        offsets += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<00><00>]" if encrypted else ""
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R{lock}>>\nstartxref\n{len(text)}\n%%EOF"
    return f"{text}xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{offsets}{trailer}".encode("cp1252")


def docx(*paragraphs):
    """Make a DOCX file. A paragraph is its text, or the cells of a table's row."""

    def block(paragraph):
        if isinstance(paragraph, str):
            return f"<w:p><w:r><w:t>{paragraph}</w:t></w:r></w:p>"
        return "<w:tbl><w:tr>" + "".join(f"<w:tc>{block(cell)}</w:tc>" for cell in paragraph) + "</w:tr></w:tbl>"

    space, file = "http://schemas.openxmlformats.org/wordprocessingml/2006/main", io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        body = "".join(map(block, paragraphs))
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>')
    return file.getvalue()
