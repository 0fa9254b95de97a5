"""Finds the files of a commit that sandboxes will lack, because the user's checkout does not have them."""

from fleet_rlm.domain.text import count, one_line
from fleet_rlm.integrations.git import SUBMODULE, submodules
from fleet_rlm.workspace import attributes, lfs
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.tree import Tree


def missing_submodules(repository: Repository, commit: str) -> list[str]:
    """Returns the paths of submodules, nested ones too, that the checkout lacks at their pinned commits."""
    return [found.path for found in submodules(repository.git, commit, repository.root) if not found.is_available]


def notes(repository: Repository, commit: str) -> list[str]:
    """Returns a note, with its fix, on each kind of file that tests will not see."""
    found = []
    if paths := missing_submodules(repository, commit):
        found.append(
            f"Sandboxes lack the files of {count(len(paths), 'submodule')}: {_first_few(paths)}. "
            "Run `git submodule update --init --recursive`."
        )
    if not repository.git.maybe("grep", "-lF", "filter=lfs", commit, "--", "*.gitattributes"):
        return found
    store, pointers = lfs.Store.of(repository), lfs.pointers(Tree(repository.git, commit))
    given = store.for_sandboxes(pointers.values())
    if paths := [path for path, pointer in pointers.items() if pointer not in store]:
        found.append(f"Sandboxes get only pointers for {_lfs_files(paths)}. Run `git lfs pull`.")
    if paths := [path for path, pointer in pointers.items() if pointer in store and pointer not in given]:
        found.append(
            f"Sandboxes get only pointers for {_lfs_files(paths)}. The limit is {lfs.MAX_CHECKOUT_MB} MB in all."
        )
    return found


def fingerprint(mirror: Mirror, commit: str) -> str:
    """Describes what a sandbox's files depend on apart from the tree, so that `git lfs pull` outdates a cached run."""
    tree, store = mirror.tree(commit), mirror.lfs_store
    mirror.take_lfs_objects(commit)
    pointers = lfs.pointers(tree) if store.folder.is_dir() else {}
    has_submodules = any(entry.mode == SUBMODULE for entry in tree.entries.values())
    inner = submodules(mirror.git, commit, mirror.repository.root) if has_submodules else ()
    settings = [file.read_bytes() for name in attributes.FILES if (file := mirror.path / name).exists()]
    return repr(([path for path, pointer in pointers.items() if pointer in store], list(inner), settings))


def _lfs_files(paths: list[str]) -> str:
    return f"{count(len(paths), 'Git LFS file')}: {_first_few(paths)}"


def _first_few(paths: list[str]) -> str:
    return one_line(", ".join(paths[:5]), 200) + (" and more" if len(paths) > 5 else "")
