"""How tests may follow the code: to a module's new place, or out with a module that is deleted."""

import ast
from collections.abc import Iterator, Sequence

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import FunctionNode, Ref, parse, parse_or_empty
from fleet_rlm.analysis.reading import all_bindings, dotted, imported_names
from fleet_rlm.domain.test_files import serves_python_tests


def repointed(old: Code, new: Code, changed: Sequence[str]) -> set[str]:
    """Finds the test files that still test the same, though in moved modules. A file that tests moved to counts too."""
    tests = [path for path in changed if path.endswith(".py") and serves_python_tests(path)]
    before = {path: _Canonical(old, new, path).statements() for path in tests if path in old.files}
    after = {path: _Canonical(new, old, path).statements() for path in tests if path in new.files}
    deleted = {statement for path in before.keys() - after.keys() for statement in before[path].items()}

    def continues_in(path: str, target: str) -> bool:
        was, now = before[path], after[target]
        known = {*was.items(), *before.get(target, {}).items(), *deleted}
        adds_only_tests = all((key, text) in known or key.startswith("test") for key, text in now.items())
        old_tests = {key: text for key, text in was.items() if key.startswith("test")}
        # A test that is missing from its own file is the concern of another rule.
        kept = old_tests | now if path == target else now
        return adds_only_tests and was.items() <= kept.items() and (path == target or bool(old_tests))

    candidates = ((path, target) for path in before for target in ([path] if path in after else after))
    pairs = [(path, target) for path, target in candidates if continues_in(path, target)]
    return {path for path, _ in pairs} | {target for _, target in pairs if target not in before}


class _Canonical(ast.NodeTransformer):
    """Writes the project's own names without their modules, unless the other tree defines them there too."""

    def __init__(self, code: Code, other: Code, path: str) -> None:
        self._code, self._other, self._path, self._tree = code, other, path, parse(code.files[path])
        self._aliases = dict(all_bindings(self._tree)) if self._tree else {}

    def statements(self) -> dict[str, str]:
        """Returns each statement's syntax as text, under a key that starts with `test` for a test."""
        if self._tree is None:
            return {"": repr(self._code.files[self._path])}
        found: dict[str, str] = {}
        queue = [("", node) for node in self.generic_visit(self._tree).body]  # type: ignore[attr-defined]
        for owner, node in queue:
            if isinstance(node, ast.ClassDef):
                queue += [(f"{owner}.{node.name}", member) for member in node.body]
                node.body = []
            name = node.name.lower() if isinstance(node, FunctionNode | ast.ClassDef) else ""
            key = f"{name}{owner}" if name.startswith("test") else f" {owner}{ast.dump(node)}"
            if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                found[key] = found.get(key, "") + ast.dump(node)
        return found

    def _meaning(self, name: str) -> str | None:
        """Returns a name's canonical form, or None for what comes from the tests' own helpers."""
        found = self._code.locate_surely(self._path, name)
        if any(serves_python_tests(path) for way in found for path in way.files):
            return None
        if not found:
            return name
        home, rest = found[0].files[-1], tuple(part for part in found[0].rest if part != "*")
        sides = [code.facts.get(home) for code in (self._code, self._other)]
        stays = all(facts and (not rest or rest[0] in facts.names - facts.imported) for facts in sides)
        return ".".join([home if stays else "<own>", *rest])

    def visit(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = imported_names(node)
            if not all(map(self._meaning, names)):
                return node
            stars = [str(self._meaning(name)) for name in names if name.endswith("*")]
            return ast.Expr(ast.Name(stars[0], ast.Load())) if stars else None
        first, dot, rest = dotted(node).partition(".")
        if first in self._aliases and isinstance(getattr(node, "ctx", None), ast.Load):
            return ast.Name(self._meaning(full := self._aliases[first] + dot + rest) or full, ast.Load())
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and text.replace(".", "_").isidentifier():
            is_a_name = text.find(".") > 0 and self._code.holds(self._path, Ref(text, 0, "string"))
            return ast.Constant((is_a_name and self._meaning(text)) or text)
        return self.generic_visit(node)


def tests_of_the_deleted(old: Code, new: Code, changed: Sequence[str]) -> Iterator[str]:
    """Yields the tests of deleted code, as `path::Class::test`. Code that turns up elsewhere has only moved."""
    arrived: set[str] = set()
    for path in (path for path in changed if path in new.files and not serves_python_tests(path)):
        arrived |= new.facts[path].names - (old.facts[path].names if path in old.files else set())

    def is_gone(path: str, name: str) -> bool:
        found = old.locate_surely(path, name)
        gone = [way for way in found if way.files[-1] not in new.files and not serves_python_tests(way.files[-1])]
        return any(arrived.isdisjoint(way.rest[:1] or old.facts[way.files[-1]].definitions) for way in gone)

    def uses(path: str, node: ast.AST, aliases: dict[str, str], helpers: set[str]) -> bool:
        nodes = list(ast.walk(node))
        inner = {id(child.value) for child in nodes if isinstance(child, ast.Attribute)}
        outer = (child for child in nodes if id(child) not in inner)
        chains = {child.arg if isinstance(child, ast.arg) else dotted(child) for child in outer}
        parts = (chain.partition(".") for chain in chains | dict(all_bindings(node)).keys())
        names = (aliases[first] + dot + rest for first, dot, rest in parts if first in aliases)
        return bool(chains & helpers) or any(is_gone(path, name) for name in names)

    for path in (path for path in changed if path in old.modules and serves_python_tests(path)):
        tree = parse_or_empty(old.files[path])
        aliases, helpers = dict(all_bindings(tree)), set[str]()
        for node in tree.body:
            members = node.body if isinstance(node, ast.ClassDef) else []
            methods = [member for member in members if isinstance(member, FunctionNode)]
            using = [method for method in methods if uses(path, method, aliases, helpers)]
            in_set_up = any(not method.name.startswith("test") for method in using)
            for method in methods if in_set_up else using:
                yield f"{path}::{getattr(node, 'name', '')}::{method.name}"
            if isinstance(node, FunctionNode) and uses(path, node, aliases, helpers):
                helpers.add(node.name)
                yield f"{path}::{node.name}"
