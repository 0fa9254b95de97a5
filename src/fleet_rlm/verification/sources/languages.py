"""Which language a file or a runner belongs to, and which project's folder a file is in."""

import posixpath

_SUFFIXES = {
    "python": (".py", ".pyi", ".pyx"),
    "javascript": (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".vue", ".svelte"),
    "go": (".go",),
    "rust": (".rs",),
}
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


def language_of(path: str) -> str:
    """It is empty for data, and for a language whose tests we cannot hear."""
    suffix = posixpath.splitext(path)[1]
    return next((language for language, suffixes in _SUFFIXES.items() if suffix in suffixes), "")


def is_under(path: str, folder: str) -> bool:
    """The root, whose name is empty, holds every path."""
    return folder in ("", ".") or f"{path}/".startswith(f"{folder.rstrip('/')}/")
