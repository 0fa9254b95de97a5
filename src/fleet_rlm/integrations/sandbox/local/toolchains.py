"""Finds the compilers and interpreters outside the system's folders that a sandbox may read."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

# Only the parts that hold programs: ~/.cargo, for one, also holds a token.
_IN_HOME = (
    ".pyenv", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx", ".local/bin",
    ".local/share/pypoetry", ".nvm/versions", ".volta", ".bun/bin", ".deno/bin", ".local/share/fnm",
    ".local/share/pnpm", ".rustup", ".cargo/bin", ".asdf", ".local/share/mise", ".rbenv", ".sdkman/candidates",
    "go/bin", "sdk",
)  # fmt: skip
_INSTALLATIONS = {
    "PYENV_ROOT": ("versions/*", ".pyenv"),
    "UV_PYTHON_INSTALL_DIR": ("*", ".local/share/uv/python"),
    "NVM_DIR": ("versions/node/*", ".nvm", ".config/nvm"),
    "FNM_DIR": ("node-versions/*/installation", ".local/share/fnm", ".fnm", "Library/Application Support/fnm"),
    "VOLTA_HOME": ("tools/image/node/*", ".volta"),
    "NODENV_ROOT": ("versions/*", ".nodenv"),
    "ASDF_DATA_DIR": ("installs/[np][oy][dt]*/*", ".asdf"),
    "MISE_DATA_DIR": ("installs/[np][oy][dt]*/*", ".local/share/mise"),
    "MAMBA_ROOT_PREFIX": (
        "envs/*", ".conda", "micromamba", ".local/share/mamba", "miniconda3", "anaconda3", "miniforge3", "mambaforge",
    ),
}  # fmt: skip
"""By the variable that moves a version manager's folder: the installations in it, and its usual places in the home."""
_ELSEWHERE = (
    "opt/hostedtoolcache/[Pn][yo][td]*/*/*", "opt/homebrew/opt/node@*", "opt/homebrew/opt/python@*", "opt/conda/envs/*",
    "usr/local/opt/node@*", "usr/local/opt/python@*", "usr/local/n/versions/node/*",
)  # fmt: skip
_ROOTS = {
    "PYENV_ROOT": ".pyenv",
    "RUSTUP_HOME": ".rustup",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "RBENV_ROOT": ".rbenv",
    "VOLTA_HOME": ".volta",
    "JAVA_HOME": None,
    "GOROOT": None,
}
_SELECTORS = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "TZ")
_PROGRAMS = ("python3", "node", "go", "java", "ruby", "git")


def variables() -> dict[str, str]:
    """Returns the variables that lead version managers to their folders, since a sandbox has another HOME."""
    found = {
        name: str(Path.home() / place) for name, place in _ROOTS.items() if place and (Path.home() / place).is_dir()
    }
    return found | {name: os.environ[name] for name in (*_ROOTS, *_SELECTORS) if os.environ.get(name)}


def folders(private: Iterable[Path], checkout: Path) -> list[Path]:
    """Returns the folders of version managers, of the installations on PATH, and of the Python that runs the guest."""
    found = [Path.home() / place for place in _IN_HOME]
    found += [Path(value) for name, value in variables().items() if name in _ROOTS]
    found += [folder.parent for folder in interpreter_folders()]
    for entry in map(Path, os.get_exec_path()):
        if entry.name == "bin" and any(os.access(entry / program, os.X_OK) for program in _PROGRAMS):
            found += [*_parts(entry.parent), *_interpreters(entry.parent)]
    found = [path for path in found if not path.is_relative_to(checkout)]
    return _without_private([*found, Path(sys.base_prefix), Path(sys.executable).resolve().parent.parent], private)


def interpreter_folders() -> list[Path]:
    """Returns the `bin` folders of the Pythons and Nodes that version managers and conda keep off the PATH."""
    prefixes = [prefix for pattern in _ELSEWHERE for prefix in Path("/").glob(pattern)]
    for variable, (pattern, *places) in _INSTALLATIONS.items():
        roots = [Path.home() / place for place in filter(None, (os.environ.get(variable), *places))]
        prefixes += [prefix for root in roots if os.access(root, os.R_OK) for prefix in sorted(root.glob(pattern))]
    with contextlib.suppress(OSError):
        listed = map(Path, os.fsdecode((Path.home() / ".conda/environments.txt").read_bytes()).splitlines())
        # conda's own installation holds its settings, and those may hold a token.
        prefixes += [
            prefix for prefix in listed if prefix.is_absolute() and not os.access(prefix / "condabin", os.F_OK)
        ]
    folders = dict.fromkeys(prefix / "bin" for prefix in prefixes)
    return [folder for folder in folders if any(os.access(folder / name, os.X_OK) for name in ("python3", "node"))]


def link_targets(environments: Iterable[Path], private: Iterable[Path]) -> list[Path]:
    """Returns the folders that the links in the user's own environments lead to."""
    return _without_private([path for env in environments for path in (env.resolve(), *_interpreters(env))], private)


def for_programs(paths: Sequence[Path], private: Sequence[Path]) -> list[Path]:
    """Returns these files and folders, and the Python behind any that is a virtual environment."""
    files = [path for path in paths if path.is_file()]
    return [*files, *_without_private(list(paths), private), *link_targets(paths, private)]


def _without_private(paths: list[Path], private: Iterable[Path]) -> list[Path]:
    """Returns the usable paths that neither are a private folder nor hold one."""
    closed = [*private, Path.home() / ".local", Path("/tmp")]
    usable = [path for path in paths if path.is_absolute() and os.access(path, os.X_OK)]
    return [path for path in usable if not any(folder.is_relative_to(path) for folder in closed)]


def _parts(prefix: Path) -> list[Path]:
    """Returns the whole prefix if it plainly is an installation, and else only its folders of programs."""
    signs = ("pyvenv.cfg", "conda-meta", "lib/python3*", "lib/node_modules", "pkg/tool", "lib/modules", "lib/ruby")
    if any(next(prefix.glob(sign), None) for sign in signs if os.access(prefix, os.R_OK)):
        return [prefix]
    return [prefix / "bin", prefix / "libexec"]


def _interpreters(environment: Path) -> Iterator[Path]:
    """Yields the installation behind a virtual environment, and each link on the way there."""
    link = environment / "bin/python"
    for _ in range(10):
        if not os.access(link, os.F_OK) or not link.is_symlink():
            return
        link = Path(os.path.normpath(link.parent / link.readlink()))
        if link.parent.name == "bin":
            yield from (link.parent.parent, link.parent.parent.resolve())
