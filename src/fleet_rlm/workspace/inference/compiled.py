"""Finds a repository's Go modules and Rust workspaces."""

from collections.abc import Iterator

from fleet_rlm.domain.gate import TEST, Gate
from fleet_rlm.domain.test_files import is_collected, is_inside_tests
from fleet_rlm.workspace.inference.folder import Folder, is_within, strings, table
from fleet_rlm.workspace.inference.project import GO, NOT_A_PROJECT, RUST, Project
from fleet_rlm.workspace.inference.shell import in_folder


def projects(root: Folder, *, is_alone: bool) -> Iterator[Project]:
    """Yield the projects. One at the root of a repository with no other language has a gate before it has a test."""
    modules = _folders(root, GO, "go.mod")
    for folder in modules:
        inner = [other.path for other in modules if other != folder and is_within(other.path, folder.path)]
        tests = [folder.locate(path) for path in folder.files if is_collected(path, GO)]
        has_tests = any(not any(is_within(test, path) for path in inner) for test in tests)
        test = "go test ./..." if has_tests or (is_alone and not folder.path) else None
        yield _project(folder, GO, "go.mod", "go mod download", test)
    workspaces: list[Folder] = []
    for folder in _folders(root, RUST, "Cargo.toml"):
        manifest = folder.toml("Cargo.toml")
        if "workspace" not in manifest and any(_holds(outer, folder) for outer in workspaces):
            continue
        workspaces += [folder] if "workspace" in manifest else []
        is_tested = folder.matching(r"#\[([a-z_]+::)?test|^ *//[/!] ```$", "*.rs") or (is_alone and not folder.path)
        test = f"cargo test --no-fail-fast{' --workspace' if 'workspace' in manifest and 'package' in manifest else ''}"
        yield _project(folder, RUST, "Cargo.toml", "cargo fetch", test if is_tested else None)


def _holds(workspace: Folder, folder: Folder) -> bool:
    excluded = strings(table(workspace.toml("Cargo.toml"), "workspace").get("exclude"))
    return is_within(folder.path, workspace.path) and not any(
        is_within(folder.path, workspace.locate(path)) for path in excluded
    )


def _folders(root: Folder, language: str, file: str) -> list[Folder]:
    paths = root.folders_with(file)
    return [root.at(path) for path in paths if not NOT_A_PROJECT.search(path) and not is_inside_tests(path, language)]


def _project(folder: Folder, language: str, file: str, install: str, test: str | None) -> Project:
    probe, path = f"command -v {install.split()[0]}", folder.path
    gates = (Gate(TEST, in_folder(path, test), folder.locate(file), probe, path, language),) if test else ()
    return Project(path, language, (in_folder(path, install),), gates)
