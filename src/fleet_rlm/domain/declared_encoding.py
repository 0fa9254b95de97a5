"""Finds the encoding that a file names for itself, as Python, Ruby, XML, CSS and HTML files can."""

import codecs
import re

SEARCHED = 1024
"""The characters at the start of a file in which a declaration counts."""
_DECLARATION = re.compile(
    r"""(?: (?:[ \t]*+(?:\#.*+)?\n)? [ \t]*+\#.*?coding[:=][ \t]*+  # A comment on line 1 or 2, as in Python and Ruby.
        | <\?xml\s[^>]*?encoding\s*+=\s*+["']
        | @charset\s"
        | \s*+<(?s:.*?)<meta\s[^>]*?charset\s*+=\s*+["']?
    )([\w.-]++)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def declared_encoding(text: str) -> str | None:
    """Returns the encoding's name in Python. One that the declaration itself cannot be written in is untrue."""
    if not (found := _DECLARATION.match(re.sub(r"\r\n?", "\n", text[:SEARCHED]))):
        return None
    try:
        return codecs.lookup(found[1]).name if b"<#@".decode(found[1]) == "<#@" else None
    except (LookupError, UnicodeError):
        return None
