"""What a change does to the imports: references that it leaves dangling, and cycles that it closes."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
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
    """Imports of the project's own modules and names that lead nowhere. A generated module looks the same."""
    return [
        Dangling(path, ref.line, ref.name)
        for path, it in code.facts.items()
        for ref in it.refs
        if _is_broken(code, path, ref)
    ]


def _is_broken(code: Code, path: str, ref: Ref) -> bool:
    if ref.kind not in ("import", "member", "dynamic") or ref.optional or code.holds(path, ref):
        return False
    return ref.name.startswith(".") or any(it.is_sure and it.files for it in code.locate(path, ref.name))


def newly_dangling(old: Code, new: Code) -> list[Dangling]:
    found: dict[tuple[str, int], Dangling] = {}
    # What was missing before is most likely generated, and may be imported in more places.
    known = {located.rest[0] for it in dangling(old) for located in old.locate(it.path, it.name) if located.rest}
    for path, about in new.facts.items():
        before = {it.name for it in old.facts[path].refs} if path in old.facts else set()
        for ref in (it for it in about.refs if it.name and it.kind != "doc"):
            if ref.name not in before and (ref.optional or ref.kind == "string"):
                continue  # Written in the knowledge that it is gone, such as a table of old names.
            if _was_lost(old, new, path, ref) or (
                _is_broken(new, path, ref) and known.isdisjoint(ref.name.split(".")[-2:])
            ):
                found.setdefault((path, ref.line), Dangling(path, ref.line, ref.name))
    for lost in (*_lost_plugins(old, new), *_lost_from_stars(old, new)):
        found.setdefault(lost[:2], lost)
    return sorted(found.values())


def _was_lost(old: Code, new: Code, path: str, ref: Ref) -> bool:
    if ref.kind in TEXTUAL and not re.search("[./:]", ref.name):
        return False
    if not old.holds(path, ref, strictly=True):
        return False
    if ref.kind == "config" and ref.name.endswith(".py") and not _is_started(new, path, ref):
        return False  # A linter's or a packager's list may be stale, and nothing breaks.
    was_a_module = any(it.files and not it.rest for it in old.locate(path, ref.name))
    lost_one = _depth(old, path, ref) > _depth(new, path, ref)
    if new.holds(path, ref, strictly=was_a_module or lost_one or not _may_be_passed_on(old, new, path, ref)):
        return False
    top = ref.name.partition(".")[0]
    return top not in sys.stdlib_module_names and _declared(new, top) <= _declared(old, top)


def _is_started(code: Code, path: str, ref: Ref) -> bool:
    name = re.escape(ref.name.encode(errors="replace"))
    start = rb"(?im)(python[\d.]*\W*|torchrun|\brun|launch|^\s*\./)(\s+-(?!m\b)\S+)*\s*\S*"
    return bool(re.search(start + name, code.files[path]))


def _may_be_passed_on(old: Code, new: Code, path: str, ref: Ref) -> bool:
    """Whether the module that had a name may now get it from elsewhere."""
    homes = [it.files[-1] for it in new.locate(path, ref.name) if it.files]
    was_open = any(it in old.files and old.facts[it].is_open for it in homes)
    return not was_open or any(
        {"*", "__getattr__"} & new.facts[it].names or not new.facts[it].is_parsed for it in homes
    )


def _lost_from_stars(old: Code, new: Code) -> Iterator[Dangling]:
    def offered(code: Code, path: str) -> set[str] | None:
        """None if that cannot be told."""
        names, queue = set[str](), [path]
        for source in queue:
            for ref in (it for it in code.facts[source].refs if it.kind == "member" and it.name.endswith("*")):
                if not (homes := [it.files[-1] for it in code.locate(source, ref.name) if it.is_sure and it.files]):
                    return None
                names.update(*(code.facts[it].names for it in homes))
                queue += [it for it in homes if it not in queue]
        return names

    for path, about in new.facts.items():
        if path in old.files and "*" in old.facts[path].names and (now := offered(new, path)) is not None:
            free = {it.partition(".")[0] for it in about.reads} - about.variables - about.names - now
            if lost := free & (offered(old, path) or set()) - {
                it.name.rpartition(".")[2] for it in about.refs if it.kind in ("import", "member")
            }:
                yield Dangling(path, next((it.line for it in about.refs if it.name.endswith("*")), 1), min(lost))


def _depth(code: Code, path: str, ref: Ref) -> int:
    return max((len(it.files) for it in code.locate(path, ref.name)), default=0)


def _declared(code: Code, name: str) -> int:
    """A copy of a library may have made way for the library."""
    pattern = re.compile(rf"""(?m)(^|["']){re.escape(name)}(?![\w.:/-])""".encode())
    return sum(len(pattern.findall(it)) for path, it in code.files.items() if name and _DEPENDENCIES.search(path))


def _lost_plugins(old: Code, new: Code) -> Iterator[Dangling]:
    """A module that was imported as `f"plugins.{name}"`, while its name is still given somewhere."""
    gone = {path for path in old.modules if path not in new.files}
    loaders = {it.target: it for it in old.users_of(gone) if it.ref.kind == "prefix" and it.source in new.files}
    names = {
        old.name_of(path).rpartition(".")[2]: edge
        for path, edge in loaders.items()
        if any(it.name == edge.ref.name and it.kind == "prefix" for it in new.facts[edge.source].refs)
    }
    for path, about in new.facts.items() if names else ():
        for ref in (it for it in about.refs if it.kind in ("string", "config") and it.name in names):
            edge = names[ref.name]
            name = f"{edge.ref.name.rpartition('.')[0]}.{ref.name}"
            if not new.holds(edge.source, Ref(name, 0, "dynamic")):
                yield Dangling(path, ref.line, name)


def cycles(code: Code) -> list[list[str]]:
    """Groups of modules that import each other as they load."""
    graph = {
        path: list(dict.fromkeys(it.target for it in code.edges[path] if it.ref.eager and it.is_sure and it.is_direct))
        for path in code.modules
    }
    return sorted(sorted(it) for it in _components(graph) if len(it) > 1)


def new_cycles(old: Code, new: Code) -> list[list[str]]:
    """An old cycle stays old when its modules are renamed, or merged into others."""
    before = [(set(it), sum(path not in new.files for path in it)) for it in cycles(old)]

    def is_old(cycle: list[str]) -> bool:
        kept = {it for it in cycle if it in old.files}
        return any((kept & members or not kept) and len(set(cycle) - members) <= gone for members, gone in before)

    return [it for it in cycles(new) if not is_old(it)]


def _components(graph: Mapping[str, list[str]]) -> Iterator[list[str]]:
    """Kosaraju's algorithm, without recursion."""
    order, seen, backwards = [], set(), defaultdict(list)
    stack = [("", iter(graph))]
    while stack:
        if (node := next((it for it in stack[-1][1] if it not in seen), None)) is None:
            order.append(stack.pop()[0])
            continue
        seen.add(node)
        stack.append((node, iter(graph[node])))
        for target in graph[node]:
            backwards[target].append(node)
    for start in (it for it in reversed(order) if it in seen):
        seen.remove(start)
        component = [start]
        for node in component:
            component += (more := [it for it in backwards[node] if it in seen])
            seen.difference_update(more)
        yield component
