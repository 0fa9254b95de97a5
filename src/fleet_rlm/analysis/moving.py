"""Moves a module or a package, and rewrites what refers to it. libcst keeps comments and layout."""

import ast
import posixpath
import re
from collections.abc import Sequence

import libcst as cst
from libcst.helpers import get_full_name_for_node

from fleet_rlm.analysis.code import Code
from fleet_rlm.analysis.facts import FunctionNode, Ref, parse_or_empty
from fleet_rlm.domain.errors import FleetError

_MENTION = re.compile(r"(?<![\w./-])(?:\./)?[\w-]++(?:[./:][\w-]++)*+")


def move(code: Code, source: str, target: str) -> tuple[dict[str, str], dict[str, bytes]]:
    """Plans a move, and returns the files to rename and then those to write."""
    source, target = (posixpath.normpath(path).removesuffix("/__init__.py") for path in (source, target))
    renames = {path: target + path[len(source) :] for path in code.files if f"{path}/".startswith(f"{source}/")}
    if not any(path.endswith(".py") for path in renames):
        raise FleetError(f"{source} is no Python file or package. Give its path from the root of the repository.")
    after = Code({renames.get(path, path): data for path, data in code.files.items()}, code)
    if source.endswith(".py") != target.endswith(".py") or target.startswith(("/", "..", ".git/", f"{source}/")):
        raise FleetError(f"{source} cannot become {target}. Give a path of the same kind, inside the repository.")
    if not all(part.isidentifier() for part in after.name_of(target).split(".")):
        raise FleetError(f"{target} could not be imported. Use letters, digits and underscores.")
    stem = target.removesuffix(".py")
    if any(path == f"{stem}.py" or path.startswith(f"{stem}/") for path in code.files):
        raise FleetError(f"{target} exists. To merge into it, first copy the code over, and pass merged=true.")
    return renames, _rewrite(code, renames, source, target, after.name_of(target))


def merge(code: Code, source: str, target: str) -> dict[str, bytes]:
    """Returns the files to write, so that what referred to `source` refers to `target`."""
    source, target = posixpath.normpath(source), posixpath.normpath(target)
    if source == target or not {source, target} <= set(code.modules):
        raise FleetError("To merge, give the paths of two Python files that exist.")
    wanted = {
        found.rest[0]
        for edge in code.users_of([source])
        if edge.source != target and edge.is_sure
        for found in code.locate(edge.source, edge.ref.name)
        if found.rest and found.files[-1:] == (source,)
    }
    if missing := sorted((wanted & code.facts[source].names) - code.facts[target].names):
        raise FleetError(f"{target} lacks {', '.join(missing[:20])}, which others use. Copy that over first.")
    theirs, ours = (_definitions(code.files[path]) for path in (source, target))
    if clashes := sorted(name for name in theirs.keys() & ours.keys() if ours[name] != theirs[name]):
        raise FleetError(
            f"{', '.join(clashes[:20])}: {target} has another definition, or two. Rename one, or make them agree."
        )
    if any(edge.source == target and edge.is_sure for edge in code.users_of([source])):
        raise FleetError(f"{target} still imports {source}. Remove that import first.")
    return _rewrite(code, {}, source, target, code.name_of(target))


def _definitions(source: bytes) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for node in parse_or_empty(source).body:
        if isinstance(node, FunctionNode | ast.ClassDef):
            found.setdefault(node.name, []).append(ast.dump(node))
    return found


def _rewrite(code: Code, renames: dict[str, str], source: str, target: str, name: str) -> dict[str, bytes]:
    moved = list(renames) or [source]
    edits = {}
    for path in sorted({*renames, *(edge.source for edge in code.users_of(moved))}):
        rewriter, data = _Rewriter(code, path, renames.get(path, path), source, target, name), code.files[path]
        try:
            if code.facts[path].is_parsed:
                made = cst.parse_module(data).visit(rewriter).bytes
            else:
                made = rewriter.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        except (cst.ParserSyntaxError, RecursionError):
            continue  # It then shows as dangling.
        if made != data:
            edits[renames.get(path, path)] = made
    return edits


