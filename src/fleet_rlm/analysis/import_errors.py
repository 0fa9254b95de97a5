"""What a change does to the imports: references that it leaves dangling, and cycles that it closes."""

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import TEXTUAL, Ref

_DEPENDENCIES = re.compile(r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*requirements[^/]*\.(txt|in))$")


class Dangling(NamedTuple):
    path: str
    line: int
    name: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line} refers to {self.name}, which is not there"


def dangling(code: Code) -> list[Dangling]:
    """Lists the imports of the project's own code that lead nowhere. A generated module looks the same."""
    refs = ((path, ref) for path, facts in code.facts.items() for ref in facts.refs)
    return [Dangling(path, ref.line, ref.name) for path, ref in refs if _is_broken(code, path, ref)]


def _is_broken(code: Code, path: str, ref: Ref) -> bool:
    if ref.kind not in ("import", "member", "dynamic") or ref.optional or code.holds(path, ref):
        return False
    return ref.name.startswith(".") or bool(code.locate_surely(path, ref.name))


def newly_dangling(old: Code, new: Code) -> list[Dangling]:
    found: dict[tuple[str, int], Dangling] = {}
    # What was missing before is most likely generated, and may be imported in more places.
    missing = (way for broken in dangling(old) for way in old.locate(broken.path, broken.name))
    known = {way.rest[0] for way in missing if way.rest}
    for path, facts in new.facts.items():
        before = {ref.name for ref in old.facts[path].refs} if path in old.facts else set()
        for ref in (ref for ref in facts.refs if ref.name and ref.kind != "doc"):
            if ref.name not in before and (ref.optional or ref.kind == "string"):
                continue  # Written in the knowledge that it is gone, such as a table of old names.
            is_known = not known.isdisjoint(ref.name.split(".")[-2:])
            if _was_lost(old, new, path, ref) or (not is_known and _is_broken(new, path, ref)):
                found.setdefault((path, ref.line), Dangling(path, ref.line, ref.name))
    for lost in (*_lost_plugins(old, new), *_lost_from_stars(old, new)):
        found.setdefault(lost[:2], lost)
    return sorted(found.values())


def _was_lost(old: Code, new: Code, path: str, ref: Ref) -> bool:
    if ref.kind in TEXTUAL and not re.search("[./:]", ref.name):
        return False
    if not old.holds(path, ref, strictly=True):
        return False
    if ref.kind == "config" and ref.name.endswith(".py") and not _is_run_as_a_script(new, path, ref):
        return False  # A linter's or a packager's list may be stale, and nothing breaks.
    was_a_module = any(found.files and not found.rest for found in old.locate(path, ref.name))
    lost_one = _depth(old, path, ref) > _depth(new, path, ref)
    if new.holds(path, ref, strictly=was_a_module or lost_one or not _may_be_reexported(old, new, path, ref)):
        return False
    top = ref.name.partition(".")[0]
    return top not in sys.stdlib_module_names and _declared(new, top) <= _declared(old, top)


def _is_run_as_a_script(code: Code, path: str, ref: Ref) -> bool:
    name = re.escape(ref.name.encode(errors="replace"))
    start = rb"(?im)(python[\d.]*\W*|torchrun|\brun|launch|^\s*\./)(\s+-(?!m\b)\S+)*\s*\S*"
    return bool(re.search(start + name, code.files[path]))


def _may_be_reexported(old: Code, new: Code, path: str, ref: Ref) -> bool:
    """Says whether the module that had a name may now get it from elsewhere."""
    homes = [found.files[-1] for found in new.locate(path, ref.name) if found.files]
    was_open = any(home in old.files and old.facts[home].is_open for home in homes)
    now = (new.facts[home] for home in homes)
    return not was_open or any({"*", "__getattr__"} & facts.names or not facts.is_parsed for facts in now)


def _lost_from_stars(old: Code, new: Code) -> Iterator[Dangling]:
    def offered(code: Code, path: str) -> set[str] | None:
        """Returns the names that a file's star imports bring in, or None if that cannot be told."""
        names, queue = set[str](), [path]
        for source in queue:
            for ref in (ref for ref in code.facts[source].refs if ref.kind == "member" and ref.name.endswith("*")):
                if not (homes := [way.files[-1] for way in code.locate_surely(source, ref.name)]):
                    return None
                names.update(*(code.facts[home].names for home in homes))
                queue += [home for home in homes if home not in queue]
        return names

    for path, facts in new.facts.items():
        if path in old.files and "*" in old.facts[path].names and (now := offered(new, path)) is not None:
            free = {chain.partition(".")[0] for chain in facts.reads} - facts.variables - facts.names - now
            imported = {ref.name.rpartition(".")[2] for ref in facts.refs if ref.kind in ("import", "member")}
            if lost := (free & (offered(old, path) or set())) - imported:
                yield Dangling(path, next((ref.line for ref in facts.refs if ref.name.endswith("*")), 1), min(lost))


def _depth(code: Code, path: str, ref: Ref) -> int:
    return max((len(found.files) for found in code.locate(path, ref.name)), default=0)


def _declared(code: Code, name: str) -> int:
    """Counts a name in the dependency files, since a vendored copy may have been replaced by the library."""
    pattern = re.compile(rf"""(?m)(^|["']){re.escape(name)}(?![\w.:/-])""".encode())
    return sum(len(pattern.findall(data)) for path, data in code.files.items() if name and _DEPENDENCIES.search(path))


def _lost_plugins(old: Code, new: Code) -> Iterator[Dangling]:
    """Finds each deleted module that was imported as `f"plugins.{name}"`, while its name is still given somewhere."""
    gone = {path for path in old.modules if path not in new.files}
    computed = (edge for edge in old.users_of(gone) if edge.ref.kind == "prefix")
    loaders = {edge.target: edge for edge in computed if edge.source in new.files}
    names = {
        old.name_of(path).rpartition(".")[2]: edge
        for path, edge in loaders.items()
        if any(ref.name == edge.ref.name and ref.kind == "prefix" for ref in new.facts[edge.source].refs)
    }
    for path, facts in new.facts.items() if names else ():
        for ref in (ref for ref in facts.refs if ref.kind in ("string", "config") and ref.name in names):
            edge = names[ref.name]
            name = f"{edge.ref.name.rpartition('.')[0]}.{ref.name}"
            if not new.holds(edge.source, Ref(name, 0, "dynamic")):
                yield Dangling(path, ref.line, name)


def cycles(code: Code) -> list[list[str]]:
    """Lists the groups of modules that import each other as they load."""
    import networkx  # Slow to import, and few commands need it.

    graph = {
        path: [*dict.fromkeys(edge.target for edge in edges if edge.ref.eager and edge.is_sure and edge.is_direct)]
        for path, edges in code.edges.items()
        if path.endswith(".py")
    }
    components = networkx.strongly_connected_components(networkx.from_dict_of_lists(graph, networkx.DiGraph))
    return sorted(sorted(component) for component in components if len(component) > 1)


def new_cycles(old: Code, new: Code) -> list[list[str]]:
    """Lists the cycles that a change adds. An old one stays old when its modules are renamed, or merged into others."""
    before = [(set(cycle), sum(path not in new.files for path in cycle)) for cycle in cycles(old)]

    def is_old(cycle: list[str]) -> bool:
        kept = {path for path in cycle if path in old.files}
        return any((kept & members or not kept) and len(set(cycle) - members) <= gone for members, gone in before)

    return [cycle for cycle in cycles(new) if not is_old(cycle)]
