"""Which modules and definitions are in use. What cannot be told is unknown, never dead."""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fleet_rlm.analysis.code import Code, Edge
from fleet_rlm.analysis.facts import is_python
from fleet_rlm.domain.test_files import serves_python_tests

if TYPE_CHECKING:  # Every mission imports this module, and few need those models.
    from fleet_rlm.domain.refactoring import Classification

_PACKAGING = re.compile(
    r"(^|/)(setup|noxfile|versioneer|hatch_build|pdm_build|dodo|fabfile)\.py$|^(docs?/|tasks\.py|(pre|post)?build\w*\.py)"
)
_BY_CONVENTION = re.compile(
    r"(^|/)(__main__|manage|wsgi|asgi|hubconf|(site|user)customize|gunicorn[._]conf|hook-[^/]*)\.py$"
    r"|(^|/)(migrations|alembic|templatetags|management|dags|pages|configs?|cfgs?)/|(^|/)\.[^/]*/|^app\.py$"
)
_BY_DJANGO = re.compile(r"(^|/)(admin|apps|models|tasks|urls|settings|signals)(\.py$|/)")
_SUPPORT = re.compile(
    r"(?i)(^|[/_])(util\w*|helpers?|tools?|common|misc|log(s|ger|ging)?|conf(ig)?s?|options|args|io|compat"
    r"|dist(ributed)?|vis\w*|viz|plot\w*|registry|hooks|callbacks)([/_.]|$)"
)


class Use(NamedTuple):
    classification: "Classification"
    reason: str
    is_needed_beside: bool = False
    """It serves the tests or the packaging, and not the entry points."""


def _is_a_test(code: Code, path: str) -> bool:
    """Tells a test by its path or by its content, since a runner may be set to collect any file name."""
    facts = code.facts[path]
    has_tests = any(name.lower().startswith(("test", "bench")) for name in facts.names)
    return serves_python_tests(path) or (has_tests and facts.imports("pytest", "unittest"))


def classify(
    code: Code, entries: Collection[str], loaded: Collection[str] = (), vouched: Collection[str] = ()
) -> dict[str, Use]:
    """Classifies each module as core, support, unknown or dead.

    `loaded` are files that a run was seen to import. The user says that `vouched` load no module of the project.
    """
    run = code.reach([*entries, *loaded], surely=True) | code.reach(entries, surely=True)
    fixed = {path: "packaging" for path in code.modules if _PACKAGING.search(path)}
    fixed |= {path: "a test" for path in code.modules if _is_a_test(code, path)}
    beside = code.reach(fixed, surely=True)
    has_django = any(ref.name.startswith(("django.", "celery.")) for facts in code.facts.values() for ref in facts.refs)
    called = [path for path in code.modules if _BY_CONVENTION.search(path) or (has_django and _BY_DJANGO.search(path))]
    others = [path for path in code.files if not path.endswith(".py")]
    # An empty package may be there to ship the data files beside it.
    packages = {f"{posixpath.dirname(path)}/__init__.py" for path in others if "/" in path}
    called += [path for path in packages if path in code.files and not code.facts[path].names]
    perhaps = code.reach([*run, *called, *others, *beside], surely=False)
    doubt = next(iter(code.doubts(path for path in perhaps if path not in fixed and path not in vouched)), None)

    def use(path: str) -> Use:
        if path in fixed and path not in entries:
            return Use("support", f"It is {fixed[path]}.", True)
        if path in run:
            start = "It is an entry point." if path in entries else "A run loaded it."
            how = _how(edge) if (edge := run[path]) else start
            return Use("support" if path not in entries and _SUPPORT.search(path) else "core", how)
        if edge := beside.get(path):
            return Use("support", f"No entry point needs it, but {_how(edge)}", True)
        if path in perhaps:
            return Use("unknown", _how(edge) if (edge := perhaps[path]) else "A tool may load it by its name.")
        if doubt or not code.facts[path].is_parsed:
            return Use("unknown", f"Nothing refers to it, but {doubt or 'it does not parse'}.")
        return Use("dead", "Nothing that is in use imports or names it.")

    return {path: use(path) for path in code.modules}


def _how(edge: Edge) -> str:
    if edge.ref.name == "its package":
        return f"{edge.source} is in this package."
    verb = "imports it" if edge.is_sure else "may import it" if edge.ref.kind == "prefix" else "names it"
    return f"{edge.source}:{edge.ref.line} {verb}."


class Unused(NamedTuple):
    path: str
    line: int
    name: str
    is_sure: bool
    """False if some code looks up names by a computed string."""


def unused_definitions(code: Code) -> Iterator[Unused]:
    """Yields the undecorated functions and classes at the top of a module whose name stands nowhere else."""
    words = set().union(*(facts.words for facts in code.facts.values()))
    unparsed = (path for path, facts in code.facts.items() if is_python(path, b"") and not facts.is_parsed)
    looking_up = {*unparsed, *(path for path, facts in code.facts.items() if facts.looks_up)}
    exposed = set(looking_up)
    for edge in code.all_edges():
        if edge.source in looking_up or edge.ref.kind in ("dynamic", "prefix") or edge.ref.name.endswith("*"):
            exposed.add(edge.target)
    for path in code.modules:
        if serves_python_tests(path) or _PACKAGING.search(path) or _BY_CONVENTION.search(path):
            continue
        for name, line in code.facts[path].definitions.items():
            if name not in words and not name.startswith("__"):
                yield Unused(path, line, name, path not in exposed)