def _top(name: str) -> str:
    return name.partition(".")[0]


def _expression(name: str) -> cst.Attribute | cst.Name:
    made = cst.parse_expression(name)
    assert isinstance(made, cst.Attribute | cst.Name)
    return made


class _Rewriter(cst.CSTTransformer):
    def __init__(self, code: Code, path: str, new_path: str, source: str, target: str, name: str) -> None:
        self._code, self._path, self._source, self._target, self._name = code, path, source, target, name
        self._package = code.name_of(posixpath.dirname(path)) if "/" in path else ""
        self._has_moved = posixpath.dirname(path) != posixpath.dirname(new_path)
        self._new_package = self._package
        if self._has_moved:
            self._new_package = name.rpartition(".")[0] if source == path else self._renamed(self._package)
        facts = code.facts[path]
        plain = {ref.name for ref in facts.refs if ref.kind == "import"}
        # Where a mere new spelling could change what a name means, the module is imported under its old one.
        used, taken = facts.reads | facts.variables, facts.variables | (facts.imported - plain)
        bare = (module for module in plain if "." not in module)
        self._aliased = {module for module in bare if module in used or _top(self._renamed(module)) in taken}
        self._imported = set(map(_top, plain)) - self._aliased

    def _renamed(self, name: str, *, as_attribute: bool = False) -> str:
        """Returns a dotted name as it is after the move.

        With `as_attribute`, a function that a package exports under its module's name is not that module.
        """
        place, parts = self._source.removesuffix(".py"), name.split(".")
        package, stem = self._code.facts.get(f"{posixpath.dirname(place)}/__init__.py"), posixpath.basename(place)
        refs = package.refs if package and as_attribute else ()
        if any(ref.kind == "member" and ref.name.endswith(f"{stem}.{stem}") for ref in refs):
            return name
        for length in range(1, len(parts) + 1):
            found = self._code.locate(self._path, ".".join(parts[:length])) if name else []
            if any(way.place == place and not way.rest and way.is_sure for way in found):
                # A script finds its neighbours by their bare names.
                root = place.removesuffix("/".join(parts[:length]))
                is_beside = root and self._target.startswith(root) and self._name.startswith(root.replace("/", "."))
                return ".".join([self._name[len(root) :] if is_beside else self._name, *parts[length:]])
        return name

    def text(self, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            word, bare = match[0], match[0].removeprefix("./")
            if (bare == self._source and ("/" in bare or bare.endswith(".py"))) or bare.startswith(f"{self._source}/"):
                return word.replace(self._source, self._target, 1)
            module, colon, rest = word.partition(":")
            before, after = text[max(0, match.start() - 5) : match.start()], text[match.end() : match.end() + 8]
            is_a_name = "." in word or colon or before.endswith("-m ") or (before, after) == ("from ", " import ")
            if not is_a_name or "/" in word or word.endswith(".py"):
                return word
            is_there = self._code.holds(self._path, Ref(word, 0, "string"), strictly=True)
            return self._renamed(module) + colon + rest if is_there else word

        return _MENTION.sub(replace, text)

    def leave_SimpleString(self, original_node: cst.SimpleString, updated_node: cst.SimpleString) -> cst.BaseExpression:
        inner = updated_node.raw_value
        if any(ref.name == inner and ref.kind == "dynamic" for ref in self._code.facts[self._path].refs):
            level = len(inner) - len(inner.lstrip("."))
            old = self._absolute(level, inner[level:])
            new = self._renamed(old) if self._renamed(old) != old or self._has_moved else inner
            return updated_node.with_changes(value=updated_node.value.replace(inner, new))
        return updated_node.with_changes(value=self.text(updated_node.value))

    def visit_Import(self, node: cst.Import) -> bool:
        return False

    def visit_ImportFrom(self, node: cst.ImportFrom) -> bool:
        return False

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.BaseExpression:
        name = cst.Module([]).code_for_node(original_node)
        if not re.fullmatch(r"[\w.]+", name) or _top(name) not in self._imported:
            return updated_node
        return _expression(self._renamed(name, as_attribute=True))

    def leave_Import(self, original_node: cst.Import, updated_node: cst.Import) -> cst.Import:
        """Rewrites an import. `import a.b` also binds `a`, so a move to another package may call for one more."""

        def follow(alias: cst.ImportAlias) -> cst.ImportAlias:
            old, new = alias.evaluated_name, self._renamed(alias.evaluated_name)
            kept = cst.AsName(cst.Name(old)) if old in self._aliased and new != old else None
            return alias.with_changes(name=_expression(new), asname=alias.asname or kept)

        names = list(map(follow, updated_node.names))
        refs = self._code.facts[self._path].refs
        bound = {_top(alias.evaluated_name) for alias in original_node.names if not alias.asname} - self._aliased
        have = {_top(self._renamed(ref.name)) for ref in refs if ref.kind == "import"}
        uses = (ref.name for ref in refs if ref.kind == "use" and _top(ref.name) in bound)
        wanted = {_top(self._renamed(name, as_attribute=True)) for name in uses} - have
        for top in sorted(wanted):
            names.append(cst.ImportAlias(_expression(self._name if top == _top(self._name) else top)))
        return updated_node.with_changes(names=names)

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.BaseStatement | cst.FlattenSentinel[cst.BaseStatement]:
        body: list[cst.BaseSmallStatement] = []
        for node in updated_node.body:
            body += self._from(node) if isinstance(node, cst.ImportFrom) else [node]
        if len(body) == len(updated_node.body):
            return updated_node.with_changes(body=body)
        added = (cst.SimpleStatementLine([statement]) for statement in body[1:])
        return cst.FlattenSentinel([updated_node.with_changes(body=body[:1]), *added])

    def _absolute(self, level: int, module: str) -> str:
        parts = self._package.split(".")
        return ".".join(filter(None, [*(parts[: len(parts) - level + 1] if level else ()), module]))

    def _from(self, node: cst.ImportFrom) -> Sequence[cst.BaseSmallStatement]:
        module = self._absolute(len(node.relative), get_full_name_for_node(node.module) or "" if node.module else "")
        if isinstance(node.names, cst.ImportStar):
            return [self._with_module(node, module, self._renamed(module))]
        groups: dict[str, list[cst.ImportAlias]] = {}
        for alias in node.names:
            old = alias.evaluated_name
            new = self._renamed(f"{module}.{old}".lstrip("."), as_attribute=self._renamed(module) == module)
            home, _, name = new.rpartition(".")
            if name != old:
                alias = alias.with_changes(name=cst.Name(name), asname=alias.asname or cst.AsName(cst.Name(old)))
            groups.setdefault(home, []).append(alias)
        made: list[cst.BaseSmallStatement] = []
        for home, names in groups.items():
            if len(groups) > 1 or not home:
                names = [alias.with_changes(comma=cst.MaybeSentinel.DEFAULT) for alias in names]
            if not home:
                made.append(cst.Import(names))
            elif len(groups) == 1:
                made.append(self._with_module(node.with_changes(names=names), module, home))
            else:
                made.append(self._with_module(cst.ImportFrom(node.module, names, node.relative), module, home))
        return made

    def _with_module(self, node: cst.ImportFrom, old: str, new: str) -> cst.ImportFrom:
        """Points an import at a new module. A relative import stays one where it can."""
        if old == new and not (node.relative and self._has_moved):
            return node
        here, there = self._new_package.split("."), new.split(".")
        shared = max(length for length in range(len(here) + 1) if here[:length] == there[:length])
        if not (node.relative and shared):
            return node.with_changes(module=_expression(new), relative=[])
        rest, dots = ".".join(there[shared:]), [cst.Dot()] * (len(here) - shared + 1)
        return node.with_changes(module=_expression(rest) if rest else None, relative=dots)
