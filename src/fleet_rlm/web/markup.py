"""The only place where text from models and repositories becomes HTML. None of its own markup gets through."""

import re
from functools import cache, lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename
from pygments.util import ClassNotFound

from fleet_rlm.domain.text import clip, printable

MAX_MARKDOWN = MAX_LEXED = 100_000
MAX_LEXED_LINE = 1000
"""Past these sizes code is shown without colours, since a lexer can take very long."""
_CSS_CLASSES = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "number",
    token.Name.Builtin: "number",
    **dict.fromkeys((token.Name.Function, token.Name.Class, token.Name.Tag, token.Name.Decorator), "name"),
}
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


@lru_cache(1024)
def markdown(text: str) -> Markup:
    """Render Markdown without raw HTML or images, and with links to the web alone."""
    return Markup(_parser().render(printable(clip(text, MAX_MARKDOWN))))


def report(text: str) -> Markup:
    """Render our report, with its folded parts. Others' text is in lists or in code, so it makes no such paragraph."""
    opening = r"(?m)(?:^|(?<=</pre>))<p>&lt;details&gt;&lt;summary&gt;([\w ]+)&lt;/summary&gt;</p>"
    html = re.sub(opening, r"<details><summary>\1</summary>", str(markdown(text)))
    return Markup(html.replace("</pre><p>&lt;/details&gt;</p>", "</pre></details>"))


def inline(text: str) -> Markup:
    """Render one of our messages, in which only backticks mean something."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(clip(text, 20_000))))))


def show_bidi(text: str) -> str:
    """Spell out the marks that reorder text, which can make a name or a line of code look like another."""
    return _REORDERING.sub(lambda mark: f"<U+{ord(mark[0]):04X}>", text)


def code(text: str, name: str = "") -> Markup:
    return Markup("\n").join(lines(text, name))


def lines(text: str, name: str) -> list[Markup]:
    """Highlight text, and return its lines. `name` is a file's or a language's."""
    plain = show_bidi(text.replace("\r\n", "\n").replace("\r", "␍"))
    plain = printable(plain.replace("\x1b", "␛"))
    rows, lexer = plain.split("\n"), _lexer(name.rpartition("/")[2][-100:])
    if not lexer or len(plain) > MAX_LEXED or max(map(len, rows)) > MAX_LEXED_LINE:
        return list(map(escape, rows))
    tokens = list(lexer.get_tokens(f"{plain}\n"))
    if "".join(value for _, value in tokens) != f"{plain}\n":  # Some lexers drop what they do not know.
        return list(map(escape, rows))
    html = "".join(_highlight(kind, value) for kind, value in tokens)
    return list(map(Markup, html.split("\n")[:-1]))


def _highlight(kind: Any, value: str) -> str:
    css = next((name for family, name in _CSS_CLASSES.items() if kind in family), None)
    return "\n".join(
        f'<span class="{css}">{line}</span>' if css and line else line for line in str(escape(value)).split("\n")
    )


@lru_cache(1024)
def _lexer(name: str) -> Lexer | None:
    try:
        kind = find_lexer_class_for_filename(name) if "." in name else find_lexer_class_by_name(name)
    except ClassNotFound:
        return None
    return kind(stripnl=False) if kind else None


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["strikethrough", "table"]).disable(["image", "entity", "reference"])
    parser.validateLink = lambda url: url.lower().startswith(("http://", "https://"))  # type: ignore[method-assign]

    def block(_: Any, tokens: Any, at: int, *rest: Any) -> str:
        language = next(iter(tokens[at].info.split()), "")
        return f'<pre tabindex="0"><code>{code(tokens[at].content.removesuffix(chr(10)), language)}</code></pre>'

    def link(_: Any, tokens: Any, at: int, *rest: Any) -> str:
        target = escape(tokens[at].attrs["href"])
        return f'<a href="{target}" title="{target}" rel="noopener noreferrer nofollow" target="_blank">'

    rules = {"fence": block, "code_block": block, "link_open": link}
    # Headings would break the page's outline, and a cell's alignment is an inline style, which the policy forbids.
    fixed = {"heading_open": '<p class="heading">', "heading_close": "</p>", "th_open": "<th>", "td_open": "<td>"}
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    for name, html in fixed.items():
        parser.add_render_rule(name, lambda *_, html=html: html)
    return parser
