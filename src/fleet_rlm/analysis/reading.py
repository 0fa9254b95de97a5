"""Finds the facts of a Python file, in one walk over its syntax tree."""

import ast
import re
from typing import NamedTuple

from fleet_rlm.analysis.facts import Facts, FunctionNode, Kind, Ref, mentions

_BY_NAME = {"import_module", "__import__", "find_spec", "resolve_name", "run_module", "import_string", "pydoc.locate"}
_BY_FILE = {"spec_from_file_location", "SourceFileLoader", "run_path", "load_source", "execfile"}
_SCANS = {"iter_modules", "walk_packages"}
_READS_CODE = re.compile(r"'read\w*'|import |'compile'")
_UNPICKLES = re.compile(r"(pickle|dill|cloudpickle|joblib|torch)\.loads?")
_MODEL = re.compile(r"(torch|tensorflow|keras|flax|haiku|equinox|(pytorch_)?lightning|transformers|paddle)\..*")
_FILE_NAME = re.compile(r"(^|/)[A-Za-z0-9.][^%{]*\.py$|/_\w*\.py$|^_+\w+_\.py$|^_version\.py$")
_HERE = "\0"
"""Stands for `__name__` or `__package__` in a computed string."""


class _Where(NamedTuple):
    is_top: bool = True
    eager: bool = True
    optional: bool = False


def dotted(node: ast.AST) -> str:
    """Returns an expression such as `a.b.c` as text, and "" for any other."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def bindings(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    """Maps each name that an import binds to what it stands for."""
    if isinstance(node, ast.Import):
        tops = {alias.name.partition(".")[0] for alias in node.names if not alias.asname}
        return {top: top for top in tops} | {alias.asname: alias.name for alias in node.names if alias.asname}
    start = "." * node.level + (f"{node.module}." if node.module else "")
    return {alias.asname or alias.name: start + alias.name for alias in node.names}


def imported_names(node: ast.Import | ast.ImportFrom) -> list[str]:
    """Lists the full name of each thing that a statement imports."""
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else list(bindings(node).values())


def all_bindings(tree: ast.AST) -> list[tuple[str, str]]:
    """Lists the bindings of every import in a tree, at any depth."""
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return [pair for node in imports for pair in bindings(node).items()]


def _pattern(node: ast.JoinedStr) -> str:
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)


def _names_a_file(node: ast.AST) -> bool:
    """Says whether some string in the node is a Python file's name, or enough of one to match files by."""
    if isinstance(node, ast.JoinedStr | ast.Constant):
        text = _pattern(node) if isinstance(node, ast.JoinedStr) else str(node.value)
        return bool(_FILE_NAME.search(text)) and not text.endswith("/.py")
    return any(map(_names_a_file, ast.iter_child_nodes(node)))


def _catches_import_errors(handler: ast.ExceptHandler) -> bool:
    return not handler.type or bool(re.search("Import|NotFound|'Exception", ast.dump(handler.type)))


