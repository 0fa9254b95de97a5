"""Tells from the source whether an edit to a test file could change how other tests end."""

import re

from fleet_rlm.verification.sources import syntax
from fleet_rlm.verification.sources.declarations import Comparison, Declaration
from fleet_rlm.verification.sources.syntax import field_text, text

_HOOK = re.compile(r"set_?up|tear_?down|pytest|load_tests|collect_ignore|__", re.IGNORECASE)
_LASTING_EFFECT = re.compile(
    r"(?<!monkeypatch\.)\b(setattr|delattr|exec|eval|globals|vars|reload|chdir)\(|\.start\(\)|__enter__|__dict__|autouse"
    r"|sys\.(modules|path|meta_path)|__import__|defineProperty|Object\.assign|require\.cache|\b(jest|vi)\.(do)?[mM]ock\("
)
_ASSIGNMENTS = ("assignment", "augmented_assignment", "assignment_expression", "augmented_assignment_expression")


def only_adds(file: Comparison) -> bool:
    """Return whether every old test is as it was, and nothing that was added can reach it."""
    if file.removed or may_affect_other_files(file):
        return False
    in_old_scopes = filter(file.is_in_an_old_scope, file.added) if file.old.content else ()
    return not any(_may_affect_its_neighbours(file, declaration) for declaration in in_old_scopes)


def _may_affect_its_neighbours(file: Comparison, declaration: Declaration) -> bool:
    if declaration.kind == "test":
        return "only" in syntax.words(declaration.node)[:3]
    is_class_member = bool(declaration.scope) and file.new.is_python
    is_a_hook = _HOOK.match(declaration.name) or (is_class_member and not declaration.name.startswith("test"))
    return declaration.kind == "other" or bool(is_a_hook) or file.takes_an_old_name(declaration)


def may_affect_other_files(file: Comparison) -> bool:
    """Return whether the added code runs as the file loads, or changes a module in a way that outlasts its test."""
    if not file.is_readable:
        return True
    imports = [*syntax.find(file.new.root, syntax.IMPORTS), *(one.node for one in file.after if one.kind == "import")]
    imported = {word for node in imports for word in syntax.words(node)}
    for declaration in file.added:
        source = text(declaration.node)
        runs_on_load = declaration.kind == "other" and (file.new.is_python or not declaration.scope)
        if (runs_on_load and not source.startswith(("if __name__", "pass"))) or declaration.name == "pytest_plugins":
            return True
        if declaration.kind != "scope":
            targets = (field_text(node, "left") for node in syntax.find(declaration.node, _ASSIGNMENTS))
            roots = {match[1] for target in targets if (match := re.match(r"(\w+)[.\[(]", target))}
            if _LASTING_EFFECT.search(source) or roots & {*imported, "require", "global", "globalThis", "process"}:
                return True
    return False
