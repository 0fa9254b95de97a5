"""The facts of a Python file, in one walk over its syntax tree."""

import ast
import re
from typing import NamedTuple

from fleet_rlm.analysis.facts import Facts, Kind, Ref, mentions

_BY_NAME = {"import_module", "__import__", "find_spec", "resolve_name", "run_module", "import_string", "pydoc.locate"}
_BY_FILE = {"spec_from_file_location", "SourceFileLoader", "run_path", "load_source", "execfile"}
_SCANS = {"iter_modules", "walk_packages"}
_UNPICKLES = re.compile(r"(pickle|dill|cloudpickle|joblib|torch)\.loads?")
_MODEL = re.compile(r"(torch|tensorflow|keras|flax|haiku|equinox|(pytorch_)?lightning|transformers|paddle)\..*")
_HERE = "\0"


class _Where(NamedTuple):
    is_top: bool = True
    eager: bool = True
    optional: bool = False


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing if it is any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def bindings(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    """Each name that an import binds, with what it stands for."""
    if isinstance(node, ast.Import):
        tops = {it.name.partition(".")[0] for it in node.names if not it.asname}
        return {it: it for it in tops} | {it.asname: it.name for it in node.names if it.asname}
    start = "." * node.level + (f"{node.module}." if node.module else "")
    return {it.asname or it.name: start + it.name for it in node.names}


def all_bindings(tree: ast.AST | None) -> list[tuple[str, str]]:
    """Those of every import in it, at any depth."""
    imports = (it for it in ast.walk(tree or ast.Pass()) if isinstance(it, ast.Import | ast.ImportFrom))
    return [pair for it in imports for pair in bindings(it).items()]


def _pattern(node: ast.JoinedStr) -> str:
    return "".join(str(it.value) if isinstance(it, ast.Constant) else "*" for it in node.values)


def _names_a_file(node: ast.AST) -> bool:
    """Whether some string in it is a Python file's name, or enough of one to match files by."""
    if isinstance(node, ast.JoinedStr | ast.Constant):
        text = _pattern(node) if isinstance(node, ast.JoinedStr) else str(node.value)
        return bool(
            re.search(r"(^|/)[A-Za-z0-9.][^%{]*\.py$|/_\w*\.py$|^_+\w+_\.py$|^_version\.py$", text)
        ) and not text.endswith("/.py")
    return any(map(_names_a_file, ast.iter_child_nodes(node)))


def of_module(tree: ast.Module, source: bytes) -> Facts:
    return _Reader(tree, source).facts


class _Reader:
    def __init__(self, tree: ast.Module, source: bytes) -> None:
        self.facts = facts = Facts(is_parsed=True, lines=len(source.splitlines()))
        self._aliases: dict[str, str] = {}
        self._chains: dict[str, tuple[int, _Where]] = {}
        self._calls: list[tuple[ast.Call, _Where]] = []
        self._bases: list[str] = []
        self._constants = {
            it.targets[0].id: it.value
            for it in tree.body
            if isinstance(it, ast.Assign) and isinstance(it.targets[0], ast.Name) and it.targets[0].id.isupper()
            if isinstance(it.value, ast.Constant) and source.count(f"{it.targets[0].id} =".encode()) == 1
        }
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and not node.decorator_list:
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
        facts.defines_a_model |= any(
            _MODEL.fullmatch(it) and re.search("Module|Model|Layer", it) for it in map(self._full, self._bases)
        )
        facts.refs = list({it._replace(line=0): it for it in sorted(facts.refs, key=lambda it: -it.line)}.values())[
            ::-1
        ]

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
                stack += [
                    *((it, where._replace(eager=False)) for it in node.body),
                    *((it, where) for it in node.orelse),
                ]
            else:
                inner = self._enter(node, where)
                stack += [(it, inner) for it in ast.iter_child_nodes(node)]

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
                facts.defines_a_model |= any(getattr(it, "name", "") == "forward" for it in node.body) and bool(
                    node.bases
                )
                return where._replace(is_top=False)
            case ast.arg():
                facts.variables.add(node.arg)
            case ast.JoinedStr() if (pattern := _pattern(node)).endswith(".py"):
                self._string(pattern, node.lineno, where)
            case ast.Global():
                facts.names.update(node.names)
            case ast.If() if "__main__" in ast.dump(node.test):
                return where._replace(eager=False)
            case ast.Try() if any(
                not it.type or re.search("Import|NotFound|'Exception", ast.dump(it.type)) for it in node.handlers
            ):
                return where._replace(optional=True)
            case ast.With() if re.search("ImportError|ModuleNotFound|AttributeError", ast.dump(node.items[0])):
                return where._replace(optional=True)
            case ast.List() | ast.Tuple() if node.elts and dotted(node.elts[0]) == "sys.executable":
                program = next((it for it in node.elts[1:] if not self._text(it)[0].startswith("-")), None)
                if program and not self._text(program)[1] and not _names_a_file(program):
                    self._add("", node.lineno, "opaque", where)
        return where

    def _bind(self, name: str, where: _Where) -> None:
        self.facts.variables.add(name)
        self.facts.names.update([name] * where.is_top)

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
        facts.words.update(it.name for it in node.names)
        facts.is_open |= "*" in bound
        for name in (it.name for it in node.names) if isinstance(node, ast.Import) else bound.values():
            self._add(name, node.lineno, "import" if isinstance(node, ast.Import) else "member", where)

    def _string(self, text: str, line: int, where: _Where) -> None:
        """In a sentence, a plain word names nothing."""
        self.facts.words.update(re.findall(r"\w+", text))
        for ref in mentions(text, line, "string"):
            if ref.name == text or "." in ref.name or ":" in ref.name or f"import {ref.name}" in text:
                self.facts.refs.append(ref._replace(optional=where.optional))
        if re.fullmatch(r"\.+\w[\w.]*", text):
            self._add(text, line, "string", where._replace(eager=False))

    def _call(self, call: ast.Call, where: _Where) -> None:
        full = self._full(dotted(call.func))
        name, given = (
            full.rpartition(".")[2],
            [*call.args, *(it.value for it in sorted(call.keywords, key=lambda it: it.arg != "name"))],
        )
        if not given:
            return
        if name in _BY_NAME or full in _BY_NAME:
            self._by_name(call, given, where)
        elif full.startswith("lazy_loader.attach"):
            self._add(".", call.lineno, "prefix", where)
        elif name in _SCANS:
            owner = self._full(dotted(given[0]))
            start = owner.removesuffix("__path__") or "."
            self._add(
                *((start, call.lineno, "prefix") if owner.endswith("__path__") else ("", call.lineno, "opaque")), where
            )
        elif name in _BY_FILE or (
            full in ("exec", "eval") and re.search(r"'read\w*'|import |'compile'", ast.dump(given[0]))
        ):
            if not _names_a_file(call):
                self._add("", call.lineno, "opaque", where)
        elif _UNPICKLES.fullmatch(full):
            self._add("", call.lineno, "pickle", where)
        elif full in ("getattr", "vars", "dir") and not isinstance(given[:2][-1], ast.Constant):
            self.facts.looks_up |= dotted(given[0]).partition(".")[0] in self._aliases or "modules" in ast.dump(
                given[0]
            )

    def _by_name(self, call: ast.Call, given: list[ast.expr], where: _Where) -> None:
        name, is_whole = self._text(given[0])
        if name.startswith(".") and len(given) == 2:
            package, is_known = self._text(given[1])
            name = name if package == _HERE else package + name if is_known and not name.startswith("..") else ""
        name = name.replace(f"{_HERE}.", ".").replace(":", ".")
        if not name or _HERE in name:
            self._add("", call.lineno, "opaque", where)
        else:
            is_a_test = dotted(call.func).endswith("find_spec")
            self._add(
                name,
                call.lineno,
                "dynamic" if is_whole else "prefix",
                where._replace(optional=where.optional or is_a_test),
            )
            if is_whole and len(given) > 1 and dotted(call.func).endswith("__import__"):  # Its `fromlist`.
                self._add(f"{name}.", call.lineno, "prefix", where)

    def _text(self, node: ast.AST) -> tuple[str, bool]:
        """How a string is known to start, and whether that is all of it."""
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