class ModuleReader:
    """Reads a module as it is constructed, and leaves what it finds in `facts`."""

    def __init__(self, tree: ast.Module, source: bytes) -> None:
        self.facts = facts = Facts(is_parsed=True, lines=len(source.splitlines()))
        self._aliases: dict[str, str] = {}
        self._chains: dict[str, tuple[int, _Where]] = {}
        self._calls: list[tuple[ast.Call, _Where]] = []
        self._bases: list[str] = []
        self._constants = {
            node.targets[0].id: node.value
            for node in tree.body
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and node.targets[0].id.isupper()
            if isinstance(node.value, ast.Constant) and source.count(f"{node.targets[0].id} =".encode()) == 1
        }
        for node in tree.body:
            if isinstance(node, FunctionNode | ast.ClassDef) and not node.decorator_list:
                facts.definitions[node.name] = node.lineno
        self._walk(tree)
        for call, where in self._calls:
            self._call(call, where)
        called = {dotted(call.func) for call, _ in self._calls}
        for chain, (line, where) in self._chains.items():
            if "." in chain and chain.partition(".")[0] in self._aliases:
                self._add(self._full(chain), line, "use", where._replace(eager=False))
            if chain not in called and self._full(chain).rpartition(".")[2] in ("import_module", "__import__"):
                self._add("", line, "opaque", where)
        facts.reads = set(self._chains)
        facts.is_open |= "__getattr__" in facts.names or bool({"globals", "exec", "sys.modules"} & facts.reads)
        if "__all__" in facts.names and {"glob", "listdir", "iterdir", "scandir"} & facts.words:
            self._add(".", 1, "prefix", _Where())
        facts.looks_up |= bool({"globals", "getmembers", "__subclasses__"} & facts.words)
        bases = filter(_MODEL.fullmatch, map(self._full, self._bases))
        facts.defines_a_model |= any(re.search("Module|Model|Layer", base) for base in bases)
        last_first = sorted(facts.refs, key=lambda ref: -ref.line)
        facts.refs = list({ref._replace(line=0): ref for ref in last_first}.values())[::-1]  # Each on its first line.

    def _walk(self, tree: ast.Module) -> None:
        facts = self.facts
        stack: list[tuple[ast.AST, _Where]] = [(tree, _Where())]
        while stack:
            node, where = stack.pop()
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._bind(node.id, where)
            elif isinstance(node, ast.Name | ast.Attribute) and (chain := dotted(node)):
                facts.words.update(chain.split("."))
                self._chains[chain] = node.lineno, where
            elif isinstance(node, ast.Constant):
                if isinstance(node.value, str):
                    self._string(node.value, node.lineno, where)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node, where)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                text = str(node.value.value)
                facts.refs += mentions(text, node.lineno, "doc")
                facts.words.update(re.findall(r"\w+", text) if ">>>" in text else ())
            elif isinstance(node, ast.If) and dotted(node.test).endswith("TYPE_CHECKING"):
                stack += [(child, where._replace(eager=False)) for child in node.body]
                stack += [(child, where) for child in node.orelse]
            else:
                inner = self._enter(node, where)
                stack += [(child, inner) for child in ast.iter_child_nodes(node)]

    def _enter(self, node: ast.AST, where: _Where) -> _Where:
        facts = self.facts
        match node:
            case ast.Call():
                self._calls.append((node, where))
            case ast.Attribute():
                facts.words.add(node.attr)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._bind(node.name, where)
                return _Where(False, False)
            case ast.ClassDef():
                self._bind(node.name, where)
                self._bases += map(dotted, node.bases)
                has_forward = any(getattr(member, "name", "") == "forward" for member in node.body)
                facts.defines_a_model |= has_forward and bool(node.bases)
                return where._replace(is_top=False)
            case ast.arg():
                facts.variables.add(node.arg)
            case ast.JoinedStr() if (pattern := _pattern(node)).endswith(".py"):
                self._string(pattern, node.lineno, where)
            case ast.Global():
                facts.names.update(node.names)
            case ast.If() if "__main__" in ast.dump(node.test):
                return where._replace(eager=False)
            case ast.Try() if any(map(_catches_import_errors, node.handlers)):
                return where._replace(optional=True)
            case ast.With() if re.search("ImportError|ModuleNotFound|AttributeError", ast.dump(node.items[0])):
                return where._replace(optional=True)
            case ast.List() | ast.Tuple() if node.elts and dotted(node.elts[0]) == "sys.executable":
                program = next((word for word in node.elts[1:] if not self._text(word)[0].startswith("-")), None)
                if program and not self._text(program)[1] and not _names_a_file(program):
                    self._add("", node.lineno, "opaque", where)
        return where

    def _bind(self, name: str, where: _Where) -> None:
        self.facts.variables.add(name)
        if where.is_top:
            self.facts.names.add(name)

    def _add(self, name: str, line: int, kind: Kind, where: _Where) -> None:
        self.facts.refs.append(Ref(name, line, kind, where.eager, where.optional))

    def _full(self, chain: str) -> str:
        first, dot, rest = chain.partition(".")
        return self._aliases.get(first, first) + dot + rest

    def _import(self, node: ast.Import | ast.ImportFrom, where: _Where) -> None:
        facts, bound = self.facts, bindings(node)
        self._aliases |= bound
        facts.names.update(bound if where.is_top else ())
        facts.imported.update(bound if where.is_top else ())
        facts.words.update(alias.name for alias in node.names)
        facts.is_open |= "*" in bound
        for name in imported_names(node):
            self._add(name, node.lineno, "import" if isinstance(node, ast.Import) else "member", where)

    def _string(self, text: str, line: int, where: _Where) -> None:
        """Notes what a string may name. In a sentence, a plain word names nothing."""
        self.facts.words.update(re.findall(r"\w+", text))
        for ref in mentions(text, line, "string"):
            if ref.name == text or "." in ref.name or ":" in ref.name or f"import {ref.name}" in text:
                self.facts.refs.append(ref._replace(optional=where.optional))
        if re.fullmatch(r"\.+\w[\w.]*", text):
            self._add(text, line, "string", where._replace(eager=False))

    def _call(self, call: ast.Call, where: _Where) -> None:
        full = self._full(dotted(call.func))
        keywords = sorted(call.keywords, key=lambda keyword: keyword.arg != "name")
        name, given = full.rpartition(".")[2], [*call.args, *(keyword.value for keyword in keywords)]
        if not given:
            return
        if name in _BY_NAME or full in _BY_NAME:
            self._by_name(call, given, where)
        elif full.startswith("lazy_loader.attach"):
            self._add(".", call.lineno, "prefix", where)
        elif name in _SCANS and (owner := self._full(dotted(given[0]))).endswith("__path__"):
            self._add(owner.removesuffix("__path__") or ".", call.lineno, "prefix", where)
        elif name in _SCANS:
            self._add("", call.lineno, "opaque", where)
        elif name in _BY_FILE or (full in ("exec", "eval") and _READS_CODE.search(ast.dump(given[0]))):
            if not _names_a_file(call):
                self._add("", call.lineno, "opaque", where)
        elif _UNPICKLES.fullmatch(full):
            self._add("", call.lineno, "pickle", where)
        elif full in ("getattr", "vars", "dir") and not isinstance(given[:2][-1], ast.Constant):
            is_imported = dotted(given[0]).partition(".")[0] in self._aliases
            self.facts.looks_up |= is_imported or "modules" in ast.dump(given[0])

    def _by_name(self, call: ast.Call, given: list[ast.expr], where: _Where) -> None:
        name, is_whole = self._text(given[0])
        if name.startswith(".") and len(given) == 2:
            package, is_known = self._text(given[1])
            name = name if package == _HERE else package + name if is_known and not name.startswith("..") else ""
        name = name.replace(f"{_HERE}.", ".").replace(":", ".")
        if not name or _HERE in name:
            self._add("", call.lineno, "opaque", where)
        else:
            optional = where.optional or dotted(call.func).endswith("find_spec")
            self._add(name, call.lineno, "dynamic" if is_whole else "prefix", where._replace(optional=optional))
            if is_whole and len(given) > 1 and dotted(call.func).endswith("__import__"):  # Its `fromlist`.
                self._add(f"{name}.", call.lineno, "prefix", where)

    def _text(self, node: ast.AST) -> tuple[str, bool]:
        """Returns how a string is known to start, and whether that is all of it."""
        match node:
            case ast.Constant(str(text)):
                return text, True
            case ast.Name("__name__" | "__package__"):
                return _HERE, True
            case ast.Name(name) if name in self._constants:
                return self._text(self._constants[name])
            case ast.FormattedValue(value):
                return self._text(value)
            case ast.BinOp(ast.Constant(str(text)), ast.Mod()) | ast.Call(
                ast.Attribute(ast.Constant(str(text)), "format")
            ):
                return re.split("[%{]", text)[0], False
            case ast.JoinedStr(parts):
                return self._joined(parts)
            case ast.BinOp(left, ast.Add(), right):
                return self._joined([left, right])
        return "", False

    def _joined(self, parts: list[ast.expr]) -> tuple[str, bool]:
        start = ""
        for text, is_whole in map(self._text, parts):
            start += text
            if not is_whole:
                return start, False
        return start, True
