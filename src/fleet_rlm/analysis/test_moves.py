"""How tests may follow the code: to a module's new place, or out with a module that is deleted."""

import ast
from collections.abc import Iterator, Sequence

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import Ref, parse
from fleet_rlm.analysis.reading import all_bindings, bindings, dotted
from fleet_rlm.analysis.usage import TEST

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def repointed(old: Code, new: Code, changed: Sequence[str]) -> set[str]:
    """Test files whose old tests still say the same, though of other modules or in a new file, which counts too."""
    tests = [it for it in changed if it.endswith(".py") and TEST.search(it)]
    before = {it: _Canonical(old, new, it).statements() for it in tests if it in old.files}
    after = {it: _Canonical(new, old, it).statements() for it in tests if it in new.files}
    deleted = {it for path, said in before.items() if path not in after for it in said.items()}

    def goes_on_in(path: str, host: str) -> bool:
        was, now = before[path], after[host]
        known = {*was.items(), *before.get(host, {}).items(), *deleted}
        adds_only_tests = all(it in known or it[0].startswith("test") for it in now.items())
        # A test that is missing from its own file is the concern of another rule.
        kept = (
            now.get(key, text if path == host and key.startswith("test") else None) == text for key, text in was.items()
        )
        return adds_only_tests and all(kept) and (path == host or any(it.startswith("test") for it in was))

    pairs = [(it, host) for it in before for host in ([it] if it in after else after) if goes_on_in(it, host)]
    return {it for it, _ in pairs} | {host for _, host in pairs if host not in before}


class _Canonical(ast.NodeTransformer):
    """Writes the project's own names without their modules, unless the other tree defines them there too."""

    def __init__(self, code: Code, other: Code, path: str) -> None:
        self._code, self._other, self._path, self._tree = code, other, path, parse(code.files[path])
        self._aliases = dict(all_bindings(self._tree))

    def statements(self) -> dict[str, str]:
        """By a key that starts with `test` for a test."""
        if self._tree is None:
            return {"": repr(self._code.files[self._path])}
        found: dict[str, str] = {}
        queue = [("", it) for it in self.generic_visit(self._tree).body]  # type: ignore[attr-defined]
        for owner, node in queue:
            if isinstance(node, ast.ClassDef):
                queue += [(f"{owner}.{node.name}", it) for it in node.body]
                node.body = []
            name = node.name.lower() if isinstance(node, _Function | ast.ClassDef) else ""
            key = f"{name}{owner}" if name.startswith("test") else f" {owner}{ast.dump(node)}"
            if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                found[key] = found.get(key, "") + ast.dump(node)
        return found

    def _meaning(self, name: str) -> str | None:
        """None for what comes from the tests' own helpers."""
        found = [it for it in self._code.locate(self._path, name) if it.is_sure and it.files]
        if any(TEST.search(path) for it in found for path in it.files):
            return None
        if not found:
            return name
        home, rest = found[0].files[-1], tuple(it for it in found[0].rest if it != "*")
        sides = [it.facts.get(home) for it in (self._code, self._other)]
        stays = all(it and (not rest or rest[0] in it.names - it.imported) for it in sides)
        return ".".join([home if stays else "<own>", *rest])

    def visit(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [it.name for it in node.names] if isinstance(node, ast.Import) else bindings(node).values()
            if not all(map(self._meaning, names)):
                return node
            stars = [str(self._meaning(it)) for it in names if it.endswith("*")]
            return ast.Expr(ast.Name(stars[0], ast.Load())) if stars else None
        first, dot, rest = dotted(node).partition(".")
        if first in self._aliases and isinstance(getattr(node, "ctx", None), ast.Load):
            return ast.Name(self._meaning(full := self._aliases[first] + dot + rest) or full, ast.Load())
        if (
            isinstance(node, ast.Constant)
            and isinstance(text := node.value, str)
            and text.replace(".", "_").isidentifier()
        ):
            is_a_name = text.find(".") > 0 and self._code.holds(self._path, Ref(text, 0, "string"))
            return ast.Constant((is_a_name and self._meaning(text)) or text)
        return self.generic_visit(node)


def tests_of_the_deleted(old: Code, new: Code, changed: Sequence[str]) -> Iterator[str]:
    """As `path::Class::test`. A module whose definition turns up elsewhere has only moved, and keeps its tests."""
    arrived: set[str] = set()
    for path in (it for it in changed if it in new.files and not TEST.search(it)):
        arrived |= new.facts[path].names - (old.facts[path].names if path in old.files else set())

    def is_gone(path: str, name: str) -> bool:
        found = [it for it in old.locate(path, name) if it.is_sure and it.files and not TEST.search(it.files[-1])]
        gone = [it for it in found if it.files[-1] not in new.files]
        return any(arrived.isdisjoint(it.rest[:1] or old.facts[it.files[-1]].definitions) for it in gone)

    def uses(path: str, node: ast.AST, aliases: dict[str, str], helpers: set[str]) -> bool:
        nodes = list(ast.walk(node))
        inner = {id(it.value) for it in nodes if isinstance(it, ast.Attribute)}
        chains = {it.arg if isinstance(it, ast.arg) else dotted(it) for it in nodes if id(it) not in inner}
        parts = [it.partition(".") for it in chains | dict(all_bindings(node)).keys()]
        return bool(chains & helpers) or any(is_gone(path, aliases[a] + b + c) for a, b, c in parts if a in aliases)

    for path in (it for it in changed if it in old.modules and TEST.search(it)):
        tree = parse(old.files[path])
        aliases, helpers = dict(all_bindings(tree)), set[str]()
        for node in tree.body if tree else ():
            methods = [it for it in node.body if isinstance(it, _Function)] if isinstance(node, ast.ClassDef) else []
            in_set_up = any(uses(path, it, aliases, helpers) for it in methods if not it.name.startswith("test"))
            for method in (it for it in methods if in_set_up or uses(path, it, aliases, helpers)):
                yield f"{path}::{getattr(node, 'name', '')}::{method.name}"
            if isinstance(node, _Function) and uses(path, node, aliases, helpers):
                helpers.add(node.name)
                yield f"{path}::{node.name}"
