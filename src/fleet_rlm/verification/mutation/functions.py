"""Finds a file's functions, and tells those that need a test from stubs and from those that no test should check."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.syntax import SourceFile, ancestors, field_text, text
from fleet_rlm.workspace.tree import Tree

_NAMED_BY = {
    "variable_declarator": "name",
    "assignment": "left",
    "assignment_expression": "left",
    "pair": "key",
    "field_definition": "property",
    "public_field_definition": "name",
}
_LOGGING = re.compile(
    r"(await )?(console\.\w+|warnings\.warn|debug"
    r"|(\w+\.)*[_#]*(\w+_)?log(ger|ging)?\.(trace|debug|info|warn|warning|error|exception|critical|fatal|log))\(",
    re.IGNORECASE,
)
_FOR_DEBUGGING = re.compile(r"__(rich_)?repr__|_repr_\w+_|toString|\[.*inspect.*\]")
_CANNOT_BE_CALLED = re.compile(r"\(\w+: ?(\w+\.)?(never|Never|NoReturn)\)")
_RAISES = re.compile(r"(raise|throw)\b")
_ASSIGNS_A_NAME = re.compile(r"((const|let|var) )?\w+\s*(:[^=\n]+)?=")
_ABSTRACT = re.compile(r"@(\w+\.)*(abstract\w+|overload)\b")
_NOT_IMPLEMENTED = re.compile(r"(raise|throw)\b.*(not\W?(yet\W)?implemented|unimplemented|todo)", re.I | re.S)
_NOTHING = re.compile(r"(pass|\.\.\.|(return\b ?)?(None|null|undefined|NotImplemented)?);?")
_LITERAL = re.compile(r"""(return )?(-?[\d._]+|[Tt]rue|[Ff]alse|"[^"]*"|'[^']*'|\[\]|\(?\{\}\)?|\(\));?""")
_IDLE_ON_PURPOSE = re.compile(r"(?i:no_?op|ignore|nothing|identity|pass_?through)|^on[A-Z_]")
# These three are for git grep, and take a name.
_CLASS = r"(class|interface) {}([^A-Za-z0-9_]|$)"
_SUBCLASS = r"(class [A-Za-z0-9_]+\((.*[ ,.])?|extends ([A-Za-z0-9_]+\.)*){}([^A-Za-z0-9_]|$)"
_DEFINITION = r"(def |^[[:space:]]*(async |abstract |override |public |protected )*|[{{] ){}\("


def is_logging(node: Node) -> bool:
    return node.type in ("expression_statement", "call", "call_expression") and bool(_LOGGING.match(text(node)[:200]))


