"""Changes to the public API, as griffe reads it from the source."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from fleet_rlm.analysis import usage
from fleet_rlm.analysis.code import Code


def breakages(old: Code, new: Code) -> Iterator[str]:
    import griffe  # Slow to import, and seldom needed.

    def read(code: Code, path: str) -> griffe.Module:
        text = decode_source(code.files[path])
        return griffe.visit(old.name_of(path), Path(path), text, modules_collection=griffe.ModulesCollection())

    for path in (it for it in old.modules if old.files[it] != new.files.get(it) and not usage.TEST.search(it)):
        if "._" in f".{(name := old.name_of(path))}":
            continue
        if path not in new.files:
            yield from [f"{name}: the module is gone"] * (f"{path.removesuffix('.py')}/__init__.py" not in new.files)
            continue
        with suppress(SyntaxError, ValueError, RecursionError, griffe.GriffeError):
            for it in griffe.find_breaking_changes(read(old, path), read(new, path)):
                is_imported = it.kind is griffe.BreakageKind.OBJECT_REMOVED and it.obj.name in new.facts[path].names
                if it.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE and not (
                    is_imported and it.obj.parent and it.obj.parent.is_module
                ):
                    yield f"{it.obj.path}: {it.kind.value.lower()}"
