"""Which language a file or a runner belongs to."""

import posixpath

_SUFFIXES = {
    "python": (".py", ".pyi", ".pyx"),
    "javascript": (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".vue", ".svelte"),
    "go": (".go",),
    "rust": (".rs",),
}
CODE_SUFFIXES: tuple[str, ...] = (".py", ".pyi", ".js", ".cjs", ".mjs", ".ts", ".jsx", ".tsx", ".go", ".rs")
CODE_SUFFIXES += (".c", ".h", ".cpp", ".java", ".rb")
PROJECT_FILES = {
    "python": ("pyproject.toml", "setup.py", "requirements.txt", "manage.py"),
    "javascript": ("package.json",),
    "go": ("go.mod",),
    "rust": ("Cargo.toml",),
}
RUNNER_LANGUAGES = {
    **dict.fromkeys(("pytest", "unittest"), "python"),
    **dict.fromkeys(("jest", "vitest", "mocha", "ava", "node", "bun"), "javascript"),
    "go": "go",
    "cargo": "rust",
}
PROBED_RUNNERS = frozenset({"pytest", "unittest", "jest", "vitest", "mocha", "ava", "node"})
"""The runners that load one of our probes, which can narrow a run and report markers."""


def language_of(path: str) -> str:
    """Return a file's language. It is empty for data, and for a language whose test results we cannot read."""
    suffix = posixpath.splitext(path)[1]
    return next((language for language, suffixes in _SUFFIXES.items() if suffix in suffixes), "")
