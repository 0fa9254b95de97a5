"""Changes to the public API, as griffe reads it from the source."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from fleet_rlm.analysis.code import Code
from fleet_rlm.domain.test_files import serves_python_tests


def breakages(old: Code, new: Code) -> Iterator[str]:
    import griffe  # Slow to import, and seldom needed.

    def read(code: Code, path: str) -> griffe.Module:
        text = decode_source(code.files[path])
        return griffe.visit(old.name_of(path), Path(path), text, modules_collection=griffe.ModulesCollection())

    for path in old.modules:
        name = old.name_of(path)
        if old.files[path] == new.files.get(path) or serves_python_tests(path) or "._" in f".{name}":
            continue
        if path not in new.files:
            if f"{path.removesuffix('.py')}/__init__.py" not in new.files:
                yield f"{name}: the module is gone"
            continue
        with suppress(SyntaxError, ValueError, LookupError, RecursionError, griffe.GriffeError):
            for breakage in griffe.find_breaking_changes(read(old, path), read(new, path)):
                kind, member = breakage.kind, breakage.obj
                is_still_bound = member.parent and member.parent.is_module and member.name in new.facts[path].names
                is_imported = kind is griffe.BreakageKind.OBJECT_REMOVED and is_still_bound
                if kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE and not is_imported:
                    yield f"{member.path}: {kind.value.lower()}"