@dataclass(frozen=True)
class Function:
    file: SourceFile
    node: Node

    @property
    def line(self) -> int:
        return syntax.line_of(self.node)

    @property
    def body(self) -> Node:
        """A block, or the expression that an arrow function returns."""
        return self.node.child_by_field_name("body") or self.node

    @property
    def statements(self) -> list[Node]:
        return syntax.statements(self.body) if self.body.type in ("block", "statement_block") else [self.body]

    @cached_property
    def own_name(self) -> str:
        """Its name without those of the classes and functions around it. It is empty for a callback."""
        return _name_of(self.node)

    @cached_property
    def name(self) -> str:
        scopes = [node for node in ancestors(self.node) if node.type in syntax.FUNCTIONS | syntax.CLASSES]
        return ".".join(filter(None, [*map(_name_of, reversed(scopes)), self.own_name])) if self.own_name else ""

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        return syntax.tokens(self._with_decorators)

    @property
    def _with_decorators(self) -> Node:
        parent = self.node.parent
        return parent if parent and parent.type == "decorated_definition" else self.node

    def own_nodes(self) -> Iterator[Node]:
        """Yield the nodes of its body, without those of the functions inside it."""
        if self.body.type not in syntax.FUNCTIONS:
            yield from syntax.walk(self.body, lambda node: syntax.is_inert(node) or node.type in syntax.FUNCTIONS)

    @cached_property
    def _class(self) -> Node | None:
        scope = next((node for node in ancestors(self.node) if node.type in syntax.FUNCTIONS | syntax.CLASSES), None)
        return scope if scope and scope.type in syntax.CLASSES else None

    @property
    def is_constant(self) -> bool:
        """Whether all that it does is to return one literal."""
        work = self._work
        return len(work) == 1 and bool(_LITERAL.fullmatch(work[0]))

    @property
    def first_after_guards(self) -> Node:
        """The statement at which its work starts, after any opening checks that raise for bad input."""
        statements, start = self.statements, 0
        for position, statement in enumerate(statements):
            if _is_a_guard(statement):
                start = position + 1
            elif not _ASSIGNS_A_NAME.match(text(statement)):
                break
        rest = [text(statement) for statement in statements[start:] if not is_logging(statement)]
        only_checks = all(_NOTHING.fullmatch(line) or _LITERAL.fullmatch(line) for line in rest)
        return statements[0 if only_checks else start]

    @property
    def is_generator(self) -> bool:
        return any(node.type in ("yield", "yield_expression") for node in self.own_nodes())

    @property
    def is_meant_to_return(self) -> bool:
        """Whether it ends by returning a value. One that only passes on a call may be meant to raise."""
        if not self.statements or self.is_generator:
            return False
        last = self.statements[-1]
        values = [last] if last == self.body else syntax.statements(last) if last.type == "return_statement" else []
        return bool(values) and not (len(self._work) == 1 and values[0].type in ("call", "call_expression"))

    @property
    def is_stub(self) -> bool:
        """Whether it is empty or unimplemented, or is a plain function that makes no use of its arguments."""
        is_plain = not self._class and self._with_decorators == self.node and self._is_outermost_and_named
        return self._is_empty or self._is_unimplemented or (is_plain and self._wastes_its_input)

    @property
    def _wastes_its_input(self) -> bool:
        """Whether it answers all arguments with one literal or one error, or only hands one of them back."""
        parameters = self.node.child_by_field_name("parameters") or self.node.child_by_field_name("parameter")
        names = {word for word in syntax.words(parameters) if word[:1].isalpha()} if parameters else set()
        if not names or len(self._work) != 1:
            return False
        if self._only_raises:
            return names.isdisjoint(syntax.words(self.body))
        is_handed_back = self._work[0].removeprefix("return ").rstrip(";") in names
        return self.is_constant or (is_handed_back and not _IDLE_ON_PURPOSE.search(self.own_name))

    @property
    def _only_raises(self) -> bool:
        return len(self._work) == 1 and bool(_RAISES.match(self._work[0]))

    @property
    def _is_outermost_and_named(self) -> bool:
        around = {node.type for node in ancestors(self.node)}
        return bool(self.own_name) and around.isdisjoint({*syntax.FUNCTIONS, "object"})

    def is_exempt(self, tree: Tree) -> bool:
        """Return whether it needs no test: it is abstract, an overload, a hook to override, or only for debugging."""
        decorators = [text(node) for node in self._with_decorators.children if node.type == "decorator"]
        if _FOR_DEBUGGING.fullmatch(self.own_name) or any(map(_ABSTRACT.match, decorators)):
            return True
        if self._only_raises and _CANNOT_BE_CALLED.fullmatch(field_text(self.node, "parameters")):
            return True
        if self._is_empty and any(map(is_logging, self.statements)):
            return not re.search(r"todo|not\W?(yet\W)?implemented", text(self.body), re.IGNORECASE)
        if self._class:
            has_no_code = self._is_empty or self._is_unimplemented or self._only_raises
            return has_no_code and self._is_part_of_an_interface(self._class, tree)
        is_an_argument = any(node.type in ("arguments", *syntax.FUNCTIONS) for node in ancestors(self.node))
        return self._is_empty and (is_an_argument or not self.own_name or bool(_IDLE_ON_PURPOSE.search(self.own_name)))

    def _is_part_of_an_interface(self, owner: Node, tree: Tree) -> bool:
        """Return whether a method with no code in it may override another, or be there to be overridden."""
        heritage = [node for node in owner.children if node.type in ("argument_list", "class_heritage")]
        bases = {text(name) for node in heritage for name in syntax.find(node, ("identifier", "type_identifier"))}
        if bases & {"Protocol", "ABC", "ABCMeta"} or "abstract" in owner.type:
            return True
        if self._is_empty and self.own_name in ("constructor", "__init__"):
            return True

        def occurrences(pattern: str, name: str) -> int:
            return sum(map(len, tree.grep(pattern.format(re.escape(name)), "*").values())) if name.isidentifier() else 0

        is_subclassed = occurrences(_SUBCLASS, _name_of(owner)) > 0
        if (bases or is_subclassed) and occurrences(_DEFINITION, self.own_name) > 1:
            return True
        has_a_foreign_base = any(not occurrences(_CLASS, base) for base in bases - {"object"})
        return self._is_empty and (is_subclassed or has_a_foreign_base)

    @cached_property
    def _work(self) -> list[str]:
        return [text(statement) for statement in self.statements if not is_logging(statement)]

    @property
    def _is_empty(self) -> bool:
        return all(map(_NOTHING.fullmatch, self._work))

    @property
    def _is_unimplemented(self) -> bool:
        return bool(self._work and _NOT_IMPLEMENTED.match(self._work[0]))


def functions(file: SourceFile) -> list[Function]:
    """Return a file's named functions, and the JavaScript callbacks that no other function holds."""
    found = (Function(file, node) for node in syntax.find(file.root, syntax.FUNCTIONS))
    return [
        function
        for function in found
        if function.own_name
        or not (file.is_python or any(node.type in syntax.FUNCTIONS for node in ancestors(function.node)))
    ]


def _is_a_guard(statement: Node) -> bool:
    """Return whether a statement is an `assert`, or an `if` that ends by raising and has no `else`."""
    body = statement.child_by_field_name("consequence")
    if statement.type != "if_statement" or not body or statement.child_by_field_name("alternative"):
        return statement.type == "assert_statement"
    inner = syntax.statements(body) if body.type in ("block", "statement_block") else [body]
    return bool(inner and _RAISES.match(text(inner[-1])))


def _name_of(node: Node) -> str:
    parent = node.parent
    if name := field_text(node, "name"):
        return name
    if parent and parent.type in _NAMED_BY:
        return re.sub(r"^(module\.)?exports\.", "", field_text(parent, _NAMED_BY[parent.type]))
    return "default" if parent and parent.type == "export_statement" else ""
