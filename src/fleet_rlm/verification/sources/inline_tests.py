"""Swaps the tests that live inside a source file. Taking the whole file would take its code too."""

import re
from collections.abc import Collection

from fleet_rlm.verification.sources import python_source

_RUST_TESTS = re.compile(
    rb"^#\[(?:cfg\((?:all\()?test\b.*|(?:\w+::)?test\b.*)\n(?:#\[.*\n|//.*\n)*(?:pub\S* )?(?:async )?(?:mod|fn) \w+"
    rb"[^;\n]*\{(?:.*\}$|(?s:.*?)^\})",
    re.MULTILINE,
)
_RUST_DOCS = re.compile(
    rb"((?:^[ \t]*//[/!].*\n)*)(^(?:[ \t]*#\[.*\n)*[ \t]*(?:\S+ )*?(?:fn|struct|enum|trait) (\w+))", re.MULTILINE
)
_VITEST = re.compile(rb"^if \(import\.meta\.vitest\) \{(?:.*\}$|(?s:.*?)^\})", re.MULTILINE)


def are_in(path: str, source: bytes) -> bool:
    """Return whether a file in which a runner found tests, and which is not named as a test, may also hold code."""
    return path.endswith((".py", ".rs")) or b"import.meta.vitest" in source


def swapped(path: str, source: bytes, target: bytes, names: Collection[str]) -> bytes | None:
    """Return `target` with the tests of `source`, or None if they are the same. `names` lists both sides' tests."""
    if path.endswith(".py"):
        return python_source.with_tests_of(source, target, names)
    blocks = _RUST_TESTS if path.endswith(".rs") else _VITEST
    result = _with_rust_examples(source, target) if path.endswith(".rs") else target
    if (theirs := blocks.findall(source)) != blocks.findall(target):
        result = b"\n".join([blocks.sub(b"", result), *theirs, b""])
    return None if result == target else result


def _with_rust_examples(source: bytes, target: bytes) -> bytes:
    """Give `target` the doc examples of `source`. Items of one name, such as each `new`, are matched by order."""
    docs: dict[bytes, list[bytes]] = {}
    for doc, _, name in _RUST_DOCS.findall(source):
        docs.setdefault(name, []).append(doc)

    def swap(match: re.Match[bytes]) -> bytes:
        theirs = docs[match[3]].pop(0) if docs.get(match[3]) else b""
        return (theirs if b"```" in theirs + match[1] else match[1]) + match[2]

    return _RUST_DOCS.sub(swap, target)
