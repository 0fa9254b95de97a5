"""Finds what an AGENTS.md or a CLAUDE.md imports with `@path`."""

import re
from collections.abc import Iterator

MAX_HOPS = 5
_DOCUMENTS = (".md", ".mdc", ".markdown", ".txt", ".rst")
_MAX_SEARCHED = 200_000
_IMPORT = re.compile(r"(?<![\w@/\\.])@((?:\\ |[^\s\\`<>\"])++)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


def imported_names(text: str) -> list[str]:
    """Returns each name after an `@`, in order. Code spans, code blocks, comments and e-mail addresses have none.

    A name keeps any punctuation that follows it, since only the files can show where it ends.
    """
    if "@" not in text:
        return []
    names = (name for prose in _prose(text[:_MAX_SEARCHED]) for name in _IMPORT.findall(prose))
    return list(dict.fromkeys(name.replace("\\ ", " ") for name in names))


def without_punctuation(name: str) -> str:
    """Returns a name without the section, the emphasis or the end of a sentence that follows it."""
    return re.split(r"[#，。、；：）]", name)[0].rstrip(".,;:!?)]}*_'’”|")  # noqa: RUF001


def is_document(name: str) -> bool:
    return name.lower().endswith(_DOCUMENTS)


def as_imported(path: str, text: str) -> str:
    return f'<imported path="{path}">\n{text}\n</imported>'


def _prose(text: str) -> Iterator[str]:
    from markdown_it import MarkdownIt  # Most commands start faster without it.

    # With these rules on, `@docs/__init__.md` and `@my\ notes.md` would not come out as they were typed.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(text):
        if block.type == "html_block":
            yield re.sub(r"`[^`]*+`", " ", _COMMENT.sub(" ", block.content))
        yield from (part.content for part in block.children or () if part.type == "text")
