"""What one file defines and refers to."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleet_rlm.domain.text import decode, is_binary

MAX_PYTHON, MAX_OTHER = 20 * 2**20, 2**19
"""The size in bytes of the largest Python file, and of any other file, that is read."""
Kind = Literal["import", "member", "use", "dynamic", "prefix", "opaque", "pickle", "string", "config", "doc"]
"""`member` is `from a import b`, `use` is `a.b` in code, and `prefix` and `opaque` are imports of a computed name."""
TEXTUAL = ("string", "config", "doc")
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_DATA = re.compile(
    r"\.(csv|tsv|jsonl|svg|lock|po|map|min\.js|css|log|png|jpe?g|gif|pdf|pth?|npy|npz|so|zip|gz)$|\.egg-info/"
)
_DOC = re.compile(
    r"\.(md|rst|html|adoc)$|PKG-INFO$|(^|/)(?i:readme|change|history|news|licen[sc]e)[^/]*$|(^|/)docs?/.*\.txt$"
)
_TOKEN = re.compile(r"(-m )?([\w*][\w*-]*+(?:[./:][\w*][\w*-]*+)*+)")
_PLACEHOLDER = re.compile(r"\$\w++|\$?\{[^{}\s]*+\}|\$\(\w++\)|%[sd]")
_FROM = re.compile(r"\bfrom ([\w.]++) import \(?\s*+([\w, ]++)")


class Ref(NamedTuple):
    name: str
    """Dotted, with leading dots if it is relative; or a path."""
    line: int
    kind: Kind
    eager: bool = False
    """It is imported while the file itself loads."""
    optional: bool = False
    """The code expects that it may fail."""


@dataclass
class Facts:
    refs: list[Ref] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    """The names that are bound at the top of the module."""
    imported: set[str] = field(default_factory=set)
    """Those among `names` that an import binds."""
    reads: set[str] = field(default_factory=set)
    """Every name and chain such as `a.b` that it reads."""
    variables: set[str] = field(default_factory=set)
    """Every name that anything but an import binds, in any scope."""
    definitions: dict[str, int] = field(default_factory=dict)
    """Its undecorated functions and classes, with their lines."""
    words: set[str] = field(default_factory=set)
    """Every name that it reads, imports or has in a string."""
    is_open: bool = False
    """It may have names beyond `names`."""
    looks_up: bool = False
    """It gets names from a module by a computed string."""
    is_parsed: bool = False
    defines_a_model: bool = False
    lines: int = 0

    def imports(self, *packages: str) -> bool:
        return any(ref.name.partition(".")[0] in packages for ref in self.refs if ref.kind in ("import", "member"))


def is_read(path: str, size: int) -> bool:
    return size <= MAX_PYTHON if path.endswith((".py", ".ipynb")) else size <= MAX_OTHER and not _DATA.search(path)


def is_python(path: str, source: bytes) -> bool:
    is_script = "." not in posixpath.basename(path) and re.match(rb"#!.*python", source)
    return path.endswith((".py", ".pyw")) or bool(is_script)


def parse(source: bytes | str) -> ast.Module | None:
    """Returns None for source that this Python cannot parse, which may only be written for a newer one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parse_or_empty(source: bytes) -> ast.Module:
    return parse(source) or ast.Module([], [])


def of_text(path: str, source: bytes) -> Facts:
    """Finds the facts of configuration, of a document, or of Python that does not parse."""
    text = "" if is_binary(source) else decode(source).text
    text = re.sub(r"[A-Za-z0-9+/=]{300,}+", "", text) if path.endswith(".ipynb") else text  # Its pictures.
    text = text.replace("\\n", " ").replace("\\", "/")
    kind: Kind = "doc" if _DOC.search(path) and not is_python(path, source) else "config"
    found: dict[str, Ref] = {}
    for number, line in enumerate(text.split("\n"), 1):
        for ref in mentions(line, number, kind):
            found.setdefault(ref.name, ref)
    refs = list(found.values())
    if is_python(path, source):
        refs.append(Ref("", 1, "opaque"))
    return Facts(refs, words=set(re.findall(r"\w+", text)), is_open=True, lines=len(source.splitlines()))


def mentions(text: str, line: int, kind: Kind) -> Iterator[Ref]:
    """Yields whatever in the text could name a module or a file."""
    for module, names in _FROM.findall(text) if "import" in text else ():
        yield from (Ref(f"{module}.{name}", line, kind) for name in re.findall(r"\w+", names))
    for flag, token in _TOKEN.findall(_PLACEHOLDER.sub("*", text) if ".py" in text else text):
        if flag and "/" not in token:
            yield Ref(f"{token}.__main__", line, kind)
        if kind != "doc" or "." in token or "/" in token:
            yield Ref(token.rpartition(":")[2] if "/" in token.rpartition(":")[2] else token, line, kind)
