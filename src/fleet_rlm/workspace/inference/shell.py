"""Splits shell text into simple commands. It only reads: nothing is run, and conditions are not weighed."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<heredoc><<-?[ ]*['"]?(?P<end>\w++)['"]?[^\n]*+\n(?:[^\n]*+\n)*?[ \t]*(?P=end)$)
    |(?P<redirection>(?:\d|&)?[<>]++&?[ \t]*+(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|()])*+)
    |(?P<operator>[;&|()\n])
    |(?P<word>(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\[^\n]|\$\{\{[^}\n]*+\}\}|\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`
        |[^\s;&|()<>'"\\])++)""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "!", "{", "}", "time", "exec"}
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class SimpleCommand:
    words: tuple[str, ...]
    """Its words, without their quotes, and without redirections."""
    start: int
    end: int
    output: str = ""
    """The file that `>` sends its output to."""


def split(script: str) -> Iterator[SimpleCommand | Literal["(", ")"]]:
    """Yield each simple command, and the brackets of each subshell."""
    words: list[str] = []
    start, end, output = 0, 0, ""
    for token in _TOKEN.finditer(f"{script}\n"):  # The line end closes the last command.
        if token["word"] and (words or token["word"] not in _KEYWORDS):
            start, end = start if words else token.start(), token.end()
            words.append(_unquoted(token["word"]))
        elif target := re.fullmatch(r"> *([\w.][\w./-]*)", token["redirection"] or ""):
            output = target[1]
        elif token["operator"]:
            if words:
                yield SimpleCommand(tuple(words), start, end, output)
            words, output = [], ""
            if token["operator"] in "()":
                yield "(" if token["operator"] == "(" else ")"


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def substitute(word: str, variables: Mapping[str, str]) -> str:
    """Fill in the variables that are known, and the defaults of those that are not."""

    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2], match[0] if match[3] is None else match[3])

    return re.sub(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})", value, word)[:2000]


def option_values(words: Sequence[str], *names: str) -> list[str]:
    """Return the values that an option is given, as `--name value` or `--name=value`."""
    values = []
    for word, following in pairwise([*words, ""]):
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else following)
    return values


def operands(words: Sequence[str], *options_with_values: str) -> list[str]:
    """Return the words that are neither options nor their values."""
    pairs = pairwise(["", *words])
    return [word for before, word in pairs if not word.startswith("-") and before not in options_with_values]


def in_folder(folder: str, command: str) -> str:
    """Make a command for a folder work from the repository's root."""
    return f"cd {shlex.quote(f'./{folder}' if folder[0] == '-' else folder)} && {command}" if folder else command
