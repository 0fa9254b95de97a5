"""Decides from its path whether a file is a test. Each function answers a different question.

The answers differ on purpose: the verifier must count a test's data as part of the tests, and a runner collects none.
"""

import re

_MATERIAL = re.compile(
    r"(^|/)(tests?|__tests__|test_?data|__snapshots__|__mocks__|__fixtures__)/|^spec/.*\.(rb|[cm]?[jt]sx?)$"
    r"|(^|/)(test[_-][^/]*|tests?\.(py|rs|[cm]?js))$|[._-]tests?\.\w+$|[._]spec\.(rb|[cm]?[jt]sx?)$|\.(snap|ambr|golden)$"
)
_MODULE = re.compile(
    r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$|_test\.go$|(^|/)tests/[^/]*\.rs$"
    r"|([._-](test|spec|cy)|(^|/)test(-[^/]*)?|(^|/)(tests?|__tests__|spec)/.*)\.[cm]?[jt]sx?$"
)
_DOCUMENTATION = re.compile(
    r"(^|/)(README|CHANGE(LOG|S)|CONTRIBUTING|HISTORY|NEWS|LICEN[CS]E|AUTHORS)(\.(md|rst|txt))?$|^docs?/.*\.(md|rst)$"
)
_FOREIGN = re.compile(r"(^|/)(node_modules|vendor|third_party|_*fixtures?_*|testdata)/")
_COLLECTED = {
    "python": re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$"),
    "javascript": re.compile(r"(\.(test|spec)|(^|/)(test|__tests__)/.*)\.[cm]?[jt]sx?$"),
    "go": re.compile(r"_test\.go$"),
}
_TEST_FOLDERS = {
    "python": ("test", "tests", "testing"),
    "javascript": ("test", "tests", "__tests__", "spec"),
    "go": ("test", "tests"),
    "rust": ("test", "tests"),
}
JAVASCRIPT_GLOBS = ("*.test.*", "*.spec.*", "test.*", "test/*", "tests/*", "*/test/*", "*/tests/*", "*__tests__/*")
"""The files that git searches for what JavaScript tests import."""


def is_test_material(path: str) -> bool:
    """Return whether a file is a test, or a test's helper, data or snapshot, in any language."""
    return bool(_MATERIAL.search(path))


def is_documentation(path: str) -> bool:
    """Return whether a file is a README, a changelog or a page of the docs, which tests seldom read."""
    return bool(_DOCUMENTATION.search(path))


def is_test_module(path: str) -> bool:
    """Return whether a runner should report on a file that defines tests. Vendored code and fixtures do not count."""
    return bool(_MODULE.search(path)) and not _FOREIGN.search(path)


def is_collected(path: str, language: str) -> bool:
    """Return whether the usual runners for Python, JavaScript or Go collect a file without being told to."""
    return bool(_COLLECTED[language].search(path))


def is_inside_tests(folder: str, language: str) -> bool:
    """Return whether a folder is or lies in a folder of tests, where a project's file is only a test's data."""
    return any(name in _TEST_FOLDERS[language] for name in folder.split("/"))


def may_hold_python_tests(path: str) -> bool:
    """Return whether a Python file is named or placed like a test, even if pytest must be told to collect it."""
    return bool(re.search(r"(^|/)(test_[^/]*|[^/]*_tests?|tests?|tests?/.*)\.py$", path))


def serves_python_tests(path: str) -> bool:
    """Return whether a file belongs to a Python project's tests or their helpers, and so not to its public code."""
    return bool(re.search(r"(^|/)(tests?|testing)/|(^|/)(test[^/]*|[^/]*_tests?|conftest)\.py$", path))
